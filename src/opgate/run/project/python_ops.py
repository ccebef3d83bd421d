"""Finds the torch ops that Python code defines, directly or through the project's own wrappers."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgate.run.project.definition import ANY, Definition, cell_name
from opgate.run.project.python_file import PythonFile, Use, Wrapper
from opgate.run.project.scopes import PLACEHOLDER
from opgate.run.project.sources import Source, is_test_code

MAX_DEPTH = 6
"""Wrappers of wrappers are followed this far."""


def python_definitions(sources: Sequence[Source]) -> Iterator[Definition]:
    """Yield the ops, and a definition with an incomplete name for each `Library`."""
    files = [PythonFile(source) for source in sources if source.is_python]
    wrappers: list[Wrapper] = []
    for _ in range(MAX_DEPTH):
        uses = [use for file in files for use in file.uses(wrappers)]
        made = list(dict.fromkeys(use.makes for use in uses if use.makes))
        is_settled = made == wrappers
        wrappers = made
        if is_settled:
            break
    shipped = [use for use in uses if not is_test_code(use.source)]
    used = {(use.of.source, use.of.name) for use in shipped if use.of and use.of != use.makes}
    for use in uses:
        if not use.makes or not (use.makes.is_alias or (use.source, use.makes.name) in used):
            yield from _definitions_of(use)
    for file in files:
        for namespace in file.namespaces():
            yield Definition(f"{namespace}::{ANY}", "torch", file.source)


def _definitions_of(use: Use) -> Iterator[Definition]:
    overload = re.sub(r"\*+", ANY, PLACEHOLDER.sub(ANY, use.template)).partition("(")[0].strip()
    if "::" not in overload and ANY not in overload:
        return
    overload = "::".join([ANY, *overload.split("::")][-2:])
    name = cell_name(overload)
    if use.makes and not use.makes.has_kernel and not use.makes.is_result:
        namespace = name.partition("::")[0]  # like a `Library`, an unused helper tells only that
        yield Definition(f"{namespace}::{ANY}", "torch", use.source)
    else:
        found = Definition(name, "torch", use.source, function=use.function, overload=overload, lines=use.lines)
        yield replace(found, is_computed=ANY in name)


def python_gradients(source: Source) -> Iterator[str]:
    """Yield the ops that a file gives a backward. Each has its full name, its bare name or its function's name."""
    if not source.is_python or not any(word in source.text for word in ("register_autograd", '"Autograd', "'Autograd")):
        return
    file = PythonFile(source)
    for scope, call in file.calls:
        function = file.last_name(call.func)
        if function == "impl" and re.search(r"'Autograd\w*'", ast.unparse(call)):
            yield cell_name(scope.first_argument(call))
        elif function == "register_autograd":
            yield cell_name(scope.first_argument(call))
            for node in (getattr(call.func, "value", None), *call.args[:1]):
                if isinstance(node, ast.Name | ast.Attribute):
                    yield ast.unparse(node).removesuffix(".default").rpartition(".")[2]
