"""Finds the framework that some files import, and an interpreter that has it. Nothing is imported or installed."""

import ast
import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from opgate.model import UsageError

Framework = Literal["paddle", "torch"]

FRAMEWORKS: tuple[Framework, ...] = ("paddle", "torch")
"""A file that imports both has a Paddle kernel: a reference may be written in torch, and never in Paddle."""
MAX_MODULES = 200
_HAS_MODULE = "import importlib.util as u, sys; del sys.path[0]; sys.exit(not any(map(u.find_spec, sys.argv[1:])))"


def framework_of(files: Sequence[Path]) -> Framework:
    """Return the one framework that the files are written for."""
    found = {_framework_of(file): file for file in files}
    if len(found) > 1:
        raise UsageError(f"{found['torch']} is for torch and {found['paddle']} is for Paddle; check them one at a time")
    return next(iter(found))


def imported_framework(script: Path) -> Framework | None:
    """Return the framework that a script imports, if it or one of the user's modules shows that."""
    for packages in _imports_by_distance(script):
        for name in FRAMEWORKS:
            if name in packages:
                return name
    return None


def _framework_of(file: Path) -> Framework:
    bound = [name for name in FRAMEWORKS if name in _keywords(file)]
    imported: set[str] = set()
    for packages in _imports_by_distance(file):
        imported |= packages
        named = [name for name in FRAMEWORKS if name in packages]
        if named:
            return bound[0] if len(named) > 1 and len(bound) == 1 else named[0]
    # An installed package such as `torch_npu` or `paddlenlp` imports the framework itself.
    implied = bound or [name for name in FRAMEWORKS if any(package.startswith(name) for package in imported)]
    if len(implied) == 1:
        return implied[0]
    if "OPS" not in file.read_text(errors="replace"):
        raise UsageError(f"the op module {file} has no entries; give it a list `OPS = [Op(...), ...]`")
    raise UsageError(f"{file} does not show which framework it is for; add `import torch` or `import paddle` to it")


def _keywords(file: Path) -> set[str | None]:
    return {node.arg for node in _nodes(file) if isinstance(node, ast.keyword)}


def _imports_by_distance(file: Path) -> Iterator[set[str]]:
    """Yield the packages that a file imports, then those that the user's modules among them import, and so on."""
    roots = [file.resolve().parent, *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
    seen = {file}
    files = [file]
    while files and len(seen) < MAX_MODULES:
        packages = set()
        modules: set[Path] = set()
        for current in files:
            for level, name in _imports(current):
                if not level:
                    packages.add(name.partition(".")[0])
                folders = current.absolute().parents[level - 1 : level] if level else roots
                modules.update(module for folder in folders for module in _files_of(folder, name))
        yield packages
        files = sorted(modules - seen)
        seen |= modules


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """Yield each dotted name that a file may import as a module, with the number of dots before it."""
    for node in _nodes(file):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, ".".join(filter(None, (node.module, alias.name)))) for alias in node.names)


def _files_of(folder: Path, name: str) -> Iterator[Path]:
    for part in name.split("."):
        folder /= part
        yield from filter(Path.is_file, (folder.with_suffix(".py"), folder / "__init__.py"))


def _nodes(file: Path) -> Iterator[ast.AST]:
    """Yield a file's syntax tree. Its own Python may be newer, and will report a real error, so each line is tried."""
    source = file.read_bytes()
    for text in (source, *(line.strip() for line in source.splitlines() if b"import" in line)):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield from ast.walk(ast.parse(text))
        except (SyntaxError, ValueError, RecursionError):
            continue
        if text is source:
            return


def interpreter_with(frameworks: Sequence[Framework], flag: str | None) -> Path:
    """Return the interpreter of --python, or the first that has any of them: opgate's, the active one, or on PATH."""
    framework = " or ".join(frameworks)
    if flag:
        python = shutil.which(Path(flag).expanduser() if flag.startswith("~") else flag)
        if not python:
            raise UsageError(f"--python {flag} is no program; name a Python interpreter that has {framework}")
        if not _has(python, frameworks):
            raise UsageError(f"{flag} does not have {framework}; install it there, or name another with --python")
        return Path(python).absolute()
    for candidate in dict.fromkeys([Path(sys.executable), *candidate_interpreters()]):
        if _has(str(candidate), frameworks):
            return candidate.absolute()
    raise UsageError(f"no Python here has {framework}; activate an environment that has it, or name one with --python")


def candidate_interpreters() -> list[Path]:
    """Return the interpreters of the active environments, those on PATH, and opgate's own."""
    folders = [f"{os.environ[name]}/bin" for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    candidates = [Path(folder, name) for folder in (*folders, *os.get_exec_path()) for name in ("python", "python3")]
    return [candidate for candidate in (*candidates, Path(sys.executable)) if shutil.which(candidate)]


def _has(python: str, frameworks: Sequence[Framework]) -> bool:
    command = [python, "-c", _HAS_MODULE, *frameworks]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).returncode == 0
