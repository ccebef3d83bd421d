"""What a quantised output may be: one in fp8, an integer that is rounded from a float, or 4-bit codes.

A step of such an output is far larger than a kernel's own errors. So each element must be the rightly rounded one,
unless its value lay so near a tie that those errors decide. The reference shows that: it is called again with inputs
that are moved by a few rounding errors, and may then give the other neighbour.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated
from opgate.catalog.generate.base import domain_of
from opgate.engine.reference import Expected
from opgate.engine.tensors import BITS, FP8, LARGEST, Array, Tensor, seeded
from opgate.engine.tolerance import RELATIVE, finite_magnitude
from opgate.model import DType

ROUNDINGS = 3
"""A kernel may round a scale, its inverse and their product, each to 16 bits."""
PAIRS = 24
"""Of opposite moves. Each misses a tie half of the time, because the moves of a value and of its scale may cancel."""
PAIRS_IF_LONG = 2
"""A sample with a long axis is about indexing. Any of its elements may be a step off, so it needs few."""
MARGIN = 1.25
"""A script writes a tolerance in two digits."""


@np.errstate(all="ignore")
def with_ties(case: Case, outputs: Sequence[Expected]) -> list[Expected]:
    """Return what is expected of a case's outputs, with the quantised ones held to their steps."""
    positions = [position for position, output in enumerate(outputs) if _is_quantised(case, position, output.dtype)]
    if not positions:
        return list(outputs)
    exact = case.reference(*case.values)
    nearby = [[answer[position] for position in positions] for answer in _nearby_answers(case)]
    result = list(outputs)
    for number, position in enumerate(positions):
        answers = [exact[position], *(each[number] for each in nearby if each[number].shape == exact[position].shape)]
        if position in case.op.all_traits.packed:
            result[position] = _packed(outputs[position], answers)
        else:
            result[position] = _rounded(case, outputs[position], answers)
    return result


@np.errstate(all="ignore")
def gradient_in_steps(expected: Expected) -> Expected:
    """Return what is expected of a gradient. One in fp8 is computed in 16 bits at least, and is then rounded."""
    if expected.dtype not in FP8:
        return expected
    allowance = expected.allowance(None)
    error = RELATIVE[DType.FP16] * allowance.magnitude + (0 if allowance.spread is None else allowance.spread)
    return _between(expected, expected.values, expected.values - error, expected.values + error)


def _is_quantised(case: Case, position: int, dtype: DType) -> bool:
    traits = case.op.all_traits
    if dtype.is_float or dtype is DType.BOOL:
        return dtype in FP8
    return position in traits.packed or (traits.steps > 0 and not traits.rounds_within)


def _is_long(case: Case) -> bool:
    return case.sample.generated in (Generated.SIZE, Generated.LENGTH)


def _error(case: Case) -> float:
    """Return the relative error that a right kernel's values may have before they are quantised."""
    if domain_of(case).accuracy == "exact":
        return 0
    traits = case.op.all_traits
    error = RELATIVE[DType.FP32] * traits.slack
    if traits.computes_in_fp32:
        return error
    dtypes = {DType.FP16 if operand.dtype in FP8 else operand.dtype for operand in case.inputs}
    return max([error, *(ROUNDINGS * 2.0 ** -BITS[dtype] for dtype in dtypes if dtype.is_float)])


def _nearby_answers(case: Case) -> Iterator[list[Array]]:
    """Yield the reference's outputs for inputs that are each a little larger or smaller."""
    error = _error(case)
    floats = [operand.dtype.is_float for operand in case.inputs]
    numbers = [is_float or spec.dtype is None for is_float, spec in zip(floats, case.sample.inputs, strict=True)]
    for seed in range(PAIRS_IF_LONG if _is_long(case) and not case.op.all_traits.packed else PAIRS):
        random = seeded(seed)
        shifts = [error * (2 * random.randint(2, size=values.shape) - 1) for values in case.values]
        for direction in (1, -1):
            for is_moved in (numbers, floats):  # a reference may shift its integers, or index with them
                inputs = zip(case.values, shifts, is_moved, strict=True)
                moved = [np.asarray(old * (1 + direction * shift)) if moves else old for old, shift, moves in inputs]
                try:
                    answer = case.reference(*moved)
                except Exception:
                    continue
                yield answer
                break


def _rounded(case: Case, expected: Expected, answers: Sequence[Array]) -> Expected:
    exact = answers[0]
    error = finite_magnitude(exact) * _error(case)  # an element may not move with its inputs, as the largest does not
    low = np.fmin(np.fmin.reduce(answers) - error / ROUNDINGS, exact - error)
    high = np.fmax(np.fmax.reduce(answers) + error / ROUNDINGS, exact + error)
    if expected.dtype in FP8:
        step = RELATIVE[expected.dtype] * expected.allowance(None).magnitude if _is_long(case) else 0
        return _between(expected, exact, low - step, high + step)
    limits = np.iinfo(expected.dtype.value)
    exact, low, high = (np.clip(np.rint(np.nan_to_num(end)), limits.min, limits.max) for end in (exact, low, high))
    steps = np.maximum(exact - low, high - exact)
    if _is_long(case):
        steps = np.maximum(steps, case.op.all_traits.steps)
    elif not case.sample.generated:  # its values may be ill-conditioned
        steps = np.minimum(steps, case.op.all_traits.steps)
    allowance = replace(expected.allowance(None), steps=np.asarray(steps))
    right = np.asarray(exact, np.int64) if answers[0].dtype.kind == "f" else expected.values
    return replace(expected, values=right, allowance=allowance.of_part)


def _between(expected: Expected, exact: Array, low: Array, high: Array) -> Expected:
    """Return the expectation of an fp8 output whose values lay between two bounds before they were rounded.

    Libraries disagree on a value that is too large. It may saturate, or become infinite, which in e4m3fn is NaN.
    """
    dtype = expected.dtype
    largest = LARGEST[dtype]
    right, least, most = (Tensor.rounded(np.clip(each, -largest, largest), dtype).values for each in (exact, low, high))
    steps = MARGIN * finite_magnitude(np.fmax(right - least, most - right))
    halfway_beyond = largest + 2.0 ** (np.frexp(largest)[1] - BITS[dtype] - 1)
    overflows = np.fmax(np.abs(low), np.abs(high)) >= halfway_beyond
    beyond = np.nan if dtype is DType.FP8_E4M3 else np.copysign(np.inf, exact)
    allowance = expected.allowance(None)
    others = [Tensor.rounded(other, dtype).values for other in allowance.others]
    allowance = replace(allowance, steps=steps, others=[*others, np.where(overflows, beyond, right)])
    if dtype is DType.FP8_E5M2:
        right = np.where(np.isinf(exact), exact, right)
    return replace(expected, values=right, allowance=allowance.of_part)


def _packed(expected: Expected, answers: Sequence[Array]) -> Expected:
    """Return the expectation of bytes that hold two codes each. Either code may lie near a tie."""
    codes = np.array(answers, np.int64)
    ends = [(half.min(0), half.max(0)) for half in (codes & ~15, codes & 15)]
    allowance = expected.allowance(None)
    others = [upper + lower for upper, lower in product(*ends)]
    allowance = replace(allowance, steps=np.zeros(expected.values.shape), others=[*allowance.others, *others])
    return replace(expected, allowance=allowance.of_part)
