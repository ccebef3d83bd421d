"""The gate's rule for `own_ops`, and the choice between `prefer_python` and `install`."""

import sys

import pytest

from opgate.pipeline.load import load_pipeline
from opgate.run.builds.interpreter import preferred_interpreter
from synthetic import Results, blocking, result

OWN = {"cpu": {"dtypes": ["fp32", "bf16"], "own_ops": ["*"]}}


def judged(project, relu, full=True, **keys):
    results = Results(project, OWN, **keys)
    results.session("cpu_fp32", result("proven"), result(relu, "cpu/relu/fp32"))
    results.session("cpu_bf16", result("reached", "cpu/add/bf16"))
    return results.judge(full)


def test_one_proven_dtype_is_enough_for_an_op(project):
    assert blocking(judged(project, "proven")) == set()


@pytest.mark.parametrize("state", ["untested", "reached"])
def test_an_op_without_a_proof_makes_the_run_incomplete(project, state):
    judgement = judged(project, state)
    assert blocking(judgement) == {"unproven"}
    assert judgement.verdict == "incomplete"


def test_the_finding_names_the_cell_that_a_test_reached(project):
    results = Results(project, OWN)
    claims = dict.fromkeys(["add", "relu"], ("fp32", "bf16"))
    results.session("cpu_fp32", result("proven"), claims=claims)
    results.session("cpu_bf16", result("reached", "cpu/relu/bf16"), claims=claims)
    assert [finding.cell for finding in results.judge().findings if finding.blocking] == ["cpu/relu/bf16"]


def test_a_failed_op_is_reported_once(project):
    assert blocking(judged(project, "failed")) == {"failure"}


def test_a_partial_gate_asks_for_no_proof(project):
    assert blocking(judged(project, "untested", full=False)) == set()


def test_a_waiver_accepts_an_op_without_a_proof(project):
    waiver = {"op": "relu", "fails": "unproven", "reason": "It needs a card.", "build": "*"}
    assert blocking(judged(project, "untested", waivers=[waiver])) == set()


def test_a_run_that_finds_no_op_is_incomplete(project):
    results = Results(project, {"cpu": {"dtypes": ["fp32"], "own_ops": []}})
    results.session("cpu_fp32", result("proven"), claims={})
    assert blocking(results.judge()) == {"unproven"}


@pytest.mark.parametrize(
    ("python", "module", "is_used"),
    [(sys.executable, "pytest", True), (sys.executable, "no_such_module", False), ("../gone/python", "pytest", False)],
)
def test_a_preferred_interpreter_is_used_only_where_it_has_the_modules(project, python, module, is_used):
    pipeline = load_pipeline(project.pipeline({"cpu": {"dtypes": ["fp32"], "prefer_python": python}}))
    assert bool(preferred_interpreter(pipeline, pipeline.backend("cpu"), [module])) is is_used


@pytest.mark.parametrize("keys", [{"python": "a", "prefer_python": "b"}, {"claims": "a", "own_ops": ["b"]}])
def test_keys_that_contradict_each_other_are_refused(project, keys):
    project.pipeline({"cpu": {"dtypes": ["fp32"], **keys}})
    assert "exclude each other" in project.opgate("ci").error


def test_a_floor_does_not_hide_the_op_without_a_proof(project):
    judgement = judged(project, "untested", gate={"coverage": 90})
    assert [finding.kind for finding in judgement.findings if finding.blocking] == ["unproven", "coverage"]
