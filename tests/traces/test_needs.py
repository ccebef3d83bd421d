"""The exit status of `needs`, on results that were written without running anything."""

from dataclasses import replace

import pytest

from opgate.model import Cell, Evidence, Outcome, Result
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


def needs(project, trace, *outcomes):
    write_trace(project.path / "m.trace", trace)
    results = Results(project)
    results.session("cpu_fp32", *outcomes)
    return project.opgate("needs", "m.trace", "cpu").code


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
