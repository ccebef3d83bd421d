"""A copy of the results for CI services, within GitLab's limits and Jenkins' schema, junit-10.xsd.

The copy is for people to read. It has no evidence, and no gate reads it back. GitLab takes files under 30 MB, and
100 MB for a job. Failures come first, and the case `(left out)` counts what does not fit, and fails if any of that did.
A class name begins with its session and a repeated name gets a number, because GitLab drops duplicates.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import FAILING, TAG_BY_OUTCOME, Totals
from opgate.junit.merge import XML_DECLARATION, opening_tag
from opgate.junit.roots import GATED_ROOT
from opgate.junit.scan import Piece, scan
from opgate.model import Outcome
from opgate.results import files

# GitLab takes files under 30 MB, 100 MB from one job, and by default 500,000 cases.
MAX_FILE_BYTES = 24_000_000
MAX_CASES = 499_000
MAX_NAME = 1000
MAX_TEXT = 8000
SUITE_TAG_BYTES = 150
"""More than a suite's tags take, without its name."""

_SECONDS = re.compile(r"[0-9]{1,9}(\.[0-9]{1,20})?")


@dataclass(frozen=True)
class _Case:
    """What the services show of a test case."""

    suite: str
    group: str
    name: str
    outcome: Outcome
    seconds: str = ""
    message: str = ""
    detail: str = ""
    output: str = ""


class _File:
    """The cases of one file, by suite."""

    def __init__(self) -> None:
        self.size = 0
        self._cases: dict[str, list[bytes]] = defaultdict(list)
        self._totals: dict[str, Totals] = defaultdict(Totals)

    def add(self, case: _Case, xml: bytes) -> None:
        if case.suite not in self._cases:
            self.size += SUITE_TAG_BYTES + len(_opening_tag("testsuite", case.suite, Totals()))
        self.size += len(xml)
        self._cases[case.suite].append(xml)
        self._totals[case.suite].add(case.outcome)

    def write(self, path: Path) -> None:
        overall = Totals()
        for totals in self._totals.values():
            overall.include(totals)
        with files.replacing(path) as file:
            file.write(XML_DECLARATION)
            file.write(_opening_tag("testsuites", GATED_ROOT, overall))
            for suite, cases in self._cases.items():
                file.write(_opening_tag("testsuite", suite, self._totals[suite]))
                file.writelines(cases)
                file.write(b"</testsuite>\n")
            file.write(b"</testsuites>\n")


def write_for_services(reports: Sequence[Path], out: Path) -> None:
    """Write the reports' cases to the files `files.CI_JUNIT` in a folder, as far as they are needed.

    Failures come first. If the files fill up, one last case says what was left out, and fails if any of that did.
    """
    paths = [out / name for name in files.CI_JUNIT]
    file = _File()
    times_named: Counter[int] = Counter()
    written = 0
    left_out = Totals()
    for case in _failures_first(reports):
        # A case may take a file past the mark. Its texts are cut, so the file stays far below GitLab's limit.
        if file.size >= MAX_FILE_BYTES and len(paths) > 1:
            file.write(paths.pop(0))
            file = _File()
        if file.size >= MAX_FILE_BYTES or written >= MAX_CASES:
            left_out.add(case.outcome)
            continue
        key = hash((_class_name(case), case.name))
        times_named[key] += 1
        file.add(case, _xml(case, times_named[key]))
        written += 1
    if left_out.tests:
        note = _note(left_out)
        file.add(note, _xml(note, 1))
    file.write(paths[0])


def _failures_first(reports: Sequence[Path]) -> Iterator[_Case]:
    for cases_of in (_failures, _others):
        for report in reports:
            for piece in scan(report):
                yield from cases_of(piece)


def _failures(piece: Piece) -> Iterator[_Case]:
    for element, (outcome, reason) in piece.notable.items():
        if outcome in FAILING:
            yield _read(piece, element, outcome, reason)
    if piece.counts.hidden:
        message = f"the suite's header admits {piece.counts.hidden} failure(s) that no case shows"
        yield _Case(_suite_name(piece), "", "(header)", Outcome.FAILED, message=message)


def _others(piece: Piece) -> Iterator[_Case]:
    for element in piece.holder.iter("testcase"):
        outcome, reason = piece.notable.get(element, (Outcome.PASSED, None))
        if outcome not in FAILING:
            yield _read(piece, element, outcome, reason)


def _read(piece: Piece, element: _Element, outcome: Outcome, reason: _Element | None) -> _Case:
    message = ""
    detail = ""
    output = ""
    if reason is not None:
        message = reason.get("message", "")
    if outcome in FAILING:
        output = "\n".join(log.text or "" for log in element.iterchildren("system-out", "system-err"))
        if reason is not None:
            detail = reason.text or message  # GitLab shows the text, and not the message
    return _Case(
        suite=_suite_name(piece),
        group=_cut(element.get("classname", ""), MAX_NAME),
        name=_cut(element.get("name") or "(unnamed)", MAX_NAME),
        outcome=outcome,
        seconds=element.get("time", ""),
        message=_cut(message, MAX_NAME),
        detail=_cut(detail, MAX_TEXT),
        output=_cut(output, MAX_TEXT),
    )


def _note(left_out: Totals) -> _Case:
    failures = left_out.failed + left_out.errors
    message = f"{left_out.tests} more case(s), of which {failures} failed, are only in {files.JUNIT}"
    outcome = Outcome.FAILED if failures else Outcome.SKIPPED
    return _Case("opgate", "", "(left out)", outcome, message=message, detail=message)


def _suite_name(piece: Piece) -> str:
    return _cut(piece.suite.get("name") or "(unnamed)", MAX_NAME)


def _class_name(case: _Case) -> str:
    """Return a class name that holds the suite's, because a test has the same id on every backend."""
    if case.group in ("", case.suite):
        return case.suite
    return f"{case.suite}.{case.group}"


def _cut(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]} [...] {text[-half:]}"


def _xml(case: _Case, occurrence: int) -> bytes:
    name = case.name
    if occurrence > 1:  # GitLab drops all but the first case of a name
        name += f" ({occurrence})"
    element = etree.Element("testcase", classname=_class_name(case), name=name)
    if _SECONDS.fullmatch(case.seconds):
        element.set("time", case.seconds)
    if case.outcome in TAG_BY_OUTCOME:
        etree.SubElement(element, TAG_BY_OUTCOME[case.outcome], message=case.message).text = case.detail or None
    if case.output:
        etree.SubElement(element, "system-out").text = case.output
    return etree.tostring(element, encoding="utf-8") + b"\n"


def _opening_tag(tag: str, name: str, totals: Totals) -> bytes:
    attributes = {"name": name, **totals.header()}
    if tag == "testsuites":  # the schema does not allow it on the root
        del attributes["skipped"]
    return opening_tag(tag, attributes)
