"""Finds the ops that a project defines, in the text of its files."""

import re
from collections.abc import Sequence
from dataclasses import replace

from opgate.run.project.cpp_ops import cpp_definitions, cpp_gradients
from opgate.run.project.definition import ANY, Definition
from opgate.run.project.python_ops import python_definitions, python_gradients
from opgate.run.project.sources import Source, is_test_code

_UNREGISTERED = re.compile(r"@triton\.jit|PYBIND11_MODULE\s*\(|load_inline\s*\(|TORCH_LIBRARY_IMPL\s*\(")


def find_definitions(sources: Sequence[Source]) -> list[Definition]:
    """Return the custom ops. Those that tests define are only helpers, unless the project has no others."""
    found = [*cpp_definitions(sources), *python_definitions(sources)]
    found.sort(key=lambda definition: definition.source.path)
    found = [definition for definition in found if not is_test_code(definition.source)] or found
    gradients = {name for source in sources for name in (*cpp_gradients(source), *python_gradients(source))}
    gradients -= {ANY, ""}
    for position, definition in enumerate(found):
        if gradients.intersection({definition.name, definition.name.partition("::")[2], definition.function}):
            found[position] = replace(definition, has_gradient=True)
    return found


def entry_files(sources: Sequence[Source]) -> list[Source]:
    """Return the files that have a list of opgate's entries."""
    return [source for source in sources if source.has_import("opgate") and re.search(r"^OPS\b", source.text, re.M)]


def unregistered_kernels(sources: Sequence[Source]) -> list[Source]:
    """Return the files that seem to hold kernels and to define no op. The witness cannot tell those from stock code."""
    return [source for source in sources if not is_test_code(source) and _UNREGISTERED.search(source.text)]
