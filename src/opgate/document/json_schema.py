"""A file's JSON Schema, for editors. The schema comes from the same dataclasses that read the file."""

import dataclasses
import types
from enum import Enum
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from opgate.document.reader import field_types, required_fields
from opgate.document.types import ByKind
from opgate.model import DType

Schema = dict[str, Any]

_PLAIN = {int: "integer", float: "number", bool: "boolean"}


def json_schema(record_class: type, title: str) -> Schema:
    """Return the schema of the files that are read into a dataclass."""
    spellings = {}
    for dtype in DType:
        spellings[dtype.value] = dtype
        spellings[dtype.long_name] = dtype
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        **_schema_of(record_class),
        "definitions": {"dtype": {"enum": list(spellings)}, "text": {"type": ["string", "number", "boolean"]}},
    }


def _schema_of(expected: Any) -> Schema:
    origin = get_origin(expected)
    arguments = get_args(expected)
    if origin in (Union, types.UnionType):
        choices = [_schema_of(member) for member in arguments if member is not type(None)]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin is Annotated and isinstance(arguments[1], ByKind):
        return {"anyOf": [_record(arguments[1].load(name)) for name in arguments[1].names]}
    if origin is Annotated:
        return msgspec.json.schema(expected)
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:  # one value may stand for a list of that value
        item = _schema_of(arguments[0])
        return {"anyOf": [{"type": "array", "items": item}, item]}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema_of(arguments[1])}
    if dataclasses.is_dataclass(expected):
        return _record(expected)
    if expected is DType:
        return {"$ref": "#/definitions/dtype"}
    if isinstance(expected, type) and issubclass(expected, Enum):
        return {"enum": [member.value for member in expected]}
    if expected in _PLAIN:
        return {"type": _PLAIN[expected]}
    return {"$ref": "#/definitions/text"}


def _record(record_class: Any) -> Schema:
    properties = {name: _schema_of(hint) for name, hint in field_types(record_class).items()}
    required = [name for name in properties if name == "kind" or name in required_fields(record_class)]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
