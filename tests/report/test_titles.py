"""The titles of faults that belong to no cell, and the words for a project's own ops."""

import pytest

from opgate.gate.verdict import Finding
from opgate.model import Failure, FailureKind, FindingKind
from opgate.report.faults import faults_of
from opgate.report.summary import summary
from opgate.report.titles import fault_title
from synthetic import Results, result

TEST = "unit::a.py::test_b"


@pytest.mark.parametrize(
    ("kind", "test", "signature", "title"),
    [
        ("failure", "cmd::(command)", "exited with status 4", "The command of cpu_x exited with status 4"),
        ("failure", TEST, "KeyError: x", f"{TEST} in cpu_x raises KeyError: x"),
        ("flaky", TEST, "assert #", f"{TEST} in cpu_x is flaky: it failed, and then passed"),
    ],
)
def test_a_title_names_the_test_and_reads_as_a_sentence(kind, test, signature, title):
    failure = Failure(FailureKind.ERROR, signature)
    [fault] = faults_of([Finding(FindingKind(kind), True, "", session="cpu_x", test=test, failure=failure)])
    assert fault_title(fault) == title


def test_own_ops_are_not_called_declared_claims(project):
    results = Results(project, {"cpu": {"dtypes": ["fp32"], "own_ops": ["add"]}})
    results.session("cpu_fp32", result("proven"), declared=True)
    assert "of the project's own ops proven" in summary(results.judge())
