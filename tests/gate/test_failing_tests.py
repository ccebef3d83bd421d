"""A kernel that failing tests entered names them, and is not blamed for their failure."""

import pytest

from opgate.model import Cell
from opgate.report.summary import summary
from synthetic import Results, result

ADD = Cell.parse("cpu/add/fp32")
RELU = Cell.parse("cpu/relu/fp32")
UNMARKED = result("failed", test="suite::test_model", aim=None, entered=(ADD, RELU), message="wrong loss")


@pytest.fixture
def results(project):
    results = Results(project)
    results.session("cpu_fp32", UNMARKED, result("proven", "cpu/relu/fp32"))
    return results


def test_each_kernel_names_the_failing_test_and_keeps_its_state(results):
    cells = {cell.op: (cell.state, cell.failing) for cell in results.judge().cells}
    assert cells == {"add": ("untested", ["suite::test_model"]), "relu": ("proven", ["suite::test_model"])}


def test_a_waived_failure_is_not_held_against_a_proven_kernel(project):
    results = Results(project, waivers=[{"test": UNMARKED.test, "fails": "*", "reason": "Known", "build": "*"}])
    results.session("cpu_fp32", UNMARKED, result("proven", "cpu/relu/fp32"))
    assert [cell.op for cell in results.judge().cells if cell.failing] == ["add"]


def test_explain_shows_the_failure_of_a_proven_kernel(project, results):
    said = project.opgate("explain", "cpu", "relu", "fp32").out
    assert "is proven" in said
    assert "wrong loss" in said


def test_reports_name_the_counted_kernels_among_many(project):
    others = tuple(Cell.parse(f"cpu/_helper{number}/fp32") for number in range(12))
    results = Results(project)
    results.session("cpu_fp32", result("failed", aim=None, entered=(*others, RELU)))
    assert "it entered `cpu/relu/fp32`" in summary(results.judge())
    assert "kernel that ran: cpu/relu/fp32, and 12 more" in project.opgate("gate").out


def test_explain_shows_the_failure_and_does_not_ask_for_a_test(project, results):
    said = project.opgate("explain", "cpu", "add", "fp32").out
    assert "suite::test_model" in said
    assert "wrong loss" in said
    assert "add a catalog entry" not in said


def test_the_failure_of_a_test_with_an_aim_is_not_shown_for_another_kernel(project):
    results = Results(project)
    results.session("cpu_fp32", result("failed", "cpu/relu/fp32", entered=(ADD, RELU)))
    assert not any(cell.failing for cell in results.judge().cells)
