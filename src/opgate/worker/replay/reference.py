"""What a replayed call must give: the result of the same call on the CPU, in the widest type that runs it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from opgate.catalog import Array, Tensor
from opgate.catalog.compare import RELATIVE
from opgate.model import Cell, DType
from opgate.worker.replay.case import NARROW, Replay
from opgate.worker.replay.check import CHUNK, as_real, cut
from opgate.worker.replay.operands import PARTS
from opgate.worker.replay.replayer import RANDOM, Replayer
from opgate.worker.replay.size import HUGE, weight_of
from opgate.worker.witness import Sighting

ON_BITS = re.compile(r"nextafter|view_dtype|view.dtype|.*quantize.*|bitwise_(left|right)_shift|__i?[lr]shift__|frexp")
"""These give another result in a wider type, by design."""
ON_POSITIONS = re.compile(r"grid_sample.*|_?hist.*")
"""These compute positions from values. 16 bits cannot hold the steps between, so a result may land a place further."""


class NoReferenceError(Exception):
    """The CPU cannot say what a call must give. The message says why."""


@dataclass(frozen=True)
class Reference:
    """The right outputs of a replay, and how much rounding the inputs would change them."""

    dtype: DType
    """That in which the reference was computed."""
    outputs: list[Tensor]
    spreads: list[Array]
    """How far each element moves when the inputs do."""
    incomparable: list[str]
    """For each output, why its values cannot be compared, or nothing."""
    cells: tuple[Cell, ...]
    """The kernel that gave the outputs, if there is a witness."""


def reference_of(replay: Replay, host: Replayer, look: Callable[[], set[Sighting]] | None) -> Reference:
    """Run a replay on the CPU. `look` gives what a witness has seen."""
    reasons = []
    for compute in _widest_first(replay):
        try:
            if look:
                look()
            outputs = _run(replay, host, compute)
        except Exception as error:
            reasons.append(f"the CPU refuses it in {compute}: {type(error).__name__}: {' '.join(str(error).split())}")
            continue
        cells = [seen.cell for seen in look() if _is_of(seen.cell, replay.call.op, compute)] if look else []
        if look and not cells:
            reasons.append(f"the call does not reach {replay.call.op} in {compute} on the CPU")
        elif not outputs:
            reasons.append("it gives no tensor that could be checked")
        else:
            return _with_spreads(replay, host, compute, outputs, tuple(sorted(set(cells))))
    raise NoReferenceError(reasons[0])


def _widest_first(replay: Replay) -> list[DType]:
    dtype = replay.dtype
    if dtype is DType.BOOL or ON_BITS.fullmatch(replay.call.op) or replay.call.overload.endswith("view.dtype"):
        return [dtype]
    if dtype.is_complex:
        return list(dict.fromkeys([DType.COMPLEX128, dtype]))
    if dtype is DType.FP64:
        return [dtype]
    return list(dict.fromkeys([DType.FP64, DType.FP32, dtype] if dtype.is_float else [DType.INT64, dtype]))


def _is_of(cell: Cell, op: str, dtype: DType) -> bool:
    return cell.dtype is dtype and cell.op.rpartition("::")[2] == op.rpartition("::")[2]


def _run(replay: Replay, host: Replayer, compute: DType, shift: float = 0) -> list[Tensor]:
    outputs = host.runner.run(replay.case(host, compute, shift), "eager", replay.call.forward is not None)
    return [as_real(output) for output in outputs]


def _with_spreads(
    replay: Replay, host: Replayer, compute: DType, outputs: list[Tensor], cells: tuple[Cell, ...]
) -> Reference:
    if replay.call.forward:
        reason = host.incomparable(replay.subject, 0)
        incomparable = [reason] * len(outputs)
    else:
        incomparable = [host.incomparable(replay.subject, position) for position, _ in replay.outputs.places]
    if replay.dtype in NARROW and ON_POSITIONS.fullmatch(replay.call.op):
        incomparable = ["it depends on positions that a 16-bit float cannot hold"] * len(outputs)
    spreads = [np.zeros(output.values.shape, np.float32) for output in outputs]
    shift = RELATIVE.get(PARTS.get(replay.dtype, replay.dtype), RELATIVE[DType.FP32]) / 2
    is_huge = weight_of(replay.call) >= HUGE
    for each in [shift] if is_huge else [0, shift, -shift]:
        with contextlib.suppress(Exception):  # the moved inputs may be outside the op's domain
            others = _run(replay, host, compute, each)
            for position, (output, other) in enumerate(zip(outputs, others, strict=True)):
                if not each and not np.array_equal(output.values, other.values, equal_nan=True):
                    incomparable[position] = incomparable[position] or RANDOM
                if other.values.shape == output.values.shape and output.dtype is not DType.BOOL:
                    _widen(spreads[position], output.values, other.values)
    return Reference(compute, outputs, spreads, incomparable, cells)


@np.errstate(all="ignore")
def _widen(spread: Array, right: Array, other: Array) -> None:
    """Raise each element of `spread` to the distance between two results."""
    flat = spread.reshape(-1)
    for start in range(0, flat.size, CHUNK):
        part = slice(start, start + CHUNK)
        distance = np.abs(cut(right, part) - cut(other, part)).astype(np.float32)
        flat[part] = np.fmax(flat[part], np.where(np.isfinite(distance), distance, 0))
