"""Streams a JUnit file a suite at a time, so that memory does not grow with it and libxml2 does the walking."""

from collections.abc import Iterator
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.model import UsageError

MAX_BYTES = 2 << 30
MAX_DEPTH = 64
SUITE_TAGS = ("testsuite", "testsuites")
_BLOCK = 1 << 19


def pieces(path: Path) -> Iterator[tuple[_Element, _Element]]:
    """Pairs of a suite and an element that holds some of its children, which are dropped when the next is asked for.

    A suite's last piece is the suite itself, without the suites inside it. Only a large one has others before that.
    """
    parser = etree.XMLPullParser(
        ("start", "end"), tag=SUITE_TAGS, huge_tree=True, resolve_entities=False, no_network=True, remove_comments=True
    )
    opened: list[_Element] = []
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB; split the report")
        with path.open("rb") as file:
            while block := file.read(_BLOCK):
                if opened and len(suite := opened[-1]) > 1:
                    batch = suite.makeelement("batch")
                    batch.extend(suite[:-1])  # the parser may still be inside the last
                    yield suite, batch
                parser.feed(block)
                yield from _ended(path, parser, opened)
        root = parser.close()
        yield from _ended(path, parser, opened)
        _check(path, root)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except etree.XMLSyntaxError as error:
        raise UsageError(f"{path} is empty, cut short or not XML ({error.msg}); have its tool write it again") from None


def _ended(path: Path, parser: etree.XMLPullParser, opened: list[_Element]) -> Iterator[tuple[_Element, _Element]]:
    for event, suite in parser.read_events():
        if event == "start":
            if not opened:
                _check(path, suite)
            opened.append(suite)
            if len(opened) > MAX_DEPTH:
                raise UsageError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels")
            continue
        yield opened.pop(), suite
        if (parent := suite.getparent()) is not None:
            suite.clear()
            parent.remove(suite)


def _check(path: Path, element: _Element) -> None:
    tree = element.getroottree()
    if (root := tree.getroot().tag) not in SUITE_TAGS:
        raise UsageError(f"{path} is not a JUnit report: its root is <{root!s}>, not <testsuites> or <testsuite>")
    dtd = tree.docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raise UsageError(f"{path} declares XML entities, which opgate never expands; remove its DOCTYPE")
