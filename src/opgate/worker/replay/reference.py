"""What a replayed call must give: the result of the same call on the CPU, in the widest type that runs it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opgate.engine.errors import NoReferenceError
from opgate.engine.tensors import CHUNK, PARTS, Array, Tensor, as_real, cut
from opgate.engine.tolerance import NUDGE
from opgate.engine.traits import Traits
from opgate.engine.witness import Sighting
from opgate.model import Cell, DType
from opgate.model.trace import leaves
from opgate.worker.replay.call import NARROW, Replay
from opgate.worker.replay.nudge import NO_NUDGE, Nudge
from opgate.worker.replay.size import HUGE, weight_of
from opgate.worker.runner import Runner

RANDOM = "it is random"
SMALL_STEPS = 64
"""A nudge that is so many times smaller shows a function's slope."""
Rerun = Callable[[Nudge], Sequence[Tensor]]
"""Gives the reference's outputs for inputs that are slightly moved."""


@dataclass(frozen=True)
class HostOutputs:
    """The right outputs of a replay, and how much rounding the inputs would change them."""

    dtype: DType
    """That in which the reference was computed."""
    outputs: list[Tensor]
    """A complex one has a last axis for its two parts."""
    is_complex: list[bool]
    spreads: list[Array]
    """How far each element moves when the inputs do."""
    jumps: list[Array]
    """Which elements lie at a jump of the function."""
    incomparable: list[str]
    """For each output, why its values cannot be compared, or nothing."""
    cells: tuple[Cell, ...]
    """The kernel that gave the outputs, if there is a witness."""


def run_on_host(replay: Replay, host: Runner, look: Callable[[], set[Sighting]] | None) -> HostOutputs:
    """Run a replay on the CPU. `look` gives what a witness has seen."""
    reasons = []
    dtypes = widest_first(replay)
    if not host.replayer().may_widen(replay.subject):
        dtypes = [dtype for dtype in dtypes if dtype is replay.recorded.dtype]
    if not dtypes:
        raise NoReferenceError(f"the CPU is known to run it only in {replay.recorded.dtype}; give it a catalog entry")
    for compute in dtypes:
        try:
            if look:
                look()
            outputs = outputs_on_host(replay, host, compute)
        except Exception as error:
            reasons.append(f"the CPU refuses it in {compute}: {type(error).__name__}: {' '.join(str(error).split())}")
            continue
        cells = [seen.cell for seen in look() if _is_of(seen.cell, replay.recorded.op, compute)] if look else []
        if look and not cells:
            reasons.append(f"the call does not reach {replay.recorded.op} in {compute} on the CPU")
        elif not outputs:
            reasons.append("the framework does not hand out its outputs")
        else:
            plain = without_spreads(replay, compute, outputs, tuple(sorted(set(cells))))
            return with_spreads(replay, plain, partial(outputs_on_host, replay, host, compute))
    raise NoReferenceError(reasons[0])


def widest_first(replay: Replay) -> list[DType]:
    """Return the dtypes in which the CPU may compute a replay's reference."""
    dtype = replay.dtype
    if dtype is DType.BOOL or replay.traits.on_bits:
        return [dtype]
    if dtype.is_complex:
        return list(dict.fromkeys([DType.COMPLEX128, dtype]))
    if dtype is DType.FP64:
        return [dtype]
    return list(dict.fromkeys([DType.FP64, DType.FP32, dtype] if dtype.is_float else [DType.INT64, dtype]))


def _is_of(cell: Cell, op: str, dtype: DType) -> bool:
    return cell.dtype is dtype and cell.op.rpartition("::")[2] == op.rpartition("::")[2]


def outputs_on_host(replay: Replay, host: Runner, compute: DType, nudge: Nudge = NO_NUDGE) -> Sequence[Tensor]:
    """Return what a replay gives on the CPU in one dtype."""
    # Without the seed, a second run shows which outputs are random.
    call = replace(replay.call(host.replayer(), compute, nudge), traits=Traits())
    return host.mode("eager").prepare(call).invoke().outputs


def _why_incomparable(replay: Replay, position: int) -> str:
    """Return why the values of one of the kernel's outputs cannot be compared, or nothing if they can."""
    traits = replay.traits
    if replay.dtype in NARROW and traits.on_positions:
        return "it depends on positions that a 16-bit float cannot hold"
    if traits.random:
        return RANDOM
    if traits.uninitialised:
        return "it is uninitialised"
    if traits.reads_workspace:
        return "it reads a workspace that only its forward call can fill"
    return "" if traits.unique_outputs is None or position in traits.unique_outputs else "it is not unique"


def without_spreads(replay: Replay, compute: DType, got: Sequence[Tensor], cells: tuple[Cell, ...]) -> HostOutputs:
    """Return the CPU's outputs as if no rounding of the inputs could move them."""
    outputs = [as_real(output) for output in got]
    positions = [0] * len(outputs) if replay.recorded.forward else [position for position, _ in replay.outputs.places]
    return HostOutputs(
        dtype=compute,
        outputs=outputs,
        is_complex=[output.dtype.is_complex for output in got],
        spreads=[np.zeros(output.values.shape, np.float32) for output in outputs],
        jumps=[np.zeros(output.values.shape, bool) for output in outputs],
        incomparable=[_why_incomparable(replay, position) for position in positions],
        cells=cells,
    )


def with_spreads(replay: Replay, plain: HostOutputs, rerun: Rerun) -> HostOutputs:
    """Fill in how far each output moves with its inputs, and which outputs are random."""
    outputs, spreads, jumps, incomparable = plain.outputs, plain.spreads, plain.jumps, plain.incomparable
    distances = partial(_distances, rerun, outputs)
    shift = 2 * NUDGE.get(PARTS.get(replay.dtype, replay.dtype), NUDGE[DType.FP32])  # the mean move is half of it
    _widen(spreads, outputs, distances(Nudge(shift, rounds_numbers=True)))
    if weight_of(replay.recorded) < HUGE:
        _widen(spreads, outputs, distances(Nudge(-shift)))
        for position in _unrepeatable(rerun, outputs):
            incomparable[position] = incomparable[position] or RANDOM
    if replay.dtype.is_float and not replay.traits.smooth:
        for moves in _moves_over_jumps(distances, shift):
            _widen(spreads, outputs, moves)
            for is_jump, move in zip(jumps, moves, strict=False):
                is_jump |= move > 0
        if any(isinstance(leaf, float) for leaf in leaves(replay.subject.arguments)):
            # In `x > 0.3` and `x % 0.3`, a kernel may take the number as it is, or as its dtype holds it.
            for spread, distance in zip(spreads, distances(Nudge(rounds_numbers=True)), strict=False):
                np.maximum(spread, distance, out=spread)
    for tilt in (1, -1) if replay.traits.ties else ():
        _widen(spreads, outputs, distances(Nudge(tilt=tilt)))
    return plain


def _unrepeatable(rerun: Rerun, outputs: list[Tensor]) -> Iterator[int]:
    """Yield the positions of the outputs that differ when the same call is made again."""
    with contextlib.suppress(Exception):
        for position, (output, again) in enumerate(zip(outputs, rerun(NO_NUDGE), strict=True)):
            if not np.array_equal(output.values, as_real(again).values, equal_nan=True):
                yield position


def _moves_over_jumps(distances: Callable[[Nudge], list[Array]], shift: float) -> Iterator[list[Array]]:
    """Yield, for each direction, the heights of the jumps that lie within a rounding error of the inputs.

    A random nudge may be too small to cross a jump, and a whole one would loosen the check of a smooth function. So
    a whole nudge counts only where the output moves much further than its slope explains.
    """
    up, down = (distances(Nudge(fraction / SMALL_STEPS, is_even=True)) for fraction in (shift, -shift))
    slopes = [np.minimum(*pair) for pair in zip(up, down, strict=False)]  # one of them may cross the jump itself
    del up, down
    for fraction in (shift, -shift):
        pairs = zip(distances(Nudge(fraction, is_even=True)), slopes, strict=False)
        yield [np.where(move / (4 * SMALL_STEPS) > slope, move, 0) for move, slope in pairs]


def _widen(spreads: list[Array], outputs: list[Tensor], distances: list[Array]) -> None:
    """Raise each spread to a distance. A comparison is exact, however close its inputs are."""
    for spread, output, distance in zip(spreads, outputs, distances, strict=False):
        if output.dtype is not DType.BOOL:
            np.maximum(spread, distance, out=spread)


def _distances(rerun: Rerun, outputs: list[Tensor], nudge: Nudge) -> list[Array]:
    """Return how far each element of each output moves with a nudge, or nothing if the op refuses those inputs."""
    try:
        pairs = zip(outputs, rerun(nudge), strict=True)
        return [_distance(output.values, as_real(other).values) for output, other in pairs]
    except Exception:
        return []


@np.errstate(all="ignore")
def _distance(right: Array, other: Array) -> Array:
    distance = np.zeros(right.size, np.float32)
    if other.shape != right.shape:
        return distance.reshape(right.shape)
    for start in range(0, right.size, CHUNK):
        part = slice(start, start + CHUNK)
        one, another = cut(right, part), cut(other, part)
        distance[part] = one != another if one.dtype == bool else np.abs(one - another)
    return np.nan_to_num(distance, copy=False, nan=0, posinf=0).reshape(right.shape)
