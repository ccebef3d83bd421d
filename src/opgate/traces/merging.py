"""Makes one call of several that have one signature."""

from collections.abc import Callable
from dataclasses import replace

from opgate.model.trace import Call, Extremes, Operand, Statistics
from opgate.traces.signature import signature


def merged(first: Call, other: Call) -> Call:
    """Return the first call, with the counts and the extremes of both."""
    forward = first.forward
    if forward and other.forward and signature(forward) == signature(other.forward):
        forward = replace(merged(forward, other.forward), count=forward.count)
    return replace(
        first,
        count=first.count + other.count,
        optional=first.optional and other.optional,
        only_for_cpu=first.only_for_cpu or other.only_for_cpu,
        is_setup=first.is_setup and other.is_setup,
        tensors=tuple(map(_with_range, first.tensors, other.tensors)),
        forward=forward,
    )


def _with_range(tensor: Operand, other: Operand) -> Operand:
    if tensor.dtype.is_float:
        return replace(tensor, extremes=_joined(tensor.extremes, other.extremes))
    if tensor.dtype.is_complex or tensor.dtype is not other.dtype or tensor.statistics == other.statistics:
        return tensor
    if tensor.statistics is None or other.statistics is None:
        return replace(tensor, statistics=tensor.statistics or other.statistics)
    low = min(tensor.statistics.low, other.statistics.low)
    high = max(tensor.statistics.high, other.statistics.high)
    return replace(tensor, statistics=Statistics.evenly(low, high))


def _joined(one: Extremes | None, other: Extremes | None) -> Extremes | None:
    if one is None or other is None:
        return one or other
    return Extremes(
        low=_choose(min, one.low, other.low),
        high=_choose(max, one.high, other.high),
        least_peak=_choose(min, one.least_peak, other.least_peak),
        hides_with=_choose(min, one.hides_with, other.hides_with),
        has_nan=one.has_nan or other.has_nan,
        has_infinity=one.has_infinity or other.has_infinity,
        has_minus_infinity=one.has_minus_infinity or other.has_minus_infinity,
    )


def _choose(choice: Callable[[float, float], float], one: float | None, other: float | None) -> float | None:
    if one is None:
        return other
    return one if other is None else choice(one, other)
