"""Chooses the interpreter that holds a backend's framework."""

import os
import shutil
import subprocess
from collections.abc import Mapping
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


def named_interpreter(pipeline: Pipeline, config: BackendConfig, flag: str | None) -> Path | None:
    """Return the interpreter that --python or the backend's `python` key names, if either does."""
    if flag:
        return Path(shutil.which(flag) or flag).absolute()
    if not config.python:
        return None
    on_path = None if "/" in config.python else shutil.which(config.python)
    return Path(on_path or pipeline.resolve(config.python))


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
