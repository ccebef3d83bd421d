"""What a generated case may give. It follows from the problem alone, and never from a kernel's result.

A limit of the dtype is not a fault. So a result may be as far off as the right answer for slightly other inputs is, and
a sum as far as its length explains.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case, expected_tensor
from opgate.catalog.entry import Generated, Input
from opgate.catalog.generate.base import domain_of
from opgate.catalog.gradient import Slope, Slopes, sum_to
from opgate.catalog.own_reference import OwnReference
from opgate.engine.tensors import LARGEST, Array, Tensor, seeded
from opgate.engine.tolerance import NUDGE, RELATIVE, Allowance, Sum, finite_magnitude, with_mean
from opgate.model import DType

FAR = 1e30
"""Stands in for infinity, where a formula gives NaN and the function has a limit."""
SETTLED = 2.0**21
"""Stands in for infinity in a gradient."""
SETTLED_ERROR = 1e-5
SHORT = 4
PROBES = {Generated.LAYOUT: 40, Generated.VALUES: 5, Generated.LENGTH: 3, Generated.SIZE: 4}
"""The elements of a gradient that are checked, where the op is not pointwise. The others must only not be NaN."""


@np.errstate(all="ignore")
def forward_allowances(case: Case) -> list[Allowance]:
    """Return an allowance for each of a case's outputs."""
    neighbours = [case.reference(*inputs) for inputs in _nearby_inputs(case)]
    others = list(_other_answers(case))
    allowances = []
    for position, expected in enumerate(case.expected):
        computed = replace(expected, values=case.computed_part(position, expected.values))
        spread = _spread(case, computed, _alike(expected, neighbours, position))
        if expected.dtype.is_float:
            allowance = _of_floats(case, position, computed, spread)
        else:
            ties = [answer != expected.values for answer in with_ties_broken(case, position)]
            allowance = Allowance(np.zeros(spread.shape), spread, np.any([_overflows(case, position), *ties], 0))
        answers = [expected_tensor(answer, expected.dtype).values for answer in _alike(expected, others, position)]
        allowances.append(replace(allowance, others=answers))
    return allowances


@np.errstate(all="ignore")
def gradient_allowances(case: Case, is_rough: bool = False) -> tuple[list[Tensor], list[Allowance]]:
    """Return the gradient of each of a case's differentiated inputs, and an allowance for each."""
    gradients = []
    allowances = []
    for position in case.differentiated:
        dtype = case.inputs[position].dtype
        slope = _slope(case, _settled(case), position)
        expected = expected_tensor(slope.value, dtype)
        spread = np.zeros(slope.value.shape)
        if case.sample.generated is not Generated.LAYOUT and not is_rough:
            nearby = [_slope(case, inputs, position).value for inputs in _nearby_inputs(case, _settled(case))]
            spread = _spread(case, expected, nearby)
            if not case.op.pointwise:  # few elements were probed
                spread = np.full(spread.shape, spread.max(initial=0))
        scale = finite_magnitude(slope.terms) if case.op.pointwise else with_mean(slope.terms)
        doubt = np.nan_to_num(slope.doubt, nan=0, posinf=np.inf)
        if case.sample.generated is Generated.SIZE:  # the reference's own long sums round at each step
            doubt = doubt * _longest_sum(case).terms ** 0.5
        extra = spread + doubt
        extra = extra + np.isinf(case.values[position]) * SETTLED_ERROR
        free = ~np.isfinite(slope.value) | _has_no_finite_result(case, position) | _has_no_limit(case, position, slope)
        others = [_slope(each, case.values, position).value for each in _under_conventions(case)]
        gradients.append(expected)
        scale = scale + _least_slope(case, position)
        extra = extra + _lost_in_positions(case, case.weights)
        allowances.append(Allowance(scale, extra, np.asarray(free), others, _longest_sum(case)))
    return gradients, allowances


@np.errstate(all="ignore")
def with_ties_broken(case: Case, position: int) -> list[Array]:
    """Return the indices that a user's reference gives if equal inputs differ by a hair, in several ways."""
    expected = case.expected[position]
    if not case.op.source or case.op.pointwise or expected.dtype not in (DType.INT32, DType.INT64):
        return []
    results = []
    for order in (lambda size: np.arange(size), lambda size: -np.arange(size), seeded(0).permutation):
        inputs = []
        for values in case.values:
            if values.dtype.kind == "f":
                hair = (np.abs(np.nan_to_num(values)) * 1e-9 + 1e-200) / max(values.size, 1)
                values = values + hair * order(values.size).reshape(values.shape)
            inputs.append(values)
        results.append(case.reference(*inputs))
    return _alike(expected, results, position)


def _of_floats(case: Case, position: int, expected: Tensor, spread: Array) -> Allowance:
    values = expected.values
    accuracy = domain_of(case).accuracy
    scale = finite_magnitude(values) if case.op.pointwise else with_mean(values)
    if accuracy == "exact":
        scale = np.zeros(values.shape)
    elif accuracy == "absolute":
        scale = scale + _least_scale(case, position)
    # Which infinities meet, and so give NaN, depends on the order of the steps.
    has_infinite_input = any(np.isinf(each).any() for each in case.values)
    free = np.isnan(values) & (has_infinite_input and not case.op.pointwise)
    return Allowance(scale, spread + _lost_to_size(case, spread, scale), free, sum=_longest_sum(case))


def _lost_to_size(case: Case, spread: Array, scale: Array) -> Array | float:
    """Return what fp32 itself may lose among thousands of rows, or along a long axis."""
    if case.sample.generated is not Generated.SIZE or case.op.pointwise or not case.dtype.is_float:
        return 0
    # Some row has nearly equal values, and a variance that is taken in one pass loses the square of its condition.
    condition = np.nan_to_num(spread / (NUDGE[case.dtype] * scale), posinf=0)
    lost = condition**2 * scale * NUDGE[DType.FP64 if case.dtype is DType.FP64 else DType.FP32]
    return np.asarray(lost + _lost_in_positions(case, case.values[:1]))


def _lost_in_positions(case: Case, moved: Sequence[Array]) -> float:
    """Return the error of interpolating some values along a long axis. Even fp64 kernels hold a position in fp32."""
    if case.sample.generated is not Generated.SIZE or not case.op.traits.on_positions:
        return 0
    return _longest_sum(case).terms * 2.0**-21 * max(float(np.abs(values).max()) for values in moved)


def _least_scale(case: Case, output: int = 0) -> float:
    """Return the scale of a formula's inner terms, such as the 1 in `1 - tanh(x)**2`. A long mean's are far smaller."""
    if _longest_sum(case).terms > 1 and not 0 < case.sample.long_axis < SHORT:
        return 0
    reference = case.op.reference
    # A user's op may have only small results, and zeros must not pass for them.
    return min(reference.usual_magnitudes.get(output) or 1, 1) if isinstance(reference, OwnReference) else 1


def _least_slope(case: Case, position: int) -> Array:
    """Return the least scale of each element of a gradient.

    Where the square of an input overflows, a careless formula gives 0, as `1 / sqrt(x*x + 1)` does for `asinh`. So an
    op whose small results keep their digits must keep those of its slope there, down to the least normal number.
    """
    operand = case.inputs[position]
    values = operand.values
    square_overflows = np.isfinite(values) & (np.abs(values) > LARGEST[operand.dtype] ** 0.5)
    is_relative = case.op.pointwise and domain_of(case).accuracy == "relative"
    least_normal = 4 / LARGEST[operand.dtype]
    return np.where(square_overflows & is_relative, least_normal / RELATIVE[operand.dtype], _least_scale(case))


def _longest_sum(case: Case) -> Sum:
    """Return the sum that a sample with a long axis may need."""
    is_resized = case.sample.generated is Generated.SIZE and not case.op.pointwise
    if not is_resized and case.sample.generated is not Generated.LENGTH:
        return Sum()
    # Any op may sum squares or weights. In 16 bits, terms that cancel lose more than those do.
    has_one_sign = not is_resized or case.dtype not in (DType.FP16, DType.BF16)
    return Sum(max(max(values.shape, default=1) for values in case.values), has_one_sign)


def _nearby_inputs(case: Case, values: Sequence[Array] | None = None) -> Iterator[list[Array]]:
    """Yield the inputs with each number moved by a few rounding errors, up or down."""
    if domain_of(case).accuracy == "exact" and values is None:
        return
    # An op that takes integers and gives floats converts them first.
    dtype = case.dtype if case.dtype.is_float else case.expected[0].dtype
    if not dtype.is_float:
        return
    is_costly = values is not None and not case.op.pointwise
    for seed in range(1 if is_costly and dtype in (DType.FP64, DType.FP32) else 2):
        random = seeded(seed)
        pair: list[list[Array]] = [[], []]
        for operand, start in zip(case.inputs, values or case.values, strict=True):
            is_moved = operand.dtype.is_float or (operand.dtype is case.dtype and case.op.pointwise)
            shift = start * np.sign(random.uniform(-1, 1, start.shape)) * NUDGE[dtype]
            shift = np.where(np.isfinite(shift), shift, 0)
            pair[0].append(np.asarray(start + shift) if is_moved and start.dtype != bool else start)
            pair[1].append(np.asarray(start - shift) if is_moved and start.dtype != bool else start)
        yield from pair


def _alike(expected: Tensor, results: Sequence[Sequence[Array]], position: int) -> list[Array]:
    """Return one output of each result, if it has the expected shape."""
    return [outputs[position] for outputs in results if outputs[position].shape == expected.values.shape]


def _spread(case: Case, expected: Tensor, neighbours: Sequence[Array]) -> Array:
    """Return how far from each element the answers for nearby inputs lie."""
    spread = np.zeros(expected.values.shape)
    if expected.dtype is DType.BOOL:
        return spread
    for neighbour in neighbours:
        spread = np.fmax(spread, finite_magnitude(neighbour - expected.values))
    if case.op.pointwise or not expected.dtype.is_float:
        return np.asarray(spread)
    return 2 * with_mean(spread)  # the moves of an element's many inputs may happen to cancel


def _under_conventions(case: Case) -> Iterator[Case]:
    for convention in domain_of(case).conventions:
        yield replace(case, op=replace(case.op, reference=convention))


def _other_answers(case: Case) -> Iterator[list[Array]]:
    """Yield the outputs under each convention, the limits at infinity, and what fp32's own overflows give."""
    for other in _under_conventions(case):
        yield other.reference(*case.values)
    if case.sample.generated is not Generated.VALUES:
        return
    if not case.dtype.is_float:
        if case.op.pointwise and case.expected[0].dtype is DType.FP32:  # the integers are converted first
            yield case.reference(*(each.astype(np.float32).astype(np.float64) for each in case.values))
        return
    exact = [output.values for output in case.expected]
    if case.op.pointwise:
        far = [np.clip(each, -FAR, FAR) if each.dtype.kind == "f" else each for each in case.values]
        limits = [np.where(np.abs(limit) > FAR**0.5, limit * np.inf, limit) for limit in case.reference(*far)]
        yield [np.where(right != right, limit, right) for right, limit in zip(exact, limits, strict=True)]
    if case.dtype is not DType.FP64:
        narrow = case.reference(*(each.astype(np.float32) if each.dtype.kind == "f" else each for each in case.values))
        if [each.shape for each in narrow] == [each.shape for each in exact]:
            yield [np.where(np.isfinite(got), right, got) for right, got in zip(exact, narrow, strict=True)]


def _overflows(case: Case, position: int) -> Array:
    """Return which elements of an integer output its dtype cannot hold. One kernel wraps where another saturates."""
    expected = case.expected[position]
    if expected.dtype is DType.BOOL:
        return np.zeros(expected.values.shape, bool)
    limits = np.iinfo(expected.dtype.value)
    true = case.reference(*case.values)[position]
    outside = (true < limits.min) | (true > limits.max) | (true != true)
    if true.dtype.kind == "f":  # the reference has lost digits itself
        return np.asarray(outside | (np.abs(true) >= 2.0**53))
    if case.dtype is not DType.INT64:
        return np.asarray(outside)
    try:
        floats = [each.astype(np.float64) if spec.dtype is None else each for spec, each in _with_specs(case)]
        estimate = case.reference(*floats)[position]
    except (TypeError, IndexError):  # an op on bits or indices, which cannot overflow
        return np.asarray(outside)
    has_wrapped = estimate.shape == true.shape and np.abs(estimate.astype(np.float64) - true) > 2.0**62
    return np.asarray(outside | has_wrapped)


def _with_specs(case: Case) -> Iterator[tuple[Input, Array]]:
    return zip(case.sample.inputs, case.values, strict=True)


def _slope(case: Case, inputs: Sequence[Array], position: int) -> Slope:
    assert case.sample.generated
    probes = PROBES[case.sample.generated]
    slopes = Slopes(case.differentiable, inputs, position, case.weights, case.op.pointwise, probes)
    return slopes.at_any_values() if case.sample.generated is Generated.VALUES else slopes.at_usual_values()


def _has_no_finite_result(case: Case, position: int) -> Array:
    """Return which elements of an input lead to an overflow, or for an op that is not pointwise to any such result."""
    outputs = [case.expected[each].values for each in case.cotangents]
    if not case.op.pointwise:
        return np.array(not all(np.isfinite(output).all() for output in outputs))
    has_finite_inputs = np.isfinite(np.broadcast_arrays(*case.values)).all(0)
    overflows = ~np.isfinite(outputs).all(0) & has_finite_inputs
    return np.asarray(sum_to(case.values[position].shape, np.asarray(overflows)) > 0)


def _settled(case: Case, far: float = SETTLED) -> list[Array]:
    """Return the inputs. A function of one number has its infinities replaced by points where its slope has settled."""
    if not case.op.pointwise or len(case.values) > 1:
        return case.values
    [values] = case.values
    return [np.where(np.isinf(values), np.sign(values) * far, values)]


def _has_no_limit(case: Case, position: int, slope: Slope) -> Array:
    """Return which elements of a gradient are left open by an infinite input."""
    values = case.values[position]
    if not case.op.pointwise:
        return np.asarray(np.isinf(values))
    is_infinite = np.isinf(np.broadcast_arrays(*case.values)).any(0)
    if len(case.values) > 1 or not is_infinite.any():
        return np.asarray(sum_to(values.shape, np.asarray(is_infinite)) > 0)
    # A formula that has no value at an infinity, as `x * sigmoid(x)`, has none in its derivative.
    if any(np.isnan(output).any() for output in case.reference(np.array([np.inf, -np.inf]))):
        return np.asarray(is_infinite)
    nearer = _slope(case, _settled(case, SETTLED / 2), position)
    return np.asarray(is_infinite & ~(np.abs(nearer.value - slope.value) < SETTLED_ERROR))
