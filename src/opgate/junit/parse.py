"""Streams a JUnit file's cases and suites, so that memory does not grow with the file."""

from collections.abc import Iterator
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.model import UsageError

MAX_BYTES = 2 << 30
MAX_DEPTH = 64
SUITE_TAGS = ("testsuite", "testsuites")
_BLOCK = 1 << 16


def elements(path: Path) -> Iterator[_Element]:
    """Each <testcase>, <testsuite> and <testsuites> as it ends. One is dropped when the next is asked for."""
    parser = etree.XMLPullParser(
        tag=("testcase", *SUITE_TAGS), huge_tree=True, resolve_entities=False, no_network=True, remove_comments=True
    )
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB; split the report")
        with path.open("rb") as file:
            checked = None
            while True:
                if block := file.read(_BLOCK):
                    parser.feed(block)
                else:
                    root = parser.close()
                for _, element in parser.read_events():
                    if (parent := element.getparent()) is not checked or parent is None:
                        _check(path, element)
                        checked = parent
                    yield element
                    if parent is not None:
                        element.clear()
                        parent.remove(element)
                if not block:
                    _check(path, root)
                    return
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except etree.XMLSyntaxError as error:
        raise UsageError(f"{path} is empty, cut short or not XML ({error.msg}); have its tool write it again") from None


def _check(path: Path, element: _Element) -> None:
    tree = element.getroottree()
    if (root := tree.getroot().tag) not in SUITE_TAGS:
        raise UsageError(f"{path} is not a JUnit report: its root is <{root!s}>, not <testsuites> or <testsuite>")
    dtd = tree.docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raise UsageError(f"{path} declares XML entities, which opgate never expands; remove its DOCTYPE")
    if sum(1 for _ in element.iterancestors()) > MAX_DEPTH:
        raise UsageError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels")
