"""One broken kernel is one finding, and the cells that it holds up are neither proven nor faulty."""

import io
from dataclasses import replace

import pytest
import yaml

from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.model import Cell, DType, Failure, FailureKind
from opgate.report.summary import summary
from opgate.report.terminal import show
from synthetic import Results, blocking, result, states

ADD, RELU, TANH, FLIP = (Cell("cpu", op, DType.FP32) for op in ("add", "relu", "tanh", "flip"))
CLAIMS = dict.fromkeys(("add", "relu", "tanh"), (DType.FP32,))
WRONG = Failure(FailureKind.MISMATCH, "output 0: wrong value")
RAISES = Failure(FailureKind.ERROR, "RuntimeError: broken")
PROVEN = [result("proven", str(cell)) for cell in (ADD, RELU, TANH)]


def wrong(cell, *helpers, error=0.5, **values):
    values |= {"failure": WRONG, "errors": {WRONG.signature: error}, "suspects": helpers}
    return result("failed", str(cell), method="reference", **values)


def raises(cell, failure=RAISES, **values):
    return result("failed", str(cell), method="reference", failure=failure, **values)


def waiver(op, fails):
    return [{"op": op, "fails": fails, "reason": "known", "build": "*"}]


def judged(project, *failed, before=None, **keys):
    results = Results(project, **keys)
    baseline = None
    if before is not None:
        results.session("cpu_fp32", *PROVEN, *before, claims=CLAIMS)
        baseline = replace(results.judge(), baseline="main")
    results.session("cpu_fp32", *PROVEN, *failed, claims=CLAIMS)
    return judge(results.pipeline, gather([results.out]), full=True, baseline=baseline)


def faults(judgement):
    return [(finding.cell, finding.holds_up) for finding in judgement.findings if finding.failure]


def test_a_wrong_helper_is_one_finding_whichever_result_comes_first(project):
    judgement = judged(project, wrong(TANH, RELU, ADD), wrong(RELU, ADD), wrong(ADD))
    assert faults(judgement) == [(str(ADD), (str(RELU), str(TANH)))]
    assert states(judgement) == {str(ADD): "failed", str(RELU): "held_up", str(TANH): "held_up"}
    assert judgement.backends["cpu"].coverage == 0


@pytest.mark.parametrize(
    "helpers_own",
    [
        [],
        [wrong(ADD, edge=True, sample="nan")],
        [wrong(ADD, error=1e-5)],
        [raises(ADD)],
        [wrong(ADD, gradient_of="add")],
    ],
    ids=["sound", "only at an edge", "only slightly", "in another way", "only in its gradient"],
)
def test_a_helper_excuses_no_wrong_value_that_its_own_fault_does_not_explain(project, helpers_own):
    assert states(judged(project, wrong(RELU, ADD), *helpers_own))[str(RELU)] == "failed"


@pytest.mark.parametrize(("sample", "state"), [("batched", "held_up"), ("matrix", "failed")])
def test_a_forward_kernel_explains_a_gradient_only_on_a_sample_that_it_fails(project, sample, state):
    gradient = wrong(RELU, ADD, gradient_of="add", sample=sample)
    assert states(judged(project, gradient, wrong(ADD, sample="batched")))[str(RELU)] == state


def test_two_wrong_kernels_that_call_each_other_do_not_excuse_each_other(project):
    assert blocking(judged(project, wrong(RELU, ADD), wrong(ADD, RELU))) == {"failure"}


@pytest.mark.parametrize(
    ("helpers_own", "state"),
    [([], "failed"), ([raises(ADD, Failure(FailureKind.ERROR, "other"))], "failed"), ([raises(ADD)], "held_up")],
)
def test_a_suspect_is_at_fault_only_if_its_own_tests_raise_the_same(project, helpers_own, state):
    assert states(judged(project, raises(RELU, suspects=(ADD,)), *helpers_own))[str(RELU)] == state


def test_a_kernel_that_is_not_claimed_gets_one_finding_and_a_gradient_costs_no_proof(project):
    judgement = judged(project, raises(RELU, culprits=(FLIP,)), raises(ADD, culprits=(FLIP,), gradient_of="add"))
    [finding] = [each for each in judgement.findings if each.blocking]
    assert (finding.cell, finding.holds_up, finding.holds_up_gradients) == (str(FLIP), (str(RELU),), (str(ADD),))
    assert states(judgement) == {str(ADD): "proven", str(RELU): "held_up", str(TANH): "proven"}
    terminal = io.StringIO()
    show(judgement, terminal)
    for text in (terminal.getvalue(), summary(judgement)):
        assert f"{RELU}, the gradient of {ADD}" in text


@pytest.mark.parametrize(("op", "verdict"), [("flip", "pass"), ("tanh", "fail")])
def test_a_waiver_for_the_kernel_at_fault_passes_the_run_and_proves_nothing(project, op, verdict):
    judgement = judged(project, raises(RELU, culprits=(FLIP,)), waivers=waiver(op, "error"))
    assert judgement.verdict == verdict
    assert states(judgement)[str(RELU)] == "held_up"


def test_waive_writes_waivers_only_for_the_kernels_at_fault(project):
    failed = [raises(RELU, culprits=(FLIP,)), wrong(TANH, ADD), wrong(ADD)]
    judged(project, *failed)
    waivers = yaml.safe_load(project.opgate("waive", "--reason", "known").out)
    assert [each.get("op") or each["test"] for each in waivers] == [["suite::add-failed"], "flip"]
    assert judged(project, *failed, waivers=waivers).verdict == "pass"


def test_explain_leads_from_a_held_up_cell_to_the_kernel_at_fault(project):
    judged(project, raises(RELU, culprits=(FLIP,)))
    assert f"it is held up by {FLIP}" in project.opgate("explain", "cpu", "relu", "fp32").out
    assert f"it holds up: {RELU}" in project.opgate("explain", "cpu", "flip", "fp32").out


def test_a_baseline_excuses_what_was_held_up_in_it(project):
    failed = [wrong(ADD), wrong(RELU, ADD), raises(TANH, culprits=(FLIP,))]
    assert judged(project, *failed, before=failed).verdict == "pass"


def test_a_new_fault_loses_only_its_own_proof(project):
    judgement = judged(project, wrong(ADD), wrong(RELU, ADD), before=[])
    assert {finding.cell for finding in judgement.findings if finding.blocking} == {str(ADD)}


@pytest.mark.parametrize("waivers", [None, waiver("add", "mismatch")])
def test_an_old_fault_does_not_excuse_a_cell_that_was_proven_in_spite_of_it(project, waivers):
    judgement = judged(project, wrong(ADD), wrong(RELU, ADD), before=[wrong(ADD)], waivers=waivers)
    assert "lost_proof" in blocking(judgement)
