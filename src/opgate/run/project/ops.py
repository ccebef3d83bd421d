"""Finds the ops that a project defines, in the text of its files."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from opgate.run.project.sources import Source, is_test_code

ANY = "*"
"""Stands for a part of a name that is computed."""
DECORATORS = ("custom_op", "triton_op")
_CPP_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/|^[ \t]*#[ \t]*define(?:\\\n|[^\n])*', re.S | re.M)
_CPP_LIBRARY = re.compile(r"TORCH_LIBRARY(?:_FRAGMENT|_EXPAND)?\s*\(\s*([^,]+?)\s*,")
_CPP_CLASS = re.compile(r"\bclass_\s*<[^;]*")
_CPP_SCHEMA = re.compile(r'\.\s*def\s*\(\s*(?:TORCH_SELECTIVE_\w+\s*\(\s*)?"(?:(\w+)::)?(\w+)')
_CPP_AUTOGRAD = re.compile(r"TORCH_LIBRARY_IMPL\s*\([^,]+,\s*Autograd\w*\s*,[^{]*\{([^}]*)")
_USES_LIBRARY = re.compile(
    r"library(\.(custom_op|triton_op|define|Library)\b| import | as )|\.define\(\s*f?.[\w:.{}]+\("
)
_DEFINING_WORDS = (*DECORATORS, "define(", "import define", "define as", "Library")
"""Looking for a word is far quicker than a regular expression, and parsing is slower still."""
_PADDLE_OP = re.compile(r"\bPD_BUILD_(?:STATIC_)?(OP|GRAD_OP)\s*\(\s*(\w+)\s*\)")
_UNREGISTERED = re.compile(r"@triton\.jit|PYBIND11_MODULE\s*\(|load_inline\s*\(|TORCH_LIBRARY_IMPL\s*\(")


@dataclass(frozen=True)
class Definition:
    """One custom op."""

    name: str
    """As in cells. It holds `ANY` where the source does not tell."""
    framework: Literal["paddle", "torch"]
    source: Source
    has_gradient: bool = False
    """Whether the source gives a torch op a backward. Paddle's gradients are ops of their own."""
    is_computed: bool = False
    """Whether Python code defines an op here under a name that the source does not tell."""


def find_definitions(sources: Sequence[Source]) -> list[Definition]:
    """Return the custom ops. Those that tests define are only helpers, unless the project has no others."""
    found: list[Definition] = []
    for source in sources:
        if "TORCH_LIBRARY" in source.text or "PD_BUILD_" in source.text:
            found += _in_cpp(source)  # Python may hold C++ as a string
        if (
            source.is_python
            and any(word in source.text for word in _DEFINING_WORDS)
            and _USES_LIBRARY.search(source.text)
        ):
            found += _in_python(source)
    found = [definition for definition in found if not is_test_code(definition.source)] or found
    gradients = {name for source in sources for name in _gradients(source)}
    for source in {definition.source for definition in found} if gradients else ():
        gradients.update(op for function, op in _decorated(source) if function in gradients)
    gradients.discard(ANY)
    for position, definition in enumerate(found):
        if gradients.intersection({definition.name, definition.name.partition("::")[2]}):
            found[position] = replace(definition, has_gradient=True)
    return found


def entry_files(sources: Sequence[Source]) -> list[Source]:
    """Return the files that have a list of opgate's entries."""
    return [source for source in sources if source.has_import("opgate") and re.search(r"^OPS\b", source.text, re.M)]


def unregistered_kernels(sources: Sequence[Source]) -> list[Source]:
    """Return the files that seem to hold kernels and to define no op. The witness cannot tell those from stock code."""
    return [source for source in sources if not is_test_code(source) and _UNREGISTERED.search(source.text)]


def _in_cpp(source: Source) -> Iterator[Definition]:
    text = source.text if source.is_python else _CPP_COMMENT.sub(lambda match: match[1] or "", source.text)
    paddle_ops = _PADDLE_OP.findall(text)
    for kind, name in paddle_ops:
        yield Definition(name if kind == "OP" else f"{name}_grad", "paddle", source)
    if not source.is_python and re.search(r"#\s*define(?:\\\n|[^\n])*PD_BUILD_OP\b", source.text):
        yield Definition(ANY, "paddle", source)
    _, *parts = _CPP_LIBRARY.split(text)
    for written, body in zip(parts[::2], parts[1::2], strict=True):
        is_macro = written.isupper() or not written.isidentifier()
        namespace = ANY if is_macro else written
        block, classes = _CPP_CLASS.subn("", body.partition("PYBIND11_MODULE")[0])  # methods are no ops
        for own_namespace, name in _CPP_SCHEMA.findall(block) or ([] if classes else [("", ANY)]):
            yield Definition(_cell_name(f"{own_namespace or namespace}::{name}"), "torch", source)


def _in_python(source: Source) -> Iterator[Definition]:
    if source.tree is None:  # the project's Python may be newer than this one
        for name in re.findall(r"""(?:custom_op|triton_op|define)\(\s*["'](\w+::\w+)""", source.text):
            yield Definition(_cell_name(name), "torch", source)
        return
    constants, libraries, aliases = _names_in(source)
    for call in source.nodes():
        if not isinstance(call, ast.Call):
            continue
        function = _function(call, aliases)
        if function not in (*DECORATORS, "define", "Library"):
            continue
        name = _first_argument(call, constants)
        owner = ast.unparse(call.func.value) if isinstance(call.func, ast.Attribute) else ""
        if function == "Library" and re.search("DEF|FRAGMENT", ast.unparse(call)) and name != "aten":
            yield Definition(f"{name}::{ANY}", "torch", source)
            continue
        if function == "define" and "::" not in name and (owner in libraries or _is_schema(call)):
            name = f"{libraries.get(owner, ANY)}::{name}"  # the library may be another module's
        elif function in DECORATORS and name == ANY:
            name = f"{ANY}::{ANY}"
        if function in (*DECORATORS, "define") and "::" in name:
            yield Definition(_cell_name(name), "torch", source, is_computed=ANY in _cell_name(name))


def _is_schema(call: ast.Call) -> bool:
    return bool(re.match(r"[\w.*]+\(.*\)\s*->", _first_argument(call, {})))


def _names_in(source: Source) -> tuple[dict[str, str], dict[str, str], dict[str | None, str]]:
    """Return a file's string constants, the namespaces of its `Library` objects, and the aliases of its imports."""
    constants: dict[str, str] = {}
    libraries: dict[str, str] = {}
    aliases = {node.asname: node.name for node in source.nodes() if isinstance(node, ast.alias)}
    for node in source.nodes():
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            constants[target] = _text(node.value, constants)
            if isinstance(node.value, ast.Call) and _function(node.value, aliases) == "Library":
                libraries[target] = _first_argument(node.value, constants)
    return constants, libraries, aliases


def _decorated(source: Source) -> Iterator[tuple[str, str]]:
    """Yield the name of each function that a decorator makes an op, with the op's name."""
    if not source.is_python:
        return
    constants, _, aliases = _names_in(source)
    for node in source.nodes():
        if isinstance(node, ast.FunctionDef):
            for call in node.decorator_list:
                if isinstance(call, ast.Call) and _function(call, aliases) in DECORATORS:
                    yield node.name, _cell_name(_first_argument(call, constants))


def _gradients(source: Source) -> Iterator[str]:
    """Yield the ops that a file gives a backward. Each has its full name, its bare name or its function's name."""
    for body in _CPP_AUTOGRAD.findall(source.text) if "Autograd" in source.text else ():
        yield from map(_cell_name, re.findall(r'impl\s*\(\s*(?:\w+\s*\(\s*)?"([\w:.]+)', body))
    if not source.is_python or not any(word in source.text for word in ("register_autograd", '"Autograd', "'Autograd")):
        return
    constants, _, aliases = _names_in(source)
    for call in source.nodes():
        if not isinstance(call, ast.Call):
            continue
        function = _function(call, aliases)
        if function == "impl" and re.search(r"'Autograd\w*'", ast.unparse(call)):
            yield _cell_name(_first_argument(call, constants))
        elif function == "register_autograd":
            yield _cell_name(_first_argument(call, constants))
            for node in (getattr(call.func, "value", None), *call.args[:1]):
                if isinstance(node, ast.Name | ast.Attribute):
                    yield ast.unparse(node).removesuffix(".default").rpartition(".")[2]


def _function(call: ast.Call, aliases: Mapping[str | None, str]) -> str:
    if isinstance(call.func, ast.Name):
        return aliases.get(call.func.id, call.func.id)
    return call.func.attr if isinstance(call.func, ast.Attribute) else ""


def _first_argument(call: ast.Call, constants: Mapping[str, str]) -> str:
    named = [keyword.value for keyword in call.keywords if keyword.arg in ("name", "qualname", "ns", "schema")]
    with suppress(IndexError):
        return _text([*call.args, *named][0], constants)
    return ""


def _text(node: ast.expr, constants: Mapping[str, str]) -> str:
    """Return the string that an expression gives, with `ANY` for each part that is not known."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(_text(part, constants) for part in node.values)
    if isinstance(node, ast.FormattedValue):
        return _text(node.value, constants)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _text(node.left, constants) + _text(node.right, constants)
    return constants.get(node.id, ANY) if isinstance(node, ast.Name) else ANY


def _cell_name(schema: str) -> str:
    """Return `acme::scale` for `acme::scale_.out(Tensor x) -> ()`."""
    name = re.split(r"[.(]", schema)[0].strip()
    return name if name.endswith("__") else name.removesuffix("_")
