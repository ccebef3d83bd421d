"""What a framework must offer for its live calls to be judged."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from opgate.engine.call import Call
from opgate.engine.mode import Mode
from opgate.engine.tensors import Tensor
from opgate.model import trace
from opgate.model.comparison import Site
from opgate.worker.replayer import Replayer


class LiveFramework(ABC):
    """Its methods run in the midst of the workload's kernel calls. They must leave the framework's switches alone."""

    library: ctypes.CDLL
    """The framework's watcher.cc, which `start` loads."""
    on_host: Replayer
    on_device: Replayer
    module_class: type
    """The base class of a model's parts."""

    @abstractmethod
    def start(self, judge: Callable[[bytes], int]) -> None:
        """Have `judge` called with each call that opgate/watching.h chooses."""

    @abstractmethod
    def named_modules(self, module: Any) -> Iterable[tuple[str, Any]]:
        """Return a module and all its parts, each with its dotted path."""

    @abstractmethod
    def site(self, origin: int) -> Site:
        """Return where the running call was made. `origin` is that of `Handed`."""

    @abstractmethod
    def why_not(self, call: trace.Call) -> str:
        """Return why the CPU cannot give a call's reference, or nothing if it can."""

    @abstractmethod
    def is_own_reference(self, call: trace.Call) -> bool:
        """Return whether the CPU would run the very kernel that made a call, if the reference had the call's dtype."""

    @abstractmethod
    def may_cut(self, call: trace.Call) -> bool:
        """Return whether the CPU's kernel is safe to call with some axes cut. It must refuse shapes that do not fit."""

    @abstractmethod
    def run_on_host(self, recorded: trace.Call, call: Call) -> Sequence[Tensor]:
        """Return what the CPU's own kernel gives for a `call` that was made of a `recorded` one."""

    @abstractmethod
    def device_mode(self, recorded: trace.Call) -> Mode:
        """Return the mode in which a wrong call is made again on the device, and is written out."""

    def providers(self, call: trace.Call) -> Sequence[str]:
        """Return the Python files outside the framework that registered a call's kernel or its device."""
        return ()

    def saves_for_gradient(self, call: trace.Call) -> bool:
        """Return whether a call's scratch outputs are judged too. Its gradient would take wrong ones as given."""
        return False

    def least_tolerance(self, call: trace.Call) -> float:
        """Return the relative tolerance that the workload's own switches ask for, as for TF32."""
        return 0
