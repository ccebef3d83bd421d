"""A kernel that only failing tests entered names them, and is not blamed for their failure."""

import pytest

from opgate.model import Cell
from synthetic import Results, result

ADD = Cell.parse("cpu/add/fp32")
RELU = Cell.parse("cpu/relu/fp32")
UNMARKED = result("failed", test="suite::test_model", aim=None, entered=(ADD, RELU), message="wrong loss")


@pytest.fixture
def results(project):
    results = Results(project)
    results.session("cpu_fp32", UNMARKED, result("proven", "cpu/relu/fp32"))
    return results


def test_only_the_kernel_without_a_passing_test_names_the_failing_one(results):
    cells = {cell.op: (cell.state, cell.failing) for cell in results.judge().cells}
    assert cells == {"add": ("untested", ["suite::test_model"]), "relu": ("proven", [])}


def test_explain_shows_the_failure_and_does_not_ask_for_a_test(project, results):
    said = project.opgate("explain", "cpu", "add", "fp32").out
    assert "suite::test_model" in said
    assert "wrong loss" in said
    assert "add a catalog entry" not in said


def test_the_failure_of_a_test_with_an_aim_is_not_shown_for_another_kernel(project):
    results = Results(project)
    results.session("cpu_fp32", result("failed", "cpu/relu/fp32", entered=(ADD, RELU)))
    assert not any(cell.failing for cell in results.judge().cells)
