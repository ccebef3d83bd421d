"""Kernels in NumPy that round rightly or wrongly, and what a case says of each check."""

from dataclasses import replace

import numpy as np
import pytest

from numpy_cases import NO_CALL, plain_reference
from opgate.catalog import Op, sample, tensor
from opgate.catalog.accuracy_sample import for_accuracy
from opgate.catalog.case import Case as DrawnSample
from opgate.engine.case import Case, Run
from opgate.engine.checks import CHECKS
from opgate.engine.checks.accuracy import Accuracy
from opgate.engine.mode import Mode, Observable, Observation, Prepared
from opgate.engine.rounding import last_places
from opgate.engine.run import Bench, run_case
from opgate.engine.tensors import BITS, Tensor
from opgate.model import Cell, DType, Evidence

IN_16_BITS = pytest.mark.parametrize("dtype", [DType.BF16, DType.FP16])


class Giving(Prepared):
    """A device that gives one output, and whose allocator clears each block."""

    def __init__(self, output):
        self.output = output

    def invoke(self):
        return Observation([self.output])

    def steps(self):
        return self

    def upload(self, array):
        return array

    def unwritten(self, count):
        return np.zeros(count)


def case_of(got, right, dtype, observes=(), **changes):
    case = Case(
        id="own",
        job="own",
        target=Cell("clearing", "own", dtype),
        call=NO_CALL,
        mode=Mode("eager", lambda _: Giving(Tensor.rounded(got, dtype)), observes),
        reference=lambda: plain_reference(Tensor(right, dtype)),
        checks=CHECKS,
        evidence=Evidence(),
    )
    return replace(case, **changes)


def result_of(*arguments, **changes):
    return run_case(case_of(*arguments, **changes), Bench())


def rounded(values, dtype):
    return Tensor.rounded(values, dtype).values


def truncated(values, dtype):
    unit = last_places(values, BITS[dtype])
    return np.trunc(values / unit) * unit


def factors(dtype, rows=48, seed=0):
    random = np.random.RandomState(seed)
    return rounded(random.uniform(-2, 2, (rows, 64)), dtype), rounded(random.uniform(-2, 2, (64, 48)), dtype)


@IN_16_BITS
@pytest.mark.parametrize(
    "kernel",
    [
        lambda a, b, dtype: truncated(a @ b, dtype),
        lambda a, b, dtype: a @ b * (1 - 2.56 * 2.0 ** -BITS[dtype]),
        lambda a, b, dtype: truncated(rounded(a[:, :8] @ b[:8], dtype) + a[:, 8:] @ b[8:], dtype),
    ],
    ids=["truncates", "is low", "truncates after a rounded step"],
)
def test_a_biased_product_fails(kernel, dtype):
    a, b = factors(dtype)
    assert result_of(kernel(a, b, dtype), a @ b, dtype).failure.signature == "output 0: biased"


def test_fp16_that_is_computed_in_bf16_fails():
    a, b = factors(DType.FP16)
    assert result_of(rounded(a @ b, DType.BF16), a @ b, DType.FP16).failure.signature == "output 0: inaccurate"


@IN_16_BITS
@pytest.mark.parametrize("rows", [1, 48])
def test_a_kernel_that_rounds_a_constant_or_a_partial_sum_passes(dtype, rows):
    for seed, constant in enumerate(np.linspace(1, 2, 40)):
        a, b = factors(dtype, rows, seed)
        halves = rounded(a[:, :32] @ b[:32], dtype) + rounded(a[:, 32:] @ b[32:], dtype)
        assert not result_of(halves, a @ b, dtype).failed
        assert not result_of(a @ b * rounded(constant, dtype), a @ b * constant, dtype).failed
        assert not result_of(abs(a) + rounded(constant, dtype), abs(a) + constant, dtype).failed


@pytest.mark.parametrize(("rounding", "ratio"), [(rounded, 1), (truncated, 2)])
def test_the_ratio_is_kept(rounding, ratio):
    a, b = factors(DType.BF16)
    result = result_of(rounding(a @ b, DType.BF16), a @ b, DType.BF16)
    assert result.evidence.accuracy == pytest.approx(ratio, rel=0.1)


def test_an_edge_sample_is_not_judged():
    a, b = factors(DType.BF16)
    assert not result_of(0.99 * a @ b, a @ b, DType.BF16, evidence=Evidence(edge=True)).failed


@pytest.mark.parametrize(("rounding", "is_wrong"), [(rounded, False), (truncated, True)])
def test_the_script_fails_while_the_fault_is_there(rounding, is_wrong):
    a, b = factors(DType.FP16)
    case = case_of(truncated(a @ b, DType.FP16), a @ b, DType.FP16)
    run = Run(case, case.reference(), lambda mode: mode.prepare(case.call).invoke())
    script = "\n".join(Accuracy().script(run, list(Accuracy().mismatches(run))))
    names = {"np": np, "got": [rounding(a @ b, DType.FP16)]}
    exec(script.rpartition("\nassert")[0], names)
    assert bool(names["fault"]) is is_wrong


def test_a_case_says_which_checks_it_passed_failed_and_could_not_make():
    a, b = factors(DType.BF16)
    result = result_of(0.99 * a @ b, a @ b, DType.BF16, [Observable.DEVICE])
    assert {"values", "!accuracy", "?inputs_unchanged", "?fully_written"} <= set(result.evidence.verdicts.split())


def test_too_few_elements_leave_accuracy_unchecked():
    assert "?accuracy" in result_of([0.1], np.array([0.1]), DType.BF16).evidence.verdicts.split()


@pytest.mark.parametrize(("reference", "is_enlarged"), [(np.exp, True), (np.negative, False)])
def test_only_an_op_that_rounds_gets_an_enlarged_sample(reference, is_enlarged):
    op = Op("own", reference, [sample("small", tensor(2, 3))])
    assert bool(for_accuracy(DrawnSample(op, op.samples[0], DType.BF16))) is is_enlarged
