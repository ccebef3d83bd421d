"""Dynamic quantising: the scales follow from the values."""

from typing import Any

import numpy as np

from opgate.catalog.domain import Domain
from opgate.catalog.entry import Op, Sample, sample, tensor
from opgate.catalog.llm.shared import Output, buffer, check_choice, entry
from opgate.engine.tensors import FP8, LARGEST, Array
from opgate.engine.traits import Traits
from opgate.model import DType, UsageError

EIGHT_BITS = (DType.INT8, *FP8)


def check_granularity(option: str, value: object, *words: str) -> None:
    """Raise an error unless an option is one of some words, or the size of a group."""
    if value not in words and not (type(value) is int and value > 0):
        raise UsageError(f"`{option}` must be {', '.join(map(repr, words))} or a group's size, not {value!r}")


def _samples(group: int) -> list[Sample]:
    def width(least: int) -> int:
        return -(-least // group) * group

    def listed(name: str, values: Array) -> Sample:
        return sample(name, tensor(values=values)).edge()

    usual = np.random.RandomState(0).uniform(-2, 2, (4, 2 * width(32)))
    is_last = np.arange(usual.shape[1]) == usual.shape[1] - 1
    return [
        sample("rows", tensor(4, 2 * width(48))),
        listed("unlike_rows", usual * [[1], [300], [1e-3], [7]]),
        listed("negative_outlier", np.where(is_last, -30, usual)),
        listed("far_outlier", np.where(is_last, 4e4, usual)),  # the others become subnormal in e4m3fn
        listed("row_of_zeros", usual * [[1], [0], [1], [1]]),
        listed("zeros", usual * 0),
        sample("one_token", tensor(1, width(64))).edge(),
        sample("width_769", tensor(4, width(769))).edge(),
        sample("width_5125", tensor(4, width(5125))).edge(),
    ]


def dynamic_quantise(
    *,
    to: DType,
    per: str | int,
    min_scale: float = 0,
    scale_of_zeros: float | None = None,
    power_of_two: bool = False,
    **keys: Any,
) -> Op:
    """`kernel(x)` gives `round(x / scales)` in int8 or fp8, and fp32 `scales`: the largest magnitude over 127 or 448.

    `x` is (tokens, hidden). With `per="tensor"` the scales are (1,), with `per="row"` (tokens, 1), and with the size
    of a group (tokens, hidden / size). A scale is at least `min_scale`, and may be rounded up to a `power_of_two`.
    `scale_of_zeros` is for a kernel that gives zeros another scale, such as 1.
    """
    check_choice("to", to, *EIGHT_BITS)
    check_granularity("per", per, "tensor", "row")
    to = DType(to)
    largest = LARGEST.get(to, 127)

    def grouped(x: Array) -> Array:
        if per == "tensor":
            return x.reshape(1, -1)
        return x.reshape(len(x), -1, x.shape[1] if per == "row" else int(per))

    def reference(x: Array) -> tuple[Array, Array]:
        groups = grouped(x)
        greatest = np.abs(groups).max(-1)
        scales = np.maximum(greatest / largest, min_scale)
        if power_of_two:
            scales = np.exp2(np.ceil(np.log2(scales)))
        if scale_of_zeros is not None:
            scales = np.where(greatest > 0, scales, scale_of_zeros)
        scaled = groups / np.where(scales > 0, scales, 1)[..., None]
        return np.clip(scaled, -largest, largest).reshape(x.shape), scales

    return entry(
        keys,
        name="dynamic_quantise",
        reference=reference,
        samples=_samples(per if isinstance(per, int) else 1),
        outputs=[Output(buffer(lambda x: x.shape, to)), Output(buffer(lambda x: grouped(x).shape[:-1], DType.FP32))],
        out=lambda _: (to, DType.FP32),
        steps=1,
        domain=Domain(shapes="sizes", special=False),
        traits=Traits(computes_in_fp32=True),
    )
