"""Many JUnit files into one. Cases are copied whole, and suites stay apart, so that backends do too."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import IO

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import OUTCOME_TAGS, Totals, declared, outcome_of
from opgate.junit.parse import elements
from opgate.junit.write import XML_DECLARATION, header
from opgate.results.files import replacing

MERGED_ROOT = "opgate merge"
GATED_ROOT = "opgate gate"


@dataclass
class _Suite:
    """An open suite. Its cases wait here, because its header must come first and needs their counts."""

    totals: Totals = field(default_factory=Totals)
    cases: IO[bytes] = field(default_factory=lambda: SpooledTemporaryFile(8 << 20))  # noqa: SIM115
    inner_faults: int = 0


def merge(paths: Iterable[Path], output: Path, name: str = MERGED_ROOT) -> Totals:
    totals = Totals()
    with TemporaryFile() as body:
        for path in paths:
            _copy(path, body, totals)
        body.seek(0)
        with replacing(output) as file:
            file.write(XML_DECLARATION + _opening("testsuites", {"name": name, **header(totals)}))
            shutil.copyfileobj(body, file)
            file.write(b"</testsuites>\n")
    return totals


def _copy(path: Path, body: IO[bytes], totals: Totals) -> None:
    """Nested suites come out side by side, each with its own cases."""
    open_suites: dict[_Element | None, _Suite] = defaultdict(_Suite)
    for element in elements(path):
        if element.tag == "testcase":
            suite = open_suites[element.getparent()]
            outcome, _ = outcome_of(element)
            suite.totals.add(outcome)
            totals.add(outcome)
            suite.cases.write(etree.tostring(element, encoding="utf-8"))
            continue
        suite = open_suites.pop(element, _Suite())
        for fault in element.iterchildren("error", "failure"):
            for each in (suite.totals, totals):
                each.add(OUTCOME_TAGS[str(fault.tag)])
        shown = suite.totals.failed + suite.totals.errors + suite.inner_faults
        hidden = max(declared(element, "failures") + declared(element, "errors") - shown, 0)
        if (parent := element.getparent()) is not None:
            open_suites[parent].inner_faults += shown + hidden
        with suite.cases:
            if suite.totals.tests or hidden or len(element):
                _write_suite(element, suite, hidden if not shown else 0, body)


def _write_suite(element: _Element, suite: _Suite, hidden: int, body: IO[bytes]) -> None:
    outer = [each.get("name", "") for each in element.iterancestors("testsuite")]
    name = "/".join([*reversed(outer), element.get("name", "")])
    # A failure that only the header admits stays in the header, or merging would turn the report green.
    counts = {**header(suite.totals), "failures": str(suite.totals.failed + hidden)}
    body.write(_opening("testsuite", {**element.attrib, "name": name, **counts}))
    body.writelines(etree.tostring(child, encoding="utf-8") for child in element.iterchildren("properties"))
    suite.cases.seek(0)
    shutil.copyfileobj(suite.cases, body)
    body.writelines(etree.tostring(child, encoding="utf-8") for child in element if child.tag != "properties")
    body.write(b"</testsuite>\n")


def _opening(tag: str, attributes: Mapping[str, str]) -> bytes:
    return etree.tostring(etree.Element(tag, attributes), encoding="utf-8").removesuffix(b"/>") + b">\n"
