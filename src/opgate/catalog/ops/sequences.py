"""Ops that make evenly spaced numbers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, Array, Aten, Case, Domain, DType, Op, Sample, Tensor, sample, tensor
from opgate.catalog.aten import aten_op
from opgate.catalog.generate.shapes import LONG, LONGEST
from opgate.catalog.ops.creation import NO_FLOAT32
from opgate.catalog.samples import OFF_WIDTH

BOUNDS = ("start", "end", "step")
LENGTHS = {"long": LONG, "longest": LONGEST}
WIDE_INTS = (DType.INT64, DType.INT32)


def ranges(dtype: DType) -> list[Sample]:
    def span(name: str, start: float, end: float, step: float) -> Sample:
        return sample(name, start=start, end=end, step=step, dtype=dtype)

    samples = [span("rising", 2, 19, 3), span("end_on_step", 1, 9, 2).edge(), span("empty", 3, 3, 1).edge()]
    samples += [span("one", 3, 4, 5).edge(), span("off_width", 0, OFF_WIDTH, 1).edge()]
    if dtype is not DType.UINT8:
        samples.append(span("falling", 7, -6, -2))
    if dtype.is_float:
        # Beyond 256, a running sum in bf16 no longer grows by 1.
        samples += [span("fractions", -1.5, 2.125, 0.25), span("long", 0, 384, 1).edge()]
    if dtype in NO_FLOAT32:
        samples.append(span("no_float32", NO_FLOAT32[dtype], NO_FLOAT32[dtype] + 5, 2).edge(main_modes=True))
    if dtype is DType.INT64:
        samples.append(span("no_float64", 2**53 + 1, 2**53 + 8, 2).edge())
    return samples


def with_tensors(span: Sample) -> Sample:
    return replace(span, inputs=tuple(tensor(values=[span.attrs[key]]) for key in BOUNDS), attrs={})


def arange(start: Any, end: Any, step: Any, dtype: DType | None = None) -> Array:
    count = -np.asarray((start - end) // step).item()
    return np.asarray(start + step * np.arange(int(count)))


def closed_range(start: float, end: float, step: float, dtype: DType) -> Array:
    return np.asarray(start + step * np.arange(int((end - start) // step) + 1))


def is_a_range(case: Case) -> bool:
    """What a fractional start or step means in an integer dtype is left open."""
    start, end, step = (case.sample.attrs[key] for key in BOUNDS)
    are_whole = all(isinstance(bound, int) and bound >= 0 for bound in (start, end, step))
    return (end - start) * step > 0 and (case.dtype.is_float or are_whole)


def long_ranges(base: Case) -> Iterator[Sample]:
    """A running sum drifts, and an index in a narrow float stops growing. Each dtype holds these bounds exactly."""
    if base.dtype.is_float:
        step = Tensor.rounded(0.3, base.dtype).values.item()
        yield sample("long", start=0, end=1792, step=step)
        yield sample("longest", start=0, end=28672, step=step)
    elif base.dtype in WIDE_INTS:
        yield sample("longest", start=1, end=4099 * LONGEST, step=4099)


def range_corners(base: Case) -> Iterator[Sample]:
    """A kernel that truncates a fractional end loses the last element."""
    yield from long_ranges(base)
    if not base.dtype.is_float:
        yield sample("fractional_end", start=2, end=8.5, step=3)
        if base.dtype is not DType.UINT8:
            yield sample("fractional_end_falling", start=1, end=-3.5, step=-2)


def spacing_corners(base: Case) -> Iterator[Sample]:
    if not base.dtype.is_float:
        yield sample("fractional_bounds", start=0.75, stop=9.875, num=5)
    for name, count in LENGTHS.items():
        if base.dtype.is_float:
            yield sample(name, start=-1, stop=2, num=count)
        elif base.dtype in WIDE_INTS:
            yield sample(name, start=0, stop=3 * (count - 1), num=count)


def long_powers(base: Case) -> Iterator[Sample]:
    if base.dtype.is_float:
        for name, count in LENGTHS.items():
            yield sample(name, start=-1, stop=2, num=count, base=10)


def between_whole_bounds(start: float, stop: float, num: int, dtype: DType) -> Array:
    """In an integer dtype, both frameworks truncate the bounds first."""
    if dtype.is_float:
        return np.linspace(start, stop, num)
    return np.linspace(int(start), int(stop), num)


def torch_range(t: Any, start: float, end: float, step: float, dtype: Any) -> Any:
    return t.ops.aten.range.out(start, end, step, out=t.empty(0, dtype=dtype))


RANGES = Domain(
    attrs={"start": (0, 2.5, -0.75), "end": (3, 4.125, -2), "step": (1, 0.375, -0.5, 40)},
    where=is_a_range,
    corners=range_corners,
)
SPACINGS = Domain(
    attrs={"start": (0, -2.5, 1e4), "stop": (1, 0.375, -7), "num": (1, 2, 67)},
    where=lambda case: case.dtype.is_float,
    corners=spacing_corners,
    conventions=[between_whole_bounds],
)

OPS = [
    Op(
        "arange",
        arange,
        ranges,
        dtypes=NUMBERS,
        paddle="arange",
        torch=Aten("arange", lambda t, start, end, step, dtype: t.arange(start, end, step, dtype=dtype)),
        out=lambda case_dtype, **_: case_dtype,
        skip_modes=["paddle:eager"],  # eager mode turns the numbers into tensors
        domain=RANGES,
    ),
    Op(
        "arange_tensor",
        arange,
        lambda dtype: map(with_tensors, ranges(dtype)),
        dtypes=NUMBERS,
        paddle=lambda p, start, end, step: p.arange(start, end, step, start.dtype),
        skip_modes=["static", "to_static", "inference"],  # a graph reads the tensors as numbers, for `arange`
        domain=Domain(corners=lambda base: map(with_tensors, long_ranges(base))),
    ),
    aten_op(
        "range",
        closed_range,
        lambda dtype: [sample("with_its_end", start=2, end=20, step=3, dtype=dtype)],
        torch_range,
        dtypes=NUMBERS,
        out=lambda case_dtype, **_: case_dtype,
        domain=Domain(corners=long_ranges),
    ),
    Op(
        "linspace",
        lambda start, stop, num, dtype: np.linspace(start, stop, num),
        lambda dtype: [sample("rising", start=1, stop=13, num=7, dtype=dtype)],
        dtypes=NUMBERS,
        paddle="linspace",
        torch=Aten("linspace", lambda t, start, stop, num, dtype: t.linspace(start, stop, num, dtype=dtype)),
        domain=SPACINGS,
    ),
    Op(
        "logspace",
        lambda start, stop, num, base, dtype: np.logspace(start, stop, num, base=base),
        lambda dtype: [sample("powers_of_two", start=1, stop=6, num=6, base=2, dtype=dtype)],
        dtypes=NUMBERS,
        paddle="logspace",
        torch=Aten(
            "logspace", lambda t, start, stop, num, base, dtype: t.logspace(start, stop, num, base, dtype=dtype)
        ),
        domain=Domain(corners=long_powers),
    ),
]
