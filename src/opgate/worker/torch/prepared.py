"""A call in one of torch's modes: how it is made, timed and written out."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import torch

from opgate.engine import script
from opgate.engine.call import MAIN, Call, Layout, Operand
from opgate.engine.errors import NoSuchFormError, NoSuchOpError
from opgate.engine.mode import FrameworkWork, Observable, Observation, Prepared, Steps
from opgate.engine.source import definitions
from opgate.engine.tensors import Tensor
from opgate.engine.witness import Witness
from opgate.worker.torch import modes, timing
from opgate.worker.torch.forms import is_functional
from opgate.worker.torch.names import op_of
from opgate.worker.torch.steps import steps_on

NO_SUCH_FORM = re.compile(r"Could not run '.*' with arguments from|The underlying op of '.*' has no overload name")
"""The device lacks an overload, or this version of torch does."""
TO_NUMPY = "to_numpy = lambda x: (x.view(torch.uint16) if x.dtype == torch.bfloat16 else x).numpy().copy()"
PAUSE_AT_EXIT = """import atexit, time

# torch aborts if Python exits while the device's autograd thread is still freeing the graph.
atexit.register(time.sleep, 0.1)
"""
START_PROFILER = "profiler = torch.profiler.profile()\nprofiler.start()\n"
STOP_PROFILER = (
    'profiler.stop()\nran = {event.name.removeprefix("aten::").rstrip("_") for event in profiler.events()}\n'
)


@dataclass(frozen=True)
class TorchCall(Prepared):
    """`forms` are the overloads that take the place of others, or None in plain eager mode."""

    call: Call
    forms: Mapping[str, str] | None
    set_up: Callable[[Any], None]
    """Configures the framework's module."""
    head: Callable[[], str]
    """Gives a script's imports."""
    device: str
    one_thread: bool = False

    def invoke(self) -> Observation:
        self.set_up(torch)
        function, arguments = self._function()
        after: list[tuple[Any, bool]] = []
        try:
            arrays = function(self.call.bindings[MAIN], **arguments, after=after)
        except (NotImplementedError, AttributeError) as error:
            is_form = self.forms is not None or self.call.form
            if is_form and NO_SUCH_FORM.match(str(error)):
                raise NoSuchFormError(str(error)) from None
            raise
        if self.forms is not None and not arrays:
            raise NoSuchOpError("the overload that this case calls has no such form")
        if "::" in self.call.op and is_functional(self.call.op):  # an in-place call within its kernel is no excuse
            after = [(array, False) for array, _ in after]
        return Observation.of([Tensor.from_framework(array) for array in arrays], after)

    def for_memory_checks(self) -> Prepared:
        # An allocator may keep freed blocks for each thread, as malloc does.
        return replace(self, one_thread=bool(self.call.wanted) and self.device != "cpu")

    def outputs_past_faulty_download(self) -> Sequence[Tensor] | None:
        self.set_up(torch)
        function, arguments = self._function()
        on_device: list[Any] = []
        try:
            downloaded = function(self.call.bindings[MAIN], **arguments, on_device=on_device)
        except Exception:
            downloaded = []
        if all(output.is_contiguous() and not output.storage_offset() for output in on_device):
            return None
        held = [modes.to_host_by_buffer(output) for output in on_device]
        if [array.tobytes() for array in held] == [array.tobytes() for array in downloaded]:
            return None
        return [Tensor.from_framework(array) for array in held]

    def invoke_with_host_doing(self, ops: Collection[str]) -> tuple[Sequence[Tensor], Collection[str]]:
        if self.device == "cpu":
            return (), ()
        from opgate.worker.torch.helpers_on_host import HelpersOnHost  # only a failure needs torch's private modules

        with HelpersOnHost({op_of(op) for op in ops}, self.device) as helpers:
            outputs = self.invoke().outputs
        return outputs, [op for op in ops if op_of(op) in helpers.replaced()]

    def framework_work(self, witness: Witness | None) -> FrameworkWork:
        from opgate.worker.torch.delegation import framework_work  # only a function needs torch's private modules

        return framework_work(self.steps(), [operand.storage() for operand in self.call.given])

    def steps(self) -> Steps:
        self.set_up(torch)
        call = self.call
        forms = dict(self.forms or {})
        return cast(Steps, steps_on(self.device, call.bindings[MAIN], [*call.wanted], [*call.grad_outputs], forms))

    def steps_script(self) -> str:
        call = self.call
        arguments = f"{self.device!r}, call, {[*call.wanted]}, {[*call.grad_outputs]}, {dict(self.forms or {})}"
        binding = script.traced("call", call.bindings[MAIN], ["torch"], call.operands)
        lines = [definitions(steps_on), binding, *script.statements(self.set_up, ["torch"])]
        return "\n".join([self._head(), *lines, f"steps = steps_on({arguments})"])

    def timer(self) -> Callable[[int], None]:
        self.set_up(torch)
        inputs = [operand.storage() for operand in self.call.operands]
        return timing.eager(self.call.bindings[MAIN], inputs, list(self.call.wanted), self.device)

    def script(self, observed: Collection[Observable]) -> str:
        call = self.call
        observe_inputs = Observable.INPUTS in observed
        is_plain = self._function()[0] is modes.eager and not self.one_thread and not call.has_fp8
        if is_plain and call.shapes and call.layout is not Layout.EVERY_OTHER:
            body = "\n".join([*self._eager_lines(observe_inputs), ""])
        else:
            function, arguments = self._function()
            binding = script.traced("call", call.bindings[MAIN], ["torch"], call.operands)
            body = "\n\n".join(
                [definitions(function), binding, script.mode_lines(function, "call", arguments, observe_inputs)]
            )
        if Observable.KERNELS in observed:
            body = START_PROFILER + body + STOP_PROFILER
        return "\n".join([self._head(), *script.statements(self.set_up, ["torch"]), body])

    def _head(self) -> str:
        return self.head() + (PAUSE_AT_EXIT if self.call.wanted and self.device != "cpu" else "")

    def _function(self) -> tuple[Callable[..., Any], dict[str, Any]]:
        """Return the function in `modes` that makes the call, and all its arguments but the first."""
        arguments = {**self.call.arrays(), "device": self.device, "strided": self.call.layout is Layout.EVERY_OTHER}
        if self.one_thread:
            arguments["one_thread"] = True
        if self.forms is None:
            return modes.eager, arguments
        return modes.in_form, {"forms": self.forms, **arguments}

    def _eager_lines(self, observe_inputs: bool) -> list[str]:
        """Return straight lines that do what `modes.eager` does, for a call that has inputs."""
        call = self.call
        lines = [TO_NUMPY]
        names = script.given_names(call)
        for position, (name, operand) in enumerate(zip(names, call.given, strict=True)):
            lines.append(f"{name} = {self._tensor(operand)}{'.requires_grad_()' if position in call.wanted else ''}")
        inputs = f"[to_numpy(tensor.detach().cpu()) for tensor in [{', '.join(names)}]]"
        if observe_inputs:
            lines.append(f"before = {inputs}")
        lines += script.call_lines(call.bindings[MAIN], "torch", call)
        if call.wanted:
            lines.append(f"outputs = torch.autograd.grad({script.gradient_arguments(call)})")
        lines.append("got = [to_numpy(output.detach().cpu()) for output in outputs]")
        return [*lines, f"after = {inputs}"] if observe_inputs else lines

    def _tensor(self, operand: Operand) -> str:
        text = f"torch.tensor({script.operand_literal(operand)}, dtype=torch.{operand.dtype.long_name})"
        return text if self.device == "cpu" else f"{text}.to({self.device!r})"
