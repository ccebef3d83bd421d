"""Finds the interpreter that a project is developed in, and asks what it has."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from opgate.check.framework import candidate_interpreters
from opgate.model import UsageError

SECONDS = 60
_ASK = """
import importlib.metadata as metadata, importlib.util, json, sys
del sys.path[0]
modules = [name for name in sys.argv[1:] if importlib.util.find_spec(name)]
versions = {str(package.metadata["Name"]): package.version for package in metadata.distributions()}
print("\\n" + json.dumps([modules, versions]))
"""


@dataclass(frozen=True)
class Interpreter:
    """A Python, and what is installed in it."""

    path: Path
    modules: Sequence[str]
    """Those that it has, of the modules that were asked for."""
    versions: dict[str, str]

    def portable_name(self, root: Path) -> str:
        """Return the name for the pipeline that is most likely to mean the same on another host."""
        if self.path.is_relative_to(root):
            return f"../{self.path.relative_to(root)}"
        on_path = shutil.which(self.path.name)
        if on_path and Path(on_path).absolute() == self.path:
            return self.path.name
        if self.path.is_relative_to(Path.home()):
            return f"~/{self.path.relative_to(Path.home())}"
        return str(self.path)


def interpreters(root: Path, flag: str | None, modules: Sequence[str]) -> Iterator[Interpreter]:
    """Yield the interpreter of --python, or else the project's own, the active one, those on PATH and opgate's."""
    if flag:
        python = shutil.which(os.path.expanduser(flag))  # noqa: PTH111
        named = _ask(Path(python), modules) if python else None
        if not named:
            raise UsageError(f"--python {flag} is no Python interpreter; name one that has the framework")
        yield named
        return
    own = [mark.parent / "bin/python" for name in ("pyvenv.cfg", "conda-meta") for mark in root.glob(f"*/{name}")]
    seen = set()
    for path in (*sorted(own), *candidate_interpreters()):
        identity = (path.parent.resolve(), path.resolve())  # `python` and `python3` are often one
        found = None if identity in seen else _ask(path, modules)
        seen.add(identity)
        if found:
            yield found


def _ask(python: Path, modules: Sequence[str]) -> Interpreter | None:
    command = [str(python), "-c", _ASK, *modules]
    try:
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=SECONDS)
        found, versions = json.loads(answer.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        return None
    versions = {canonicalize_name(name): version for name, version in versions.items()}
    # Not Path.resolve: following the link to a virtual environment's interpreter would leave the environment.
    return Interpreter(Path(os.path.abspath(python)), found, versions)  # noqa: PTH100
