"""A recorded call as a case that a runner can run."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from opgate.catalog import Case, Sample, Tensor
from opgate.model import DType
from opgate.model.trace import Argument, Call, Operand, Shape, Statistics
from opgate.worker.replay.nudge import NO_NUDGE, Nudge
from opgate.worker.replay.operands import Values, span_of, values_from, values_of, within_range
from opgate.worker.replay.structure import structured
from opgate.worker.replayer import Place, Replayer

NARROW = (DType.FP16, DType.BF16)
COTANGENT = Statistics(1, 0.5, 0.25, 2)
TIES = re.compile(r"a?(arg)?sort|topk(_v1)?|kthvalue|(nan)?median|arg(max|min)|max|min|cum(max|min)|.*max_pool.*")
"""These ops give positions, which are not unique where values are equal."""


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
    """One recorded call in one dtype. All its cases have the same values, whatever type they compute in."""

    def __init__(self, replayer: Replayer, call: Call, name: str, dtype: DType) -> None:
        self.call = call
        self.subject = call.forward or call
        """The call that is made."""
        self.name = name
        self.dtype = dtype
        self._replayer = replayer

    @cached_property
    def outputs(self) -> Outputs:
        """Return the outputs that are checked, or into which a gradient flows."""
        return Outputs(self._replayer.outputs(self.subject, self.call.forward is not None))

    def case(self, replayer: Replayer, compute: DType, nudge: Nudge = NO_NUDGE) -> RecordedCase:
        """Return the case for a runner, in the replay's dtype or a wider one."""

        def binding(module: Any, /, *inputs: Any, **attributes: Any) -> list[Any]:
            tensors = list(inputs)
            for position, operand in enumerate(self.subject.tensors):
                if self._is_view(operand):
                    tensors[position] = inputs[position].as_strided(operand.shape, operand.strides)
            recorded = list(self.subject.arguments)
            if nudge.rounds_numbers and self.dtype.is_float:
                recorded = [_rounded(argument, self.dtype) for argument in recorded]
            arguments = self._built(recorded, replayer, module, tensors, compute)
            outputs = self.outputs.pick(replayer.apply(module, self.subject, arguments, compute))
            for _ in range(self.call.order - 1):  # the runner takes the last gradient
                outputs = replayer.gradients(module, outputs, [inputs[position] for position in self.call.wanted])
            return outputs

        is_strided = any(self._is_view(operand) for operand in self.subject.tensors)
        attributes = dict(replayer.attributes(self.subject))
        sample = Sample(self.name, (), attributes)
        return RecordedCase(replayer.op(self.call, binding), sample, compute, self, nudge, is_strided)

    def converted(self, recorded: DType) -> DType:
        """Return the dtype that takes the place of a recorded output's."""
        return self.dtype if recorded is self.call.dtype else recorded

    def _input_dtype(self, recorded: DType, is_fp32_for_narrow: bool) -> DType:
        """Return the dtype of an input. All floats are converted, but for those that a 16-bit call takes in fp32."""
        if self.dtype is self.call.dtype or not (
            recorded.is_float and self.call.dtype.is_float and self.dtype.is_float
        ):
            return self.converted(recorded)
        was_fp32_for_narrow = recorded is DType.FP32 and self.call.dtype in NARROW
        return DType.FP32 if self.dtype in NARROW and (is_fp32_for_narrow or was_fp32_for_narrow) else self.dtype

    def widened(self, dtype: DType, compute: DType) -> DType:
        """Return the dtype of a tensor when the call computes in another type."""
        if compute is self.dtype:
            return dtype
        if compute in (DType.FP64, DType.COMPLEX128) and (dtype.is_float or dtype.is_complex):
            return DType.COMPLEX128 if dtype.is_complex else DType.FP64
        return compute if dtype is self.dtype else dtype

    @cached_property
    def inputs(self) -> list[Values]:
        """Return the values of the call's tensors."""
        in_fp32 = self._replayer.fp32_tensors(self.subject)
        inputs = []
        for position, operand in enumerate(self.subject.tensors):
            dtype = self._input_dtype(operand.dtype, position in in_fp32)
            elements = structured(self.subject, position, self._seed(position))
            if elements is not None:
                inputs.append(values_from(elements, operand, dtype, self._is_view(operand)))
                continue
            distinct = position == 0 and TIES.fullmatch(self.subject.op) and "backward" not in self.subject.op
            inputs.append(values_of(operand, dtype, self._seed(position), self._is_view(operand), bool(distinct)))
        return inputs

    @cached_property
    def cotangents(self) -> list[Values]:
        """Return the gradient that flows into each output."""
        targets = [self.subject.outputs[position][index] for position, index in self.outputs.places]
        if self.call.order > 1:
            targets = [self.subject.tensors[position] for position in self.call.wanted]
        cotangents = []
        for number, output in enumerate(targets):
            assert output
            operand = Operand(output.dtype, output.shape, statistics=COTANGENT)
            cotangents.append(values_of(operand, self.converted(output.dtype), self._seed(-1 - number), False, False))
        return cotangents

    def _seed(self, position: int) -> int:
        return zlib.crc32(f"{self.name} {position}".encode()) >> 1

    def _is_view(self, operand: Operand) -> bool:
        """Return whether a tensor gets its recorded strides. A thin slice of a huge tensor does not."""
        has_strides = self._replayer.has_strides and operand.strides is not None
        return has_strides and span_of(operand) <= 4 * operand.size + 4096

    def _built(self, argument: Argument, replayer: Replayer, module: Any, tensors: list[Any], compute: DType) -> Any:
        """Return an argument as the framework takes it."""
        match argument:
            case list():
                return [self._built(item, replayer, module, tensors, compute) for item in argument]
            case {"tensor": position}:
                return tensors[position]
            case {"dtype": name}:
                return getattr(module, (compute if DType(name) is self.call.dtype else DType(name)).long_name)
            case {"float": text}:
                return float(text)
            case {"complex": parts}:
                return complex(*self._built(parts, replayer, module, tensors, compute))
            case {"device": _}:
                return replayer.device(module)
            case float() if self.dtype.is_float:
                return float(within_range(argument, self.dtype))
        return argument


@dataclass(frozen=True)
class RecordedCase(Case):
    """A replay for one runner, computed in `dtype`. It has no reference of its own."""

    replay: Replay = field(compare=False)
    nudge: Nudge
    has_views: bool

    @property
    def shapes(self) -> list[Shape]:
        return [operand.shape for operand in self.replay.subject.tensors]

    @property
    def is_strided(self) -> bool:
        return self.has_views

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [values.tensor() for values in self._computed(self.replay.inputs)]

    @cached_property
    def differentiated(self) -> list[int]:
        return list(self.replay.call.wanted)

    @cached_property
    def cotangents(self) -> dict[int, Tensor]:
        return dict(enumerate(values.tensor() for values in self._computed(self.replay.cotangents)))

    @cached_property
    def expected(self) -> list[Tensor]:
        """Return a tensor without values for each output, from which a script takes the dtypes."""
        return [Tensor(np.zeros(0), self.replay.converted(result.dtype)) for result in self.replay.subject.results]

    def arrays(self, gradient: bool) -> dict[str, Any]:
        inputs = [values.storage() for values in self._computed(self.replay.inputs)]
        flowing = self._computed(self.replay.cotangents) if gradient else []
        cotangents = dict(enumerate(values.storage() for values in flowing))
        return {"inputs": inputs, "wanted": self.differentiated if gradient else [], "cotangents": cotangents}

    def _computed(self, tensors: Sequence[Values]) -> list[Values]:
        computed = []
        for position, values in enumerate(tensors):
            wide = values.held_in(self.replay.widened(values.block.dtype, self.dtype))
            computed.append(self.nudge.applied(wide, position))
        return computed
