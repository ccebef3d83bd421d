"""Reads a YAML file into dataclasses, strictly, and names the line of whatever is wrong.

It works on PyYAML's nodes and not on its values, which turn `3.10` into 3.1 and `on` into true, and keep only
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
from typing import Annotated, Any, Literal, NewType, NoReturn, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
import yaml

from opgate.model import DType, UsageError, unknown

MAX_BYTES = 2 << 20
MAX_DEPTH = 20
MAX_VALUES = 500_000

T = TypeVar("T")
Name = NewType("Name", str)
"""A name in which letter case does not matter."""
Positive = Annotated[int, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=0, le=100)]
Seconds = Annotated[float, msgspec.Meta(gt=0)]
Where = tuple[str | int, ...]

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


_SCALARS: dict[Any, tuple[Callable[[str], Any], str]] = {
    str: (str, "text"),
    Name: (str.lower, "a name"),
    int: (int, "a whole number"),
    Positive: (lambda text: msgspec.convert(int(text), Positive), "a whole number above 0"),
    Count: (lambda text: msgspec.convert(int(text), Count), "a whole number from 0 to 100"),
    Seconds: (lambda text: msgspec.convert(_number(text), Seconds), "a number of seconds above 0"),
    float: (_number, "a number"),
    bool: (lambda text: _FLAGS[text.lower()], "true or false"),
    datetime.date: (datetime.date.fromisoformat, "a date such as 2027-03-31"),
    DType: (DType.parse, "a dtype"),
}


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Where, int] = {}
        self._values = 0

    def read(self, kind: type[T]) -> T:
        value: T = self._decode(kind, self._compose(), ())
        return value

    def fail(self, where: Where, message: str) -> NoReturn:
        while where and where not in self._lines:
            where = where[:-1]
        raise UsageError(f"{self.path}:{self._lines.get(where, 1)}: {message}")

    def refuse_empty(self, where: Where, record: object, *keys: str) -> None:
        """For keys that mean "all" when left out: an empty list would mean that too, and reads as "none"."""
        for key in keys:
            if (*where, key) in self._lines and not getattr(record, key):
                self.fail((*where, key), f"`{key}` is empty; list some, or drop the key to mean all")

    def _compose(self) -> yaml.Node:
        try:
            with self.path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise UsageError(f"cannot read {self.path}: {error.strerror}") from None
        if len(data) > MAX_BYTES:
            raise UsageError(f"{self.path} is larger than the limit of {MAX_BYTES >> 20} MiB")
        try:
            depth = 0
            for event in yaml.parse(data, _Loader):
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
                if depth > MAX_DEPTH:
                    raise UsageError(f"{self.path} is nested deeper than the limit of {MAX_DEPTH} levels")
            return yaml.compose(data, _Loader) or yaml.ScalarNode("tag:yaml.org,2002:null", "")
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            fix = "indent with spaces, and quote a value that starts with * or holds ': '"
            raise UsageError(f"{self.path}:{line}: not valid YAML: {error.problem}; {fix}") from None
        except yaml.YAMLError:
            raise UsageError(f"{self.path} is not UTF-8 text; save it as UTF-8") from None

    def _count(self) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise UsageError(f"{self.path} expands to more than the limit of {MAX_VALUES} values")

    def _decode(self, kind: Any, node: yaml.Node, where: Where) -> Any:
        self._count()
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, types.UnionType):
            return self._decode(self._choose(arguments, node, where), node, where)
        if dataclasses.is_dataclass(kind):
            return self._record(kind, node, where)
        if origin is dict:
            entries = self._entries(arguments[0], node, where)
            return {key: self._decode(arguments[1], value, (*where, key)) for key, value in entries.items()}
        if origin is tuple:
            items = node.value if isinstance(node, yaml.SequenceNode) else [] if _is_empty(node) else [node]
            self._lines.update({(*where, n): item.start_mark.line + 1 for n, item in enumerate(items)})
            return tuple(self._decode(arguments[0], item, (*where, n)) for n, item in enumerate(items))
        return self._scalar(kind, node, where)

    def _choose(self, choices: tuple[Any, ...], node: yaml.Node, where: Where) -> Any:
        """Pick a union's member: by `kind` among records, otherwise by the node's form."""
        choices = tuple(choice for choice in choices if choice is not type(None))
        if all(hasattr(choice, "kind") for choice in choices):
            kinds = {choice.kind: choice for choice in choices}
            if (kind := self._entries(Name, node, where).get("kind")) is None:
                self.fail(where, f"{_label(where)} lacks the key 'kind'; use one of: {', '.join(kinds)}")
            return kinds[self._word(list(kinds), kind, (*where, "kind"))]
        is_word = get_origin(choices[-1]) is Literal and str(node.value).isalpha()
        return choices[-1] if is_word or isinstance(node, yaml.MappingNode) else choices[0]

    def _record(self, kind: Any, node: yaml.Node, where: Where) -> Any:
        hints = _hints(kind)
        entries = self._entries(Name, node, where)
        for key in entries:
            if key not in hints:
                self.fail((*where, key), unknown("key", key, hints))
        for field in dataclasses.fields(kind):
            if field.name not in entries and field.default is field.default_factory is dataclasses.MISSING:
                self.fail(where, f"{_label(where)} lacks the key {field.name!r}; add it")
        return kind(**{key: self._decode(hints[key], value, (*where, key)) for key, value in entries.items()})

    def _entries(self, key_kind: Any, node: yaml.Node, where: Where, merges: int = 0) -> dict[Any, yaml.Node]:
        if _is_empty(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            self.fail(where, f"{_label(where)} must be `key: value` lines")
        if merges > MAX_DEPTH:
            self.fail(where, f"`<<` is nested deeper than the limit of {MAX_DEPTH} levels")
        inherited: dict[Any, yaml.Node] = {}
        own: dict[Any, yaml.Node] = {}
        for key_node, value in node.value:
            self._count()
            if key_node.tag.endswith(":merge"):
                for base in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                    inherited |= self._entries(key_kind, base, where, merges + 1)
                continue
            here = (*where, str(key_node.value))
            self._lines[here] = line = key_node.start_mark.line + 1
            key = self._scalar(key_kind, key_node, here)
            if key in own:
                self.fail(here, f"repeated key {str(key)!r}; keep one of the two")
            self._lines[(*where, key)] = line
            own[key] = value
        return inherited | own

    def _scalar(self, kind: Any, node: yaml.Node, where: Where) -> Any:
        if get_origin(kind) is Literal:
            words = {str(word): word for word in get_args(kind)}
            return words[self._word(list(words), node, where)]
        if kind not in _SCALARS and issubclass(kind, Enum):
            return kind(self._word([member.value for member in kind], node, where))
        convert, expected = _SCALARS[kind]
        if not isinstance(node, yaml.ScalarNode) or _is_empty(node):
            self.fail(where, f"{_label(where)} must be {expected}")
        try:
            return convert(node.value)
        except UsageError as error:
            self.fail(where, str(error))
        except (ValueError, KeyError, msgspec.ValidationError):
            self.fail(where, f"{_label(where)} must be {expected}, not {node.value!r}")

    def _word(self, words: list[str], node: yaml.Node, where: Where) -> str:
        word: str = self._scalar(Name, node, where)
        if word not in words:
            self.fail(where, unknown(str(where[-1]), word, words))
        return word


@cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def _is_empty(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.tag.endswith(":null")


def _label(where: Where) -> str:
    return ".".join(part if isinstance(part, str) else f"entry {part + 1}" for part in where) or "the file"
