"""JUnit to results, with the evidence in `opgate.*` properties."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import RERUN_TAGS
from opgate.junit.failures import error_sizes, failure_of
from opgate.junit.names import LastingIds, reported_id, without_addresses
from opgate.junit.roots import SESSION_ROOT
from opgate.junit.scan import Piece, scan
from opgate.model import Outcome, Result, UsageError
from opgate.model.job import without_round
from opgate.results.properties import NAMES, PREFIX, from_properties

_WITH_EVIDENCE = etree.XPath(f"descendant::property[starts-with(@name, '{PREFIX}')]/ancestor::testcase")
_OWN_PROPERTIES = {PREFIX + name: name for name in NAMES}
_OF_PASSING_CASES = {key: name for key, name in _OWN_PROPERTIES.items() if name not in ("mode", "sample")}
"""Without the two that only describe a case, many cases have the same evidence, which is then parsed once."""
_TIME = re.compile(r"[-_ ]?20\d\d-?[01]\d-?[0-3]\d(?:[T_ -]?\d\d[:-]?\d\d[:-]?\d\d[\d.:+Z-]*)?")
_PLAIN_PASS = (Outcome.PASSED, None)


class Report:
    """A JUnit file. Iterating gives its results; after that, `hidden` counts the failures that only headers admit."""

    def __init__(self, path: Path, whole: bool = False, copy: Callable[[Piece], None] | None = None) -> None:
        """`whole` also reads what the gate has no use for: times, logs, foreign properties, a pass's sample.

        `copy` is given each piece of the file as it is read.
        """
        self.path = path
        self.hidden = 0
        self.plain = 0
        self._whole = whole
        self._copy = copy
        self._ids: dict[_Element, str] = {}
        """The lasting ids in the piece that is being read."""

    def __iter__(self) -> Iterator[Result]:
        for piece in self._pieces():
            cases = list(piece.holder.iter("testcase"))
            cases += [fault for fault in piece.notable if fault.tag != "testcase"]
            for case in cases:
                result = self.result(piece, case)
                yield _with_extras(result, case) if self._whole else result

    def notable(self, take_plain: Callable[[list[tuple[str, str]]], None] | None = None) -> Iterator[Result]:
        """Yield the results of all but the cases that simply passed, which are counted in `plain`.

        `take_plain` is given the id and the suite of the cases that simply passed, a batch at a time.
        """
        for piece in self._pieces():
            cases = dict.fromkeys([*piece.notable, *_WITH_EVIDENCE(piece.holder)])
            self.plain += piece.plain + len(piece.notable) - len(cases)
            if take_plain and piece.plain:
                suite = _suite_name(piece)
                plain = [case for case in piece.holder.iter("testcase") if case not in cases]
                take_plain([(self._ids.get(case) or reported_id(case), _suite_of(case, suite)) for case in plain])
            for case in cases:
                yield self.result(piece, case)

    def _pieces(self) -> Iterator[Piece]:
        lasting = LastingIds()
        for piece in scan(self.path):
            if piece.root_name != SESSION_ROOT:
                self._ids = lasting.in_piece(piece.holder, _suite_name(piece))
            if self._copy:
                self._copy(piece)
            yield piece
            self.hidden += piece.counts.hidden

    def result(self, piece: Piece, case: _Element) -> Result:
        """Return the result of one of a piece's cases."""
        outcome, reason = piece.notable.get(case, _PLAIN_PASS)
        is_suite_fault = case is reason
        test = (piece.suite.get("name") or self.path.name) if is_suite_fault else reported_id(case)
        message = ""
        detail = ""
        if reason is not None:
            message = reason.get("message", "")
            detail = reason.text or ""
        properties = {}
        wanted = _OF_PASSING_CASES if reason is None and not self._whole else _OWN_PROPERTIES
        for entry in case.iter("property"):
            name = wanted.get(entry.get("name", ""))
            if name:
                properties[name] = entry.get("value", "")
        if reason is None and case in piece.notable and _passed_on_rerun(case):
            properties["flaky"] = "it passed only on a rerun"
        # A session's own case without a `failure` is of format 1, and is matched by its kind alone.
        is_foreign = piece.root_name != SESSION_ROOT and "failure" not in properties
        if is_foreign and reason is not None and outcome is not Outcome.SKIPPED:
            properties["failure"] = str(failure_of(case, reason, outcome is Outcome.ERROR))
        if piece.root_name == SESSION_ROOT and without_round(test) != test:
            properties.setdefault("round", test.rpartition("#")[2].lstrip("0") or "1")  # as in formats 1 and 2
        if case in self._ids:
            properties["reported_as"] = test
            test = self._ids[case]
        try:
            result = from_properties(test, outcome, message, detail, properties)
        except UsageError as error:
            raise UsageError(f"{self.path}:{case.sourceline}: {error}") from None
        if piece.root_name == SESSION_ROOT:
            return result
        return replace(result, suite=_suite_of(case, _suite_name(piece)), errors=result.errors or error_sizes(case))


def _suite_name(piece: Piece) -> str:
    """Return the name of a piece's suite, without the time of the run, which some tools put there."""
    return _TIME.sub("", without_addresses(piece.suite.get("name", ""))).strip()


def _suite_of(case: _Element, suite: str) -> str:
    return "" if case.get("classname") == suite else suite


def _passed_on_rerun(case: _Element) -> bool:
    return any(child.tag in RERUN_TAGS for child in case)


def _with_extras(result: Result, case: _Element) -> Result:
    """Return the result with the case's times, its logs and other tools' properties."""
    seconds = case.get("time", "")
    output = "\n".join(log.text or "" for log in case.iterchildren("system-out", "system-err"))
    detail = result.detail
    if result.failed and not detail:
        detail = output  # CTest has a failure's text only in its log
    properties = []
    for entry in case.iter("property"):
        name = entry.get("name", "")
        if name not in _OWN_PROPERTIES:
            properties.append((name, entry.get("value", "")))
    return replace(
        result,
        seconds=float(seconds) if re.fullmatch(r"\d{1,9}(\.\d*)?", seconds) else 0,
        time=case.get("timestamp", ""),
        failure=result.fault if result.failed else None,  # now, so that the log has no part in the signature
        detail=detail,
        output=output,
        properties=tuple(properties),
    )
