"""Which of a project's own modules a test file imports."""

import ast
import hashlib
import re
import warnings
from collections.abc import Sequence
from pathlib import Path


def imported_names(source: bytes) -> set[str]:
    """Return each part of the names that a file imports. Any of them may be a module."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # the tests' own Python may be newer, so any word may be one
        return set(re.findall(r"\w+", source.decode(errors="replace")))
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            names.update(node.name.split("."))
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.update(node.module.split("."))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and "import " in node.value:
            names.update(re.findall(r"\w+", node.value))  # it may be a script that the test runs
    return names - {"*"}


class FileDigests:
    """Tells whether a test file is as it was, together with all that it imports from its project."""

    def __init__(self, import_folders: Sequence[Path]) -> None:
        self._import_folders = import_folders
        self._read: dict[Path, tuple[bytes, list[Path]]] = {}
        self._modules: dict[tuple[Path, str], list[Path]] = {}

    def of(self, path: Path) -> str:
        """Return a digest of a file, of the conftest.py files above it, and of what those import."""
        path = path.resolve()
        files = [path, *filter(Path.is_file, (folder / "conftest.py" for folder in path.parents))]
        seen = set(files)
        for file in files:
            new = set(self._content(file)[1]) - seen
            seen |= new
            files += new
        return hashlib.sha256(b"".join(sorted(self._content(file)[0] for file in files))).hexdigest()[:16]

    def _content(self, file: Path) -> tuple[bytes, list[Path]]:
        """Return a file's own digest, and the files that it may import."""
        if file not in self._read:
            source = file.read_bytes()
            imported = []
            for name in imported_names(source):
                for folder in (file.parent, *self._import_folders):
                    imported += self._files_of(folder, name)
            self._read[file] = (hashlib.sha256(source).digest(), imported)
        return self._read[file]

    def _files_of(self, folder: Path, name: str) -> list[Path]:
        if (folder, name) not in self._modules:
            candidates = [folder / f"{name}.py", *(folder / name).glob("*.py")]
            self._modules[folder, name] = [file.resolve() for file in candidates if file.is_file()]
        return self._modules[folder, name]
