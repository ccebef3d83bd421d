"""Chooses the interpreter that holds a backend's framework."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from opgate.model import Device, UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig
from opgate.plugin import Install, loader
from opgate.run.builds.environment import is_framework, provision
from opgate.run.builds.requirements import read_entries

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


def installed_interpreter(
    pipeline: Pipeline,
    backend: str,
    config: BackendConfig,
    device: Device,
    *,
    wheels: Sequence[str],
    extras: Sequence[str],
    base: Path | None,
) -> Path:
    """Return an environment's interpreter, and install the backend's build there if need be.

    `wheels` take the place of the pipeline's framework. `extras` are what the suites need beside it.
    """
    framework = pipeline.config.framework
    default = loader.load(backend).install(framework, device) or Install(())
    packages = list(config.install or default.packages)
    if wheels:
        packages = [word for entry in read_entries(wheels, Path.cwd()) for word in entry.words]
        packages += [package for package in config.install if not is_framework(package)]
    if not packages:
        raise UsageError(f"backend {backend} has no default build of {framework}; give it `install` or `python`")
    return provision(Install((*packages, *extras), default.index), framework, pipeline.resolve("."), base)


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
