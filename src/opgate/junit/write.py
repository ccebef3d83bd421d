"""Results to JUnit."""

import re
from collections.abc import Iterable
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import OUTCOME_TAGS, Totals
from opgate.junit.read import PREFIX
from opgate.model import Result
from opgate.results.files import replacing

SESSION_ROOT = "opgate session"
XML_DECLARATION = b'<?xml version="1.0" encoding="utf-8"?>\n'

_TAGS = {outcome: tag for tag, outcome in OUTCOME_TAGS.items()}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def xml_safe(text: str) -> str:
    """Spell out the characters that XML cannot hold."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)


def header(totals: Totals) -> dict[str, str]:
    counts = {"tests": totals.tests, "failures": totals.failed, "errors": totals.errors, "skipped": totals.skipped}
    return {key: str(count) for key, count in counts.items()}


def suite_of(session: str, results: Iterable[Result]) -> tuple[_Element, Totals]:
    suite = etree.Element("testsuite", name=session)
    totals, seconds = Totals(), 0.0
    for result in results:
        totals.add(result.outcome)
        seconds += result.seconds
        _case(suite, result)
    suite.attrib.update({**header(totals), "time": f"{seconds:.3f}"})
    return suite, totals


def write_session(path: Path, session: str, results: Iterable[Result]) -> None:
    suite, _ = suite_of(session, results)
    root = etree.Element("testsuites", {**suite.attrib, "name": SESSION_ROOT})
    root.append(suite)
    with replacing(path) as file:
        file.write(XML_DECLARATION + etree.tostring(root, encoding="utf-8") + b"\n")


def _case(suite: _Element, result: Result) -> None:
    group, _, name = xml_safe(result.test).rpartition("::")
    case = etree.SubElement(suite, "testcase", classname=group, name=name, time=f"{result.seconds:.3f}")
    case.tail = "\n"
    evidence = dict(result.notes)
    if result.aim:
        evidence["aim"] = str(result.aim)
    if result.entered is not None:
        evidence["entered"] = " ".join(map(str, result.entered))
    if result.proves:
        evidence["proves"] = " ".join(map(str, result.proves))
    if pairs := [*((PREFIX + key, value) for key, value in evidence.items()), *result.properties]:
        properties = etree.SubElement(case, "properties")
        for key, value in pairs:
            etree.SubElement(properties, "property", name=xml_safe(key), value=xml_safe(value))
    if tag := _TAGS.get(result.outcome):
        etree.SubElement(case, tag, message=xml_safe(result.message)).text = xml_safe(result.detail)
    if result.output:
        etree.SubElement(case, "system-out").text = xml_safe(result.output)
