"""The forms in which Paddle's source writes claims. What cannot be read is reported, never skipped."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from opgate.model import DType, UsageError
from opgate.plugin import Source


class Claim(NamedTuple):
    """An op and a dtype that a line of source registers or lists."""

    op: str
    dtype: DType | None
    file: str
    line: int
    unlisted: bool = False
    """Whether the kernel needs no entry in an op list: a view, or a kernel for every dtype."""


class Unreadable(NamedTuple):
    """A line of source that may hold a claim and could not be read."""

    file: str
    line: int
    message: str


_NEVER_REGISTERED = (DType.UINT16, DType.UINT32, DType.UINT64, DType.STRING)
EVERY_DTYPE = tuple(dtype for dtype in DType if dtype not in _NEVER_REGISTERED)
_TYPED_MACROS = (
    "PD_REGISTER_KERNEL",
    "PD_REGISTER_PLUGIN_KERNEL",
    "PD_REGISTER_STRUCT_KERNEL",
    "PD_REGISTER_BUILTIN_KERNEL",
)
"""The macros whose arguments are `op, backend, layout, function, dtypes...`."""
_CPP_TYPES = {"int": "int32", "complex<float>": "complex64", "complex<double>": "complex128"}

_REGISTRATION = re.compile(r"\b(?P<macro>PD_REGISTER_\w*KERNEL(?!_NAME)\w*)\s*\((?P<arguments>[^()]*)(?P<closed>\))?")
_COMMA_OUTSIDE_TEMPLATE = re.compile(r",(?![^<>]*>)")
_LIST_ENTRY = re.compile(r'\{\s*"(?P<op>\w+)"\s*,\s*\w+\s*\(\s*\{(?P<dtypes>[^{}]*)\}\s*\)\s*,?\s*\}\s*,?')
_LIST_ENTRY_START = re.compile(r'\{\s*"(?P<op>\w+)"')
_YAML_COMMENT = re.compile(r"#.*")
_YAML_ENTRY = re.compile(r"^- *op *: *(?P<op>\w+)(?P<settings>(?:.|\n(?!-))*)", re.MULTILINE)
_CPP_RENAME = re.compile(r"PD_REGISTER_BASE_KERNEL_NAME\(\s*(\w+)\s*,\s*(\w+)\s*\)")
_YAML_NAMES = re.compile(r"^(?:- *op| +backward) *:(.*)", re.MULTILINE)
_YAML_RENAME = re.compile(r"(\w+) *\( *(\w+) *\)")


def _line_number(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _parse_dtype(cpp_type: str) -> DType:
    without_spaces = "".join(cpp_type.split())
    name = without_spaces.rpartition("::")[2].removesuffix("_t")
    return DType.parse(_CPP_TYPES.get(name, name))


def registrations(file: str, text: str, source: Source) -> Iterator[Claim | Unreadable]:
    """Yield what the `PD_REGISTER_*` macros in preprocessed C++ register for the backend that `source` describes."""
    for match in _REGISTRATION.finditer(text):
        macro = match["macro"]
        is_closed = match["closed"] is not None
        line = _line_number(text, match.start())
        op, *arguments = [argument.strip() for argument in _COMMA_OUTSIDE_TEMPLATE.split(match["arguments"])]

        in_every_dtype = (Claim(op, dtype, file, line, unlisted=True) for dtype in EVERY_DTYPE)
        if is_closed and "_FOR_ALL_BACKEND_DTYPE" in macro:
            if source.generic:
                yield from in_every_dtype
        elif is_closed and macro == "PD_REGISTER_KERNEL_FOR_ALL_DTYPE" and arguments:
            backend = arguments[0]
            if backend in source.keys:
                yield from in_every_dtype
        elif is_closed and macro in _TYPED_MACROS and len(arguments) >= 4:
            backend, layout, _function, *cpp_types = arguments
            if backend in source.keys:
                yield from _claim_types(op, cpp_types, file, line, is_view=layout == "STRIDED")
        else:
            yield Unreadable(file, line, f"{macro}({op}, ...) is no form that opgate knows")


def _claim_types(op: str, cpp_types: list[str], file: str, line: int, is_view: bool) -> Iterator[Claim | Unreadable]:
    for cpp_type in cpp_types:
        if not cpp_type:
            continue
        try:
            yield Claim(op, _parse_dtype(cpp_type), file, line, unlisted=is_view)
        except UsageError:
            yield Unreadable(file, line, f"{op} is registered for {cpp_type}, which is no dtype that opgate knows")


def registers(text: str) -> bool:
    """Return whether C++ source registers any kernel."""
    return _REGISTRATION.search(text) is not None


def list_entries(file: str, text: str) -> Iterator[Claim | Unreadable]:
    """Yield the entries of a table like `{"op", KernelSet({DataType::FLOAT32})}`, under the table's own op names."""
    for entry in _LIST_ENTRY.finditer(text):
        op = entry["op"]
        line = _line_number(text, entry.start())
        for word in entry["dtypes"].split(","):
            cpp_type = word.strip()
            if not cpp_type:
                continue
            try:
                yield Claim(op, _parse_dtype(cpp_type), file, line)
            except UsageError:
                yield Unreadable(file, line, f"{op} is listed for the unknown {cpp_type}")

    unread = _LIST_ENTRY.sub(_only_newlines, text)
    for entry in _LIST_ENTRY_START.finditer(unread):
        line = _line_number(unread, entry.start())
        yield Unreadable(file, line, f"the entry for {entry['op']} is in no form that opgate knows")


def _only_newlines(match: re.Match[str]) -> str:
    """Return the newlines of a match, so that removing the rest of the match keeps line numbers."""
    return "\n" * match[0].count("\n")


def beside_entries(text: str) -> list[str]:
    """Return the words of an op list's file that lie outside the list's entries."""
    return _LIST_ENTRY.sub("", text).split()


def yaml_entries(text: str) -> dict[str, tuple[int, list[str]]]:
    """Return the line and the settings of each `- op : name`. An entry that is commented out is not enabled."""
    text = _YAML_COMMENT.sub("", text)
    entries = {}
    for entry in _YAML_ENTRY.finditer(text):
        op = entry["op"].removesuffix("_")
        entries[op] = (_line_number(text, entry.start()), entry["settings"].split())
    return entries


def renames(text: str) -> Iterator[tuple[str, str]]:
    """Yield pairs of an old op's name and its kernel's name, from op_compat.yaml or from C++."""
    yield from _CPP_RENAME.findall(text)
    for names in _YAML_NAMES.findall(text):
        for new_name, old_name in _YAML_RENAME.findall(names):
            yield old_name, new_name.removesuffix("_")
