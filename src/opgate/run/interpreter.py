"""Chooses the interpreter that holds a backend's framework."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from opgate.model import Device, UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig
from opgate.plugin import Install, loader
from opgate.run.environment import is_framework, provision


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
        packages = [_absolute(wheel) for wheel in wheels]
        packages += [package for package in config.install if not is_framework(package)]
    if not packages:
        raise UsageError(f"backend {backend} has no default build of {framework}; give it `install` or `python`")
    return provision(Install((*packages, *extras), default.index), framework, pipeline.resolve("."), base)


def _absolute(requirement: str) -> str:
    """Return a wheel's path as seen from the current folder, and any other requirement as it is."""
    if requirement.endswith(".whl") and "://" not in requirement:
        return str(Path(requirement).absolute())
    return requirement
