"""Streams a JUnit file a suite at a time, so that memory does not grow with it and libxml2 does the walking."""

from collections.abc import Iterator
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.roots import SESSION_ROOT
from opgate.model import UsageError

MAX_BYTES = 2 << 30
MAX_DEPTH = 64
SUITE_TAGS = ("testsuite", "testsuites")
_JUNIT_TAGS = (*SUITE_TAGS, "testcase", "failure", "error", "skipped")
_BLOCK_BYTES = 1 << 20
_SESSION_BLOCK_BYTES = 1 << 15
"""A session has no attempts to fold, and a small tree is quicker to build."""


def pieces(path: Path) -> Iterator[tuple[_Element, _Element]]:
    """Yield pairs of a suite and an element that holds some of the suite's children.

    The children are dropped when the next pair is asked for. A suite's last holder is the suite itself, without the
    suites inside it. Only a large suite has other holders before that. While one of those is in use, the suite
    holds at least the next block's children, of which the last may be unfinished.
    """
    parser = etree.XMLPullParser(
        ("start", "end", "start-ns"),
        tag=SUITE_TAGS,
        huge_tree=True,
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    open_suites: list[_Element] = []
    namespaces: set[str] = set()
    old_children = 0  # those that were finished a block ago; newer ones stay, so that attempts can be folded
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB; split the report")
        block_bytes = _SESSION_BLOCK_BYTES if root_name(path) == SESSION_ROOT else _BLOCK_BYTES
        with path.open("rb") as file:
            while block := file.read(block_bytes):
                if open_suites:
                    suite = open_suites[-1]
                    count = min(old_children, len(suite) - 2)
                    if count > 0:
                        _check_namespaces(path, suite, namespaces)
                        yield suite, _detach_children(suite, count)
                    old_children = len(suite) - 1  # the parser may still be inside the last
                parser.feed(block)
                yield from _finished_suites(path, parser, open_suites, namespaces)
        root = parser.close()
        yield from _finished_suites(path, parser, open_suites, namespaces)
        _check_document(path, root)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except etree.XMLSyntaxError as error:
        raise UsageError(f"{path} is empty, cut short or not XML ({error.msg}); have its tool write it again") from None


def root_name(path: Path) -> str | None:
    """Return the `name` of the root element, by which opgate knows its own files, or None for XML that is not JUnit."""
    try:
        with path.open("rb") as file:
            _, root = next(etree.iterparse(file, events=("start",), resolve_entities=False, no_network=True))
    except (OSError, etree.XMLSyntaxError):
        return ""  # reading the file in full will name the fault
    if root.tag not in SUITE_TAGS:
        return None
    return str(root.get("name", ""))


def count_openings(path: Path, opening: bytes) -> int:
    """Return how often a tag's opening stands in a file, without parsing the file. Quoted text counts too."""
    count = 0
    overlap = b""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            text = overlap + block
            count += text.count(opening)
            overlap = text[1 - len(opening) :]
    return count


def _detach_children(suite: _Element, count: int) -> _Element:
    batch = suite.makeelement("batch")
    batch.extend(suite[:count])
    return batch


def _finished_suites(
    path: Path, parser: etree.XMLPullParser, open_suites: list[_Element], namespaces: set[str]
) -> Iterator[tuple[_Element, _Element]]:
    """Yield each suite that the parser has just finished as its own holder, and keep the two collections up to date."""
    for event, suite in parser.read_events():
        if event == "start-ns":
            _, namespace = suite
            if namespace:
                namespaces.add(str(namespace))
            continue
        if event == "start":
            if not open_suites:
                _check_document(path, suite)
            open_suites.append(suite)
            if len(open_suites) > MAX_DEPTH:
                raise UsageError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels")
            continue
        open_suites.pop()
        _check_namespaces(path, suite, namespaces)
        yield suite, suite
        parent = suite.getparent()
        if parent is not None:
            suite.clear()
            parent.remove(suite)


def _check_namespaces(path: Path, suite: _Element, namespaces: set[str]) -> None:
    """Refuse a suite that holds one of JUnit's elements in a namespace, where it would go unread."""
    for namespace in namespaces:
        for element in suite.iter(f"{{{namespace}}}*"):
            name = etree.QName(element).localname
            if name in _JUNIT_TAGS:
                raise UsageError(f"{path}:{element.sourceline}: <{name}> is in an XML namespace; remove its xmlns")


def _check_document(path: Path, element: _Element) -> None:
    """Refuse the document around an element if the document is not JUnit or declares entities."""
    tree = element.getroottree()
    root_tag = tree.getroot().tag
    if root_tag not in SUITE_TAGS:
        raise UsageError(f"{path} is not a JUnit report: its root is <{root_tag!s}>, not <testsuites> or <testsuite>")
    dtd = tree.docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raise UsageError(f"{path} declares XML entities, which opgate never expands; remove its DOCTYPE")
