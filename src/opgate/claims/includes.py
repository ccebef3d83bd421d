"""Which of a source tree's C++ files are built from which: by `#include`, and by calls from one kernel to another."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path

from opgate.claims.definitions import Definitions, parse, words_in
from opgate.results.files import text_of

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.DOTALL)


class CppTree:
    """The C++ files under the top folders of a tree's kernels. Paths are relative to the tree's root."""

    def __init__(self, root: Path, kernel_folders: Collection[str], suffixes: Collection[str]) -> None:
        self._root = root
        self._suffixes = tuple(suffixes)
        self._kernel_folders = tuple(f"{folder}/" for folder in kernel_folders)
        self._top_folders = sorted({folder.partition("/")[0] for folder in kernel_folders})
        self.definitions = cache(self._definitions)

    @cached_property
    def texts(self) -> Mapping[str, str]:
        """Return the text of each file."""
        texts = {}
        for top in self._top_folders:
            for folder, _, names in os.walk(self._root / top):
                relative = os.path.relpath(folder, self._root)
                for name in names:
                    path = Path(folder, name)
                    if name.endswith(self._suffixes) and path.is_file():
                        texts[f"{relative}/{name}"] = text_of(path.read_bytes())
        return texts

    @cached_property
    def _includes(self) -> Mapping[str, set[str]]:
        """Return the files that each file includes, under any condition."""
        by_name = defaultdict(list)
        for file in self.texts:
            by_name[posixpath.basename(file)].append(file)
        includes = {}
        for file, text in self.texts.items():
            included = set()
            for name in _INCLUDE.findall(text):
                beside = posixpath.normpath(posixpath.join(posixpath.dirname(file), name))
                exact = [each for each in (beside, name) if each in self.texts]
                # Otherwise the build has a folder on its search path, which may be any.
                included.update(
                    exact or [each for each in by_name[posixpath.basename(name)] if each.endswith(f"/{name}")]
                )
            includes[file] = included
        return includes

    @cached_property
    def _includers(self) -> Mapping[str, set[str]]:
        includers = defaultdict(set)
        for file, included in self._includes.items():
            for each in included:
                includers[each].add(file)
        return includers

    def built_from(self, files: Iterable[str]) -> set[str]:
        """Return some files, and all that include one of them, directly or not."""
        return _reachable(files, self._includers)

    def parts_of(self, files: Iterable[str]) -> set[str]:
        """Return some files, and all that they include, directly or not."""
        return _reachable(files, self._includes)

    @cached_property
    def files_by_word(self) -> Mapping[str, set[str]]:
        """Return the files of the kernels' folders in whose code each name stands."""
        return self._by_word(file for file in self.texts if file.startswith(self._kernel_folders))

    @cached_property
    def outside_files_by_word(self) -> Mapping[str, set[str]]:
        """Return the same for the other files, of those that include a header of the kernels or name a kernel."""
        including = self.built_from(file for file in self.texts if file.startswith(self._kernel_folders))
        outside = [file for file in self.texts if not file.startswith(self._kernel_folders)]
        return self._by_word(file for file in outside if file in including or "Kernel" in self.texts[file])

    def _by_word(self, files: Iterable[str]) -> Mapping[str, set[str]]:
        by_word = defaultdict(set)
        for file in files:
            for word in words_in(self.code(file)):
                by_word[word].add(file)
        return by_word

    def code(self, file: str) -> str:
        """Return a file's text without its comments, and with empty strings."""
        return _NOT_CODE.sub(lambda found: " " if found[0][0] == "/" else '""', self.texts.get(file, ""))

    @cached_property
    def _kernel_functions(self) -> Mapping[str, set[str]]:
        functions = defaultdict(set)
        for word in self.files_by_word:
            if word.endswith("Kernel"):
                functions[word.removesuffix("Kernel").lower()].add(word)
        return functions

    def kernel_functions(self, op: str) -> set[str]:
        """Return the names that an op's kernel has by convention, such as `Conv2dKernel`. A macro may paste them."""
        return self._kernel_functions.get(op.replace("_", "").lower(), set())

    def _definitions(self, file: str) -> Definitions:
        """Return the functions, classes and macros that a file defines."""
        return parse(self.code(file))


def _reachable(starts: Iterable[str], edges: Mapping[str, Collection[str]]) -> set[str]:
    reached = set(starts)
    pending = list(reached)
    while pending:
        for file in edges.get(pending.pop(), ()):
            if file not in reached:
                reached.add(file)
                pending.append(file)
    return reached
