"""Many JUnit files into one. Cases are copied whole, and suites stay apart, so that backends do too."""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import Totals
from opgate.junit.scan import Piece, scan
from opgate.junit.write import XML_DECLARATION, header, suite_of
from opgate.model import Result
from opgate.results.files import replacing

MERGED_ROOT = "opgate merge"
GATED_ROOT = "opgate gate"


class Merger:
    """Takes the pieces of reports as they are read, so that the gate parses each only once."""

    def __init__(self, body: IO[bytes]) -> None:
        self.totals = Totals()
        self._body = body
        self._waiting: dict[_Element, IO[bytes]] = {}
        """The cases of large suites, whose header must come first and needs their counts."""

    def add(self, piece: Piece) -> None:
        """Nested suites come out side by side, each with its own cases."""
        suite, counts = piece.suite, piece.counts
        if piece.holder is not suite:
            if suite not in self._waiting:
                self._waiting[suite] = TemporaryFile()  # noqa: SIM115
            self._waiting[suite].write(_inside(piece.holder))
            return
        if not (len(suite) or counts.totals.tests or counts.hidden):
            return
        outer = [each.get("name", "") for each in suite.iterancestors("testsuite")]
        name = "/".join([*reversed(outer), suite.get("name", "")])
        figures = header(counts.totals)
        if counts.hidden:  # it stays in the header, or merging would turn the report green
            own = counts.shown if counts.totals.failed + counts.totals.errors else 0
            figures["failures"] = str(own + counts.hidden - counts.totals.errors)
        self._body.write(_opening("testsuite", {**suite.attrib, "name": name, **figures}, suite.nsmap))
        if waiting := self._waiting.pop(suite, None):
            with waiting:
                waiting.seek(0)
                shutil.copyfileobj(waiting, self._body)
        self._body.writelines([_inside(suite), b"</testsuite>\n"])
        self._count(counts.totals)

    def add_results(self, session: str, results: Iterable[Result]) -> None:
        suite, totals = suite_of(session, results)
        self._body.write(etree.tostring(suite, encoding="utf-8"))
        self._count(totals)

    def _count(self, totals: Totals) -> None:
        self.totals = Totals(*(a + b for a, b in zip(astuple(self.totals), astuple(totals), strict=True)))


@contextmanager
def merging(output: Path | None, name: str) -> Iterator[Merger]:
    """Unless something goes wrong first, what the merger has been given is then written to `output`."""
    with TemporaryFile() as body:
        yield (merger := Merger(body))
        if output:
            body.seek(0)
            with replacing(output) as file:
                file.write(XML_DECLARATION + _opening("testsuites", {"name": name, **header(merger.totals)}, {}))
                shutil.copyfileobj(body, file)
                file.write(b"</testsuites>\n")


def merge(paths: Iterable[Path], output: Path) -> Totals:
    with merging(output, MERGED_ROOT) as merger:
        for piece in (each for path in paths for each in scan(path)):
            merger.add(piece)
    return merger.totals


def _inside(element: _Element) -> bytes:
    """Its content, without its own tags. libxml2 escapes any `>` in an attribute."""
    text = etree.tostring(element, encoding="utf-8", with_tail=False)
    return text[text.index(b">") + 1 : text.rindex(b"<")]


def _opening(tag: str, attributes: Mapping[str, str], namespaces: Mapping[str | None, str]) -> bytes:
    return etree.tostring(etree.Element(tag, attributes, namespaces), encoding="utf-8").removesuffix(b"/>") + b">\n"
