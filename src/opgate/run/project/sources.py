"""Reads a project's own source files."""

import ast
import codecs
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from opgate.model.suffixes import CPP_SUFFIXES
from opgate.plan.changes import file_names
from opgate.plan.origin import git

MAX_BYTES = 2 << 20
"""A larger file is generated."""
GENERATED = re.compile(
    r"\..*|_?build|cmake-build.*|dist|_deps|node_modules|(site|dist)-packages|__pycache__|opgate-(results|baseline)",
    re.IGNORECASE,
)
ASIDE = re.compile(r"(third|3rd)[-_]?party|_?vendor(ed)?|extern(al)?s?|docs?|examples?|benchmarks?", re.IGNORECASE)
FOREIGN_MARKS = ("pyvenv.cfg", "conda-meta", "CMakeCache.txt", ".git")
_TESTS = re.compile(r"def test|class \w*Test|\b(pytest|unittest|gtest)\b")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """A Python or C++ file."""

    path: Path
    """Relative to the project's folder."""
    text: str
    is_aside: bool = False
    """Whether its folder's name says that the project does not ship it, or did not write it."""

    @property
    def is_python(self) -> bool:
        """Return whether the file is Python."""
        return self.path.suffix == ".py"

    @cached_property
    def imports(self) -> frozenset[str]:
        """Return the top-level packages that the file imports."""
        names = set()
        for package, listed in _IMPORT.findall(self.text if self.is_python else ""):
            names.update(re.findall(r"(?:^|,)\s*(\w+)", package or listed))
        return frozenset(names)

    def has_import(self, package: str) -> bool:
        """Return whether the file imports a package. This is far quicker than listing every file's imports."""
        return package in self.text and package in self.imports

    @cached_property
    def tree(self) -> ast.Module | None:
        """Return the syntax tree, or None if this Python cannot parse the file."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(self.text)
        except (SyntaxError, ValueError, RecursionError):
            return None

    def nodes(self) -> Iterator[ast.AST]:
        """Yield every node of the syntax tree."""
        return ast.walk(self.tree) if self.tree else iter(())


def is_test_code(source: Source) -> bool:
    """Return whether a file belongs to the tests. Inside a package, a name like `test_time_aug.py` is not enough."""
    outermost, *_ = parts = source.path.parts
    if outermost.startswith("test_") or {"test", "tests", "conftest.py"}.intersection(parts):
        return True
    has_test_name = any(re.fullmatch(r"test_.*|.*_test\.py", part) for part in parts)
    return has_test_name and bool(_TESTS.search(source.text))


def read_text(path: Path) -> str:
    """Return a file's text with plain line ends, or nothing if it cannot be read."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return ""
        content = path.read_bytes()
    except OSError:
        return ""
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    return content.decode(encoding, errors="replace").replace("\r\n", "\n")


def read_sources(root: Path) -> list[Source]:
    """Return the project's source files, without those of environments, builds and nested repositories."""

    @cache
    def is_foreign(folder: Path) -> bool:
        return folder != Path() and (is_foreign(folder.parent) or _is_foreign(root, folder))

    @cache
    def is_aside(folder: Path) -> bool:
        return folder != Path() and (is_aside(folder.parent) or _is_named(root, folder, ASIDE))

    listed = git(root, "ls-files", "--cached", "--others", "--exclude-standard", "-z")
    names = file_names(listed) if listed else _walk(root)
    paths = sorted({Path(name) for name in names if name.endswith((".py", *CPP_SUFFIXES))})
    return [
        Source(path, read_text(root / path), is_aside(path.parent)) for path in paths if not is_foreign(path.parent)
    ]


def _walk(root: Path) -> Iterator[str]:
    for walked, inner_folders, names in os.walk(root):
        folder = Path(walked).relative_to(root)
        inner_folders[:] = [name for name in inner_folders if not _is_foreign(root, folder / name)]
        yield from (str(folder / name) for name in names)


def _is_foreign(root: Path, folder: Path) -> bool:
    return any(os.path.lexists(root / folder / mark) for mark in FOREIGN_MARKS) or _is_named(root, folder, GENERATED)


def _is_named(root: Path, folder: Path, names: re.Pattern[str]) -> bool:
    """Return whether a folder has one of these names. A package and its folders are shipped, whatever their names."""
    if not names.fullmatch(folder.name):
        return False
    packages = [path for path in (folder, folder.parent) if path != Path() and folder.name.isidentifier()]
    return not any(os.path.lexists(root / path / "__init__.py") for path in packages)
