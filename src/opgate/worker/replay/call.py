"""A recorded call as one that a runner can make.

A call on floats runs in each claimed dtype, and any other call in the dtypes of its own kind. The statistics of norms
and the state of optimisers stay in fp32. To replay a Paddle gradient kernel, opgate runs the forward op and requests
the recorded gradients. torch's tensors keep their strides, but a recorded `out=` tensor is tried only in dense layouts.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from opgate.catalog import Aten, Op
from opgate.catalog.load import built_in, own_entries
from opgate.engine.call import MAIN, Call, Layout, Operand
from opgate.engine.tensors import Tensor
from opgate.engine.tolerance import finite_magnitude
from opgate.engine.traits import Traits, look_up
from opgate.model import DType, trace
from opgate.model.trace import Argument, Statistics, marked
from opgate.worker.replay.nudge import NO_NUDGE, Nudge
from opgate.worker.replay.operands import span_of, values_from, values_of, within_range
from opgate.worker.replay.structure import structured
from opgate.worker.replayer import TRAITS, Place, Replayer

NARROW = (DType.FP16, DType.BF16)
GRAD_OUTPUT = Statistics(1, 0.5, 0.25, 2)


def traits_for(recorded: trace.Call, replayer: Replayer, modules: tuple[str, ...]) -> Traits:
    """Return all that is known of a recorded call's op: by its name, from its framework, and from its entry."""
    subject = recorded.forward or recorded
    traits = look_up(TRAITS, subject.op) | replayer.traits(subject)
    own = _by_kernel(modules, recorded.framework)
    entry = own.get(subject.op) or own.get(subject.op.rpartition("::")[2])
    if entry:
        return traits | entry.all_traits
    entry = _by_kernel(None, recorded.framework).get(subject.op)
    # A built-in entry's inputs are not in the kernel's order, and the framework knows which of its calls are random.
    return traits | replace(entry.all_traits, writes=(), random=False) if entry else traits


@cache
def _by_kernel(modules: tuple[str, ...] | None, framework: str) -> dict[str, Op]:
    """Return the first entry for each kernel: of some op modules, or else of the built-in ones."""
    entries: dict[str, Op] = {}
    for op in built_in() if modules is None else own_entries(modules):
        aten = Aten(op.torch) if isinstance(op.torch, str) else op.torch
        names = [aten.kernel, aten.grad] if aten and framework == "torch" else []
        if framework == "paddle" and (op.paddle or op.old_ir):
            names = [op.name]
        for name in filter(None, names):
            entries.setdefault(name.removeprefix("aten::"), op)
    return entries


class Outputs:
    """Picks tensors from what a call returns. The first real call shows how they are packed."""

    def __init__(self, places: Sequence[Place]) -> None:
        self.places = list(places)
        self._paths: list[tuple[int, ...]] | None = None

    def pick(self, result: Any) -> list[Any]:
        """Return the tensors, by indexing alone, so that a script can do the same."""
        if self._paths is None:
            found = {place: _path_to(place, result) for place in self.places}
            self.places = [place for place, path in found.items() if path is not None]
            self._paths = [path for path in found.values() if path is not None]
        picked = []
        for path in self._paths:
            tensor = result
            for step in path:
                tensor = tensor[step]
            picked.append(tensor)
        return picked


def _path_to(place: Place, result: Any) -> tuple[int, ...] | None:
    """Return the indices that lead to an output, or None if the framework keeps that output to itself."""
    position, index = place
    outputs = result if isinstance(result, tuple) else (result,)
    if position >= len(outputs) or outputs[position] is None:
        return None
    path = (position,) if isinstance(result, tuple) else ()
    if not isinstance(outputs[position], list | tuple):
        return path
    return (*path, index) if index < len(outputs[position]) else None


def _rounded(argument: Argument, dtype: DType) -> Argument:
    if isinstance(argument, list):
        return [_rounded(item, dtype) for item in argument]
    if not isinstance(argument, float):
        return argument
    return float(Tensor.rounded(within_range(argument, dtype), dtype).values) or argument


class Replay:
    """One recorded call in one dtype. All its calls have the same values, whatever type they compute in."""

    has_real_values = False
    """Values that opgate draws may lie outside the op's domain or overflow, and then no answer is the right one."""

    def __init__(self, replayer: Replayer, recorded: trace.Call, name: str, dtype: DType, traits: Traits) -> None:
        self.recorded = recorded
        self.subject = recorded.forward or recorded
        """The recorded call that is made."""
        self.name = name
        self.dtype = dtype
        self.traits = traits
        self.replayer = replayer

    def why_not(self) -> str:
        """Return why the call cannot be made again, or nothing if it can."""
        if self.traits.has_effects:
            return "it reads or writes files, or talks to other processes"
        return self.replayer.why_not(self.subject)

    @cached_property
    def outputs(self) -> Outputs:
        """Return the outputs that are checked, or into which a gradient flows."""
        places = self.replayer.outputs(self.subject)
        if not self.recorded.forward or self.traits.gradient_outputs is None:
            places = [place for place in places if place[0] not in self.traits.scratch]
        else:
            places = [place for place in places if place[0] in self.traits.gradient_outputs]
        return Outputs([place for place in places if not self.recorded.forward or self._takes_gradient(place)])

    def _takes_gradient(self, place: Place) -> bool:
        output = self.subject.outputs[place[0]][place[1]]
        return output is not None and (output.dtype.is_float or output.dtype.is_complex)

    def call(self, replayer: Replayer, compute: DType, nudge: Nudge = NO_NUDGE) -> Call:
        """Return the call for one replayer's runner, in the replay's dtype or a wider one."""

        def binding(module: Any, /, *inputs: Any) -> list[Any]:
            tensors = list(inputs)
            for position, operand in enumerate(self.subject.tensors):
                if self._is_view(operand):
                    tensors[position] = inputs[position].as_strided(operand.shape, operand.strides)
            recorded = list(self.subject.arguments)
            if nudge.rounds_numbers and self.dtype.is_float:
                recorded = [_rounded(argument, self.dtype) for argument in recorded]
            arguments = self._built(recorded, replayer, module, tensors, compute)
            outputs = self.outputs.pick(replayer.apply(module, self.subject, arguments, compute))
            for _ in range(self.recorded.order - 1):  # the mode takes the last gradient
                outputs = replayer.gradients(module, outputs, [inputs[position] for position in self.recorded.wanted])
            return outputs

        def computed(operands: Sequence[Operand]) -> list[Operand]:
            wide = [operand.held_in(self._widened(operand.dtype, compute)) for operand in operands]
            return [nudge.applied(operand, position) for position, operand in enumerate(wide)]

        return Call(
            op=replayer.kernel(self.subject.op),
            kernel=replayer.kernel(self.recorded.op),
            dtype=compute,
            bindings={MAIN: binding},
            shapes=[operand.shape for operand in self.subject.tensors],
            draw_operands=lambda: computed(self.inputs),
            layout=Layout.VIEWS if any(map(self._is_view, self.subject.tensors)) else Layout.CONTIGUOUS,
            attributes=replayer.attributes(self.subject),
            wanted=self.recorded.wanted if self.recorded.forward else (),
            draw_grad_outputs=lambda: dict(enumerate(computed(self.grad_outputs))),
            traits=self.traits,
        )

    def converted(self, recorded: DType) -> DType:
        """Return the dtype that takes the place of a recorded output's."""
        return self.dtype if recorded is self.recorded.dtype else recorded

    def input_dtype(self, position: int) -> DType:
        """Return the dtype of an input. All floats are converted, but for those that a 16-bit call takes in fp32."""
        recorded = self.subject.tensors[position].dtype
        in_fp32 = [value for place, value in enumerate(self.subject.arguments) if place in self.traits.fp32_arguments]
        is_fp32_for_narrow = position in marked(in_fp32, "tensor")
        if self.dtype is self.recorded.dtype or not (
            recorded.is_float and self.recorded.dtype.is_float and self.dtype.is_float
        ):
            return self.converted(recorded)
        was_fp32_for_narrow = recorded is DType.FP32 and self.recorded.dtype in NARROW
        return DType.FP32 if self.dtype in NARROW and (is_fp32_for_narrow or was_fp32_for_narrow) else self.dtype

    def _widened(self, dtype: DType, compute: DType) -> DType:
        """Return the dtype of a tensor when the call computes in another type."""
        if compute is self.dtype:
            return dtype
        if compute in (DType.FP64, DType.COMPLEX128) and (dtype.is_float or dtype.is_complex):
            return DType.COMPLEX128 if dtype.is_complex else DType.FP64
        return compute if dtype is self.dtype else dtype

    @cached_property
    def inputs(self) -> list[Operand]:
        """Return the values of the call's tensors."""
        inputs = []
        for position, operand in enumerate(self.subject.tensors):
            dtype = self.input_dtype(position)
            elements = structured(self.subject, position, self._seed(position))
            if elements is not None:
                inputs.append(values_from(elements, operand, dtype, self._is_view(operand)))
                continue
            distinct = position == 0 and self.traits.ties
            inputs.append(values_of(operand, dtype, self._seed(position), self._is_view(operand), distinct))
        return inputs

    @property
    def input_magnitude(self) -> float:
        """Return the largest absolute input value, at most 1. It sets the tolerance of an output near zero."""
        largest = [float(finite_magnitude(operand.block.values).max(initial=0)) for operand in self.inputs]
        return min(max(largest, default=0), 1)

    @cached_property
    def grad_outputs(self) -> list[Operand]:
        """Return the gradient that flows into each output."""
        targets = [self.subject.outputs[position][index] for position, index in self.outputs.places]
        if self.recorded.order > 1:
            targets = [self.subject.tensors[position] for position in self.recorded.wanted]
        grad_outputs = []
        for number, output in enumerate(targets):
            assert output
            operand = trace.Operand(output.dtype, output.shape, statistics=GRAD_OUTPUT)
            grad_outputs.append(values_of(operand, self.converted(output.dtype), self._seed(-1 - number), False, False))
        return grad_outputs

    def _seed(self, position: int) -> int:
        return zlib.crc32(f"{self.name} {position}".encode()) >> 1

    def _is_view(self, operand: trace.Operand) -> bool:
        """Return whether a tensor gets its recorded strides. A thin slice of a huge tensor does not."""
        has_strides = self.replayer.has_strides and operand.strides is not None
        return has_strides and span_of(operand) <= 4 * operand.size + 4096

    def _built(self, argument: Argument, replayer: Replayer, module: Any, tensors: list[Any], compute: DType) -> Any:
        """Return an argument as the framework takes it."""
        match argument:
            case list():
                return [self._built(item, replayer, module, tensors, compute) for item in argument]
            case {"tensor": position}:
                return tensors[position]
            case {"dtype": name}:
                return getattr(module, (compute if DType(name) is self.recorded.dtype else DType(name)).long_name)
            case {"float": text}:
                return float(text)
            case {"complex": parts}:
                return complex(*self._built(parts, replayer, module, tensors, compute))
            case {"device": _}:
                return replayer.device(module)
            case float() if self.dtype.is_float and not self.has_real_values:
                return float(within_range(argument, self.dtype))
        return argument
