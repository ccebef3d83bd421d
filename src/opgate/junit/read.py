"""JUnit to results, with the evidence in `opgate.*` properties."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import OUTCOME_TAGS, declared, outcome_of
from opgate.junit.parse import elements
from opgate.model import Cell, Outcome, Result, UsageError

PREFIX = "opgate."


class Report:
    """Iterate over it for the results. After that, `hidden` counts the failures that only its headers admit."""

    def __init__(self, path: Path, whole: bool = False) -> None:
        """`whole` also reads what the gate has no use for: times, logs and other tools' properties."""
        self.path, self._whole = path, whole
        self.hidden = 0

    def __iter__(self) -> Iterator[Result]:
        # For each open suite: the failures that its cases and inner suites account for.
        shown: Counter[_Element | None] = Counter()
        for element in elements(self.path):
            if element.tag == "testcase":
                result = _completed(self._result(element), element) if self._whole else self._result(element)
                if result.outcome is not Outcome.PASSED:
                    faults = sum(child.tag in ("failure", "error") for child in element)
                    shown[element.getparent()] += max(faults, result.failed)
                yield result
                continue
            for fault in element.iterchildren("error", "failure"):
                shown[element] += 1
                name = element.get("name") or self.path.name
                yield Result(name, OUTCOME_TAGS[str(fault.tag)], 0, fault.get("message", ""), fault.text or "")
            accounted = shown.pop(element, 0)
            admitted = declared(element, "failures") + declared(element, "errors")
            self.hidden += max(admitted - accounted, 0)
            shown[element.getparent()] += max(admitted, accounted)

    def _result(self, case: _Element) -> Result:
        outcome, reason = outcome_of(case)
        group, name = case.get("classname"), case.get("name", "(unnamed)")
        test = f"{group}::{name}" if group else name
        message, detail = ("", "") if reason is None else (reason.get("message", ""), reason.text or "")
        notes = {
            key[len(PREFIX) :]: entry.get("value", "")
            for entry in case.iter("property")
            if (key := entry.get("name", "")).startswith(PREFIX)
        }
        if reason is None and len(case) and next(case.iterchildren("flakyFailure", "flakyError"), None) is not None:
            notes["flaky"] = "it passed only on a rerun"
        if not notes:
            return Result(test, outcome, 0, message, detail)
        try:
            aim = _cells(notes.pop("aim", ""))
            entered = _cells(notes.pop("entered")) if "entered" in notes else None
            proves = _cells(notes.pop("proves", ""))
        except UsageError as error:
            raise UsageError(f"{self.path}:{case.sourceline}: {error}") from None
        return Result(test, outcome, 0, message, detail, aim[0] if aim else None, entered, proves, notes)


def _completed(result: Result, case: _Element) -> Result:
    time = case.get("time", "")
    named = ((entry.get("name", ""), entry.get("value", "")) for entry in case.iter("property"))
    output = "\n".join(log.text or "" for log in case.iterchildren("system-out", "system-err"))
    return replace(
        result,
        seconds=float(time) if re.fullmatch(r"\d{1,9}(\.\d*)?", time) else 0,
        detail=result.detail or (output if result.failed else ""),  # CTest has a failure's text only in its log
        output=output,
        properties=tuple(pair for pair in named if not pair[0].startswith(PREFIX)),
    )


@lru_cache(maxsize=4096)
def _cells(text: str) -> tuple[Cell, ...]:
    return tuple(Cell.parse(word) for word in text.split())


def root_name(path: Path) -> str:
    """The `name` of the file's root element, which is how opgate knows its own files."""
    try:
        with path.open("rb") as file:
            _, root = next(etree.iterparse(file, events=("start",), resolve_entities=False, no_network=True))
    except (OSError, etree.XMLSyntaxError):
        return ""  # reading it in full will name the fault
    return str(root.get("name", ""))
