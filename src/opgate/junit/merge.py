"""Many JUnit files into one. Cases are copied whole, and suites stay apart, so that backends do too."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import Totals
from opgate.junit.scan import Counts, Piece, scan
from opgate.junit.write import suite_of
from opgate.model import Result
from opgate.results.files import replacing

MERGED_ROOT = "opgate merge"
GATED_ROOT = "opgate gate"
XML_DECLARATION = b'<?xml version="1.0" encoding="utf-8"?>\n'


class Merger:
    """Takes the pieces of reports as they are read, so that the gate parses each report only once."""

    def __init__(self, body: IO[bytes]) -> None:
        self.totals = Totals()
        self._body = body
        self._spooled_cases: dict[_Element, IO[bytes]] = {}
        """The cases of large suites, whose header must come first and needs their counts."""

    def add(self, piece: Piece) -> None:
        """Add a piece of a report. Nested suites come out side by side, each with its own cases."""
        if piece.holder is piece.suite:
            self._write_suite(piece.suite, piece.counts)
        else:
            self._spool(piece.suite, piece.holder)

    def add_results(self, session: str, results: Iterable[Result]) -> None:
        """Add a session's results as one suite."""
        suite, totals = suite_of(session, results)
        self._body.write(suite.tostring())
        self._add_totals(totals)

    def _spool(self, suite: _Element, holder: _Element) -> None:
        if suite not in self._spooled_cases:
            self._spooled_cases[suite] = TemporaryFile()  # noqa: SIM115
        self._spooled_cases[suite].write(_inner_xml(holder))

    def _write_suite(self, suite: _Element, counts: Counts) -> None:
        if len(suite) == 0 and not counts.totals.tests and not counts.hidden:
            return
        attributes = {**suite.attrib, "name": _full_name(suite), **_suite_header(counts)}
        self._body.write(_opening_tag("testsuite", attributes, suite.nsmap))
        if suite in self._spooled_cases:
            with self._spooled_cases.pop(suite) as spooled:
                spooled.seek(0)
                shutil.copyfileobj(spooled, self._body)
        self._body.write(_inner_xml(suite))
        self._body.write(b"</testsuite>\n")
        self._add_totals(counts.totals)

    def _add_totals(self, totals: Totals) -> None:
        self.totals = Totals(
            tests=self.totals.tests + totals.tests,
            passed=self.totals.passed + totals.passed,
            failed=self.totals.failed + totals.failed,
            errors=self.totals.errors + totals.errors,
            skipped=self.totals.skipped + totals.skipped,
        )


@contextmanager
def merging(output: Path | None, name: str) -> Iterator[Merger]:
    """Provide a merger, and write what the merger was given to `output` if the block ends without an error."""
    with TemporaryFile() as body:
        merger = Merger(body)
        yield merger
        if output:
            body.seek(0)
            with replacing(output) as file:
                file.write(XML_DECLARATION)
                file.write(_opening_tag("testsuites", {"name": name, **_header(merger.totals)}, {}))
                shutil.copyfileobj(body, file)
                file.write(b"</testsuites>\n")


def merge(paths: Iterable[Path], output: Path) -> Totals:
    """Merge JUnit reports into the file `output`, and return the totals of their cases."""
    with merging(output, MERGED_ROOT) as merger:
        for path in paths:
            for piece in scan(path):
                merger.add(piece)
    return merger.totals


def _full_name(suite: _Element) -> str:
    """Return a suite's name after the names of the suites around it, as `outer/inner`."""
    names = [suite.get("name", "")]
    for outer in suite.iterancestors("testsuite"):
        names.append(outer.get("name", ""))
    return "/".join(reversed(names))


def _header(totals: Totals) -> dict[str, str]:
    counts = {"tests": totals.tests, "failures": totals.failed, "errors": totals.errors, "skipped": totals.skipped}
    return {key: str(count) for key, count in counts.items()}


def _suite_header(counts: Counts) -> dict[str, str]:
    attributes = _header(counts.totals)
    # Hidden failures stay in the header, or merging would turn the report green.
    if counts.hidden:
        failures = counts.hidden
        if counts.totals.failed or counts.totals.errors:
            failures += counts.shown - counts.totals.errors
        attributes["failures"] = str(failures)
    return attributes


def _inner_xml(element: _Element) -> bytes:
    """Return an element's content without the element's own tags."""
    xml = etree.tostring(element, encoding="utf-8", with_tail=False)
    start = xml.index(b">") + 1  # libxml2 escapes any `>` in an attribute
    end = xml.rindex(b"<")
    return xml[start:end]


def _opening_tag(tag: str, attributes: Mapping[str, str], namespaces: Mapping[str | None, str]) -> bytes:
    empty_element = etree.tostring(etree.Element(tag, attributes, namespaces), encoding="utf-8")
    return empty_element.removesuffix(b"/>") + b">\n"
