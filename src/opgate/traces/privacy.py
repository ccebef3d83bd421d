"""Takes a workload's data out of a recorded call. What is left says how to draw other data that fits the call.

A trace holds no command line and no environment. A list that becomes a tensor keeps its length, and a constant index
keeps only whether it is zero. A `bool` tensor keeps nothing, except its count where it selects elements.
"""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase

from opgate.model import DType, kept
from opgate.model.secrets import Secrets
from opgate.model.trace import TEXT, Argument, Call, Extremes, Operand, Statistics, marked
from opgate.traces.positions import without_positions

FEW = 32
"""The mean and deviation of so few elements would say too much about each of them."""
PLAIN_NUMBERS = 4
"""A number below this keeps two digits, so that settings such as 0.1, 1e-5 and 3 stay as they are."""
LISTED_ELEMENTS = {"assign_value": 2, "full_int_array": 0, "set_value": 8}
"""Paddle's ops that take a tensor's elements as a list, with the position of that list."""
FREE_TEXT = re.compile(r".*(::|assert|print|check|save|load|file).*|data|feed.*|fetch.*|shadow_.*")
"""Custom ops, and those that take messages or names. The texts of any other op are its modes."""
GREATEST_POWER = 2.0**1023
DIVIDES = re.compile(r".*(div|remainder|fmod).*")
INDEX_FIRST = ("one_hot", "one_hot_raw", "shard_index")


def is_kept(op: str, kept_ops: Collection[str]) -> bool:
    """Return whether an op matches a glob of `--keep-values`."""
    return any(fnmatchcase(op, glob) for glob in kept_ops)


def without_data(call: Call, kept_ops: Collection[str], secrets: Secrets) -> Call:
    """Return a call as a trace may hold it. The ops that match a glob of `kept_ops` lose only secrets and paths."""
    keeps_all = is_kept(call.op, kept_ops)
    arguments = []
    tensors = list(call.tensors)
    for position, argument in enumerate(call.arguments):
        keeps_numbers = keeps_all or kept.is_listed(kept.NUMBERS, call.framework, call.op, position)
        keeps_texts = keeps_all or not FREE_TEXT.fullmatch(call.op)
        argument = _without_data(argument, keeps_numbers, keeps_texts, secrets)
        if not keeps_all and call.framework == "paddle" and LISTED_ELEMENTS.get(call.op) == position:
            argument = _other_elements(argument)
        arguments.append(argument)
        for number in marked(argument, "tensor"):
            tensor = tensors[number]
            kept_part = tensor if keeps_all else _described(call, tensor, position)
            is_listed = kept_part.values is not None and not keeps_all  # a size has no edges
            tensors[number] = replace(kept_part, extremes=None if is_listed else _rough_extremes(tensor))
    call = replace(call, arguments=tuple(arguments), tensors=tuple(tensors))
    return call if keeps_all else without_positions(call)


def _without_data(argument: Argument, keeps_numbers: bool, keeps_texts: bool, secrets: Secrets) -> Argument:
    match argument:
        case list():
            return [_without_data(item, keeps_numbers, keeps_texts, secrets) for item in argument]
        case str() if "/" in argument:
            return "(a path)"
        case str():
            return secrets.redact(argument) if keeps_texts else TEXT
        case {"complex": parts}:
            return {"complex": _without_data(parts, keeps_numbers, keeps_texts, secrets)}
        case {"scalar": number} | (float() as number):
            return number if keeps_numbers else _rough(number)
    return argument


def _rough(number: float) -> float:
    """Return a number of the same type, sign and magnitude. It is cut towards zero, so 0.999 stays below 1."""
    if abs(number) >= PLAIN_NUMBERS:
        return type(number)(math.copysign(_power_below(abs(number)), number))
    digits, exponent = f"{number:.5e}".split("e")
    return type(number)(float(f"{digits[:-4]}e{exponent}"))


def _other_elements(elements: Argument) -> Argument:
    """Return as many elements, of the same type. Even rough ones would show the order of the data."""
    if not isinstance(elements, list):
        return elements
    if all(isinstance(element, bool) for element in elements):
        return [number % 2 == 0 for number in range(len(elements))]
    kind = int if all(isinstance(element, int) for element in elements) else float
    return [kind(1 + number % 7) for number in range(len(elements))]


def _described(call: Call, tensor: Operand, position: int) -> Operand:
    """Return a tensor of the argument at some position, with no more of its contents than a replay needs."""
    bare = Operand(tensor.dtype, tensor.shape, tensor.strides)
    is_listed = kept.is_listed(kept.TENSORS, call.framework, call.op, position)
    if is_listed and tensor.values is not None:
        return replace(bare, values=tensor.values)
    if tensor.dtype is DType.BOOL:
        is_counted = kept.is_listed(kept.MASKS, call.framework, call.op, position)
        return replace(bare, trues=tensor.trues) if is_counted else bare
    if tensor.statistics is None:
        return bare
    if tensor.dtype.is_float or tensor.dtype.is_complex:
        return replace(bare, statistics=_around(tensor.statistics, tensor.size))
    if DIVIDES.fullmatch(call.op):
        return bare  # it is then drawn without zeros
    may_be_index = position > 0 or tensor.dtype is not call.dtype or call.op in INDEX_FIRST
    exact = tensor.statistics
    if tensor.extremes and tensor.extremes.low is not None and tensor.extremes.high is not None:
        exact = Statistics.evenly(tensor.extremes.low, tensor.extremes.high)
    return replace(bare, statistics=_within(exact, may_be_index))


def _rough_extremes(tensor: Operand) -> Extremes | None:
    """Return the flags of a float tensor, and powers of two around its extremes."""
    exact = tensor.extremes
    if exact is None or not tensor.dtype.is_float:
        return None
    rough = replace(exact, least_peak=None, hides_with=exact.hides_with and -_power_above(-exact.hides_with))
    if exact.least_peak and tensor.size > FEW:
        rough = replace(rough, least_peak=_power_above(exact.least_peak))
    if exact.low is None or exact.high is None:
        return rough
    bounds = _around(Statistics.evenly(exact.low, exact.high), size=1)
    return replace(rough, low=bounds.low, high=bounds.high)


def _around(exact: Statistics, size: int) -> Statistics:
    """Return the orders of magnitude of some floats. The bounds keep their signs, and stay on their side of 1."""
    low = _power_above(exact.low) / 2 if exact.low > 0 else -_power_above(-exact.low)
    high = _power_above(exact.high) if exact.high >= 0 else -_power_above(-exact.high) / 2
    if exact.low == exact.high and abs(exact.low) <= 1:  # a label of 0 must look like one of 1
        return Statistics.evenly(-1, 0) if exact.low < 0 else Statistics.evenly(0, 1)
    if size <= FEW or exact.low == exact.high:
        return Statistics.evenly(low, high)
    if exact.is_mask:
        return replace(Statistics.evenly(low, high), is_mask=True)
    deviation = _power_above(max(exact.deviation, abs(exact.mean) / 8) / math.sqrt(2))
    if not deviation:
        return Statistics.evenly(low, high)
    return Statistics(round(exact.mean / deviation) * deviation, deviation, low, high)


def _within(exact: Statistics, may_be_index: bool) -> Statistics | None:
    """Return a rough range of some integers. It goes no further than they do, so any index in it is valid."""
    if exact.low == exact.high:
        one_or_zero = float(exact.low != 0)
        return Statistics.evenly(one_or_zero, one_or_zero) if may_be_index else None
    low = 1.0 if exact.low > 0 else 0.0
    if exact.low < 0 and not may_be_index:  # a negative label, such as -100, is only a mark
        low = -_power_below(-exact.low)
    return Statistics.evenly(low, _power_below(max(exact.high, 0)))


def _power_below(magnitude: float) -> float:
    """Return the greatest power of two that is no greater than a magnitude, or 0 for 0."""
    return math.ldexp(0.5, math.frexp(magnitude)[1]) if magnitude else 0.0


def _power_above(magnitude: float) -> float:
    """Return the least power of two that is no less than a magnitude, or 0 for 0."""
    below = _power_below(magnitude)
    return below if below in (magnitude, GREATEST_POWER) else 2 * below
