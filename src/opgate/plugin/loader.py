"""Loads each backend into a pluggy manager of its own, and calls its hooks through typed wrappers."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

import pluggy

from opgate.model import Cell, Detection, Device, Health, Tolerance, UsageError, unknown
from opgate.plugin.host import Host, ToolError
from opgate.plugin.spec import BackendSpec, Install, RunnerRef, Source

GROUP = "opgate.backends"
REQUIRED_HOOKS = ("opgate_detect", "opgate_runner")

T = TypeVar("T")


class PluginError(UsageError):
    """A plugin or its vendor's tool is broken. That makes its backend unusable, and stops no other."""


class Backend:
    def __init__(self, name: str, plugin: object, extensions: Sequence[object] = ()) -> None:
        self.name = name
        manager = pluggy.PluginManager("opgate")
        manager.add_hookspecs(getattr(plugin, "SPEC", BackendSpec))
        hooks = [hook for hook in vars(manager.hook) if hook.startswith("opgate_")]
        for each in (plugin, *extensions):
            # pluggy passes over a function that is misspelt or lacks its decorator, in silence.
            for attribute in dir(each):
                is_hook = manager.parse_hookimpl_opts(each, attribute) is not None
                if is_hook and attribute not in hooks:
                    raise PluginError(unknown("hook", attribute, hooks))
                if attribute in hooks and not is_hook:
                    raise PluginError(f"{attribute} lacks the @hookimpl decorator")
            manager.register(each)
        for hook in REQUIRED_HOOKS:
            if not getattr(manager.hook, hook).get_hookimpls():
                raise PluginError(f"it lacks the required hook {hook}")
        self._hooks = manager.hook

    def _call(self, hook: str, kind: type[T], **arguments: Any) -> T | None:
        try:
            answer = getattr(self._hooks, hook)(**arguments)
        except ToolError as error:
            raise PluginError(str(error)) from error
        except Exception as error:
            raise PluginError(f"the {self.name} plugin's {hook} raised {error!r}") from error
        if answer is not None and not isinstance(answer, kind):
            raise PluginError(f"the {self.name} plugin's {hook} must return a {kind.__name__}, not {answer!r}")
        return answer

    def detect(self, host: Host) -> Detection:
        found = self._call("opgate_detect", Detection, host=host, hooks=self._hooks)
        if found and len({device.identity for device in found.devices}) < len(found.devices):
            raise PluginError(f"the {self.name} plugin gave two devices one id")
        return found or Detection.unusable(f"the {self.name} plugin's opgate_detect returned nothing")

    def runner(self, framework: str, device: Device) -> RunnerRef:
        if runner := self._call("opgate_runner", RunnerRef, framework=framework, device=device):
            return runner
        raise UsageError(f"backend {self.name} has no runner for {framework}; take it out of this pipeline")

    def pin(self, devices: Sequence[Device]) -> dict[str, str | None]:
        return self._call("opgate_pin", dict, devices=devices) or {}

    def install(self, framework: str, device: Device) -> Install | None:
        return self._call("opgate_install", Install, framework=framework, device=device)

    def source(self, arch: str | None) -> Source | None:
        return self._call("opgate_source", Source, arch=arch)

    def tolerance(self, cell: Cell, device: Device, framework: str) -> Tolerance | None:
        return self._call("opgate_tolerance", Tolerance, cell=cell, device=device, framework=framework)

    def health(self, host: Host, device: Device) -> Health:
        try:
            return self._call("opgate_health", Health, host=host, device=device) or Health(fit=True)
        except PluginError as error:
            return Health(fit=False, reason=str(error))


@cache
def _entry_points() -> list[EntryPoint]:
    """Each look through the installed packages takes about 10 ms, so there is one."""
    found = entry_points()
    return [entry for group in found.groups if group.startswith(GROUP) for entry in found.select(group=group)]


def installed() -> dict[str, EntryPoint]:
    """The backends that are installed. Nothing is imported."""
    return {each.name: each for each in sorted(_entry_points(), key=lambda each: each.name) if each.group == GROUP}


@cache
def load(name: str) -> Backend:
    """Load a backend, with the extensions registered in the group `opgate.backends.NAME`."""
    if name not in installed():
        raise UsageError(f"{unknown('backend', name, installed())} (or install its plugin)")
    entry = installed()[name]
    try:
        return Backend(name, entry.load(), [each.load() for each in _entry_points() if each.group == f"{GROUP}.{name}"])
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
        raise PluginError(f"the {name} plugin ({entry.value}) failed to load: {cause}") from error


def detect(name: str, host: Host) -> Detection:
    try:
        return load(name).detect(host)
    except PluginError as error:
        return Detection.unusable(str(error))
