"""Comparisons, logical ops and selection by a mask."""

from collections.abc import Sequence

import numpy as np

from opgate.catalog import REALS, DType, Op, Sample, sample, tensor
from opgate.catalog.ops.binary import drawn_from, raw
from opgate.catalog.ranges import moving
from opgate.catalog.samples import OFF_WIDTH, SPECIALS, binary, shapes


def tying(dtype: DType) -> tuple[Sequence[float], Sequence[float]]:
    """So few values that ties and zeros are common."""
    unsigned = {DType.BOOL: (0, 1), DType.UINT8: (0, 1, 200)}
    pool = (-1.5, 0, 0.25) if dtype.is_float else unsigned.get(dtype, (-3, 0, 2))
    return pool, pool


PAIRS = drawn_from(tying, binary(special=True))
NEIGHBOURS = {DType.INT64: (2**53, 2**53 + 1), DType.INT32: (2**24, 2**24 + 1), DType.FP64: (1, 1 + 2.0**-40)}
"""Values that a narrower type cannot tell apart."""


def comparison_samples(dtype: DType) -> list[Sample]:
    if dtype not in NEIGHBOURS:
        return PAIRS(dtype)
    low, high = NEIGHBOURS[dtype]
    close = sample("neighbours", tensor(values=[low, high, low]), tensor(values=[high, low, low]))
    return [*PAIRS(dtype), close.edge()]


def not_samples(dtype: DType) -> list[Sample]:
    specials = [sample("special", tensor(values=SPECIALS)).edge()] * dtype.is_float
    return [*shapes(sample("matrix", tensor(5, 16, values=np.resize(tying(dtype)[0], 80)))), *specials]


def where_samples(dtype: DType) -> list[Sample]:
    def choice(name: str, mask: tuple[int, ...], x: tuple[int, ...], y: tuple[int, ...]) -> Sample:
        return sample(name, tensor(*mask, dtype=DType.BOOL), tensor(*x), tensor(*y))

    first = choice("same_shape", (5, 16), (5, 16), (5, 16))
    edges = [
        choice("broadcast", (3, 1), (1, 4), (2, 3, 4)),
        choice("scalars", (), (), ()),
        choice("empty", (2, 0), (2, 0), (2, 0)),
        choice("off_width", (OFF_WIDTH,), (OFF_WIDTH,), (OFF_WIDTH,)),
    ]
    if dtype.is_float:  # a kernel that multiplies by the mask lets the other side's NaN through
        edges.append(sample("special", tensor(6, dtype=DType.BOOL), tensor(values=SPECIALS), tensor(6)).forward_only())
    return [first, *(each.edge() for each in edges), first.strided()]


COMPARISONS = [
    ("equal", np.equal, "eq"),
    ("not_equal", np.not_equal, "ne"),
    ("greater_equal", np.greater_equal, "ge"),
    ("greater_than", np.greater, "gt"),
    ("less_equal", np.less_equal, "le"),
    ("less_than", np.less, "lt"),
]

OPS = [
    *(
        Op(name, function, comparison_samples, dtypes=REALS, paddle=name, torch=aten, pointwise=True)
        for name, function, aten in COMPARISONS
    ),
    *(raw(name, name, function, tying, REALS) for name, function, _ in COMPARISONS),
    *(
        Op(name, getattr(np, name), PAIRS, dtypes=REALS, paddle=name, torch=name, pointwise=True)
        for name in ("logical_and", "logical_or", "logical_xor")
    ),
    Op(
        "logical_not",
        np.logical_not,
        not_samples,
        dtypes=REALS,
        paddle="logical_not",
        torch="logical_not",
        pointwise=True,
    ),
    moving("where", np.where, where_samples, paddle="where", torch="where", pointwise=True),
]
