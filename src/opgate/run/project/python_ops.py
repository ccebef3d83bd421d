"""Finds the torch ops that Python code defines, directly or through the project's own wrappers."""

import ast
import re
from collections.abc import Iterator, Sequence

from opgate.run.project.definition import ANY, Definition, cell_name
from opgate.run.project.python_file import PythonFile, Wrapper
from opgate.run.project.scopes import PLACEHOLDER
from opgate.run.project.sources import Source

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
    files_in_use = {use.of.source for use in uses if use.of}
    for use in uses:
        if use.makes and (use.makes.is_alias or use.source in files_in_use):
            continue  # the wrapper's users define the ops
        name = cell_name(re.sub(r"\*+", ANY, PLACEHOLDER.sub(ANY, use.template)))
        if "::" in name or ANY in name:
            name = "::".join([ANY, *name.split("::")][-2:])
            yield Definition(name, "torch", use.source, is_computed=ANY in name, function=use.function)
    for file in files:
        for namespace in file.namespaces():
            yield Definition(f"{namespace}::{ANY}", "torch", file.source)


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
