"""The pipeline file's JSON Schema, for editors. It comes from the same dataclasses that read the file."""

import dataclasses
import types
from enum import Enum
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from opgate.model import DType
from opgate.pipeline.schema import Config

_PLAIN = {int: "integer", float: "number", bool: "boolean"}


def json_schema() -> dict[str, Any]:
    dtypes = {"enum": list(dict.fromkeys(name for dtype in DType for name in (dtype.value, dtype.long_name)))}
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "opgate pipeline"}
    return {**head, **_of(Config), "definitions": {"dtype": dtypes, "text": {"type": ["string", "number", "boolean"]}}}


def _of(kind: Any) -> dict[str, Any]:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        choices = [_of(each) for each in arguments if each is not type(None)]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin is Annotated:
        return {**_of(arguments[0]), **({"exclusiveMinimum": 0} if arguments[1].gt == 0 else {"minimum": 0})}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:  # one value may stand for a list of it
        return {"anyOf": [{"type": "array", "items": _of(arguments[0])}, _of(arguments[0])]}
    if origin is dict:
        return {"type": "object", "additionalProperties": _of(arguments[1])}
    if dataclasses.is_dataclass(kind):
        fields, hints = dataclasses.fields(kind), get_type_hints(kind, include_extras=True)
        required = [each.name for each in fields if each.default is each.default_factory or each.name == "kind"]
        properties = {name: _of(hint) for name, hint in hints.items()}
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    if kind is not DType and isinstance(kind, type) and issubclass(kind, Enum):
        return {"enum": [each.value for each in kind]}
    return (
        {"type": _PLAIN[kind]} if kind in _PLAIN else {"$ref": f"#/definitions/{'dtype' if kind is DType else 'text'}"}
    )
