"""The answer and the exit status of `needs`, on results that were written without running anything."""

from dataclasses import replace

import pytest

from opgate.model import Build, Cell, DType, Evidence, Outcome, Result
from opgate.model.trace import Call, Extremes, Operand
from opgate.traces.file import write_trace
from opgate.traces.signature import call_name
from synthetic import Results, result
from traces.test_file import CALL, TRACE

RELU = "cpu/relu/fp32"
UNCHECKED = Result(
    f"model::relu[fp32-{call_name(CALL)}-eager]",
    Outcome.SKIPPED,
    aim=Cell.parse(RELU),
    evidence=Evidence(unchecked="the CPU crashes"),
)


def ask(project, trace, outcomes, *flags, **keys):
    write_trace(project.path / "m.trace", trace)
    results = Results(project, **keys)
    results.session("cpu_fp32", *outcomes)
    return project.opgate("needs", "m.trace", "cpu", *flags)


def needs(project, trace, *outcomes):
    return ask(project, trace, outcomes).code


@pytest.mark.parametrize(("state", "status"), [("proven", 0), ("reached", 0), ("untested", 3), ("failed", 1)])
def test_only_a_kernel_that_passed_a_test_gives_status_0(project, state, status):
    assert needs(project, TRACE, result(state, RELU)) == status


def test_a_replay_that_checked_nothing_is_not_hidden_by_other_tests(project):
    assert needs(project, TRACE, result("proven", RELU), UNCHECKED) == 3


@pytest.mark.parametrize("lack", [{"gaps": ("a child hid",)}, {"lost_tests": ("test_a",)}, {"without_cell": {"mm": 1}}])
def test_a_trace_that_lacks_calls_gives_status_3(project, lack):
    assert needs(project, replace(TRACE, header=replace(TRACE.header, **lack)), result("proven", RELU)) == 3


def test_a_kernel_that_only_the_cpu_needs_may_be_untested(project):
    trace = replace(TRACE, calls=[CALL, replace(CALL, op="add", optional=True)])
    assert needs(project, trace, result("proven", RELU), result("untested", "cpu/add/fp32")) == 0


def relu_on(shape=(8, 16), strides=None, **extremes):
    tensor = Operand(DType.FP32, shape, strides, extremes=Extremes(**{"low": 1.0, "high": 2.0, **extremes}))
    return replace(TRACE, calls=[replace(CALL, tensors=(tensor,))])


@pytest.mark.parametrize(
    ("state", "start"), [("proven", "Yes: "), ("untested", "Not known: "), ("failed", "No: "), ("fallback", "No: ")]
)
def test_the_first_words_are_the_answer(project, state, start):
    assert ask(project, TRACE, [result(state, RELU)]).out.startswith(start)


@pytest.mark.parametrize(
    ("sample", "reaching"),
    [
        ("matrix+large_wide0-eager", relu_on(high=32.0)),
        ("matrix+tiny0-eager", relu_on(low=2.0**-20)),
        ("matrix+minus_infinite1-static", relu_on(has_minus_infinity=True)),
        ("nan-eager", relu_on(has_nan=True)),
        ("empty_rows-eager", relu_on((0, 16))),
        ("matrix-layouts", relu_on(strides=(1, 8))),
        ("matrix-long_axes", relu_on((2, 70000))),
    ],
)
def test_a_waived_fault_at_an_edge_stops_only_a_trace_that_reaches_it(project, sample, reaching):
    outcomes = [result("proven", RELU), result("failed", RELU, f"catalog::relu[fp32-{sample}]", edge=True)]
    waivers = [{"op": "relu", "fails": "*", "reason": "Known", "build": "*"}]
    there = ask(project, reaching, outcomes, "--json", waivers=waivers)
    assert there.json["answer"] == "no"
    assert "which this trace reaches" in there.json["stopping"][0]["note"]
    elsewhere = ask(project, relu_on(), outcomes, "--json", waivers=waivers)
    assert (elsewhere.code, elsewhere.json["answer"], elsewhere.json["stopping"]) == (1, "not known", [])
    assert "which this trace does not reach" in elsewhere.json["kernels"][0]["note"]


def test_a_trace_without_extremes_may_reach_any_value(project):
    outcomes = [result("failed", RELU, "catalog::relu[fp32-matrix+huge0-eager]", edge=True)]
    assert "which this trace may reach" in ask(project, TRACE, outcomes).out


@pytest.mark.parametrize(("has_nan", "status", "code"), [(True, "not_run", 3), (False, "proven", 0)])
def test_an_edge_that_a_waiver_keeps_from_running_is_not_proven(project, has_nan, status, code):
    skipped = result("untested", RELU, "catalog::relu[fp32-nan-eager]", skipped_by_waiver=True)
    waivers = [{"op": "relu", "test": "*-nan-*", "run": False, "reason": "It hangs", "build": "*"}]
    ran = ask(project, relu_on(has_nan=has_nan), [result("proven", RELU), skipped], "--json", waivers=waivers)
    assert (ran.json["kernels"][0]["status"], ran.code) == (status, code)


def test_views_and_loading_do_not_lead_and_are_not_hidden(project):
    def call(op, count, is_setup=False):
        return Call(op=op, dtype=DType.FP32, overload=f"aten::{op}", count=count, is_setup=is_setup)

    calls = [call("uniform", 900, True), call("view", 800), *(call(f"op{number}", number) for number in range(1, 40))]
    write_trace(project.path / "m.trace", replace(TRACE, header=replace(TRACE.header, framework="torch"), calls=calls))
    Results(project, framework="torch").session("cpu_fp32", result("proven"), build=Build("torch", "2.13.0", "a" * 64))
    lines = project.opgate("needs", "m.trace", "cpu").out.splitlines()
    assert "41 missing" in lines[0]
    assert "op39" in lines[1]
    assert len(lines) < 20
    assert "  and 1 only for loading or initialising: uniform/fp32" in lines
    stopping = project.opgate("needs", "m.trace", "cpu", "--json").json["stopping"]
    assert [kernel["op"] for kernel in stopping[-2:]] == ["view", "uniform"]
