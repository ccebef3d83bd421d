"""Sample generators that op families share."""

from typing import Any

from opgate.catalog.entry import Sample, sample, tensor


def unary(low: float | None = None, high: float | None = None, **attrs: Any) -> list[Sample]:
    return [
        sample("matrix", tensor(5, 16, low=low, high=high), **attrs),
        sample("4d", tensor(2, 3, 4, 5, low=low, high=high), **attrs),
    ]


def binary(**attrs: Any) -> list[Sample]:
    return [
        sample("same_shape", tensor(5, 16), tensor(5, 16), **attrs),
        sample("broadcast_right", tensor(2, 3, 8), tensor(8), **attrs),
    ]
