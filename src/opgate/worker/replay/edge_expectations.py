"""Makes the reference of a replay at an edge. An outlier loosens the tolerance of only the elements that it moves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opgate.engine.reference import Expected, Reference
from opgate.engine.tensors import LARGEST, Array, Part, Tensor, as_real, cut
from opgate.engine.tolerance import Allowance, finite_magnitude
from opgate.model.trace import Edge
from opgate.worker.replay.edges import EdgeReplay
from opgate.worker.replay.expectations import reference_from
from opgate.worker.replay.reference import HostOutputs

SQUARE_OVERFLOWS = 2.0**64
"""A result beyond this may have overflowed fp32 in a step on its way."""


@dataclass(frozen=True)
class _EdgeAllowances:
    """Gives the allowance of each piece of one output."""

    replay: EdgeReplay
    is_moved: Array
    """Which elements differ from those of the plain replay."""
    still: Expected
    moved: Expected
    """With `still`, the output as it is expected if the mean of only those elements counts."""
    has_overflowed: bool

    def of_part(self, part: Part) -> Allowance:
        is_moved = cut(self.is_moved, part)
        still = self.still.allowance(part)
        moved = self.moved.allowance(part)
        assert still.free is not None
        assert moved.free is not None
        free = np.where(is_moved, moved.free, still.free)
        if still.spread is None or moved.spread is None:
            # Only a position or a comparison is defined for every float. A conversion to an integer is not.
            is_defined = self.replay.traits.ties or self.still.values.dtype == bool
            return replace(still, free=free if is_defined else free | is_moved)
        return Allowance(
            magnitude=np.where(is_moved, moved.magnitude, still.magnitude),
            spread=np.where(is_moved, moved.spread, still.spread),
            free=np.where(is_moved, self._free(cut(self.still.values, part), free), free),
            others=self._overflows(cut(self.still.values, part), is_moved),
            sum=still.sum,
        )

    def _overflows(self, values: Array, is_moved: Array) -> list[Array]:
        """Return infinity as another answer for a sum near the dtype's end, since a part of it may lie beyond."""
        is_near = is_moved & (finite_magnitude(values) > LARGEST[self.still.dtype] / 4)
        if self.replay.traits.pointwise or self.replay.edge is not Edge.EXTREMES or not is_near.any():
            return []
        return [np.where(is_near, np.copysign(np.inf, values), values)]

    def _free(self, values: Array, free: Array) -> Array:
        """Return which of the moved elements have no right answer."""
        replay = self.replay
        if self.has_overflowed:
            return np.full(values.shape, True)
        free = free | (finite_magnitude(values) > LARGEST[self.still.dtype])
        if replay.traits.pointwise:
            keeps_nan = replay.edge is Edge.NAN and not (replay.recorded.forward or "backward" in replay.recorded.op)
            return np.asarray(free & ~np.isnan(values) if keeps_nan else free)
        # Whether a sum with an infinity is infinite or NaN depends on its steps.
        return np.asarray(free | np.isinf(values) if replay.edge is Edge.INFINITE else free)


def reference_at_edge(replay: EdgeReplay, on_host: HostOutputs, usual: Sequence[Tensor], floor: float) -> Reference:
    """Return the reference of a replay at an edge. `usual` are the CPU's outputs for the plain replay."""
    if replay.edge is Edge.SMALL:
        return reference_from(replay, on_host, floor, knows_dtypes=True)
    pairs = zip(on_host.outputs, usual, strict=True)
    are_moved = [_moved(output.values, as_real(plain).values) for output, plain in pairs]
    still = reference_from(replay, on_host, floor, True, among=[~is_moved for is_moved in are_moved])
    # One outlier scales the rounding errors of what it is multiplied with or added to, so those follow their mean.
    is_alone = replay.traits.pointwise and len(replay.inputs) == 1 and not replay.recorded.forward
    moved = still if is_alone else reference_from(replay, on_host, floor, True, among=are_moved)
    has_overflowed = _has_overflowed(replay, on_host)
    outputs = []
    for is_moved, expected, if_moved in zip(are_moved, still.outputs, moved.outputs, strict=True):
        allowances = _EdgeAllowances(replay, is_moved, expected, if_moved, has_overflowed)
        outputs.append(replace(expected, allowance=allowances.of_part) if expected.is_comparable else expected)
    return replace(still, outputs=outputs)


def _moved(values: Array, usual: Array) -> Array:
    if values.shape != usual.shape:
        return np.full(values.shape, True)
    return np.asarray((values != usual) & ((values == values) | (usual == usual)))


def _has_overflowed(replay: EdgeReplay, on_host: HostOutputs) -> bool:
    """Return whether outliers that do not fit the other inputs have blown the result up, as in attention's gradient."""
    if replay.edge is not Edge.EXTREMES or replay.traits.pointwise:
        return False
    largest_input = max((finite_magnitude(operand.block.values).max(initial=0) for operand in replay.inputs), default=0)
    limit = max(SQUARE_OVERFLOWS, 2.0**16 * float(largest_input))
    return any((np.abs(output.values) > limit).any() for output in on_host.outputs)
