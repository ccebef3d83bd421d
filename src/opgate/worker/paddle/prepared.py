"""A call in one of Paddle's modes: how it is made, timed and written out."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import paddle

from opgate.engine import script
from opgate.engine.call import Binding, Call, Operand
from opgate.engine.errors import NoSuchOpError
from opgate.engine.mode import FrameworkWork, Observable, Observation, Prepared, Steps
from opgate.engine.source import definitions
from opgate.engine.tensors import Tensor
from opgate.engine.witness import Witness
from opgate.worker.paddle import modes, timing
from opgate.worker.paddle.delegation import framework_work
from opgate.worker.paddle.in_place import in_place
from opgate.worker.paddle.steps import eager_steps, program_steps

PROGRAMS: Mapping[Callable[..., Any], Callable[..., modes.Program]] = {
    modes.static: modes.static_program,
    modes.inference: modes.predictor_program,
}
"""For a mode's function, the one that takes the same arguments and only builds the program."""
START_PROFILER = "profiler = paddle.profiler.Profiler(on_trace_ready=lambda _: None)\nprofiler.start()\n"
STOP_PROFILER = """profiler.stop()
events = list(profiler.profiler_result.get_data().values())
for event in events:
    events += event.children_node
names = [event.name for event in events if event.type.name == "Operator" or "kernel launch" in event.name]
ran = {name.split()[0].rpartition(".")[2].rstrip("_") for name in names}
"""


@dataclass(frozen=True)
class PaddleCall(Prepared):
    """`function` is one of `modes`, and `options` are its arguments beyond the call's arrays."""

    call: Call
    binding: Binding
    function: Callable[..., Any]
    options: Mapping[str, Any]
    set_up: Callable[[Any], None]
    """Configures the framework's module."""
    head: Callable[[], str]
    """Gives a script's imports."""
    device: str

    def invoke(self) -> Observation:
        self.set_up(paddle)
        after: list[tuple[Any, bool]] = []
        arguments = self._arguments() | ({"after": after} if self.function in (modes.eager, in_place) else {})
        try:
            arrays = self.function(self._bound(), **arguments)
        except ValueError as error:
            if re.fullmatch(r'Operator "\w+" has not been registered\.', str(error)):
                raise NoSuchOpError(str(error)) from None
            raise
        if self.function is in_place and not arrays:
            raise NoSuchOpError("the function that this case calls has no in-place form")
        return Observation.of([Tensor.from_framework(array) for array in arrays], after)

    def for_memory_checks(self) -> Prepared:
        if self.function is modes.eager and self.call.wanted:
            return replace(self, options={**self.options, "apart": True})
        return self

    def framework_work(self, witness: Witness | None) -> FrameworkWork:
        return framework_work(self, self.call, self._bound(), witness) if witness else FrameworkWork()

    def steps(self) -> Steps:
        self.set_up(paddle)
        if self.function in PROGRAMS:
            return cast(Steps, program_steps(partial(PROGRAMS[self.function], self._bound(), **self._arguments())))
        return cast(Steps, eager_steps(self.binding, *self._for_eager_steps()))

    def steps_script(self) -> str:
        if self.function in PROGRAMS:
            build = PROGRAMS[self.function]
            parts, first, arguments = self._written_out(build)
            keywords = "".join(f", {key}={script.literal(value)}" for key, value in arguments.items())
            last = f"steps = program_steps(lambda: {build.__name__}({first}{keywords}))"
            return "\n".join([*self._first_lines(), definitions(program_steps), *parts, last])
        binding = script.traced("call", self.binding, ["paddle"], self.call.operands)
        last = f"steps = eager_steps(call, *{self._for_eager_steps()})"
        return "\n".join([*self._first_lines(), definitions(eager_steps), binding, last])

    def timer(self) -> Callable[[int], None]:
        self.set_up(paddle)
        if self.function not in (modes.eager, modes.static):
            raise NoSuchOpError(
                f"only eager and static mode can be timed, and this kernel needs {self.function.__name__}"
            )
        prepare = timing.eager if self.function is modes.eager else timing.static
        inputs = [operand.storage() for operand in self.call.operands]
        once = prepare(partial(self.binding, paddle), inputs, list(self.call.wanted))

        def run(count: int) -> None:
            for _ in range(count):
                once()
            if self.device != "cpu":
                paddle.device.synchronize()

        return run

    def script(self, observed: Collection[Observable]) -> str:
        observe_inputs = Observable.INPUTS in observed
        is_plain = not any(self.options.get(option) for option in ("passes", "strided", "apart"))
        if is_plain and self.function is modes.eager and not self.call.has_fp8:
            body = "\n".join([*self._eager_lines(observe_inputs), ""])
        elif is_plain and self.function is modes.static:
            body = "\n".join([*self._static_lines(), ""])
        else:
            body = self._with_functions(observe_inputs)
        if Observable.KERNELS in observed:
            body = START_PROFILER + body + STOP_PROFILER
        return "\n".join([*self._first_lines(), body])

    def _first_lines(self) -> list[str]:
        return [self.head(), *script.statements(self.set_up, ["paddle"])]

    def _bound(self) -> Callable[..., Any]:
        return self.binding if self.function is modes.old_ir else partial(self.binding, paddle)

    def _for_eager_steps(self) -> tuple[list[int], list[int], str]:
        return [*self.call.wanted], [*self.call.grad_outputs], self.call.op if self.function is in_place else ""

    def _arguments(self) -> dict[str, Any]:
        arrays = self.call.arrays()
        return {**({"inputs": arrays["inputs"]} if self.function is modes.inference else arrays), **self.options}

    def _with_functions(self, observe_inputs: bool) -> str:
        """Return the source of the mode's own functions, and of their call."""
        parts, first, arguments = self._written_out(self.function)
        return "\n\n".join([*parts, script.mode_lines(self.function, first, arguments, observe_inputs)])

    def _written_out(self, function: Callable[..., Any]) -> tuple[list[str], str, dict[str, Any]]:
        """Return the definitions that a script needs to call a mode's function, its first argument, and the others."""
        is_old = self.function is modes.old_ir
        arguments = self._arguments()
        parts = [
            definitions(function),
            script.traced("call", self.binding, ["add" if is_old else "paddle"], self.call.operands),
        ]
        if "configure" in arguments:
            parts.append(script.traced("configure", arguments["configure"], ["config"]))
            arguments["configure"] = script.Code("configure")
        first = "call" if is_old else "lambda *inputs: call(paddle, *inputs)"
        return parts, first, arguments

    def _eager_lines(self, observe_inputs: bool) -> list[str]:
        """Return straight lines that do what `modes.eager` does."""
        call = self.call
        lines = []
        names = script.given_names(call)
        for position, (name, operand) in enumerate(zip(names, call.given, strict=True)):
            wanted = ", stop_gradient=False" if position in call.wanted else ""
            lines.append(f"{name} = paddle.to_tensor({_array(operand)}{wanted})")
        inputs = f"[np.array(tensor) for tensor in [{', '.join(names)}]]"
        if observe_inputs:
            lines.append(f"before = {inputs}")
        lines += script.call_lines(self.binding, "paddle", call)
        if call.wanted:
            lines.append(f"outputs = paddle.grad({script.gradient_arguments(call)})")
        lines.append("got = [np.array(output) for output in outputs]")
        return [*lines, f"after = {inputs}"] if observe_inputs else lines

    def _static_lines(self) -> list[str]:
        """Return straight lines that do what `modes.static` does."""
        call = self.call
        lines = ["paddle.enable_static()"]
        feed = dict(zip(script.given_names(call), (script.Code(_array(each)) for each in call.given), strict=True))
        for position, operand in enumerate(call.operands):
            name = f"x{position}"
            lines.append(f"{name} = paddle.static.data({name!r}, {list(operand.shape)}, {operand.dtype.long_name!r})")
            if position in call.wanted:
                lines.append(f"{name}.stop_gradient = False")
        lines += script.call_lines(self.binding, "paddle", call)
        if call.wanted:
            for position, operand in call.grad_outputs.items():
                name = f"g{position}"
                variable = f"paddle.static.data({name!r}, outputs[{position}].shape, {operand.dtype.long_name!r})"
                lines.append(f"{name} = {variable}")
            lines.append(f"outputs = paddle.static.gradients({script.gradient_arguments(call)})")
        return [
            *lines,
            f"got = paddle.static.Executor().run(feed={feed}, fetch_list=outputs)",
            "paddle.disable_static()",
        ]


def _array(operand: Operand) -> str:
    return script.operand_literal(operand, stored=True)
