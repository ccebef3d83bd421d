"""JUnit to results, with the evidence in `opgate.*` properties."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.parse import SUITE_TAGS
from opgate.junit.scan import Piece, scan
from opgate.model import Cell, Outcome, Result, UsageError

PREFIX = "opgate."
_WITH_EVIDENCE = etree.XPath(f"descendant::property[starts-with(@name, '{PREFIX}')]/ancestor::testcase")


class Report:
    """Iterate over it for the results. After that, `hidden` counts the failures that only its headers admit."""

    def __init__(self, path: Path, whole: bool = False, copy: Callable[[Piece], None] = lambda piece: None) -> None:
        """`whole` also reads what the gate has no use for: times, logs and other tools' properties."""
        self.path, self._whole, self._copy = path, whole, copy
        self.hidden = self.plain = 0

    def __iter__(self) -> Iterator[Result]:
        for piece in self._pieces():
            faults = (each for each in piece.notable if each.tag != "testcase")
            for case in chain(piece.holder.iter("testcase"), faults):
                result = self._result(piece, case)
                yield _completed(result, case) if self._whole else result

    def notable(self) -> Iterator[Result]:
        """All but the cases that simply passed, which are only counted, in `plain`."""
        for piece in self._pieces():
            cases = dict.fromkeys([*piece.notable, *_WITH_EVIDENCE(piece.holder)])
            self.plain += piece.plain + len(piece.notable) - len(cases)
            yield from (self._result(piece, case) for case in cases)

    def _pieces(self) -> Iterator[Piece]:
        for piece in scan(self.path):
            self._copy(piece)
            yield piece
            self.hidden += piece.counts.hidden

    def _result(self, piece: Piece, case: _Element) -> Result:
        outcome, reason = piece.notable.get(case, (Outcome.PASSED, None))
        group, name = case.get("classname"), case.get("name", "(unnamed)")
        test = piece.suite.get("name") or self.path.name if case is reason else f"{group}::{name}" if group else name
        message, detail = ("", "") if reason is None else (reason.get("message", ""), reason.text or "")
        notes = {
            key[len(PREFIX) :]: entry.get("value", "")
            for entry in case.iter("property")
            if (key := entry.get("name", "")).startswith(PREFIX)
        }
        if (
            reason is None
            and case in piece.notable
            and next(case.iterchildren("flakyFailure", "flakyError"), None) is not None
        ):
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


def root_name(path: Path) -> str | None:
    """The `name` of the root element, which is how opgate knows its own files. None for XML that is not JUnit."""
    try:
        with path.open("rb") as file:
            _, root = next(etree.iterparse(file, events=("start",), resolve_entities=False, no_network=True))
    except (OSError, etree.XMLSyntaxError):
        return ""  # reading it in full will name the fault
    return str(root.get("name", "")) if root.tag in SUITE_TAGS else None
