"""Works out the backend, its cards and the interpreter, from a pipeline if one has the backend."""

import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from opgate.check.framework import FRAMEWORKS, Framework, imported_framework, interpreter_with
from opgate.check.request import plugin_for
from opgate.model import DType, Status, UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig
from opgate.plugin import RunnerRef, loader
from opgate.plugin.any_device import AnyDevice
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.cards.hardware import Hardware


@dataclass(frozen=True)
class Target:
    """The backend whose calls are judged, and where the script runs."""

    backend: str
    config: BackendConfig
    hardware: Hardware
    python: Path
    runners: dict[str, RunnerRef]
    """By framework."""
    absent: str = ""
    """What the plugin of this name says, if it finds no card. The framework may still have a device of the name."""

    @property
    def tolerances(self) -> dict[str, float]:
        """Return the tolerances of `Comparing`."""
        widest: dict[str, float] = {}
        for entry in sorted(self.config.tolerances, key=lambda entry: entry.relative):
            for op in entry.op or ("*",):
                widest |= {f"{op}/{dtype}": entry.relative for dtype in entry.dtype or DType}
        return widest


def find_target(name: str, pipeline: Pipeline | None, python: str | None, words: Sequence[str]) -> Target:
    """Return the target that a backend's name stands for, or a framework's name for a device."""
    if pipeline and name in pipeline.config.backends:
        with closing(BackendRuntime(pipeline, name)) as runtime:
            config = runtime.config
            hardware = Hardware(name, config)
            _require_usable(name, hardware)
            runners = _runners(name, hardware)
            interpreter = interpreter_with(_among(runners), python) if python else runtime.python
        return Target(name, config, hardware, interpreter, runners)

    if not re.fullmatch(r"[a-z][\w-]*", name):
        raise UsageError(f"{name!r} is no backend; name one first, as in `opgate compare cpu -- SCRIPT`")
    imported = None if words[0] == "-m" else imported_framework(Path(words[0]))
    if name not in loader.installed():
        plugins = (plugin_for(name, framework) for framework in ([imported] if imported else FRAMEWORKS))
        plugin = next(filter(None, plugins), None)
        if plugin:
            return find_target(plugin, pipeline, python, words)
    config = BackendConfig(dtypes=())
    hardware = Hardware(name, config)
    is_absent = name in loader.installed() and hardware.detection.status is Status.ABSENT
    absent = _no_device(name, hardware) if is_absent else ""
    if is_absent or name not in loader.installed():
        loader.stand_in(name, AnyDevice(name, 0))
        hardware = Hardware(name, config)
    _require_usable(name, hardware)
    runners = _runners(name, hardware)
    wanted = [imported] if imported and imported in runners and not python else _among(runners)
    return Target(name, config, hardware, interpreter_with(wanted, python), runners, absent)


def _require_usable(name: str, hardware: Hardware) -> None:
    if hardware.detection.status is not Status.USABLE:
        raise UsageError(_no_device(name, hardware))


def _no_device(name: str, hardware: Hardware) -> str:
    return f"there is no {name} device here ({hardware.detection.reason}); see `opgate detect`"


def _runners(name: str, hardware: Hardware) -> dict[str, RunnerRef]:
    runners: dict[str, RunnerRef] = {}
    for framework in FRAMEWORKS:
        with suppress(UsageError):
            runners[framework] = loader.load(name).runner(framework, hardware.devices[0])
    if not runners:
        raise UsageError(f"the {name} plugin has no runner for Paddle or torch; check its `opgate_runner`")
    return runners


def _among(runners: dict[str, RunnerRef]) -> list[Framework]:
    return [framework for framework in FRAMEWORKS if framework in runners]
