"""The checks of size, with their faults planted in real frameworks."""

import numpy as np
import pytest

from harness import Project
from opgate.catalog import Case, DType, Op, sample, tensor
from opgate.catalog.axes import Axes
from opgate.catalog.derived import entry_of
from opgate.engine.checks.counts import FEW, extrapolated, extremes_of
from opgate.model import Outcome
from planted_runs import result_of, script_that_fails_until_mended

TORCH_FAULTS = """
import torch

library = torch.library.Library("aten", "IMPL")

def kernel(name):
    return lambda function: library.impl(name, function, "CPU")

@kernel("hardsigmoid_backward")
def skips_half_a_tile(gradient, x):
    result = gradient * (x.abs() < 3) / 6
    if x.ndim and x.shape[-1] % 512 == 256:
        result[..., -256:] = 0
    return result

@kernel("amax")
def stops_at_the_limit_of_int16(x, axes=(), keepdim=False):
    return -torch.amin(-x[..., :32767] if x.ndim else -x, axes, keepdim)

@kernel("exp2.out")
def stores_whole_tiles(x, *, out):
    end = out.storage_offset() + out.numel()
    if out.is_contiguous() and out.untyped_storage().nbytes() > 4 * end:
        out.as_strided([-out.numel() % 16], [1], end).zero_()
    return out.resize_(x.shape).copy_(2**x.double())

@kernel("argmax")
def counts_in_fp32(x, axis=None, keepdim=False):
    return torch.argmin(-x, axis, keepdim).float().long()

@kernel("mean.dim")
def counts_in_int32(x, axes, keepdim=False, dtype=None):
    total = x.sum(axes, keepdim)
    return total / ((x.numel() // max(total.numel(), 1) + 2**31) % 2**32 - 2**31)

@kernel("erfc")
def wraps_its_offset(x):
    return (1 - x.as_strided(x.shape, x.stride(), x.storage_offset() % 2**31).double().erf()).to(x.dtype)

@kernel("nansum")
def copies_its_input(x, axes=None, keepdim=False, dtype=None):
    if x.numel() > 2**30:
        torch.empty(x.numel())
    return x.sum(axes, keepdim)

@kernel("dot")
def drifts_as_it_adds(x, y):
    return (x * y).sum() * (1 - x.numel() // 2**20 * 0.01)

@kernel("sinh")
def damages_a_large_input(x):
    result = (x.exp() - (-x).exp()) / 2
    if x.numel() > 4000:
        x.zero_()
    return result

@kernel("cosh")
def has_a_bug_that_raises(x):
    return (x.exp() + (-x[..., :1024] if x.ndim else -x).exp()) / 2

@kernel("mm")
def loses_the_corner_tile(x, y):
    result = (x[:, :, None] * y).sum(1)
    result[32:, 32:] = 0
    return result

@kernel("log2")
def refuses_long_rows(x):
    if x.ndim and x.shape[-1] > 1024:
        raise RuntimeError("rows over 1024 are not supported")
    return (x.double().log() / 0.6931471805599453).to(x.dtype)
"""
PADDLE_FAULTS = """
import paddle

cos = paddle.cos
paddle.cos = lambda x: cos(x) * (0 if x.ndim and x.shape[0] > 65535 else 1)
"""
ENTRIES = """
import numpy as np
from opgate.catalog import Aten, Op, sample, tensor

def four_columns(torch, x):
    return torch.tanh(x[:, :4]).cumsum(1)

SAMPLES = [sample("matrix", tensor(3, 4))]
OPS = [Op("own", lambda x: np.tanh(x).cumsum(1), SAMPLES, torch=Aten("tanh", four_columns))]
STOPS_EARLY = Aten("tanh", lambda torch, x: torch.tanh(x)[:, :4].mean(1))
OPS.append(Op("own_mean", lambda x: np.tanh(x).mean(1), SAMPLES, torch=STOPS_EARLY))
"""
PLANTS = {
    # The test, a part of its failure's signature, and what its script says, if the script is run.
    "torch": [
        ("catalog::hardsigmoid_grad[*-widths]", "with the last axis of length 768", None),
        ("catalog::amax[fp32-last_axis-long_axes]", "with axis 2 of input 0 of length 75011", "result 0 is wrong"),
        ("catalog::own_mean[*-widths]", "wrong value with axis 1 of input 0 of length 67", None),
        ("catalog::sinh[*-widths]", "input 0: changed with the last axis", None),
        ("catalog::cosh[*-widths]", "raises RuntimeError with the last axis of length 1025", None),
        ("catalog::mm[fp32-matrix-widths]", "with each inner axis of length 67", None),
        ("catalog::exp2[*-out_targets]", "written beyond its elements with the target offset", "written beyond"),
        ("catalog::argmax[*-large_counts]", "with over 2^24 elements", "result 0 is wrong"),
        ("catalog::mean[fp32-last_axis-huge_counts]", "with over 2^31 elements", None),
        ("catalog::erfc[*-far_offsets]", "at an offset beyond 2^31", "result 0 is wrong"),
    ],
    "paddle": [("catalog::cos[*-long_axes]", "with the first axis of length 75011", None)],
}
RIGHT = {
    "a binding that holds a size": "catalog::own[*-long_axes]",
    "a right sum": "catalog::sum[fp32-last_axis-large_counts]",
}
LACKS_MEMORY = "catalog::nansum[*-huge_counts]"
DRIFTS = "catalog::dot[fp32-vectors-large_counts]"
REFUSES = "catalog::log2[*-widths]"
CASES = [pytest.param(framework, *plant, id=plant[0]) for framework, plants in PLANTS.items() for plant in plants]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, torch, paddle):
    """For each framework, a project with one run of its plants' tests under the faults."""
    projects = {}
    for framework, python, faults in (("torch", torch, TORCH_FAULTS), ("paddle", paddle, PADDLE_FAULTS)):
        project = Project(tmp_path_factory.mktemp(framework) / "project")
        project.write("faults/sitecustomize.py", faults)
        tests = [test for test, _, _ in PLANTS[framework]]
        suite = {"kind": "catalog"}
        ops = ["cos"]
        if framework == "torch":
            project.write("pipelines/entries.py", ENTRIES)
            suite |= {"samples": "deep", "modules": ["entries.py"]}
            tests += [*RIGHT.values(), LACKS_MEMORY, DRIFTS, REFUSES]
            ops = ["hardsigmoid*", "amax", "exp2", "argmax", "mean", "erfc", "nansum", "log2", "tanh", "sum", "dot"]
            ops += ["sinh", "cosh", "mm"]
        backend = {"dtypes": ["fp32"], "ops": ops, "python": python, "env": {"PYTHONPATH": "faults"}}
        project.pipeline({"cpu": backend}, framework=framework, suites={"catalog": suite})
        project.opgate("run", "cpu_fp32", *(f"--test={test}" for test in tests))
        projects[framework] = project, python
    return projects


@pytest.mark.parametrize(("framework", "test", "signature", "asserted"), CASES)
def test_the_fault_is_found_and_its_script_fails_until_it_is_gone(runs, framework, test, signature, asserted):
    project, python = runs[framework]
    result = result_of(project, test)
    assert signature in result.failure.signature
    if asserted is not None:
        assert len(script_that_fails_until_mended(project, python, result, asserted)) < 100_000


@pytest.mark.parametrize("test", RIGHT.values(), ids=RIGHT)
def test_no_false_alarm(runs, test):
    assert result_of(runs["torch"][0], test).outcome is Outcome.PASSED


def test_a_case_that_lacks_memory_is_unchecked_and_says_so(runs):
    result = result_of(runs["torch"][0], LACKS_MEMORY)
    assert result.outcome is Outcome.SKIPPED
    assert "unchecked, for lack of memory" in result.message
    assert result.evidence.verdicts == "?huge_counts"


def test_a_refused_size_is_no_fault_and_no_pass(runs):
    result = result_of(runs["torch"][0], REFUSES)
    assert "refuses a call with the last axis of length 1025" in result.message
    assert result.evidence.verdicts == "?widths"


def test_a_sum_that_drifts_is_not_taken_for_a_wrong_count(runs):
    result = result_of(runs["torch"][0], DRIFTS)
    assert "has lost digits well before" in result.message
    assert result.evidence.verdicts == "?large_counts"


def axes_of(op):
    return Axes(Case(op, op.samples_for(DType.FP32)[0], DType.FP32), lambda _: True, lambda _: True)


def test_dimensions_of_one_length_grow_apart_where_the_op_allows():
    batch, channels, height, width, filters = map(sorted, axes_of(entry_of("convolution", "conv2d")).free)
    assert (batch, height, width, filters) == ([(0, 0)], [(0, 2)], [(0, 3)], [(1, 0)])
    assert channels == [(0, 1), (1, 1)]


def test_widths_that_keep_a_proportion_grow_together():
    axes = axes_of(Op("own", lambda x, table: x * np.tile(table, 2), [sample("m", tensor(3, 8), tensor(3, 4))]))
    assert axes.at(axes.free[-1], 128, 2, True).shapes == [(3, 256), (3, 128)]


def test_indices_reach_the_end_of_a_long_axis():
    rows = sample("rows", tensor(5, 4), tensor(values=[4, 0, 2], dtype=DType.INT64))
    axes = axes_of(Op("own", lambda x, index: x[index], [rows]))
    assert axes.at(axes.free[0], 70_000, 2, True).values[1].tolist() == [69_999, 0]


def test_indices_do_not_repeat_where_their_order_would_decide():
    def scatter(x, index, source):
        out = x.copy()
        out[index] = source
        return out

    axes = axes_of(Op("own", scatter, [sample("m", tensor(5), tensor(values=[4, 0, 2], dtype=DType.INT64), tensor(3))]))
    assert axes.at(frozenset({(1, 0), (2, 0)}), 768, 2, True) is None


@pytest.mark.parametrize(
    "reference",
    [lambda x: np.array([abs(value) for value in x]), lambda x: (x[:, None] * x).sum(0)],
    ids=["a loop in Python", "a square of the length"],
)
def test_a_costly_reference_is_given_up(reference):
    axes = axes_of(Op("own", reference, [sample("vector", tensor(5))]))
    assert axes.at(axes.free[0], 67, 2, True) is not None
    assert axes.at(axes.free[0], 75_011, 2, True) is None


@pytest.mark.parametrize(
    "law", [lambda n: 3 * n + 1, lambda n: 2 + 5 / n, lambda n: 7 / n, np.sqrt, np.log, lambda n: 0 * n + 4.0]
)
def test_the_answer_for_many_blocks_follows_from_a_few(law):
    series = [np.array([law(float(count))]) for count in FEW]
    assert extrapolated(series, 1 << 21) == pytest.approx([law(2.0**21)])


def test_an_answer_that_follows_no_law_is_not_guessed():
    assert extrapolated([np.array([0.9**count]) for count in FEW], 1 << 21) is None


@pytest.mark.parametrize("wrong", [0.0, 5.0, -5.0, np.nan])
def test_one_wrong_element_in_any_block_is_among_the_extremes(wrong):
    output = np.tile(np.float32([1, -1, 2]), 50)
    output[3 * 20 + 1] = wrong
    assert any(np.array_equal(got[1], wrong, equal_nan=True) for got in extremes_of(output, 3, 50))
