"""Chooses what a pipeline gates: the project's own ops, the modules that register them, and the dtypes."""

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from opgate.adopt.layout import Layout
from opgate.check.framework import FRAMEWORKS
from opgate.model import DType, UsageError
from opgate.run.project.definition import ANY, Definition
from opgate.run.project.ops import entry_files, unregistered_kernels
from opgate.run.project.sources import Source, is_test_code

DTYPE_WORDS = {
    DType.FP64: r"float64|torch\.double\b|\.double\(\)",
    DType.FP16: r"\bfloat16|torch\.half\b|\.half\(\)",
    DType.BF16: r"bfloat16",
    DType.INT64: r"int64|torch\.long\b|\.long\(\)|torch\.randint",
    DType.INT32: r"\bint32",
    DType.INT8: r"\bint8",
    DType.UINT8: r"uint8",
}
_LOADS_LIBRARY = re.compile(r"load_library\s*\(|load_op_meta_info")
_COMPILES = re.compile(r"\bload(_inline)?\s*\(")


@dataclass(frozen=True)
class Targets:
    """What the pipeline claims."""

    definitions: Sequence[Definition]
    entries: Sequence[Source]
    unregistered: Sequence[Source]
    own_ops: tuple[str, ...] | None
    """None if the project has no kernels, and so gates the framework's."""
    preload: tuple[str, ...]
    dtypes: tuple[DType, ...]


def choose_targets(layout: Layout, definitions: Sequence[Definition]) -> Targets:
    """Return the targets for a project with these custom ops."""
    entries = entry_files(layout.sources)
    unregistered = [] if definitions or entries else unregistered_kernels(layout.sources)
    if not (definitions or entries or unregistered):
        return Targets((), (), (), None, (), (DType.FP32,))
    preload = _preload(layout, definitions, entries)
    dtypes = _dtypes_of_entries(entries) if entries else _dtypes_of_tests(layout)
    return Targets(definitions, entries, unregistered, (ANY,), preload, tuple(dict.fromkeys(dtypes)))


def _preload(layout: Layout, definitions: Sequence[Definition], entries: Sequence[Source]) -> tuple[str, ...]:
    """Return the modules that register ops, if the tests import them under the same names."""
    if layout.build_folder is not None:
        # The built packages must be imported before pytest finds their sources, which lack the extension.
        return tuple(name for name, folder in layout.imported.items() if folder.is_relative_to(layout.build_folder))
    sets_variables = any("environ" in source.text for source in layout.test_code)
    if sets_variables and any(ANY not in definition.name for definition in definitions):
        return ()  # a module may read those variables as it is imported
    sources = [definition.source for definition in definitions]
    if definitions:
        sources += [source for source in layout.sources if _loads_ops(source.text)]
    modules = []
    for source in sources:
        folder, module = layout.module_of(source)
        is_imported = layout.imported.get(module.partition(".")[0]) == folder
        if not is_imported or is_test_code(source) or source in entries or _needs_other_packages(source, layout):
            continue
        # An optional module may import such a package through another. Each run finds a plain name in the source.
        is_computed = any(definition.is_computed for definition in definitions if definition.source == source)
        if entries or is_computed or "." not in module or _loads_ops(source.text) or _has_only_usual_imports(layout):
            modules.append(module)
    return tuple(dict.fromkeys(modules))


def _needs_other_packages(source: Source, layout: Layout) -> bool:
    """Return whether a file imports a package that a host may lack, as a host without a card lacks triton."""
    return bool(source.imports.difference(sys.stdlib_module_names, FRAMEWORKS, ["numpy"], layout.imported))


def _has_only_usual_imports(layout: Layout) -> bool:
    packages = [source for source in layout.sources if layout.module_of(source)[1].partition(".")[0] in layout.imported]
    return not any(_needs_other_packages(source, layout) for source in packages if not is_test_code(source))


def _loads_ops(text: str) -> bool:
    return bool(_LOADS_LIBRARY.search(text) or ("cpp_extension" in text and _COMPILES.search(text)))


def _dtypes_of_tests(layout: Layout) -> Iterator[DType]:
    yield DType.FP32
    if layout.test_paths:
        text = "\n".join(source.text for source in layout.test_code)
        yield from (dtype for dtype, words in DTYPE_WORDS.items() if re.search(words, text))


def _dtypes_of_entries(entries: Sequence[Source]) -> list[DType]:
    """Return the dtypes that entries name, and fp32 for an entry that names none. A session must have some case."""
    dtypes = []
    for node in (node for source in entries for node in source.nodes()):
        if not isinstance(node, ast.Call) or not re.fullmatch(r"(\w+\.)*Op|llm\.\w+", ast.unparse(node.func)):
            continue
        named = []
        for keyword in node.keywords:
            for word in re.findall(r"\w+", ast.unparse(keyword.value)) if keyword.arg == "dtypes" else ():
                with suppress(UsageError):
                    named.append(DType.parse(word))
        dtypes += named or [DType.FP32]
    return dtypes or [DType.FP32]
