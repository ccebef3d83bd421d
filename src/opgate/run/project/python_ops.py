"""Finds the torch ops that Python code defines, directly or through the project's own wrappers."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgate.run.project.definition import ANY, Definition, cell_name
from opgate.run.project.python_file import PythonFile
from opgate.run.project.scopes import PLACEHOLDER
from opgate.run.project.sources import Source, is_test_code
from opgate.run.project.wrappers import Use, Wrapper

MAX_DEPTH = 6
"""Wrappers of wrappers are followed this far."""


def python_definitions(sources: Sequence[Source]) -> Iterator[Definition]:
    """Yield the ops, and a definition with an incomplete name for each `Library`."""
    files = [PythonFile(source) for source in sources if source.is_python]
    wrappers: list[Wrapper] = []
    for _ in range(MAX_DEPTH):
        uses = [use for file in files for use in file.uses(wrappers)]
        made = [_in_project(one, sources) for one in dict.fromkeys(use.makes for use in uses if use.makes)]
        is_settled = made == wrappers
        wrappers = made
        if is_settled:
            break
    used = _used_wrappers([use for use in uses if not is_test_code(use.source)])
    for use in uses:
        is_bare_alias = use.makes and use.makes.is_alias and not use.makes.has_kernel
        if not use.makes or not (is_bare_alias or use.makes.key in used):
            yield from _definitions_of(use)
    for file in files:
        for namespace in file.namespaces():
            yield Definition(f"{namespace}::{ANY}", "torch", file.source)


def _in_project(wrapper: Wrapper, sources: Sequence[Source]) -> Wrapper:
    """Add what only the other files can tell: the instances of a method's class, and the wrapper's namesakes."""
    assert wrapper.source
    owners = set(wrapper.owners)
    namesakes = set()
    for source in sources:
        for class_name in wrapper.owners:
            if f"{class_name}(" in source.text:
                owners.update(re.findall(rf"(\w+)(?:: *[\w.]+)? *= *[\w.]*\b{class_name}\(", source.text))
        if f"\ndef {wrapper.name}(" in source.text and source.path.stem != wrapper.source.path.stem:
            namesakes.add(source.path.stem)
    return replace(wrapper, owners=frozenset(owners), namesakes=frozenset(namesakes))


def _used_wrappers(uses: Sequence[Use]) -> set[object]:
    """Return the keys of the wrappers whose users define their ops. Wrappers that only use each other have none."""
    mentioned = {use.of.key for use in uses if use.of}
    used: set[object] = set()
    for _ in range(MAX_DEPTH):
        for use in uses:
            if use.of and (not use.makes or use.makes.key in used or use.makes.key not in mentioned):
                used.add(use.of.key)
    return used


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
