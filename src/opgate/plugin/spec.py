"""The hooks that every backend has. A plugin's own spec extends `BackendSpec`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pluggy

from opgate.model import Cell, Detection, Device, Health, Tolerance
from opgate.plugin.host import Host

hookspec = pluggy.HookspecMarker("opgate")
hookimpl = pluggy.HookimplMarker("opgate")


@dataclass(frozen=True)
class RunnerRef:
    """Names a runner without importing it: the controller never loads a framework."""

    path: str
    """`module:Class`. The module's top-level package is lent to the framework's interpreter."""
    options: dict[str, Any] = field(default_factory=dict)
    """Plain JSON data, handed to the runner."""
    fork: bool = False
    """Whether the framework may be forked after import. If not, jobs of cases share a process. It counts as False if
    the import starts the device's runtime, by opening a file in /dev or by making torch's `_is_in_bad_fork` true."""
    prepare: str | None = None
    """`module:function`, called in the worker with a cache folder, before the framework is imported."""
    device_errors: tuple[str, ...] = ()
    """Regular expressions for the errors after which a process cannot be trusted with its card. The job goes on
    in a fresh process, once the card's health has been checked."""


@dataclass(frozen=True)
class Install:
    """The packages that make up a vendor's build of a framework."""

    packages: tuple[str, ...]
    index: str | None = None
    """A package index to search beside the user's own."""


@dataclass(frozen=True)
class Source:
    """Where and how a backend's claims are written in a Paddle source tree. Paths are relative to its root."""

    keys: tuple[str, ...]
    """The backend's names in `PD_REGISTER_KERNEL`."""
    defines: tuple[str, ...] = ()
    """The macros of its build, as after `-D`."""
    suffixes: tuple[str, ...] = (".cc",)
    folders: tuple[str, ...] = ("paddle/phi/kernels", "paddle/fluid/operators")
    generic: bool = True
    """Whether it gets the kernels that are registered for all backends."""
    cmake_option: str | None = None
    """Files that the first folder's CMakeLists.txt removes under `if(OPTION)` are not in the build."""
    op_list: str | None = None
    """A C++ table of ops and dtypes. A kernel runs only if it is both registered and listed there."""
    op_yaml: tuple[str, ...] = ()
    """The places at which a YAML list of the ops that are enabled may be."""
    unrelated: tuple[str, ...] = ()
    """Globs of the vendor's files that do not concern this `arch`, such as another generation's list."""
    twin_defines: tuple[str, ...] = ()
    """The macros of another build that shares these kernels' files. The first macro of each build tells them apart."""


def host_install(framework: str) -> Install:
    """Return the framework's ordinary build, which runs on the host's CPU."""
    packages = {"paddle": ("paddlepaddle",), "torch": ("torch",)}
    return Install(packages[framework])


class BackendSpec:
    """The hooks of a backend. The first answer that is not None wins. Only the first two hooks are required."""

    @hookspec(firstresult=True)
    def opgate_detect(self, host: Host, hooks: Any) -> Detection | None:
        """Find the devices, once per run. `hooks` calls this backend's own hooks."""

    @hookspec(firstresult=True)
    def opgate_runner(self, framework: str, device: Device) -> RunnerRef | None:
        """Name the runner for `framework`, before a worker starts. None if the backend has none for it."""

    @hookspec(firstresult=True)
    def opgate_pin(self, devices: Sequence[Device]) -> dict[str, str | None] | None:
        """Give the environment that confines a job to these cards. None as a value unsets the variable."""

    @hookspec(firstresult=True)
    def opgate_groups(self, devices: Sequence[Device], count: int) -> list[list[Device]] | None:
        """Split the cards into groups, in each of which any `count` work together. None if any of the cards do."""

    @hookspec(firstresult=True)
    def opgate_install(self, framework: str, device: Device) -> Install | None:
        """Name the vendor's build, for a pipeline that gives neither `install` nor `python`."""

    @hookspec(firstresult=True)
    def opgate_source(self, arch: str | None) -> Source | None:
        """Describe the claims in a source tree, on a host that need not have a card.

        Without this hook, any change to a kernel selects all of the backend's tests.
        """

    @hookspec(firstresult=True)
    def opgate_tolerance(self, cell: Cell, device: Device, framework: str) -> Tolerance | None:
        """Widen the catalog's tolerance for one cell, before its job runs. If zeros would pass, it proves nothing."""

    @hookspec(firstresult=True)
    def opgate_health(self, host: Host, device: Device) -> Health | None:
        """Say whether a card is still fit, after a crash, a hang or a device error on it."""
