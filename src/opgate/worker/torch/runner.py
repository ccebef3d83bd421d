"""Runs catalog ops on PyTorch, in eager mode."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from opgate.catalog import Aten, Case, Op, Tensor
from opgate.catalog.load import built_in
from opgate.engine import script
from opgate.engine.witness import Witness
from opgate.model import Build, DType
from opgate.worker.replayer import Replayer
from opgate.worker.runner import SEED, NoSuchFormError, NoSuchOpError, Runner, UnfitBuildError, bind
from opgate.worker.torch import modes, plain_script, probing, timing
from opgate.worker.torch.forms import IN_PLACE, OUT, forms_of, has_own_kernel
from opgate.worker.torch.names import Spelling, label_of
from opgate.worker.torch.registry import registered_overloads
from opgate.worker.torch.scratch import SCRATCH
from opgate.worker.torch.witness import TorchWitness


def _aten(op: Op) -> Aten | None:
    return Aten(op.torch) if isinstance(op.torch, str) else op.torch


class TorchRunner(Runner):
    """Runs ops on PyTorch. It takes these options.

    `device` is the device type, as `torch.device` takes it. `imports` are the modules that register the device and its
    kernels. `own_sources` are parts of paths: a library that overrides stock kernels earns only those that were
    registered in such a file. `scratch` gives the positions of the outputs that need no proof, by custom op.
    """

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        self.device: str = options.get("device", "cpu")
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

    def add(self, left: float, right: float) -> float:
        operands = [torch.tensor([number], dtype=torch.float32, device=self.device) for number in (left, right)]
        return float(torch.add(*operands).item())

    def build(self) -> Build:
        libraries = Path(torch.__file__).parent.glob("lib/libtorch*")
        sizes = sorted((library.name, library.stat().st_size) for library in libraries)
        identity = hashlib.sha256(f"{torch.__version__} {torch.version.git_version} {sizes}".encode()).hexdigest()
        return Build("torch", str(torch.__version__), identity)

    def claims(self) -> Iterable[tuple[str, DType]] | None:
        """Return None: the dispatcher lists no dtypes, so the claims come from `registered` and `probe`."""
        return None

    def registered(self) -> Sequence[str]:
        return sorted(self._overloads)

    def probe(self, op: str) -> Sequence[DType]:
        guessed = probing.attempts_by_schema(self._overloads.get(op, ()), self.device)
        return probing.accepted_dtypes(chain(self._attempts_by_catalog(op), guessed))

    def implementations(self) -> Mapping[str, Sequence[str]]:
        labels = {}
        for op, overloads in self._overloads.items():
            labels[self._spelling.as_claimed(op)] = [label_of(overload) for overload in overloads]
        return labels

    def lacking(self) -> Sequence[str]:
        return [name for name in self.declared if self._spelling.meant_by(name) is None]

    def witness(self, cache: Path) -> Witness:
        return TorchWitness(
            self.backend,
            self.device,
            cache,
            spelling=self._spelling,
            scratch={**SCRATCH, **self.options.get("scratch", {})},
            own_sources=self.options.get("own_sources", ()),
            work_counter=self.work_counter(cache),
        )

    def work_counter(self, cache: Path) -> Any:
        """Return a C function `uint64_t ()`, from ctypes, for a library that stock kernels call only sometimes.

        It counts what the library has run in the calling thread. A kernel is then the backend's own only if that grew.
        """
        return None

    def kernel(self, op: Op, gradient: bool) -> str | None:
        aten = _aten(op)
        if aten is None:
            return None
        name = aten.grad if gradient and aten.grad else aten.kernel
        return self._spelling.as_claimed(self._spelling.meant_by(name) or name)

    def modes(self, case: Case, gradient: bool, every: bool) -> Sequence[str]:
        return ["eager"]

    def forms(self, case: Case) -> Sequence[str]:
        if case.sample.is_edge:
            return []
        forms = [OUT] if self._forms(case, OUT) else []
        if case.sample.inputs and self._forms(case, IN_PLACE) and _fits_in_place(case):
            forms.append(IN_PLACE)
        return forms

    def gradient_forms(self, case: Case) -> Sequence[str]:
        """Return `out` where the device has registered that form of the gradient's op beside the plain one."""
        for pair in self._forms(case, OUT, gradient=True).items():
            if all(has_own_kernel(overload, self._dispatch_key) for overload in pair):
                return [OUT]
        return []

    def run(self, case: Case, mode: str, gradient: bool) -> list[Tensor]:
        if case.op.verify:
            torch.manual_seed(SEED)
        function, arguments = self._mode(case, mode, gradient)
        try:
            arrays = function(self._binding(case), **arguments)
        except NotImplementedError as error:
            is_form = mode in (IN_PLACE, OUT) or case.op.form
            if is_form and re.match(r"Could not run '.*' with arguments from", str(error)):
                raise NoSuchFormError(str(error)) from None
            raise
        if mode in (IN_PLACE, OUT) and not arrays:
            raise NoSuchOpError(f"the overload that this case calls has no {mode} form")
        return [Tensor.from_framework(array) for array in arrays]

    def timed(self, case: Case, mode: str, gradient: bool) -> Callable[[int], None]:
        wanted = case.differentiated if gradient else []
        return timing.eager(self._binding(case), case.arrays(False)["inputs"], wanted, self.device)

    def replayer(self) -> Replayer:
        from opgate.worker.torch.replay import TorchReplayer  # it builds on this module

        return TorchReplayer(self)

    def script(self, case: Case, mode: str, gradient: bool) -> str:
        imports = "".join(f"import {module}\n" for module in self._extensions())
        if mode == "eager" and case.inputs and not case.sample.is_strided and not case.op.verify:
            lines = plain_script.eager(case, gradient, self._binding(case), self.device)
            return "\n".join([f"import numpy as np\nimport torch\n{imports}", *lines, ""])
        function, arguments = self._mode(case, mode, gradient)
        argument_lines = "".join(f"    {key}={script.literal(value)},\n" for key, value in arguments.items())
        run = f"{imports}torch.manual_seed({SEED})\ngot = {function.__name__}(\n    call,\n{argument_lines})\n"
        call = script.traced("call", self._binding(case), ["torch"], case.inputs)
        return "\n\n".join([script.definitions(function), call, run])

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling(self.declared)

    @cached_property
    def _dispatch_key(self) -> str:
        return str(torch._C._dispatch_key_for_device(self.device))

    @cached_property
    def _overloads(self) -> dict[str, list[str]]:
        return registered_overloads(self._dispatch_key, self.options.get("own_sources", ()))

    def _extensions(self) -> list[str]:
        """Return the modules that a script must import: the option's, and those that a subclass's own file imports."""
        return list(dict.fromkeys([*self.options.get("imports", ()), *script.imported_by(type(self))]))

    def _forms(self, case: Case, form: str, gradient: bool = False) -> dict[str, str]:
        aten = _aten(case.op)
        name = aten and (aten.grad if gradient else aten.kernel)
        op = self._spelling.meant_by(name) if name else None
        return forms_of(op, form, self._dispatch_key) if op else {}

    def _mode(self, case: Case, mode: str, gradient: bool) -> tuple[Callable[..., Any], dict[str, Any]]:
        """Return the function in `modes` that implements `mode`, and all its arguments but the first."""
        arguments = {**case.arrays(gradient), "device": self.device, "strided": case.sample.is_strided}
        if mode in (IN_PLACE, OUT):
            return modes.in_form, {"forms": self._forms(case, mode, gradient), **arguments}
        return modes.eager, arguments

    def _binding(self, case: Case) -> Callable[..., Any]:
        aten = _aten(case.op)
        assert aten is not None
        namespace, _, name = (self._spelling.meant_by(aten.kernel) or aten.kernel).rpartition("::")

        def call_op(module: Any, *inputs: Any, **attrs: Any) -> Any:
            return getattr(getattr(module.ops, namespace or "aten"), name)(*inputs, *attrs.values())

        return bind(aten.call or call_op, case.sample.attrs, lambda module, dtype: getattr(module, dtype.long_name))

    def _attempts_by_catalog(self, kernel: str) -> Iterator[probing.Attempt]:
        """Yield a call with valid arguments, if the catalog has the kernel."""
        for op in built_in():
            aten = _aten(op)
            if aten and kernel in (aten.kernel, aten.grad) and not op.pattern:
                yield partial(self._run_first_sample, op, kernel != aten.kernel)
                return

    def _run_first_sample(self, op: Op, gradient: bool, dtype: DType) -> None:
        if dtype in (DType.COMPLEX64, DType.COMPLEX128) or (gradient and not dtype.is_float):
            raise probing.CannotTryError
        samples = op.samples_for(dtype) or op.samples_for(op.dtypes[0])
        self.run(Case(op, samples[0], dtype), "eager", gradient)


def _fits_in_place(case: Case) -> bool:
    """Return whether the op's one output has the shape and the dtype of its first input."""
    first = case.inputs[0]
    return [(output.values.shape, output.dtype) for output in case.expected] == [(first.values.shape, first.dtype)]
