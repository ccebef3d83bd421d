"""Loads each backend into a pluggy manager of its own, and calls its hooks through typed wrappers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

import pluggy

from opgate.model import Cell, Detection, Device, Health, Tolerance, UsageError, unknown
from opgate.model.secrets import secrets_in
from opgate.plugin.host import Host, ToolError
from opgate.plugin.spec import BackendSpec, Install, RunnerRef, Source

GROUP = "opgate.backends"
REQUIRED_HOOKS = ("opgate_detect", "opgate_runner")

_entry_points = cache(entry_points)
"""Cached, because each scan takes about 10 ms."""

_stand_ins: dict[str, "Backend"] = {}

T = TypeVar("T")


class PluginError(UsageError):
    """A plugin or its vendor's tool is broken. That makes its backend unusable, and stops no other."""


class Backend:
    """A backend's plugin and extensions, with a typed method for each hook."""

    def __init__(self, name: str, plugin: object, extensions: Sequence[object] = ()) -> None:
        self.name = name
        manager = pluggy.PluginManager("opgate")
        manager.add_hookspecs(getattr(plugin, "SPEC", BackendSpec))
        hook_names = [hook for hook in vars(manager.hook) if hook.startswith("opgate_")]
        for module in (plugin, *extensions):
            _check_hook_names(manager, module, hook_names)
            manager.register(module)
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
        """Return the devices that the backend finds on `host`, or the reason why there are none."""
        detection = self._call("opgate_detect", Detection, host=host, hooks=self._hooks)
        if not detection:
            return Detection.unusable(f"the {self.name} plugin's opgate_detect returned nothing")
        identities = {device.identity for device in detection.devices}
        if len(identities) < len(detection.devices):
            raise PluginError(f"the {self.name} plugin gave two devices one id")
        return detection

    def runner(self, framework: str, device: Device) -> RunnerRef:
        """Return the backend's runner for `framework`. Raise `UsageError` if there is none."""
        runner = self._call("opgate_runner", RunnerRef, framework=framework, device=device)
        if runner:
            return runner
        raise UsageError(f"backend {self.name} has no runner for {framework}; take it out of this pipeline")

    def runs_on_host(self, framework: str) -> bool:
        """Return whether the backend's kernels are those of the framework's CPU device. This needs no card."""
        any_device = Device(0, "", "", None, ())
        try:
            return bool(self.runner(framework, any_device).options.get("device", "cpu") == "cpu")
        except UsageError:  # it must know more of its card
            return False

    def pin(self, devices: Sequence[Device]) -> dict[str, str | None]:
        """Return the environment that confines a job to `devices`. None as a value unsets the variable."""
        return self._call("opgate_pin", dict, devices=devices) or {}

    def groups(self, devices: Sequence[Device], count: int) -> list[list[Device]]:
        """Return the groups of `devices` from one of which a job must get all of its `count` cards."""
        groups = self._call("opgate_groups", list, devices=devices, count=count) if count > 1 else None
        return [list(devices)] if groups is None else groups

    def install(self, framework: str, device: Device) -> Install | None:
        """Return the vendor's build of `framework`, or None if the plugin names no build."""
        return self._call("opgate_install", Install, framework=framework, device=device)

    def source(self, arch: str | None) -> Source | None:
        """Return where the backend's claims are in a source tree, or None if the plugin does not say."""
        return self._call("opgate_source", Source, arch=arch)

    def tolerance(self, cell: Cell, device: Device, framework: str) -> Tolerance | None:
        """Return the backend's wider tolerance for `cell`, or None if the catalog's tolerance applies."""
        return self._call("opgate_tolerance", Tolerance, cell=cell, device=device, framework=framework)

    @property
    def widens_tolerances(self) -> bool:
        """Return whether `tolerance` may ever give one."""
        return bool(self._hooks.opgate_tolerance.get_hookimpls())

    def health(self, host: Host, device: Device) -> Health:
        """Return whether `device` is still fit. A hook that fails means unfit, and no hook means fit."""
        try:
            return self._call("opgate_health", Health, host=host, device=device) or Health(fit=True)
        except PluginError as error:
            return Health(fit=False, reason=str(error))


def _check_hook_names(manager: pluggy.PluginManager, module: object, hook_names: list[str]) -> None:
    """Refuse a hook that is misspelt or lacks its decorator, which pluggy would pass over in silence."""
    for attribute in dir(module):
        is_decorated = manager.parse_hookimpl_opts(module, attribute) is not None
        if is_decorated and attribute not in hook_names:
            raise PluginError(unknown("hook", attribute, hook_names))
        if attribute in hook_names and not is_decorated:
            raise PluginError(f"{attribute} lacks the @hookimpl decorator")


def installed() -> dict[str, EntryPoint]:
    """Return the entry points of the installed backends, by name. Nothing is imported."""
    entries = sorted(_entry_points().select(group=GROUP), key=lambda entry: entry.name)
    return {entry.name: entry for entry in entries}


def stand_in(name: str, plugin: object) -> None:
    """Let `load` give this plugin for a name, whatever is installed."""
    _stand_ins[name] = Backend(name, plugin)


def load(name: str) -> Backend:
    """Load a backend, with the extensions registered in the group `opgate.backends.NAME`."""
    return _stand_ins.get(name) or _load_installed(name)


@cache
def _load_installed(name: str) -> Backend:
    if name not in installed():
        raise UsageError(f"{unknown('backend', name, installed())} (or install its plugin)")
    entry = installed()[name]
    try:
        plugin = entry.load()
        extensions = [extension.load() for extension in _entry_points().select(group=f"{GROUP}.{name}")]
        return Backend(name, plugin, extensions)
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
        raise PluginError(f"the {name} plugin ({entry.value}) failed to load: {cause}") from error


def detect(name: str, host: Host) -> Detection:
    """Load a backend and detect its devices on `host`. A broken plugin makes the backend unusable."""
    try:
        detection = load(name).detect(host)
    except PluginError as error:
        detection = Detection.unusable(str(error))
    return replace(detection, reason=secrets_in(host.env).redact(detection.reason))  # it may quote a vendor's tool
