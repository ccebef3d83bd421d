"""The forms in which Paddle's source writes claims. What cannot be read is reported, never skipped."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from opgate.model import DType, UsageError
from opgate.plugin import Source


class Claim(NamedTuple):
    op: str
    dtype: DType | None
    file: str
    line: int
    unlisted: bool = False
    """It needs no entry in an op list: a view, or a kernel for every dtype."""


class Unreadable(NamedTuple):
    file: str
    line: int
    message: str


_NEVER_REGISTERED = (DType.UINT16, DType.UINT32, DType.UINT64, DType.STRING)
EVERY_DTYPE = tuple(dtype for dtype in DType if dtype not in _NEVER_REGISTERED)
_REGISTRATION = re.compile(r"\b(PD_REGISTER_\w*KERNEL(?!_NAME)\w*)\s*\(([^()]*)(\))?")
_TYPED = ("PD_REGISTER_KERNEL", "PD_REGISTER_PLUGIN_KERNEL", "PD_REGISTER_STRUCT_KERNEL", "PD_REGISTER_BUILTIN_KERNEL")
_CPP_TYPES = {"int": "int32", "complex<float>": "complex64", "complex<double>": "complex128"}
_ENTRY = re.compile(r'\{\s*"(\w+)"\s*,\s*\w+\s*\(\s*\{([^{}]*)\}\s*\)\s*,?\s*\}\s*,?')


def _line(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _dtype(word: str) -> DType:
    name = "".join(word.split()).rpartition("::")[2].removesuffix("_t")
    return DType.parse(_CPP_TYPES.get(name, name))


def registrations(file: str, text: str, source: Source) -> Iterator[Claim | Unreadable]:
    for found in _REGISTRATION.finditer(text):
        macro, line = found[1], _line(text, found.start())
        op, *rest = (each.strip() for each in re.split(r",(?![^<>]*>)", found[2]))
        if found[3] and "_FOR_ALL_BACKEND_DTYPE" in macro:
            yield from (Claim(op, each, file, line, True) for each in EVERY_DTYPE if source.generic)
        elif found[3] and macro == "PD_REGISTER_KERNEL_FOR_ALL_DTYPE" and rest:
            yield from (Claim(op, each, file, line, True) for each in EVERY_DTYPE if rest[0] in source.keys)
        elif not found[3] or macro not in _TYPED or len(rest) < 4:
            yield Unreadable(file, line, f"{macro}({op}, ...) is no form that opgate knows")
        elif rest[0] in source.keys:
            for word in filter(None, rest[3:]):
                try:
                    yield Claim(op, _dtype(word), file, line, rest[1] == "STRIDED")
                except UsageError:
                    yield Unreadable(file, line, f"{op} is registered for {word}, which is no dtype that opgate knows")


def registers(text: str) -> bool:
    return _REGISTRATION.search(text) is not None


def list_entries(file: str, text: str) -> Iterator[Claim | Unreadable]:
    """Of a table like `{"op", KernelSet({DataType::FLOAT32})}`, under the names that it uses."""
    for found in _ENTRY.finditer(text):
        for word in filter(str.strip, found[2].split(",")):
            try:
                yield Claim(found[1], _dtype(word), file, _line(text, found.start()))
            except UsageError:
                yield Unreadable(
                    file, _line(text, found.start()), f"{found[1]} is listed for the unknown {word.strip()}"
                )
    for found in re.finditer(r'\{\s*"(\w+)"', rest := _ENTRY.sub(lambda entry: "\n" * entry[0].count("\n"), text)):
        yield Unreadable(file, _line(rest, found.start()), f"the entry for {found[1]} is in no form that opgate knows")


def beside_entries(text: str) -> list[str]:
    """The code of an op list's file, less the entries."""
    return _ENTRY.sub("", text).split()


def yaml_entries(text: str) -> dict[str, tuple[int, list[str]]]:
    """The line and the settings of each `- op : name`. One that is commented out is not enabled."""
    text = re.sub(r"#.*", "", text)
    entries = re.finditer(r"^- *op *: *(\w+)((?:.|\n(?!-))*)", text, re.MULTILINE)
    return {found[1].removesuffix("_"): (_line(text, found.start()), found[2].split()) for found in entries}


def renames(text: str) -> Iterator[tuple[str, str]]:
    """Pairs of an old op's name and its kernel's, from op_compat.yaml or from C++."""
    yield from re.findall(r"PD_REGISTER_BASE_KERNEL_NAME\(\s*(\w+)\s*,\s*(\w+)\s*\)", text)
    for line in re.findall(r"^(?:- *op| +backward) *:(.*)", text, re.MULTILINE):
        yield from ((old, new.removesuffix("_")) for new, old in re.findall(r"(\w+) *\( *(\w+) *\)", line))
