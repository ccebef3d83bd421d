"""Chooses the interpreter that holds a backend's framework."""

import logging
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig

# A framework that is installed for development may be found by a hook, outside every folder of the path.
_PRINT_PATHS = """
import importlib.util, os, sys
del sys.path[0]
spec = importlib.util.find_spec(sys.argv[1])
own = [path for path in spec and spec.submodule_search_locations or [] if os.path.dirname(path) not in sys.path]
print("", *sys.path, *own, sep="\\0", end="")
"""
_HAS_ALL = "import importlib.util as u, sys; del sys.path[0]; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"

log = logging.getLogger(__name__)


def named_interpreter(pipeline: Pipeline, config: BackendConfig, flag: str | None) -> Path | None:
    """Return the interpreter that --python or the backend's `python` key names, if either does."""
    if flag:
        return Path(shutil.which(flag) or flag).absolute()
    return _located(pipeline, config.python) if config.python else None


def preferred_interpreter(pipeline: Pipeline, config: BackendConfig, modules: Sequence[str]) -> Path | None:
    """Return the backend's `prefer_python`, if this host has that interpreter and it has all of some modules."""
    if not config.prefer_python:
        return None
    python = _located(pipeline, config.prefer_python)
    if not shutil.which(python):
        return None
    command = [str(python), "-c", _HAS_ALL, *modules]
    process = subprocess.run(command, env={**os.environ, **config.env}, capture_output=True, check=False)
    if process.returncode:
        log.info("%s does not have %s, so `install` applies", python, " and ".join(modules))
        return None
    return python


def _located(pipeline: Pipeline, python: str) -> Path:
    on_path = None if "/" in python else shutil.which(python)
    return Path(on_path or pipeline.resolve(python))


def import_paths(python: Path, framework: str, env: Mapping[str, str | None]) -> list[Path]:
    """Return the folders from which an interpreter imports all but its standard library."""
    variables = {name: value for name, value in {**os.environ, **env}.items() if value is not None}
    try:
        process = subprocess.run(
            [python, "-c", _PRINT_PATHS, framework], env=variables, capture_output=True, check=False
        )
    except OSError:
        return []  # starting a job will say what is wrong
    folders = [Path(os.fsdecode(entry)) for entry in process.stdout.split(b"\0")[1:]]
    return [folder for folder in folders if not (folder / "os.py").exists() and folder.name != "lib-dynload"]
