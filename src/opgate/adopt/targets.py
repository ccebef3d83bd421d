"""Chooses what a pipeline gates: the project's own ops, the modules that register them, and the dtypes."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from opgate.adopt.layout import Layout, is_test_code
from opgate.adopt.ops import ANY, Definition, entry_files, unregistered_kernels
from opgate.adopt.sources import Source
from opgate.model import DType, UsageError

DTYPE_WORDS = {
    DType.FP64: r"float64|\.double\b",
    DType.FP16: r"\bfloat16|\.half\b",
    DType.BF16: r"bfloat16",
    DType.INT64: r"int64|\.long\b|torch\.randint",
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
    names = []
    for definition in definitions:
        namespace, separator, _ = definition.name.rpartition("::")
        names.append(f"{namespace}{separator}{ANY}")  # so that an op which is added later counts too
        # A glob finds only ops that are loaded and have a kernel for the backend. Another must not drop out unseen.
        is_found = definition.runs_anywhere and layout.module_of(definition.source)[1] in preload
        if ANY not in definition.name and not is_found:
            names.append(definition.name)
    dtypes = _dtypes_of_entries(entries) if entries else _dtypes_of_tests(layout)
    return Targets(definitions, entries, unregistered, tuple(sorted(set(names))), preload, tuple(dict.fromkeys(dtypes)))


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
        if is_imported and not is_test_code(source) and source not in entries:
            modules.append(module)
    return tuple(dict.fromkeys(modules))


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
