"""Reads a YAML file into dataclasses, strictly, and names the line of whatever is wrong.

The reader works on PyYAML's nodes and not on its values, which turn `3.10` into 3.1 and `on` into true, and keep only
the last of two equal keys.
"""

import dataclasses
import datetime
import math
import types
from collections.abc import Callable
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
import yaml

from opgate.document import nodes
from opgate.document.types import ByKind, Count, KeyPath, Name, Positive, SampleCount, Seconds
from opgate.model import DType, UsageError, unknown

MAX_VALUES = 500_000

T = TypeVar("T")

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _number(text: str) -> float:
    value = float(text)
    if not math.isfinite(value):
        raise ValueError(text)
    return value


# For each type, the function that reads it, and its description in an error.
_SCALARS: dict[Any, tuple[Callable[[str], Any], str]] = {
    str: (str, "text"),
    Name: (str.lower, "a name"),
    int: (int, "a whole number"),
    Positive: (lambda text: msgspec.convert(int(text), Positive), "a whole number above 0"),
    Count: (lambda text: msgspec.convert(int(text), Count), "a whole number from 0 to 100"),
    SampleCount: (lambda text: msgspec.convert(int(text), SampleCount), "a whole number from 0 to 1000"),
    Seconds: (lambda text: msgspec.convert(_number(text), Seconds), "a number of seconds above 0"),
    float: (_number, "a number"),
    bool: (lambda text: _FLAGS[text.lower()], "true or false"),
    datetime.date: (datetime.date.fromisoformat, "a date such as 2027-03-31"),
    DType: (DType.parse, "a dtype"),
}


class Document:
    """One YAML file. After `read`, the document can name the line of any key."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[KeyPath, int] = {}
        self._values = 0

    def read(self, expected: type[T], data: bytes | None = None) -> T:
        """Return the file's content as a value of the type `expected`. `data` takes the place of the file's bytes."""
        if data is None:
            data = nodes.read_bytes(self.path)
        value: T = self._decode(expected, nodes.compose(self.path, data), ())
        return value

    def read_list(self, expected: type[T], data: bytes | None = None) -> tuple[T, ...]:
        """Return the items of a file that is a list. The list may go on after `---`, so that any can be added to."""
        if data is None:
            data = nodes.read_bytes(self.path)
        return self._list(expected, nodes.compose(self.path, data, join=True), ())

    def fail(self, where: KeyPath, message: str) -> NoReturn:
        """Raise a usage error that names the line of a key, or of the nearest key above it that the file has."""
        while where and where not in self._lines:
            where = where[:-1]
        raise UsageError(f"{self.path}:{self._lines.get(where, 1)}: {message}")

    def refuse_empty(self, where: KeyPath, record: object, *keys: str) -> None:
        """Refuse an empty list for keys that mean "all" when left out: the list would read as "none"."""
        for key in keys:
            if (*where, key) in self._lines and not getattr(record, key):
                self.fail((*where, key), f"`{key}` is empty; list some, or drop the key to mean all")

    def _count_value(self) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise UsageError(f"{self.path} expands to more than the limit of {MAX_VALUES} values")

    def _decode(self, expected: Any, node: yaml.Node, where: KeyPath) -> Any:
        self._count_value()
        if expected in _SCALARS:
            return self._scalar(expected, node, where)
        origin = get_origin(expected)
        arguments = get_args(expected)
        if origin in (Union, types.UnionType):
            return self._decode(_union_member(arguments, node), node, where)
        if origin is Annotated:
            return self._record(self._class_of_kind(arguments[1], node, where), node, where)
        if origin is dict:
            entries = self._entries(arguments[0], node, where)
            return {key: self._decode(arguments[1], value, (*where, key)) for key, value in entries.items()}
        if origin is tuple:
            return self._list(arguments[0], node, where)
        if origin is Literal:
            choices = {str(choice): choice for choice in arguments}
            return choices[self._choice(list(choices), node, where)]
        if issubclass(expected, Enum):
            return expected(self._choice([member.value for member in expected], node, where))
        return self._record(expected, node, where)

    def _list(self, expected: Any, node: yaml.Node, where: KeyPath) -> tuple[Any, ...]:
        values = []
        for position, item in enumerate(nodes.items(node)):
            here = (*where, position)
            self._lines[here] = item.start_mark.line + 1
            values.append(self._decode(expected, item, here))
        return tuple(values)

    def _class_of_kind(self, kinds: ByKind, node: yaml.Node, where: KeyPath) -> Any:
        kind = self._entries(Name, node, where).get("kind")
        if kind is None:
            self.fail(where, f"{_label(where)} lacks the key 'kind'; use one of: {', '.join(kinds.names)}")
        return kinds.load(self._choice(kinds.names, kind, (*where, "kind")))

    def _record(self, record_class: Any, node: yaml.Node, where: KeyPath) -> Any:
        hints = field_types(record_class)
        entries = self._entries(Name, node, where)
        for key in entries:
            if key not in hints:
                self.fail((*where, key), unknown("key", key, hints))
        for key in required_fields(record_class):
            if key not in entries:
                self.fail(where, f"{_label(where)} lacks the key {key!r}; add it")
        values = {key: self._decode(hints[key], value, (*where, key)) for key, value in entries.items()}
        return record_class(**values)

    def _entries(self, key_type: Any, node: yaml.Node, where: KeyPath, merges: int = 0) -> dict[Any, yaml.Node]:
        """Return the values of a mapping by key, with those that `<<` brings in."""
        if nodes.is_empty(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            self.fail(where, f"{_label(where)} must be `key: value` lines")
        if merges > nodes.MAX_DEPTH:
            self.fail(where, f"`<<` is nested deeper than the limit of {nodes.MAX_DEPTH} levels")
        inherited: dict[Any, yaml.Node] = {}
        own: dict[Any, yaml.Node] = {}
        for key_node, value in node.value:
            self._count_value()
            if key_node.tag.endswith(":merge"):
                for base in reversed(nodes.items(value)):
                    inherited |= self._entries(key_type, base, where, merges + 1)
                continue
            line = key_node.start_mark.line + 1
            as_typed = (*where, str(key_node.value))
            self._lines[as_typed] = line
            key = self._scalar(key_type, key_node, as_typed)
            if key in own:
                self.fail(as_typed, f"repeated key {str(key)!r}; keep one of the two")
            self._lines[(*where, key)] = line
            own[key] = value
        return inherited | own

    def _scalar(self, expected: Any, node: yaml.Node, where: KeyPath) -> Any:
        convert, description = _SCALARS[expected]
        if not isinstance(node, yaml.ScalarNode) or nodes.is_empty(node):
            fix = "; quote a value that holds ': '" if expected is str and isinstance(node, yaml.MappingNode) else ""
            self.fail(where, f"{_label(where)} must be {description}{fix}")
        try:
            return convert(node.value)
        except UsageError as error:
            self.fail(where, str(error))
        except (ValueError, KeyError, msgspec.ValidationError):
            self.fail(where, f"{_label(where)} must be {description}, not {node.value!r}")

    def _choice(self, choices: list[str], node: yaml.Node, where: KeyPath) -> str:
        word: str = self._scalar(Name, node, where)
        if word not in choices:
            self.fail(where, unknown(str(where[-1]), word, choices))
        return word


@cache
def field_types(record_class: Any) -> dict[str, Any]:
    """Return the type of each field of a dataclass."""
    hints = get_type_hints(record_class, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(record_class)}


@cache
def required_fields(record_class: Any) -> list[str]:
    """Return the names of the fields of a dataclass that have no default."""
    names = []
    for field in dataclasses.fields(record_class):
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            names.append(field.name)
    return names


def _union_member(members: tuple[Any, ...], node: yaml.Node) -> Any:
    """Return a union's last member for a mapping or for a word that may be a literal, and otherwise its first."""
    choices = [member for member in members if member is not type(None)]
    is_word = get_origin(choices[-1]) is Literal and str(node.value).isalpha()
    if is_word or isinstance(node, yaml.MappingNode):
        return choices[-1]
    return choices[0]


def _label(where: KeyPath) -> str:
    parts = []
    for part in where:
        parts.append(part if isinstance(part, str) else f"entry {part + 1}")
    return ".".join(parts) or "the file"
