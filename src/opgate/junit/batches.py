"""Reads a session's own JUnit file quickly, by parsing only one of the passing cases that have the same evidence.

The manifest's checksum shows that opgate wrote the file. A case that is written in another way than expected here is
simply parsed by itself.
"""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from opgate.junit.merge import Merger
from opgate.junit.read import own_results
from opgate.junit.scan import Counts
from opgate.model import Result, UsageError

BLOCK_BYTES = 1 << 20
_CASE = b"<testcase "
_HEADER = re.compile(rb"<testsuite [^>]*?(?=/?>)")
_NAMES = re.compile(rb'name="([^"]*)" classname="([^"]*)"[^>]*>')
_PASSED_ENDING = b"</properties></testcase>"
_OF_ONE_CASE = re.compile(rb'<property name="opgate\.(?:mode|sample|edge)"[^>]*>')
"""The gate has no use for these of a passing case."""


class Batch(NamedTuple):
    """The ids of some tests, and the result of the first, which stands for all."""

    result: Result
    tests: list[str]


def batches(path: Path, merger: Merger | None = None) -> Iterator[Batch]:
    """Yield a session's results. Only passing tests share a batch. `merger` gets the cases as they are."""
    counts = Counts()
    attributes: dict[str, str] = {}
    rest = b""
    with path.open("rb") as file:
        while True:
            block = file.read(BLOCK_BYTES)
            text = rest + block
            end = text.rfind(_CASE if block else b"</testsuite>")
            start = text.find(_CASE)
            if not attributes and (header := _HEADER.search(text)):
                attributes = dict(etree.fromstring(header[0] + b"/>").attrib)
            cases = text[start:end] if 0 <= start < end else b""
            rest = text[end:] if cases else text
            for batch in _batches_of(cases, path):
                counts.totals.add(batch.result.outcome, len(batch.tests))
                yield batch
            if merger and cases:
                merger.add_session_cases(attributes.get("name", ""), cases)
            if not block:
                break
    if merger and counts.totals.tests:
        counts.shown = counts.totals.failed + counts.totals.errors
        merger.end_session(attributes.get("name", ""), counts, attributes)


def _batches_of(cases: bytes, path: Path) -> Iterator[Batch]:
    firsts = []
    members: list[list[bytes]] = []
    by_evidence: dict[bytes, list[bytes]] = {}
    for case in cases.split(_CASE)[1:]:
        names = _NAMES.match(case)
        # Format 2 tells a test's round only by the `#` in its name.
        if names is None or b"#" in names[1] or not case.endswith(_PASSED_ENDING):
            firsts.append(case)
            members.append([])
            continue
        evidence = _OF_ONE_CASE.sub(b"", case[names.end() :])
        alike = by_evidence.get(evidence)
        if alike is None:
            by_evidence[evidence] = alike = []
            firsts.append(case)
            members.append(alike)
        else:
            alike.append(names[2] + b"::" + names[1] if names[2] else names[1])
    try:
        holder = etree.fromstring(b"<testsuite>" + _CASE.join([b"", *firsts]) + b"</testsuite>", _parser())
    except etree.XMLSyntaxError as error:
        raise UsageError(f"{path} is not XML ({error.msg}); run its session again") from None
    for result, others in zip(own_results(path, holder), members, strict=True):
        yield Batch(result, [result.test, *_ids(others)])


def _ids(escaped: list[bytes]) -> list[str]:
    return html.unescape(b"\0".join(escaped).decode()).split("\0") if escaped else []


def _parser() -> etree.XMLParser:
    return etree.XMLParser(huge_tree=True, resolve_entities=False, no_network=True)
