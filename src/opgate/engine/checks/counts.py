"""The result is right for more elements than a float can count, or than a 32-bit integer can.

No reference runs at such a size. The inputs repeat a block, and the answer for many blocks follows from that for a few.

Gradients are not tried, nor scans and sorts along the long axis. Beyond 2**31 elements no output is large, and a kernel
that first makes a dense copy lacks memory on the host.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opgate.engine.case import Axis, Case, Check, Mismatch, Run
from opgate.engine.checks.again import as_tensors, assertions, first_wrong, right_outputs, unless_refused
from opgate.engine.checks.sizes import MAX_CPU_SECONDS, unless_refused_size
from opgate.engine.errors import SkipCaseError
from opgate.engine.memory import at_most, without_host_poison
from opgate.engine.mode import Observable
from opgate.engine.reference import Expected, Reference
from opgate.engine.script import literal
from opgate.engine.source import definitions
from opgate.engine.tensors import Array, Tensor
from opgate.engine.tolerance import Allowance, with_mean

BLOCK = 1283
"""A prime, so an index that wraps lands on another value. Doubled, it is a quarter above each power of two."""
FEW = (2, 4, 8, 16)
"""The numbers of blocks at which the reference runs."""
LONG_SUM_ERROR = 2.0**-4
"""Below the fifth that is lost where a count is cut off, and above what any fair order of summing loses."""
DRIFT = 2.0**-12
NEARLY_ZERO = 2.0**-10
MAX_BYTES = 2 << 30
TRIALS = ((1 << 16, 256), (256, 256), (16, 16))
"""The share of the blocks in each trial, and how much longer the call that it predicts takes at least."""
MEASURABLE_SECONDS = 0.001


def call_on_blocks(steps: Any, arrays: list[Any], block: int, blocks: int, by_stride: bool) -> list[list[Any]]:
    """Make the call with many blocks where the arrays have two: copies of the first, and then the second.

    Return the outputs in two blocks too, once for each extreme of the copies. `by_stride` repeats one element instead.
    """
    tensors = []
    for array in arrays:
        if 2 * block not in array.shape:
            tensors.append(steps.upload(array.copy()))
            continue
        axis = array.shape.index(2 * block)
        shape = [block * blocks if length == 2 * block else length for length in array.shape]
        if by_stride:
            first = np.take(array, [0], axis)
            strides = [0 if length == 1 else math.prod(first.shape[n + 1 :]) for n, length in enumerate(first.shape)]
            tensors.append(steps.view(steps.upload(first.ravel()), shape, strides, 0))
        else:
            halves = array.reshape(*shape[:axis], 2, block, *shape[axis + 1 :])
            tensors.append(steps.upload(np.repeat(halves, [blocks - 1, 1], axis).reshape(shape)))
    extremes = [extremes_of(steps.download(output), block, blocks) for output in steps.apply(tensors)]
    return [[output[n % len(output)] for output in extremes] for n in range(max(map(len, extremes)))]


def extremes_of(output: Any, block: int, blocks: int) -> list[Any]:
    """Return an output with all blocks but the last cut down to their least and greatest bits."""
    if block * blocks not in output.shape:
        return [output]
    axis = output.shape.index(block * blocks)
    before, after = output.shape[:axis], output.shape[axis + 1 :]
    copies, last = np.split(output.reshape(*before, blocks, block, *after), [-1], axis)
    unsigned, signed = copies.view(f"u{output.itemsize}"), copies.view(f"i{output.itemsize}")
    found = [unsigned.min(axis), unsigned.max(axis)]
    found = found[:1] if np.array_equal(*found) else [*found, signed.min(axis), signed.max(axis)]
    return [np.concatenate([bits.view(output.dtype), last.squeeze(axis)], axis) for bits in found]


@dataclass(frozen=True)
class Plan:
    """A call on two blocks, and what it must give on many."""

    axis: Axis
    case: Case
    reference: Reference
    blocks: int
    is_parallel: bool
    """No block's result depends on another block."""

    def arrays(self) -> list[Array]:
        """Return fresh inputs."""
        return [operand.storage() for operand in self.case.call.operands]


@dataclass(frozen=True)
class Counts(Check):
    """Tries the first axis that the op combines, as a sum does, or else the first that can grow."""

    label: str
    power: int
    """The largest tensor gets more elements than this power of two."""
    by_stride: bool
    """The axis has the stride 0, and takes no memory. The outputs must then be small."""

    needs = (Observable.DEVICE,)
    is_in_every_script = True

    @property
    def name(self) -> str:
        return self.label

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        right_outputs(run, run.case.mode)
        plan = self._plan(run, run.case.axes())
        circumstance = f"with over 2^{self.power} elements along {plan.axis.name}"
        try:
            mismatch = self._first_wrong(run, plan)
        except SkipCaseError:
            raise
        except Exception as error:
            mismatch = unless_refused_size(error, circumstance)
            if mismatch is None or (self.by_stride and not any(unless_refused(error))):
                raise SkipCaseError(f"the kernel refuses a call {circumstance}") from None
        if mismatch and mismatch.error and self._drifts_below_the_limit(run, plan):
            raise SkipCaseError(f"unchecked, since its long sum has lost digits well before 2^{self.power} elements")
        if mismatch:
            yield mismatch.when(circumstance, circumstance, plan)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        plan = mismatches[0].variant if mismatches else self._plan(run, run.case.axes())
        long_call = replace(plan.case.call, draw_operands=lambda: self._long_operands(plan))
        yield run.case.mode.prepare(long_call).steps_script()
        yield definitions(call_on_blocks)
        yield f"arrays = {literal(plan.arrays())}"
        yield f"for got in call_on_blocks(steps, arrays, {BLOCK}, {plan.blocks}, {self.by_stride}):"
        yield from (f"    {line}" for line in assertions(run, plan.reference, mismatches[:1]))

    def _first_wrong(self, run: Run, plan: Plan) -> Mismatch | None:
        steps = run.case.mode.prepare(plan.case.call).steps()
        with without_host_poison(), at_most(MAX_BYTES):
            self._skip_if_slow(steps, plan)
            results = call_on_blocks(steps, plan.arrays(), BLOCK, plan.blocks, self.by_stride)
        return next(filter(None, (first_wrong(run, plan.reference, as_tensors(got)) for got in results)), None)

    def _drifts_below_the_limit(self, run: Run, plan: Plan) -> bool:
        """Return whether a quarter of the elements already give a slightly wrong sum, as adding them in turn does."""
        shorter = None if plan.is_parallel else _plan_for(plan.axis, self.power - 2, self.by_stride)
        if shorter is None:
            return False
        strict = replace(shorter.reference, tolerance=replace(shorter.reference.tolerance, floor=DRIFT))
        mismatch = self._first_wrong(run, replace(shorter, reference=strict))
        return bool(mismatch and strict.outputs[mismatch.output or 0].dtype.is_float and self._may_drift(mismatch))

    def _may_drift(self, mismatch: Mismatch) -> bool:
        """Beyond 2^24 terms, such a sum stops growing, and may be wholly wrong."""
        return (mismatch.error or 0) < (1 if self.by_stride else LONG_SUM_ERROR)

    def _long_operands(self, plan: Plan) -> list[Any]:
        """Return operands that have the large call's shapes, which a binding may read."""
        operands = []
        for operand in plan.case.call.operands:
            shape = tuple(BLOCK * plan.blocks if length == 2 * BLOCK else length for length in operand.shape)
            operands.append(replace(operand, shape=shape))
        return operands

    def _plan(self, run: Run, axes: Iterable[Axis]) -> Plan:
        plans = [plan for axis in axes if (plan := _plan_for(axis, self.power, self.by_stride))]
        if not plans:
            why = "has outputs that stay small" if self.by_stride else "has results that follow from a shorter one's"
            raise SkipCaseError(f"no axis of its entry {why}")
        return min(plans, key=lambda plan: plan.is_parallel)

    def _skip_if_slow(self, steps: Any, plan: Plan) -> None:
        """Try a few shares of the blocks first. Each predicts the time of the next, and the last that of the call."""
        previous = math.inf
        for share, factor in TRIALS:
            blocks = plan.blocks // share
            seconds = self._seconds(steps, plan, blocks) if blocks > 1 else 0
            growth = max(factor, seconds / previous) if previous > MEASURABLE_SECONDS else factor
            # A first call may compile the kernel.
            if seconds * growth > MAX_CPU_SECONDS and self._seconds(steps, plan, blocks) * growth > MAX_CPU_SECONDS:
                raise SkipCaseError(f"unchecked, since the call would take over {MAX_CPU_SECONDS} seconds")
            previous = seconds

    def _seconds(self, steps: Any, plan: Plan, blocks: int) -> float:
        started = time.process_time()
        call_on_blocks(steps, plan.arrays(), BLOCK, blocks, self.by_stride)
        return time.process_time() - started


def _plan_for(axis: Axis, power: int, by_stride: bool) -> Plan | None:
    one = axis.narrow_at(BLOCK)
    if one is None or any(operand.shape.count(BLOCK) > 1 for operand in one.call.operands):
        return None
    last = [operand.values() for operand in one.call.operands]
    # The last three elements hold the extremes, so the copies lack them.
    copied = [_along(values, BLOCK, np.arange(BLOCK) % (1 if by_stride else BLOCK - 3)) for values in last]
    last = copied if by_stride else last

    def with_blocks(count: int) -> Case | None:
        return one.with_values([_joined([copy] * (count - 1) + [end]) for copy, end in zip(copied, last, strict=True)])

    two = with_blocks(2)
    if two is None:
        return None
    rough = two.cheapest_reference()
    in_two = [expected.values for expected in rough.outputs]
    tensors = [*(operand.block.values for operand in two.call.operands), *in_two]
    rows = max(values.size for values in tensors) / (2 * BLOCK)
    blocks = 1 << (power - int(math.log2(BLOCK)) - int(math.log2(rows)))
    if _is_parallel(_answers(one.with_values(copied)), _answers(one.with_values(last)), in_two):
        return None if by_stride else Plan(axis, two, two.reference(), blocks, True)
    if by_stride and any(2 * BLOCK in values.shape for values in in_two):
        return None
    answers = [[_in_two_blocks(values, count) for values in _answers(with_blocks(count))] for count in FEW]
    if any(len(outputs) != len(rough.outputs) for outputs in answers):
        return None
    outputs = []
    for expected, *series in zip(rough.outputs, *answers, strict=True):
        values = extrapolated(series, blocks)
        if values is None:
            return None
        tensor = Tensor.rounded(values if expected.dtype.is_float else np.rint(values), expected.dtype)
        if not expected.dtype.is_float and not np.array_equal(tensor.values, np.rint(values)):
            return None  # the dtype cannot hold the answer
        # The variance of one repeated element is zero only up to the rounding of its mean.
        spread = NEARLY_ZERO * (np.abs(values) < NEARLY_ZERO) * (by_stride and expected.dtype.is_float)
        outputs.append(Expected.of(expected.label, tensor, Allowance(with_mean(values), np.asarray(spread))))
    return Plan(axis, two, Reference(outputs, replace(rough.tolerance, floor=LONG_SUM_ERROR)), blocks, False)


def _answers(case: Case | None) -> list[Array]:
    return [expected.values for expected in case.cheapest_reference().outputs] if case else []


def _along(values: Array, length: int, indices: Array) -> Array:
    return np.take(values, indices, values.shape.index(length)) if length in values.shape else values


def _joined(blocks: Sequence[Array]) -> Array:
    return np.concatenate(blocks, blocks[0].shape.index(BLOCK)) if BLOCK in blocks[0].shape else blocks[-1]


def _is_parallel(first: Sequence[Array], second: Sequence[Array], both: Sequence[Array]) -> bool:
    if not len(first) == len(second) == len(both) or not all(BLOCK in values.shape for values in first):
        return False
    return all(_are_close(_joined(halves), whole) for *halves, whole in zip(first, second, both, strict=True))


def _in_two_blocks(values: Array, count: int) -> Array:
    """Return an output's first block and its last, or NaN unless all but the last are alike."""
    length = count * BLOCK
    copies = np.arange(length - BLOCK)
    if not _are_close(_along(values, length, copies), _along(values, length, copies % BLOCK)):
        return np.array(np.nan)
    return _along(values, length, np.r_[:BLOCK, length - BLOCK : length]).astype(np.float64)


def _are_close(left: Array, right: Array) -> bool:
    return left.shape == right.shape and np.allclose(left, right, rtol=1e-9, atol=0, equal_nan=True)


@np.errstate(all="ignore")
def extrapolated(series: Sequence[Array], blocks: int) -> Array | None:
    """Return the answer for many blocks, if each doubling of `FEW` multiplies its change by one power of √2.

    That holds for a sum, a mean, a norm, a logarithm, a position and a constant.
    """
    if len({values.shape for values in series}) > 1 or not np.isfinite(series).all():
        return None
    changes = np.diff(series, axis=0)
    is_constant = (np.abs(changes) <= 1e-9 * np.abs(series[-1])).all(0)
    exponents = 2 * np.log2(changes[1:] / changes[:-1])
    exponent = np.where(is_constant, 0, np.rint(exponents[-1]))
    if not (is_constant | (np.abs(exponents - exponent) < 0.05).all(0)).all():
        return None
    doublings = np.arange(1, int(math.log2(blocks // FEW[-1])) + 1)
    growth = (2.0 ** (exponent[..., None] / 2 * doublings)).sum(-1)
    answer = np.asarray(series[-1] + np.where(is_constant, 0, changes[-1] * growth))
    # An answer that falls towards zero would be the small difference of large terms.
    is_a_power = np.abs(np.log2(series[-1] / series[-2]) - exponent / 2) < 0.01
    as_power = series[-1] * (blocks / FEW[-1]) ** (exponent / 2)
    return np.where(is_a_power & (exponent < 0), as_power, answer)
