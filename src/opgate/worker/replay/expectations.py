"""Makes the check of a replay from its reference."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from opgate.catalog import Aten, Op, Tensor
from opgate.catalog.compare import RELATIVE, finite_magnitude
from opgate.catalog.load import built_in
from opgate.model import DType
from opgate.model.trace import Call
from opgate.worker.replay.case import Replay
from opgate.worker.replay.check import Expectation, ReplayCheck
from opgate.worker.replay.operands import PARTS
from opgate.worker.replay.reference import Reference


def entry_for(call: Call) -> Op | None:
    """Return the catalog's entry for a call's op. What that says of the op holds for a replay too."""
    return _entries(bool(call.overload)).get((call.forward or call).op)


@cache
def _entries(of_torch: bool) -> dict[str, Op]:
    entries: dict[str, Op] = {}
    for op in built_in():
        aten = Aten(op.torch) if isinstance(op.torch, str) else op.torch
        names = [aten.kernel, aten.grad] if aten and of_torch else []
        if not of_torch and (op.paddle or op.old_ir):
            names = [op.name]
        for name in filter(None, names):
            entries.setdefault(name, op)
    return entries


def check_of(replay: Replay, reference: Reference, floor: float, knows_dtypes: bool) -> ReplayCheck:
    """Return the check of a replay. `floor` is the least relative tolerance."""
    entry = entry_for(replay.call)
    gradient = replay.call.forward is not None
    noise = max((float(finite_magnitude(each.block.values).max(initial=0)) for each in replay.inputs), default=0)
    expectations = []
    for position, (label, output) in enumerate(zip(_labels(replay), reference.outputs, strict=True)):
        is_pointwise = entry and entry.pointwise and output.values.size >= _largest_input(replay)
        # An output that does not follow the reference's dtype, as an accuracy does not, need not follow another.
        has_known_dtype = knows_dtypes and (replay.dtype is replay.call.dtype or output.dtype is reference.dtype)
        expectation = Expectation(
            label=label,
            values=output.values,
            spread=reference.spreads[position],
            jumps=reference.jumps[position],
            dtype=_precision(replay.dtype, output),
            exact_dtype=_first_dtype(replay) if position == 0 and has_known_dtype else None,
            terms=1 if is_pointwise else _terms(replay, output),
            noise=min(noise, 1),
            is_comparable=not reference.incomparable[position],
            starts=[each for each in replay.inputs if each.shape == output.values.shape and each.block.dtype.is_float],
        )
        expectations.append(expectation)
    slack = entry.slack if entry else 1
    return ReplayCheck(expectations, slack, floor, entry.steps if entry and not gradient else 0)


def _labels(replay: Replay) -> Sequence[str]:
    if replay.call.forward:
        return [f"gradient of input {position}" for position in replay.call.wanted]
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
    call = replay.call
    if replay.dtype is not call.dtype and not (replay.dtype.is_float and call.dtype.is_float):
        return None
    if call.forward:
        return replay.inputs[call.wanted[0]].block.dtype
    position, index = replay.outputs.places[0]
    recorded = call.outputs[position][index] if position == 0 and call.outputs[0] else None
    if recorded is None or (recorded.dtype is not call.dtype and replay.dtype is not call.dtype):
        return None
    return replay.converted(recorded.dtype)


def _largest_input(replay: Replay) -> int:
    tensors = [*replay.subject.tensors, *(replay.subject.results if replay.call.forward else ())]
    return max((tensor.size for tensor in tensors), default=1)


def _terms(replay: Replay, output: Tensor) -> int:
    """Return the length of the longest sum that an op could make: along an axis, or over all that it reduces."""
    longest = max((max(tensor.shape, default=1) for tensor in replay.subject.tensors), default=1)
    return max(longest, _largest_input(replay) // max(output.values.size, 1), 2)
