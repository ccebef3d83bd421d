"""Replays a call at the edges of what its inputs held over all of the workload's calls.

Each edge is a case of its own. One NaN would otherwise hide all else in a sum, and a large value all that are small.

`extremes` has outliers up to both ends of the range, and `small` has the size of the smallest call. `masked` and
`minus_infinite` hide a part of each row. `infinite` and `nan` have one such element, and a pointwise op must pass NaN
on, except in a gradient. These cases check only values, dtypes and shapes. One that the CPU refuses, or answers with
NaN throughout, is skipped. No extremes are kept of what flows into the gradient of a Paddle custom op.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opgate.engine.call import Operand
from opgate.engine.tensors import LARGEST, Array, Tensor, seeded
from opgate.model import DType, trace
from opgate.model.trace import Edge, Extremes, Statistics
from opgate.worker.replay.call import GRAD_OUTPUT, Replay
from opgate.worker.replay.operands import ANY_FLOATS, within_range
from opgate.worker.replay.structure import has_structure

RUNGS = 6
"""So many outliers lead from the usual values to each extreme."""
PLAIN = 4
"""Within the first call's bounds, the plain replay meets an extreme up to this size well enough."""
FAR = 16
"""A value that is so many times smaller than the usual ones is an edge."""
LEAST_PEAK = {DType.FP16: 2.0**-10, DType.BF16: 2.0**-100, DType.FP32: 2.0**-100, DType.FP64: 2.0**-900}
"""Below this, a dtype cannot hold the smaller elements of a tensor."""


@dataclass(frozen=True)
class _Input:
    """A float tensor of a replay, with all that the workload had in its place."""

    recorded: trace.Operand
    extremes: Extremes
    usual: Statistics
    """What the plain replay draws."""
    dtype: DType
    strides: trace.Shape | None = None
    """Those with which the call views the operand."""

    def reaches(self, edge: Edge) -> bool:
        extremes = self.extremes
        if edge is Edge.EXTREMES:
            return any(self._is_news(end) for end in self._ends) and bool(self.outliers(edge))
        if edge is Edge.SMALL:
            return self.scale < 1
        if edge is Edge.MASKED:
            return extremes.hides_with is not None and not self.usual.is_mask
        if edge is Edge.MINUS_INFINITE:  # beside plus infinity, it is an overflow and no mask
            return extremes.has_minus_infinity and not extremes.has_infinity
        return extremes.has_infinity if edge is Edge.INFINITE else extremes.has_nan

    @property
    def scale(self) -> float:
        """Return the power of two that makes the usual values as small as those of the smallest call."""
        peak = self.extremes.least_peak
        usual_peak = max(-self.usual.low, self.usual.high)
        if peak is None or self.usual.is_mask or self.recorded.values is not None:
            return 1
        peak = max(peak, LEAST_PEAK[self.dtype])
        return peak / usual_peak if peak * FAR <= usual_peak <= LARGEST[self.dtype] else 1

    @property
    def hidden(self) -> float:
        """Return the finite number with which a mask hides."""
        return float(within_range(self.extremes.hides_with or 0, self.dtype))

    def outliers(self, edge: Edge) -> list[float]:
        """Return the values to put among the usual ones. A small tensor has room for only the first."""
        if edge is Edge.NAN:
            return [math.nan]
        if edge is Edge.INFINITE:
            return [math.inf, -math.inf] if self.extremes.has_minus_infinity else [math.inf]
        rungs = [rung for pair in zip(*map(self._ladder, self._ends), strict=True) for rung in pair]
        # A bound is up to twice the real value, which the dtype may have held.
        held = [rung for rung in rungs if abs(rung) < 2 * LARGEST[self.dtype] and not self._underflows(rung)]
        return list(dict.fromkeys(float(within_range(rung, self.dtype)) for rung in held))

    @property
    def _ends(self) -> list[float]:
        ends = [end for end in (self.extremes.low, self.extremes.high) if end is not None]
        return sorted(ends, key=abs, reverse=True)

    def _underflows(self, value: float) -> bool:
        return 0 < abs(value) < LEAST_PEAK[self.dtype] / FAR

    def _is_news(self, end: float) -> bool:
        if not self.usual.low <= end <= self.usual.high:
            return True
        if self.usual.is_mask or self.recorded.values is not None:
            return False
        is_near_zero = self.usual.low * self.usual.high > 0 and abs(end) * FAR < abs(self.usual.mean)
        return abs(end) > PLAIN or is_near_zero  # a normal distribution has no such tail

    def _ladder(self, end: float) -> list[float]:
        """Return an extreme, and values between it and the usual ones. A kernel may be wrong in a band."""
        start = abs(self.usual.mean) + self.usual.deviation
        if not end or not start:
            return [end] * RUNGS
        has_usual_sign = self.usual.low < 0 if end < 0 else self.usual.high > 0
        is_towards_zero = end == (self.extremes.low if end > 0 else self.extremes.high)
        if not (is_towards_zero and has_usual_sign):
            start = min(start, abs(end) / 2)
        between = np.geomspace(abs(end), start, RUNGS)[1:-1]
        rungs = [abs(end), abs(end) * (1.5 if is_towards_zero else 0.75), *between]
        return [math.copysign(rung, end) for rung in rungs]


class EdgeReplay(Replay):
    """A replay whose inputs are those of a plain one, but for what puts them at one edge."""

    def __init__(self, plain: Replay, edge: Edge) -> None:
        super().__init__(plain.replayer, plain.recorded, plain.name, plain.dtype, plain.traits)
        self.edge = edge

    def usual(self) -> Replay:
        """Return the plain replay."""
        return Replay(self.replayer, self.recorded, self.name, self.dtype, self.traits)

    @property
    def is_reached(self) -> bool:
        """Return whether the workload came to this edge, and the plain replay does not."""
        described = [*self._described_inputs, self._described_grad_output]
        return any(tensor and tensor.reaches(self.edge) for tensor in described)

    @cached_property
    def inputs(self) -> list[Operand]:
        pairs = zip(self.usual().inputs, self._described_inputs, strict=True)
        return [self._moved(operand, tensor, position) for position, (operand, tensor) in enumerate(pairs)]

    @cached_property
    def grad_outputs(self) -> list[Operand]:
        usual = self.usual()
        usual.outputs = self.outputs  # only a real call shows which outputs the framework hands out
        operands = list(usual.grad_outputs)
        tensor = self._described_grad_output
        if operands and tensor and operands[0].shape == tensor.recorded.shape:
            operands[0] = self._moved(operands[0], tensor, -1)
        return operands

    @cached_property
    def _described_inputs(self) -> list[_Input | None]:
        described: list[_Input | None] = []
        for position, tensor in enumerate(self.subject.tensors):
            dtype = self.input_dtype(position)
            if tensor.extremes and dtype in LEAST_PEAK and not has_structure(self.subject, position):
                strides = tensor.strides if self._is_view(tensor) else None
                described.append(_Input(tensor, tensor.extremes, tensor.statistics or ANY_FLOATS, dtype, strides))
            else:
                described.append(None)
        return described

    @cached_property
    def _described_grad_output(self) -> _Input | None:
        """Return what flowed into one of Paddle's gradient kernels. They take it after their other tensors."""
        if self.recorded.order != 1 or not self.subject.results:
            return None
        result = self.subject.results[0]
        dtype = self.converted(result.dtype)
        for tensor in reversed(self.recorded.tensors):
            if (tensor.shape, tensor.dtype) == (result.shape, result.dtype) and dtype in LEAST_PEAK:
                return _Input(tensor, tensor.extremes, GRAD_OUTPUT, dtype) if tensor.extremes else None
        return None

    def _moved(self, operand: Operand, tensor: _Input | None, position: int) -> Operand:
        if tensor is None or not tensor.reaches(self.edge) or not tensor.recorded.size:
            return operand
        if self.edge is Edge.SMALL:
            return _changed(operand, operand.block.values * tensor.scale, f"({{}} * {tensor.scale})")
        random = seeded(self._seed(position) + 1)
        if self.edge not in (Edge.MASKED, Edge.MINUS_INFINITE):
            return _with_outliers(operand, tensor, tensor.outliers(self.edge), random)
        hidden = tensor.hidden if self.edge is Edge.MASKED else -math.inf
        if tensor.recorded.size == 1 or (position == 0 and self.traits.ties):
            return _with_outliers(operand, tensor, [hidden], random)
        return _masked(operand, tensor, hidden)


def edge_replays(plain: Replay) -> Iterator[EdgeReplay]:
    """Yield a replay for each edge that a call's inputs have reached."""
    if plain.dtype.is_float and not (plain.traits.random or plain.traits.uninitialised):
        for edge in Edge:
            replay = EdgeReplay(plain, edge)
            if replay.is_reached:
                yield replay


def _with_outliers(
    operand: Operand, tensor: _Input, outliers: Sequence[float], random: np.random.RandomState
) -> Operand:
    recorded = tensor.recorded
    count = operand.block.values.size
    outliers = outliers[: max(recorded.size // 4, min(recorded.size, 2))]
    places = np.random.default_rng(random.randint(2**31)).choice(recorded.size, len(outliers), replace=False)
    if tensor.strides:  # the call sees only some elements of its buffer
        places = np.dot(tensor.strides, np.unravel_index(places, recorded.shape))
    places, first = np.unique(places % count, return_index=True)
    held = Tensor.rounded(np.array(outliers)[first], operand.dtype).values
    values = operand.block.values.flatten()
    values[places] = held
    source = f"np.select([np.arange({count}) == place for place in {places.tolist()}], {held.tolist()}, {{}})"
    return _changed(operand, values, source)


def _masked(operand: Operand, tensor: _Input, hidden: float) -> Operand:
    """Hide the end of one row and the start of the next, as a causal mask and padding do. No row is wholly hidden."""
    shape = tensor.recorded.shape
    length = shape[-1] if shape[-1] > 1 else tensor.recorded.size
    step = max(tensor.strides[-2], length) if tensor.strides and len(shape) > 1 else length
    count = operand.block.values.size
    row, column = np.divmod(np.arange(count), step)
    is_hidden = (column - (row * 7 + (length - 1) // 2) % length) * (-1) ** row > 0
    hidden = float(Tensor.rounded(np.array(hidden), operand.dtype).values)
    rows = f"np.arange({count}) // {step}"
    where = f"(np.arange({count}) % {step} - ({rows} * 7 + {(length - 1) // 2}) % {length}) * (-1) ** ({rows}) > 0"
    if tensor.usual.is_mask:
        shown = float(within_range(tensor.usual.high, operand.dtype))
        return _changed(operand, np.where(is_hidden, hidden, shown), f"np.where({where}, {hidden}, {shown})")
    values = np.where(is_hidden, hidden, operand.block.values.ravel())
    return _changed(operand, values, f"np.where({where}, {hidden}, {{}})")


def _changed(operand: Operand, values: Array, template: str) -> Operand:
    """Return an operand with other values. The template makes their source of the source of the old ones."""
    block = Tensor.rounded(values.reshape(operand.block.values.shape), operand.dtype)
    return replace(operand, block=block, source=template.format(operand.source) if operand.source else "")
