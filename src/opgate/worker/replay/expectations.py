"""Makes the reference of a replay from what the CPU gave."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opgate.engine.reference import Expected, Reference
from opgate.engine.tensors import FP8, LARGEST, PARTS, Array, Part, Tensor, cut, parts_of
from opgate.engine.tolerance import RELATIVE, Allowance, Sum, ToleranceModel, finite_magnitude
from opgate.model import DType
from opgate.worker.replay.call import Replay
from opgate.worker.replay.reference import HostOutputs


@dataclass(frozen=True)
class _Allowances:
    """Gives the allowance of each piece of one output."""

    values: Array
    spread: Array
    jumps: Array
    """The elements whose spread is the height of a jump, which says nothing about the others."""
    tolerance_dtype: DType
    """The dtype that sets the tolerance and the overflow limit of this output."""
    terms: int
    """The most numbers that may have been added up for one element."""
    input_magnitude: float
    """The largest absolute input value, at most 1. It sets the tolerance when the output is nearly zero."""
    is_comparable: bool
    among: Array | None
    """If given, only these elements count for a mean."""
    must_give_nan: bool
    """If not, any value passes where the right one is NaN. An op that is not pointwise may mask that element."""
    must_overflow: bool
    """If not, any value passes where the right one is too large for the dtype."""

    @np.errstate(all="ignore")
    def of_part(self, part: Part) -> Allowance:
        dtype = self.tolerance_dtype
        values = cut(self.values, part)
        spread = cut(self.spread, part)
        if not self.is_comparable:
            return Allowance(np.zeros(values.shape), free=np.full(values.shape, True))
        if not dtype.is_float:
            free = spread > 0  # an index that moves with the slightest change of the inputs marks a tie
            if dtype is not DType.BOOL:
                free = free | (values < np.iinfo(dtype.value).min) | (values > np.iinfo(dtype.value).max)
            return Allowance(np.zeros(values.shape), free=np.asarray(free))
        mean, mean_spread = self._means
        magnitude = finite_magnitude(values) + mean
        if mean < self.input_magnitude * RELATIVE[dtype]:
            # The terms cancelled, so the rounding error follows the size of the inputs.
            magnitude = magnitude + self.input_magnitude
        spread = spread.astype(np.float64) + (4 * mean_spread if self.terms > 1 else 0)
        limit = LARGEST[dtype] * (1 + RELATIVE[dtype])
        may_overflow = np.isfinite(values) & (np.abs(values) + spread > limit)
        free = may_overflow if self.must_give_nan else may_overflow | np.isnan(values)
        others = []
        if self.must_overflow and may_overflow.any():
            # A result that saturates at the largest number hides the overflow, also from a gradient scaler.
            overflows = may_overflow & (np.abs(values) - spread > limit)
            free = free & ~overflows
            others = [np.where(overflows, result, values) for result in (np.copysign(np.inf, values), np.nan)]
        return Allowance(np.asarray(magnitude), spread, np.asarray(free), others, Sum(self.terms))

    @cached_property
    def _means(self) -> tuple[float, float]:
        """Return the mean magnitude and the mean spread. A mask's huge values are left out."""
        magnitudes = spreads = 0.0
        for part in parts_of(self.values):
            magnitude = finite_magnitude(cut(self.values, part))
            is_usual = magnitude < min(LARGEST[self.tolerance_dtype] / 4, 1e30)
            if self.among is not None:
                is_usual = is_usual & cut(self.among, part)
            magnitudes += float(magnitude[is_usual].sum())
            spreads += float(cut(self.spread, part)[is_usual & ~cut(self.jumps, part)].sum(dtype=np.float64))
        count = max(self.values.size if self.among is None else int(self.among.sum()), 1)
        return magnitudes / count, spreads / count


def reference_from(
    replay: Replay, on_host: HostOutputs, floor: float, knows_dtypes: bool, among: Sequence[Array] = ()
) -> Reference:
    """Return the reference of a replay.

    `floor` is the least relative tolerance. `among` has, for each output, the elements that count for its mean size.
    """
    traits = replay.traits
    must_give_nan = replay.has_real_values and traits.pointwise
    outputs = []
    for position, (label, output) in enumerate(zip(_labels(replay), on_host.outputs, strict=True)):
        is_pointwise = traits.pointwise and output.values.size >= _largest_input(replay)
        # An output that does not follow the reference's dtype, as an accuracy does not, need not follow another.
        has_known_dtype = knows_dtypes and (replay.dtype is replay.recorded.dtype or output.dtype is on_host.dtype)
        dtype = _precision(replay.dtype, output)
        is_comparable = not on_host.incomparable[position]
        allowances = _Allowances(
            values=output.values,
            spread=on_host.spreads[position],
            jumps=on_host.jumps[position],
            tolerance_dtype=dtype,
            terms=1 if is_pointwise else _terms(replay, output),
            input_magnitude=replay.input_magnitude,
            is_comparable=is_comparable,
            among=among[position] if among else None,
            must_give_nan=must_give_nan,
            must_overflow=replay.has_real_values and dtype not in FP8,
        )
        exact_dtype = _first_dtype(replay) if position == 0 and has_known_dtype else None
        is_complex = on_host.is_complex[position]
        outputs.append(
            Expected(label, output.values, dtype, exact_dtype, allowances.of_part, is_comparable, is_complex)
        )
    reason = next(filter(None, on_host.incomparable), "")
    is_blind = not must_give_nan and _is_blind(outputs)
    return Reference(
        outputs,
        ToleranceModel(traits.slack, floor, 0 if replay.recorded.forward else traits.steps),
        relies_on=on_host.cells,
        weak=f"only the shape and dtype of an output are checked: {reason}" if reason else "",
        unchecked="the CPU gives NaN throughout, so any values would pass" if is_blind else "",
    )


def _is_blind(outputs: Sequence[Expected]) -> bool:
    """Return whether the right value of every element is NaN, for which any value passes."""
    compared = [expected for expected in outputs if expected.is_comparable and expected.values.size]
    return bool(compared) and all(expected.dtype.is_float and np.isnan(expected.values).all() for expected in compared)


def _labels(replay: Replay) -> Sequence[str]:
    if replay.recorded.forward:
        return [f"gradient of input {position}" for position in replay.recorded.wanted]
    return [f"output {position}" for position in range(len(replay.outputs.places))]


def _precision(dtype: DType, output: Tensor) -> DType:
    """Return the dtype to whose precision and range an output of the reference is held."""
    dtype = PARTS.get(dtype, dtype)
    if output.dtype.is_float:
        return max(output.dtype, dtype if dtype.is_float else DType.FP32, key=RELATIVE.__getitem__)
    is_widened = output.dtype is DType.INT64 and not dtype.is_float and dtype is not DType.BOOL
    return dtype if is_widened else output.dtype


def _first_dtype(replay: Replay) -> DType | None:
    """Return the dtype of the first output, unless the conversion leaves that open."""
    call = replay.recorded
    if replay.dtype is not call.dtype and not (replay.dtype.is_float and call.dtype.is_float):
        return None
    if call.forward:
        return replay.inputs[call.wanted[0]].dtype
    position, index = replay.outputs.places[0]
    recorded = call.outputs[position][index] if position == 0 and call.outputs[0] else None
    if recorded is None or (recorded.dtype is not call.dtype and replay.dtype is not call.dtype):
        return None
    return replay.converted(recorded.dtype)


def _largest_input(replay: Replay) -> int:
    tensors = [*replay.subject.tensors, *(replay.subject.results if replay.recorded.forward else ())]
    return max((tensor.size for tensor in tensors), default=1)


def _terms(replay: Replay, output: Tensor) -> int:
    """Return the length of the longest sum that an op could make: along an axis, or over all that it reduces."""
    longest = max((max(tensor.shape, default=1) for tensor in replay.subject.tensors), default=1)
    return max(longest, _largest_input(replay) // max(output.values.size, 1), 2)
