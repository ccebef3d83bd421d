"""The gate and `opgate needs` give one answer on a replayed trace, and no yes unless its replays passed."""

from dataclasses import replace

import pytest

from opgate.model import Cell, Job
from opgate.results.manifest import Selection, Shard
from opgate.traces.file import write_trace
from opgate.traces.needs import demands_of
from opgate.traces.signature import call_name
from synthetic import Results, result
from traces.test_file import CALL, TRACE
from traces.test_needs import RELU, relu_on

OTHER = result("proven", RELU, "catalog::relu[fp32-matrix-eager]")
REPLAY = result("proven", RELU, f"suite::relu[fp32-{call_name(CALL)}-eager]")
UNMARKED = result("failed", test="unit::test_model", aim=None, entered=(Cell.parse(RELU),))


def answers(project, tests, trace=TRACE, keys=None, **values):
    write_trace(project.path / "m.trace", trace)
    results = Results(project, suites={"suite": {"kind": "replay", "traces": ["../m.trace"], **(keys or {})}})
    jobs = tuple(Job(test.test.partition("::")[0], "relu", {test.test: test.aim}) for test in tests)
    results.session("cpu_fp32", *tests, jobs=jobs, workloads={"../m.trace": demands_of(trace.calls)}, **values)
    return results.judge(full=False).workloads[0].answers[0], project.opgate("needs", "m.trace", "cpu")


@pytest.mark.parametrize("selection", [Selection(), Selection(tests=("suite::*",)), Selection(cells=(REPLAY.aim,))])
def test_a_whole_replay_gives_yes(project, selection):
    gate, needs = answers(project, [OTHER, REPLAY], selection=selection)
    assert (gate.answer, needs.code) == ("yes", 0)


@pytest.mark.parametrize(
    ("tests", "values"),
    [
        ([OTHER], {}),
        ([OTHER, result("untested", RELU, REPLAY.test)], {}),
        ([REPLAY], {"shard": Shard(1, 2), "folder": "cpu_fp32.1of2"}),
        ([REPLAY], {"selection": Selection(tests=("*-eager]",))}),
        ([REPLAY], {"selection": Selection(cells=(Cell.parse("cpu/add/fp32"),), also=(REPLAY.test,))}),
        ([REPLAY], {"keys": {"max_calls": 1}, "trace": replace(TRACE, calls=[CALL, *relu_on((3, 5)).calls])}),
    ],
    ids=["missing", "skipped", "shard", "filtered", "unselected", "max_calls"],
)
def test_a_replay_that_did_not_run_in_full_gives_no_yes(project, tests, values):
    gate, needs = answers(project, tests, **values)
    assert (gate.answer, gate.reason) == ("not known", "not every call was replayed for relu")
    assert needs.code == 3
    assert "not every call was replayed for relu/fp32" in needs.out


def test_a_failing_test_that_entered_a_needed_kernel_gives_no_yes(project):
    gate, needs = answers(project, [REPLAY, UNMARKED])
    assert (gate.answer, gate.reason) == ("not known", "a failing test entered relu")
    assert needs.code == 3
    assert UNMARKED.test in needs.out


@pytest.mark.parametrize(("strides", "answer"), [((1, 8), "no"), (None, "not known")])
def test_the_gate_says_whether_a_trace_reaches_an_edge(project, strides, answer):
    strided = result("failed", RELU, "catalog::relu[fp32-matrix-layouts]", edge=True)
    gate, needs = answers(project, [OTHER, strided], relu_on(strides=strides))
    assert gate.answer == answer
    assert "opgate needs" not in gate.reason
    assert needs.out.lower().startswith(answer)


def test_a_no_has_no_second_answer(project):
    trace = replace(TRACE, calls=[CALL, replace(CALL, op="add")])
    _, needs = answers(project, [result("failed", RELU)], trace)
    assert "Note: no test has checked add/fp32" in needs.out
    assert "Not known" not in needs.out
