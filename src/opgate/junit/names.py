"""Gives another tool's test an id that lasts when parameters are renumbered, or when addresses change.

A waiver may give this id or the tool's own. The tool's own id follows the number when parameters are reordered.
"""

import re
from collections import Counter

from lxml import etree
from lxml.etree import _Element

MAX_PARAMETER = 200

_MAY_CHANGE = etree.XPath(
    "descendant::testcase[@value_param or @type_param or contains(@name, '0x') or contains(@name, '@')"
    " or contains(@name, '#')]"
)
# Pointers of 64-bit programs, any number where a pointer is printed, and Java's `Object@1b6d3586`.
_ADDRESS = re.compile(
    r"\b0x(?:0000)?[57af][0-9a-f]{6}(?!f{5}|0{5})[0-9a-f]{5}\b|(?<= at )0x[0-9a-f]{6,}|0x[0-9a-f]{6,}(?= pointing to)"
    r"|(?<=GetParam\(\) = )0x[0-9a-f]{6,}|(?<=[\w;]@)(?=[a-f]*\d)[0-9a-f]{7,8}\b"
)
_RAW_BYTES = re.compile(r"(?<=\d-byte object <)[^>]*")
"""How GoogleTest prints a value that has no printer. Padding and pointers make it differ between runs."""
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_UNKNOWN = "..."
_NUMBER = re.compile(r"/\d+$")
_COMMENT = re.compile(r"(?P<name>.*?)\s+# GetParam\(\) = (?P<value>.*)", re.DOTALL)


def xml_safe(text: str) -> str:
    """Return text with the characters that XML cannot hold spelt out."""
    if text.isprintable():
        return text
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)


def reported_id(case: _Element) -> str:
    """Return a case's id as its tool wrote it."""
    return _joined(case.get("classname", ""), case.get("name", "(unnamed)"))


class LastingIds:
    """The ids of one report's cases, where they differ from those that the tool wrote."""

    def __init__(self) -> None:
        self._seen: Counter[tuple[str, str]] = Counter()

    def in_piece(self, holder: _Element, suite: str) -> dict[_Element, str]:
        """Return the ids of some cases of a suite. Cases that differ only in their addresses are numbered."""
        ids = {}
        for case in _MAY_CHANGE(holder):
            name = case.get("name", "(unnamed)")
            group = case.get("classname", "")
            lasting_name = _with_parameter(name, case.get("value_param", ""))
            lasting_group = lasting_name if group == name else _with_parameter(group, case.get("type_param", ""))
            test = _joined(lasting_group, lasting_name)
            if test != reported_id(case):
                self._seen[suite, test] += 1
                count = self._seen[suite, test]
                ids[case] = test if count == 1 else f"{test} ({count})"
        return ids


def without_addresses(text: str) -> str:
    """Return text without the addresses and the raw bytes in it."""
    return _RAW_BYTES.sub(_UNKNOWN, _ADDRESS.sub(_UNKNOWN, text))


def _with_parameter(name: str, parameter: str) -> str:
    """Return a name with its parameter in place of its number. The number stays if the parameter says too little."""
    commented = _COMMENT.fullmatch(name)
    if commented:
        name = commented["name"]
        parameter = without_addresses(f"GetParam() = {commented['value']}").partition(" = ")[2]
    name = without_addresses(name)
    parameter = without_addresses(parameter).replace(f"{_UNKNOWN} pointing to ", "").replace("::", ".")
    if not parameter or _UNKNOWN in parameter or len(parameter) > MAX_PARAMETER or not _NUMBER.search(name):
        return name
    return f"{_NUMBER.sub('', name)}[{parameter}]"


def _joined(group: str, name: str) -> str:
    return f"{group}::{name}" if group else name
