"""Makes calls on PyTorch, in eager mode."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from opgate.catalog import Aten, Case, Op
from opgate.engine import script
from opgate.engine.call import MAIN, Call
from opgate.engine.mode import IN_PLACE, OUT, Mode, Observable
from opgate.engine.witness import Witness
from opgate.model import Build, DType
from opgate.model.release import is_before
from opgate.worker.bindings import bind
from opgate.worker.replayer import Replayer
from opgate.worker.runner import SEED, Definitions, MakeCall, Runner, UnfitBuildError
from opgate.worker.torch import probing
from opgate.worker.torch.arguments import passed_to
from opgate.worker.torch.compiled import COMPILE, CompiledCall
from opgate.worker.torch.definitions import noting_definitions
from opgate.worker.torch.forms import forms_of, has_own_kernel
from opgate.worker.torch.guesses import attempts_by_schema
from opgate.worker.torch.names import Spelling, label_of
from opgate.worker.torch.prepared import TorchCall
from opgate.worker.torch.registry import registered_overloads, runs_on
from opgate.worker.torch.replay import TorchReplayer
from opgate.worker.torch.traits import BEHIND_A_COPY, DENSE_INPUTS, SCRATCH
from opgate.worker.torch.witness import TorchWitness


def _aten(op: Op) -> Aten | None:
    return Aten(op.torch) if isinstance(op.torch, str) else op.torch


def _installed_build() -> Build:
    libraries = Path(torch.__file__).parent.glob("lib/libtorch*")
    sizes = sorted((library.name, library.stat().st_size) for library in libraries)
    identity = hashlib.sha256(f"{torch.__version__} {torch.version.git_version} {sizes}".encode()).hexdigest()
    return Build("torch", str(torch.__version__), identity)


class TorchRunner(Runner):
    """Runs ops on PyTorch. It takes these options.

    `device` is the device type, as `torch.device` takes it. `imports` are the modules that register the device and its
    kernels. `own_sources` are parts of paths: a library that overrides stock kernels earns only those that were
    registered in such a file. `scratch` gives the positions of the outputs that need no proof, by custom op.
    `compiler` is the backend of `torch.compile` in the `compile` mode.
    """

    mode_names = ("eager", OUT, IN_PLACE, COMPILE)
    extra_modes = (COMPILE,)

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        self.device: str = options.get("device", "cpu")
        self._build = _installed_build()  # here, so that no job has to
        for module in options.get("imports", ()):
            try:
                importlib.import_module(module)
            except ImportError as error:
                raise UnfitBuildError(f"torch {torch.__version__} cannot import {module} ({error})") from None
        with contextlib.suppress(ImportError):  # or every job would import it for its first gradient
            importlib.import_module("torch.fx.experimental.symbolic_shapes")

    def device_count(self) -> int | None:
        if self.device == "cpu":
            return None
        return int(getattr(torch, self.device).device_count())

    def has_started_device(self) -> bool:
        return self._poisons_forks() or super().has_started_device()

    def _poisons_forks(self) -> bool:
        """Return whether torch would refuse the device to a forked process. Only such a process can tell."""
        if self.device == "cpu":
            return False
        child = os.fork()
        if child == 0:
            is_bad_fork = False
            try:
                is_bad_fork = bool(getattr(torch, self.device)._is_in_bad_fork())
            finally:
                os._exit(is_bad_fork)
        return os.waitpid(child, 0)[1] != 0

    def wait(self) -> None:
        module: Any = getattr(torch, self.device, None)
        if self.device == "cpu" or not hasattr(module, "synchronize"):
            return
        # A card that no test has used is left alone: a test may fork, or check that the card has no context.
        if hasattr(module, "is_initialized") and not module.is_initialized():
            return
        has_context = getattr(torch._C, f"_{self.device}_hasPrimaryContext", lambda _: True)
        count = module.device_count()
        for index in filter(has_context, range(count)):
            if count == 1:
                module.synchronize()  # for a device with one card, it may take no index
            else:
                module.synchronize(index)

    def add(self, left: float, right: float) -> float:
        operands = [torch.tensor([number], dtype=torch.float32, device=self.device) for number in (left, right)]
        return float(torch.add(*operands).item())

    def build(self) -> Build:
        return self._build

    def claims(self) -> Iterable[tuple[str, DType]] | None:
        """Return None: the dispatcher lists no dtypes, so the claims come from `registered` and `probe`."""
        return None

    def registered(self) -> Sequence[str]:
        return sorted(self._overloads)

    def noting_definitions(self, noted: Definitions) -> contextlib.AbstractContextManager[None]:
        return noting_definitions(noted)

    def probe(self, op: str, entries: Sequence[Op], make_call: MakeCall) -> Sequence[DType]:
        sampled = probing.attempts_by_catalog(self, op, entries, self.device)
        # A guess may be wrong for packed or quantised arguments, which a custom op's own entry knows.
        has_own_entry = "::" in op and any(entry.source for entry in entries)
        guessed = () if has_own_entry else attempts_by_schema(self._overloads.get(op, ()), self.device)
        return probing.of_own_kind(probing.accepted_dtypes(chain(sampled, guessed), make_call), entries)

    def touch_device(self) -> None:
        torch.ones(1).to(self.device).cpu()

    def implementations(self) -> Mapping[str, Sequence[str]]:
        labels = {}
        for op, overloads in self._overloads.items():
            labels[self._spelling.as_claimed(op)] = [label_of(overload) for overload in overloads]
        return labels

    def lacking(self) -> Sequence[str]:
        return [name for name in self.declared if self._spelling.meant_by(name) is None]

    def knows(self, op: str) -> bool:
        meant = self._spelling.meant_by(op)
        return meant is not None and self._spelling.as_claimed(meant) == op

    def is_unknown(self, kernel: str) -> bool:
        return self._spelling.meant_by(kernel) is None

    def is_custom(self, kernel: str) -> bool:
        op = self._spelling.meant_by(kernel) or ""
        return "::" in op and runs_on(op, self._dispatch_key)

    def witness(self, cache: Path) -> Witness:
        return TorchWitness(
            self.backend,
            self.device,
            cache,
            spelling=self._spelling,
            scratch=self._scratch,
            own_sources=self.options.get("own_sources", ()),
            work_counter=self.work_counter(cache),
        )

    def work_counter(self, cache: Path) -> Any:
        """Return a C function `uint64_t ()`, from ctypes, for a library that stock kernels call only sometimes.

        It counts what the library has run in the calling thread. A kernel is then the backend's own only if that grew.
        """
        return None

    def kernel(self, op: Op, gradient: bool) -> str | None:
        if op.function:
            return op.kernel_name(gradient)
        aten = _aten(op)
        if aten is None or is_before(str(torch.__version__), aten.since):
            return None
        return self._as_claimed(aten.grad if gradient and aten.grad else aten.kernel)

    def bindings(self, op: Op, attrs: Mapping[str, Any]) -> Mapping[str, Callable[..., Any]]:
        aten = _aten(op)
        assert aten is not None
        namespace, _, name = (self._spelling.meant_by(aten.kernel) or aten.kernel).rpartition("::")

        def call_op(module: Any, *inputs: Any, **attrs: Any) -> Any:
            return getattr(getattr(module.ops, namespace or "aten"), name)(*inputs, *attrs.values())

        return {MAIN: bind(aten.call or call_op, attrs, lambda module, dtype: getattr(module, dtype.long_name))}

    def call(self, drawn: Case, gradient: bool) -> Call:
        call = super().call(drawn, gradient)
        is_behind_a_copy = not call.is_function and re.fullmatch(BEHIND_A_COPY, call.op)
        return replace(call, traits=call.traits | DENSE_INPUTS) if is_behind_a_copy else call

    def modes(self, call: Call, every: bool) -> Sequence[str]:
        return ["eager"]

    def arguments(self, call: Call) -> Iterable[tuple[str, object]]:
        return passed_to(self._spelling.meant_by(call.kernel) or call.kernel, self._prepare("eager", call).invoke)

    def forms(self, call: Call) -> Sequence[str]:
        if not call.wanted:
            return [form for form in (OUT, IN_PLACE) if self._forms(call, form)]
        # A gradient's `out=` form counts only where the device has registered it beside the plain one.
        for pair in self._forms(call, OUT).items():
            if all(has_own_kernel(overload, self._dispatch_key) for overload in pair):
                return [OUT]
        return []

    def mode(self, name: str, passes: Sequence[str] = ()) -> Mode:
        if name == COMPILE:
            return Mode(name, partial(self._prepare, name), (Observable.INPUTS,), is_compiled=True)
        return Mode(name, partial(self._prepare, name), tuple(Observable))

    def copy_kernel(self) -> str:
        if self.device == "cpu":
            return ""
        return self._as_claimed("copy" if has_own_kernel("aten.copy_.default", self._dispatch_key) else "_copy_from")

    def replayer(self) -> Replayer:
        return TorchReplayer(self.device, self._scratch, self._as_claimed)

    def on_host(self) -> Runner:
        return TorchRunner("cpu", {"scratch": self.options.get("scratch", {})})

    def _seed(self, module: Any) -> None:
        module.manual_seed(SEED)

    def _prepare(self, mode: str, call: Call) -> TorchCall:
        forms = self._forms(call, mode) if mode in (IN_PLACE, OUT) else None
        parts = (call, forms, partial(self._set_up, call), self.script_imports, self.device)
        if mode == COMPILE:
            return CompiledCall(*parts, compiler=self.options.get("compiler", "inductor"))
        return TorchCall(*parts)

    @cached_property
    def _scratch(self) -> dict[str, Sequence[int]]:
        return {**SCRATCH, **self.options.get("scratch", {})}

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling(self.declared)

    @cached_property
    def _dispatch_key(self) -> str:
        return str(torch._C._dispatch_key_for_device(self.device))

    @cached_property
    def _overloads(self) -> dict[str, list[str]]:
        return registered_overloads(self._dispatch_key, self.options.get("own_sources", ()))

    def _as_claimed(self, name: str) -> str:
        return self._spelling.as_claimed(self._spelling.meant_by(name) or name)

    def script_imports(self) -> str:
        """Return a script's imports: the option's modules, and those that a subclass's own file imports."""
        modules = dict.fromkeys(["torch", *self.options.get("imports", ()), *script.imported_by(type(self))])
        return self.script_head() + "import numpy as np\n" + "".join(f"import {module}\n" for module in modules)

    def _forms(self, call: Call, form: str) -> dict[str, str]:
        has_own_op = not call.wanted or call.kernel != call.op
        op = self._spelling.meant_by(call.kernel) if has_own_op else None
        return forms_of(op, form, self._dispatch_key) if op else {}
