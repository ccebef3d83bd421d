"""Ops that cut out, pad or mask a region."""

from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, REALS, Array, Aten, Domain, DType, Op, Sample, old_op, sample, tensor
from opgate.catalog.ranges import moving
from opgate.catalog.samples import OFF_WIDTH, SPECIALS, sizes

FAR = 1000
"""A bound beyond any axis, which is clamped."""
SLICE_SAMPLES = [
    sample("two_axes", tensor(3, 4, 3), axes=[0, 1], starts=[1, 1], ends=[3, 3]),
    sample("from_end", tensor(2, 5), axes=[1], starts=[-4], ends=[-1]),
    sample("clamped", tensor(3, 4), axes=[0, 1], starts=[-FAR, 1], ends=[2, FAR]).edge(),
    sample("unsorted_axes", tensor(3, 4), axes=[1, 0], starts=[2, 0], ends=[3, 2]).edge(),
    sample("off_width", tensor(OFF_WIDTH + 2), axes=[0], starts=[1], ends=[-1]).edge().forward_only(),
    sample("to_empty", tensor(3, 4), axes=[1], starts=[2], ends=[2]).edge(),
    sample("empty", tensor(0, 4), axes=[1], starts=[1], ends=[3]).edge(),
    sample("inner", tensor(3, 4), axes=[1], starts=[1], ends=[3]).strided(),
]
STRIDED_SLICE_SAMPLES = [
    sample("two_axes", tensor(4, 7), axes=[0, 1], starts=[0, 1], ends=[4, 7], strides=[2, 3]),
    sample("clamped", tensor(2, 5), axes=[1], starts=[-4], ends=[FAR], strides=[2]).edge(),
    sample("long_step", tensor(3, 2), axes=[0], starts=[1], ends=[3], strides=[5]).edge(),
    sample("to_empty", tensor(3, 4), axes=[1], starts=[2], ends=[2], strides=[2]).edge(),
    sample("empty", tensor(0, 4), axes=[1], starts=[0], ends=[4], strides=[2]).edge(),
    sample("inner", tensor(3, 5), axes=[1], starts=[1], ends=[5], strides=[2]).strided(),
]
BACKWARDS_SAMPLES = [
    sample("backwards", tensor(3, 6), axes=[1], starts=[5], ends=[0], strides=[-2]).edge(main_modes=True),
    sample("reversed", tensor(4), axes=[0], starts=[-1], ends=[-FAR], strides=[-1]).edge(main_modes=True),
]
TRIANGLE_SAMPLES = [
    sample("square", tensor(5, 5), diagonal=0),
    sample("batched", tensor(2, 3, 5), diagonal=1),
    sample("tall", tensor(5, 2), diagonal=-1).edge(),
    sample("far_above", tensor(2, 3), diagonal=7).edge(),
    sample("far_below", tensor(2, 3), diagonal=-7).edge(),
    *sizes(lambda m, n: sample("", tensor(m, n), diagonal=0), 2, 3),
    sample("wide", tensor(3, 4), diagonal=0).strided(),
]


def _triangle_samples(dtype: DType) -> list[Sample]:
    # A kernel that multiplies by a mask lets these through.
    special = sample("special", tensor(3, 6, values=SPECIALS * 3), diagonal=1).edge().forward_only()
    return TRIANGLE_SAMPLES + [special] * dtype.is_float


def _pad_samples(dtype: DType) -> list[Sample]:
    """`widths` has the sizes before and after each axis, from the first to the last."""
    inexact = sample("no_float32", tensor(2), widths=[1, 1], value=0.1).edge(main_modes=True).forward_only()
    return [
        sample("matrix", tensor(3, 4), widths=[1, 2, 0, 3], value=3.0),
        sample("4d", tensor(2, 2, 2, 3), widths=[0, 0, 1, 0, 0, 1, 2, 1], value=0.0),
        sample("nothing", tensor(2, 3), widths=[0, 0, 0, 0], value=3.0).edge(),
        sample("vector", tensor(3), widths=[OFF_WIDTH, 1], value=3.0).edge(),
        sample("empty", tensor(0, 2), widths=[1, 1, 0, 1], value=3.0).edge(),
        sample("matrix", tensor(2, 3), widths=[1, 0, 0, 1], value=3.0).strided(),
        *[inexact] * (dtype is DType.FP64),
    ]


def _pad3d_samples(mode: str) -> list[Sample]:
    """`widths` has the sizes before and after the width, the height and the depth."""

    def make(name: str, *shape: int, widths: tuple[int, ...] = (1, 2, 0, 1, 1, 0), layout: str = "NCDHW") -> Sample:
        return sample(f"{mode}_{name}", tensor(*shape), widths=list(widths), mode=mode, value=3.0, layout=layout)

    return [
        make("channels_first", 1, 2, 2, 2, 3),
        make("channels_last", 1, 2, 2, 3, 2, layout="NDHWC").edge(),
        make("nothing", 2, 1, 1, 2, 2, widths=(0,) * 6).edge(),
        make("empty", 0, 1, 2, 2, 3).edge(),
        make("batch", 2, 1, 2, 2, 3).strided(),
    ]


def _slice(x: Array, axes: list[int], starts: list[int], ends: list[int], strides: list[int] | None = None) -> Array:
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, strides or [1] * len(axes), strict=True):
        index[axis] = slice(*bounds)
    return x[tuple(index)]


def _torch_slice(t: Any, x: Any, **attrs: list[int]) -> Any:
    for bounds in zip(*attrs.values(), strict=True):
        x = t.ops.aten.slice(x, *bounds)
    return x


def _pairs(widths: list[int]) -> list[tuple[int, int]]:
    return list(zip(widths[::2], widths[1::2], strict=True))


def _pad3d(x: Array, widths: list[int], mode: str, value: float, layout: str) -> Array:
    spatial = _pairs(widths)[::-1]
    pairs = [(0, 0), (0, 0), *spatial] if layout == "NCDHW" else [(0, 0), *spatial, (0, 0)]
    if mode == "constant":
        return np.pad(x, pairs, constant_values=value)
    return np.pad(x, pairs, "reflect" if mode == "reflect" else "edge" if mode == "replicate" else "wrap")


def _torch_pad3d(t: Any, x: Any, widths: list[int], mode: str, value: float, layout: str) -> Any:
    if layout == "NCDHW":
        return t.nn.functional.pad(x, widths, mode)
    return t.nn.functional.pad(x.movedim(-1, 1), widths, mode).movedim(1, -1)


def _pad3d_op(mode: str, aten: str | None = None) -> Op:
    return Op(
        "pad3d",
        _pad3d,
        _pad3d_samples(mode),
        dtypes=NUMBERS,
        paddle=lambda p, x, widths, mode, value, layout: p.nn.functional.pad(x, widths, mode, value, layout),
        torch=Aten(aten, _torch_pad3d, f"{aten}_backward") if aten else None,
        grad=True,
        domain=Domain(accuracy="exact", attrs={"widths": ([1] * 6, [0, 0, 0, 0, 0, 1], [2, 2, 1, 1, 1, 1])}),
        # oneDNN pads only with a constant.
        skip_modes=() if mode == "constant" else ONEDNN_MODES,
    )


BOUNDS = {"starts": ([0, 0], [-1, -2], [2, -FAR]), "ends": ([1, 1], [-1, FAR], [FAR, -1])}
TRIANGLES = Domain(accuracy="exact", shapes="sizes", attrs={"diagonal": (0, 1, -1, 4, -4, FAR, -FAR)})
ONEDNN_MODES = ("onednn:static", "onednn:to_static", "onednn:inference")
TORCH_SLICE = Aten("slice", _torch_slice, grad="slice_backward")

OPS = [
    moving(
        "slice",
        _slice,
        SLICE_SAMPLES,
        paddle="slice",
        torch=TORCH_SLICE,
        old_ir=old_op("slice", "Input"),
        domain=Domain(accuracy="exact", attrs=BOUNDS),
    ),
    moving(
        "strided_slice",
        _slice,
        STRIDED_SLICE_SAMPLES,
        paddle="strided_slice",
        torch=TORCH_SLICE,
        domain=Domain(accuracy="exact", attrs={**BOUNDS, "strides": ([1, 1], [3, 2], [FAR, 1])}),
    ),
    # torch has no negative steps.
    Op("strided_slice", _slice, BACKWARDS_SAMPLES, dtypes=REALS, paddle="strided_slice", grad=True),
    Op(
        "strided_slice_raw",
        _slice,
        STRIDED_SLICE_SAMPLES,
        dtypes=REALS,
        old_ir=lambda add, x, **attrs: add("strided_slice", Input=x, infer_flags=[1] * len(attrs["axes"]), **attrs),
        grad=True,
    ),
    moving(
        "pad",
        lambda x, widths, value: np.pad(x, _pairs(widths), constant_values=value),
        _pad_samples,
        paddle=lambda p, x, widths, value: p.nn.functional.pad(x, widths, value=value),
        torch=Aten(
            "constant_pad_nd",
            lambda t, x, widths, value: t.constant_pad_nd(x, [n for pair in _pairs(widths)[::-1] for n in pair], value),
        ),
    ),
    _pad3d_op("constant"),
    _pad3d_op("reflect", "reflection_pad3d"),
    _pad3d_op("replicate", "replication_pad3d"),
    _pad3d_op("circular"),
    moving(
        "tril",
        lambda x, diagonal: np.tril(x, diagonal),
        _triangle_samples,
        paddle="tril",
        torch="tril",
        domain=TRIANGLES,
    ),
    moving(
        "triu",
        lambda x, diagonal: np.triu(x, diagonal),
        _triangle_samples,
        paddle="triu",
        torch="triu",
        domain=TRIANGLES,
    ),
    Op(
        "tril_triu",
        lambda x, diagonal, lower: (np.tril if lower else np.triu)(x, diagonal),
        [TRIANGLE_SAMPLES[0].given(lower=True), TRIANGLE_SAMPLES[1].given(lower=False)],
        dtypes=REALS,
        old_ir=old_op("tril_triu", "X"),
        grad=True,
    ),
]
