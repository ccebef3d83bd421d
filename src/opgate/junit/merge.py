"""Many JUnit files into one. Cases are copied whole. Suites stay apart, except that a session's shards are joined."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import Totals
from opgate.junit.names import xml_safe
from opgate.junit.roots import MERGED_ROOT, OWN_ROOTS, SESSION_ROOT
from opgate.junit.scan import Counts, Piece, scan
from opgate.junit.shards import Shards
from opgate.junit.status import add_property
from opgate.model import Result
from opgate.model.secrets import redact
from opgate.results.files import replacing

REPORT_PROPERTY = "opgate.report"
XML_DECLARATION = b'<?xml version="1.0" encoding="utf-8"?>\n'


class Merger:
    """Takes the pieces of reports as they are read, so that the gate parses each report only once."""

    def __init__(self, body: IO[bytes], shards: Shards) -> None:
        self.totals = Totals()
        self._body = body
        self._shards = shards
        self._spooled_cases: dict[_Element, IO[bytes]] = {}
        """The cases of large suites, whose header must come first and needs their counts."""

    def add(self, piece: Piece) -> None:
        """Add a piece of a report. Nested suites come out side by side, each with its own cases."""
        if piece.root_name == SESSION_ROOT:
            self._add_to_session(piece)
            return
        is_first_piece = piece.suite not in self._spooled_cases
        if is_first_piece and _is_empty(piece):
            return
        if is_first_piece and piece.root_name not in OWN_ROOTS:
            add_property(piece.holder, REPORT_PROPERTY, xml_safe(redact(str(piece.path))))
        if piece.holder is piece.suite:
            self._write_suite(piece.suite, piece.counts)
        else:
            self._spool(piece.suite, piece.holder)

    def add_results(self, session: str, results: Iterable[Result]) -> None:
        """Add results to their session's suite."""
        from opgate.junit.write import suite_of  # late: junitparser is slow to import, and few gates need it

        suite, totals = suite_of(session, results)
        counts = Counts(totals, shown=totals.failed + totals.errors)
        self._shards.add_cases(session, _without_outer_tags(suite.tostring()))
        self._shards.add_header(session, counts, {"time": str(suite.time)})
        self.totals.include(totals)

    def write(self, file: IO[bytes], name: str) -> None:
        """Write all that was added as one report, whose root has the given name."""
        file.write(XML_DECLARATION)
        file.write(opening_tag("testsuites", {"name": name, **self.totals.header()}))
        self._body.seek(0)
        shutil.copyfileobj(self._body, file)
        for session in self._shards.sessions.values():
            file.write(opening_tag("testsuite", {**session.attributes, **_suite_header(session.counts)}))
            file.writelines(self._shards.cases(session))
            file.write(b"</testsuite>\n")
        file.write(b"</testsuites>\n")

    def _add_to_session(self, piece: Piece) -> None:
        if _is_empty(piece):
            return
        session = piece.suite.get("name", "")
        self._shards.add_cases(session, _inner_xml(piece.holder))
        if piece.holder is piece.suite:
            self._shards.add_header(session, piece.counts, dict(piece.suite.attrib))
            self.totals.include(piece.counts.totals)

    def _spool(self, suite: _Element, holder: _Element) -> None:
        if suite not in self._spooled_cases:
            self._spooled_cases[suite] = TemporaryFile()  # noqa: SIM115
        self._spooled_cases[suite].write(_inner_xml(holder))

    def _write_suite(self, suite: _Element, counts: Counts) -> None:
        attributes = {**suite.attrib, "name": _full_name(suite), **_suite_header(counts)}
        self._body.write(opening_tag("testsuite", attributes, suite.nsmap))
        if suite in self._spooled_cases:
            with self._spooled_cases.pop(suite) as spooled:
                spooled.seek(0)
                shutil.copyfileobj(spooled, self._body)
        self._body.write(_inner_xml(suite))
        self._body.write(b"</testsuite>\n")
        self.totals.include(counts.totals)


@contextmanager
def merging(output: Path | None, name: str) -> Iterator[Merger]:
    """Provide a merger, and write what the merger was given to `output` if the block ends without an error."""
    with TemporaryFile() as body, TemporaryFile() as session_cases:
        merger = Merger(body, Shards(session_cases))
        yield merger
        if output:
            with replacing(output) as file:
                merger.write(file, name)


def merge(paths: Iterable[Path], output: Path) -> Totals:
    """Merge JUnit reports into the file `output`, and return the totals of their cases."""
    with merging(output, MERGED_ROOT) as merger:
        for path in paths:
            for piece in scan(path):
                merger.add(piece)
    return merger.totals


def _is_empty(piece: Piece) -> bool:
    if piece.holder is not piece.suite or len(piece.suite) > 0:
        return False
    return not piece.counts.totals.tests and not piece.counts.hidden


def _full_name(suite: _Element) -> str:
    """Return a suite's name after the names of the suites around it, as `outer/inner`."""
    names = [suite.get("name", "")]
    for outer in suite.iterancestors("testsuite"):
        names.append(outer.get("name", ""))
    return "/".join(reversed(names))


def _suite_header(counts: Counts) -> dict[str, str]:
    attributes = counts.totals.header()
    # Hidden failures stay in the header, or merging would turn the report green.
    if counts.hidden:
        failures = counts.hidden
        if counts.totals.failed or counts.totals.errors:
            failures += counts.shown - counts.totals.errors
        attributes["failures"] = str(failures)
    return attributes


def _inner_xml(element: _Element) -> bytes:
    """Return an element's content without the element's own tags."""
    return _without_outer_tags(etree.tostring(element, encoding="utf-8", with_tail=False))


def _without_outer_tags(xml: bytes) -> bytes:
    start = xml.index(b">") + 1  # libxml2 escapes any `>` in an attribute
    end = xml.rindex(b"<")
    return xml[start:end]


def opening_tag(tag: str, attributes: Mapping[str, str], namespaces: Mapping[str | None, str] | None = None) -> bytes:
    """Return the start of an element whose content is written by other means."""
    empty_element = etree.tostring(etree.Element(tag, attributes, namespaces), encoding="utf-8")
    return empty_element.removesuffix(b"/>") + b">\n"
