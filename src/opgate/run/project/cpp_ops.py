"""Finds the ops that C++ code defines."""

import re
from collections.abc import Iterator, Sequence

from opgate.run.project.definition import ANY, Definition, cell_name
from opgate.run.project.sources import Source

_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/|^[ \t]*#[ \t]*define(?:\\\n|[^\n])*', re.S | re.M)
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(?:\(([^)]*)\))?((?:\\\n|[^\n])*)", re.MULTILINE)
_LIBRARY = re.compile(r"TORCH_LIBRARY(?:_FRAGMENT|_EXPAND)?\s*\(\s*([^,]+?)\s*,")
_CLASS = re.compile(r"\bclass_\s*<[^;]*")
_SCHEMA = re.compile(r'\.\s*def\s*\(\s*(?:TORCH_SELECTIVE_\w+\s*\(\s*)?"(?:(\w+)::)?(\w+)')
_AUTOGRAD = re.compile(r"TORCH_LIBRARY_IMPL\s*\([^,]+,\s*Autograd\w*\s*,[^{]*\{([^}]*)")
_PADDLE_OP = re.compile(r"\bPD_BUILD_(?:STATIC_)?(OP|GRAD_OP)\s*\(\s*([\w# ]+?)\s*\)")


def cpp_definitions(sources: Sequence[Source]) -> Iterator[Definition]:
    """Yield the ops of both frameworks. Python may hold C++ as a string."""
    for source in sources:
        if "PD_BUILD_" in source.text:
            for kind, name in _PADDLE_OP.findall(_code(source)):
                yield _paddle_op(kind, name, source)
            yield from _through_macros(source, sources)
        if "TORCH_LIBRARY" in source.text:
            yield from _torch_ops(source)


def cpp_gradients(source: Source) -> Iterator[str]:
    """Yield the torch ops that a file gives a backward. Each has its full name or its bare name."""
    for body in _AUTOGRAD.findall(source.text) if "Autograd" in source.text else ():
        yield from map(cell_name, re.findall(r'impl\s*\(\s*(?:\w+\s*\(\s*)?"([\w:.]+)', body))


def _code(source: Source) -> str:
    """Return a file's text without comments and the definitions of macros."""
    return source.text if source.is_python else _COMMENT.sub(lambda match: match[1] or "", source.text)


def _paddle_op(kind: str, name: str, source: Source) -> Definition:
    return Definition(name if kind == "OP" else f"{name}_grad", "paddle", source)


def _through_macros(source: Source, sources: Sequence[Source]) -> Iterator[Definition]:
    """Yield the Paddle ops that any file defines with the macros of one file."""
    for macro, parameters, body in () if source.is_python else _MACRO.findall(source.text):
        ops = _PADDLE_OP.findall(body)
        if not ops or macro.startswith("PD_BUILD_"):
            continue
        uses = list(_uses(macro, re.findall(r"\w+", parameters), sources))
        for user, arguments in uses:
            for kind, pasted in ops:
                name = "".join(arguments.get(word, word) for word in re.findall(r"\w+", pasted))
                yield _paddle_op(kind, name if name.isidentifier() else ANY, user)
        others = [other for user in sources if macro in user.text for _, _, other in _MACRO.findall(user.text)]
        if not uses or any(macro in other for other in others):
            yield Definition(ANY, "paddle", source)


def _uses(macro: str, parameters: Sequence[str], sources: Sequence[Source]) -> Iterator[tuple[Source, dict[str, str]]]:
    """Yield each file that uses a macro, with the arguments of each use."""
    for source in sources:
        for listed in re.findall(rf"\b{macro}\s*\(([^)]*)", _code(source)) if macro in source.text else ():
            yield source, dict(zip(parameters, map(str.strip, listed.split(",")), strict=False))


def _torch_ops(source: Source) -> Iterator[Definition]:
    _, *parts = _LIBRARY.split(_code(source))
    for written, body in zip(parts[::2], parts[1::2], strict=True):
        is_macro = written.isupper() or not written.isidentifier()
        namespace = ANY if is_macro else written
        block, classes = _CLASS.subn("", body.partition("PYBIND11_MODULE")[0])  # methods are no ops
        for own_namespace, name in _SCHEMA.findall(block) or ([] if classes else [("", ANY)]):
            yield Definition(cell_name(f"{own_namespace or namespace}::{name}"), "torch", source)
