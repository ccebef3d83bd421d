"""Fused recurrent layers. Their input holds sequences end to end, one step in each row, and `lengths` divides it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, Array, DType, Input, Op, Sample, Traits, sample, tensor
from opgate.catalog.ops.optimizer import state_dtype

SCALE, SHIFT = 64.0, 120.0
"""In uint8, inputs and hidden states are `value * SCALE + SHIFT`."""
FP64_CODE = 6
"""How the old IR names the dtype."""
PLAIN = {"use_onednn": False, "use_mkldnn": False}
"""For the ops around the one under test."""
DTYPES = (*FLOATS, DType.UINT8)

Step = Callable[[Array, list[Array]], list[Array]]
"""Takes a row and the states, the hidden one first, and gives the next states."""


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def weight_scales(gates: int, units: int) -> list[float]:
    """One for each column. They keep weights within 7 bits: without VNNI, larger products saturate."""
    return [(64.0, 128.0)[n % 2] for n in range(units)] * gates


class Arithmetic:
    """How a kernel holds its numbers: as they are, or quantised if its input `x` is."""

    def __init__(self, x: Array) -> None:
        self.is_quantised = x.dtype.kind != "f"
        self.x = (x - SHIFT) / SCALE if self.is_quantised else x

    def state(self, h: Array) -> Array:
        return np.asarray(np.rint(h * SCALE) / SCALE) if self.is_quantised else h

    def weights(self, w: Array, gates: int) -> Array:
        scales = weight_scales(gates, w.shape[1] // gates)
        return np.asarray(np.rint(w * scales) / scales) if self.is_quantised else w

    def output(self, h: Array, force_fp32_output: bool) -> Array:
        return np.asarray(np.rint(h * SCALE + SHIFT)) if self.is_quantised and not force_fp32_output else h


def scan(step: Step, rows: Array, lengths: Sequence[int], initial: Sequence[Array], is_reverse: bool) -> list[Array]:
    """Each state after every row. `initial` has, for each state, one row for each sequence."""
    history = [np.zeros((len(rows), each.shape[1])) for each in initial]
    for n, end in enumerate(accumulate(lengths)):
        states = [each[n] for each in initial]
        for at in range(end - lengths[n], end)[:: -1 if is_reverse else 1]:
            states = step(rows[at], states)
            for kept, state in zip(history, states, strict=True):
                kept[at] = state
    return history


def gru_step(held: Arithmetic, wx: Array, wh: Array, bias: Array, origin_mode: bool) -> Step:
    """The gates are update, reset and candidate. `wh` stores the matrix of the first two, and then the third's."""
    units = len(wh)
    gating, proposing = (each.reshape(units, -1) for each in np.split(wh.ravel(), [2 * units * units]))
    wx, gating, proposing = held.weights(wx, 3), held.weights(gating, 2), held.weights(proposing, 1)

    def step(row: Array, states: list[Array]) -> list[Array]:
        h, given = states[0], row @ wx + bias[0]
        update, reset = np.split(sigmoid(given[: 2 * units] + h @ gating), 2)
        candidate = np.tanh(given[2 * units :] + held.state(reset * h) @ proposing)
        keep = update if origin_mode else 1 - update
        return [held.state(keep * h + (1 - keep) * candidate)]

    return step


def gru(x: Array, wx: Array, wh: Array, bias: Array, *initial: Array, lengths: list[int], **flags: bool) -> Array:
    held = Arithmetic(x)
    step = gru_step(held, wx, wh, bias, flags.get("origin_mode", False))
    start = [held.state(initial[0]) if initial else np.zeros((len(lengths), len(wh)))]
    hidden = scan(step, held.x, lengths, start, flags.get("is_reverse", False))[0]
    return held.output(hidden, flags.get("force_fp32_output", False))


def multi_gru(x: Array, *weights: Array, lengths: list[int], layers: int, **flags: bool) -> Array:
    """Bidirectional layers. Each direction of each has three weights, forward first; their scales come last."""
    held = Arithmetic(x)
    rows = held.x
    for layer in range(layers):
        halves = []
        for backward in (False, True):
            wx, wh, bias = weights[3 * (2 * layer + backward) :][:3]
            step = gru_step(held, wx, wh, bias, flags.get("origin_mode", False))
            halves += scan(step, rows, lengths, [np.zeros((len(lengths), len(wh)))], backward)
        rows = np.concatenate(halves, 1)
    return held.output(rows, flags.get("force_fp32_output", False))


def lstm(x: Array, wx: Array, wh: Array, bias: Array, *initial: Array, lengths: list[int], **flags: bool) -> Any:
    """The gates are candidate, input, forget and output. The last three's peephole weights may follow the bias."""
    held, units = Arithmetic(x), len(wh)
    wx, wh = held.weights(wx, 4), held.weights(wh, 4)
    peepholes = bias[0, 4 * units :].reshape(3, units) if flags.get("use_peepholes") else np.zeros((3, units))

    def step(row: Array, states: list[Array]) -> list[Array]:
        h, c = states
        candidate, enter, forget, leave = np.split(row @ wx + h @ wh + bias[0, : 4 * units], 4)
        c = sigmoid(forget + peepholes[1] * c) * c + sigmoid(enter + peepholes[0] * c) * np.tanh(candidate)
        return [held.state(sigmoid(leave + peepholes[2] * c) * np.tanh(c)), c]

    start = [held.state(initial[0]), initial[1]] if initial else [np.zeros((len(lengths), units))] * 2
    hidden, cell = scan(step, held.x, lengths, start, flags.get("is_reverse", False))
    return (hidden, cell) if flags.get("with_cell") else held.output(hidden, flags.get("force_fp32_output", False))


def divided(add: Any, x: Any, lengths: list[int]) -> Any:
    """Attach the sequences' bounds. The op that does so has no narrow dtypes, and a cast keeps them."""
    wide = add("cast", X=x, in_dtype=x.dtype, out_dtype=FP64_CODE, **PLAIN)
    bounded = add("lod_reset", X=wide, target_lod=[0, *accumulate(lengths)], **PLAIN)
    return add("cast", X=bounded, in_dtype=FP64_CODE, out_dtype=x.dtype, **PLAIN)


def undivided(add: Any, x: Any) -> Any:
    """Drop the bounds, with which a result cannot be fetched as an array. A transpose does not pass them on."""
    return add("transpose2", "Out _XShape", X=x, axis=[0, 1], **PLAIN)


def old_layer(
    kind: str, gates: int, outputs: str, add: Any, x: Any, *rest: Any, lengths: list[int], **flags: Any
) -> Any:
    slots = dict(zip(("WeightX", "WeightH", "Bias", "H0", "C0"), rest, strict=False))
    scales = {"Scale_data": SCALE, "Shift_data": SHIFT, "Scale_weights": weight_scales(gates, rest[1].shape[0])}
    made = add(kind, outputs, X=divided(add, x, lengths), **slots, **scales, **flags)
    return [undivided(add, made[n]) for n in range(2)] if "Cell" in outputs.split() else undivided(add, made)


def old_lstm(add: Any, *inputs: Any, with_cell: bool = False, use_peepholes: bool = False, **attrs: Any) -> Any:
    scratch = "_XX _BatchedInput _BatchedHidden _BatchedCell _ReorderedH0 _ReorderedC0 _CheckedCell"
    outputs = f"Hidden {'Cell' if with_cell else '_Cell'} {scratch}"
    return old_layer("fusion_lstm", 4, outputs, add, *inputs, use_peepholes=use_peepholes, **attrs)


def old_multi_gru(add: Any, x: Any, *rest: Any, lengths: list[int], layers: int, **flags: bool) -> Any:
    weights, scales = list(rest[: 6 * layers]), list(rest[6 * layers :])
    slots: dict[str, Any] = {"WeightX": weights[::3], "WeightH": weights[1::3], "Bias": weights[2::3]}
    if scales:
        slots.update(Scale_weights=scales, Scale_data=SCALE, Shift_data=SHIFT)
    return undivided(add, add("multi_gru", "Hidden", X=divided(add, x, lengths), **slots, layers=layers, **flags))


def steps(dtype: DType, lengths: Sequence[int], features: int) -> Input:
    if dtype is DType.UINT8:
        return tensor(sum(lengths), features, low=0, high=255)
    return tensor(sum(lengths), features)


def parameters(dtype: DType, gates: int, features: int, units: int, peepholes: int = 0) -> list[Input]:
    """The uint8 kernels quantise fp32 weights themselves. No bias is narrower than fp32."""
    weight = partial(tensor, low=-0.45, high=0.45, dtype=dtype if dtype.is_float else DType.FP32)
    bias = tensor(1, (gates + peepholes) * units, low=-1, high=1, dtype=state_dtype(dtype))
    return [weight(features, gates * units), weight(units, gates * units), bias]


def layer(
    dtype: DType, gates: int, name: str, lengths: Sequence[int] = (2, 4, 1), units: int = 4, **flags: bool
) -> Sample:
    weights = parameters(dtype, gates, 6, units, 3 * flags.get("use_peepholes", False))
    return sample(name, steps(dtype, lengths, 6), *weights, lengths=list(lengths), **flags)


def layer_samples(dtype: DType, gates: int, *own: Sample) -> list[Sample]:
    make = partial(layer, dtype, gates)
    hidden = tensor(3, 4, low=-1, high=1, dtype=dtype if dtype.is_float else DType.FP32)
    initial = [hidden] if gates == 3 else [hidden, tensor(3, 4, dtype=state_dtype(dtype))]
    edges = [
        make("initial_state").given(*initial),
        make("one_sequence", [3]),
        make("one_step", [1]),
        make("one_unit", units=1),
        make("off_width", [2, 2], units=19),
        *own,
    ]
    ordinary = [make("ragged"), make("reversed", is_reverse=True)]
    if dtype is DType.UINT8:  # a uint8 output may be a step off, so only this one shows a small error
        ordinary.append(make("fp32_out", force_fp32_output=True))
    return [*ordinary, *(each.edge() for each in edges)]


def gru_samples(dtype: DType) -> list[Sample]:
    return layer_samples(dtype, 3, layer(dtype, 3, "origin_mode", origin_mode=True))


def lstm_samples(dtype: DType) -> list[Sample]:
    cell = [layer(dtype, 4, "cell", with_cell=True)] * (dtype is state_dtype(dtype))
    return layer_samples(dtype, 4, layer(dtype, 4, "peepholes", use_peepholes=True), *cell)


def multi_gru_samples(dtype: DType) -> list[Sample]:
    def stack(name: str, widths: list[int], lengths: Sequence[int] = (4,), **flags: bool) -> Sample:
        inputs, scales = [steps(dtype, lengths, 6)], []
        for features, units in zip([6, *(2 * each for each in widths)], widths, strict=False):
            inputs += parameters(dtype, 3, features, units) * 2
            scales += [tensor(values=weight_scales(3, units), dtype=DType.FP32)] * 2 * (dtype is DType.UINT8)
        return sample(name, *inputs, *scales, lengths=list(lengths), layers=len(widths), **flags)

    edges = [
        stack("origin_mode", [4], origin_mode=True),
        stack("one_step", [4], [1]),
        stack("off_width", [19], [2]),
        stack("ragged", [4, 3], [2, 4, 1]),
        *[stack("fp32_out", [4], force_fp32_output=True)] * (dtype is DType.UINT8),
    ]
    return [stack("one_layer", [4]), stack("two_layers", [4, 3]), *(each.edge() for each in edges)]


def hidden_dtype(dtype: DType, force_fp32_output: bool = False, **_: Any) -> DType:
    return DType.FP32 if force_fp32_output else dtype


recurrent = partial(Op, dtypes=DTYPES, out=hidden_dtype, steps=1, domain=None, traits=Traits(rounds_within=True))
old_gru = partial(old_layer, "fusion_gru", 3, "Hidden _ReorderedH0 _XX _BatchedInput _BatchedOut")

OPS = [
    recurrent("fusion_gru", gru, gru_samples, old_ir=old_gru),
    recurrent("fusion_lstm", lstm, lstm_samples, old_ir=old_lstm),
    recurrent("multi_gru", multi_gru, multi_gru_samples, old_ir=old_multi_gru),
]
