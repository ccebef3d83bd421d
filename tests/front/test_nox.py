import json

import pytest

WRONG = """
from opgate.catalog import DType, Op, sample, tensor
OPS = [Op("silu", abs, [sample("planted", tensor(8))], paddle="nn.functional.silu", dtypes=[DType.FP32])]
"""


@pytest.fixture
def two_sessions(project, paddle):
    def write(**suite):
        backends = {"cpu": {"dtypes": ["fp32", "fp64"], "ops": ["silu", "tril"], "python": paddle}}
        project.pipeline(backends, suites={"catalog": {"kind": "catalog", "samples": "ordinary", **suite}})
        return project

    return write


def gate_json(project):
    return json.loads((project.out / "gate.json").read_text())


def test_sessions_are_named_and_tagged_and_the_gate_is_last(two_sessions):
    sessions = two_sessions().nox("--list", "--json").json
    assert [(each["session"], each["tags"]) for each in sessions] == [
        ("cpu_fp32", ["cpu", "fp32"]),
        ("cpu_fp64", ["cpu", "fp64"]),
        ("gate", []),
    ]


def test_one_session_judges_its_own_selection(two_sessions):
    project = two_sessions()
    ran = project.nox("-s", "cpu_fp64", "--", "--op", "tril")
    gate = gate_json(project)
    assert ran.code == 0
    assert gate["scope"] == "partial"
    assert [cell["op"] for cell in gate["cells"]] == ["tril"]


def test_the_gate_runs_after_a_failure(two_sessions):
    project = two_sessions(modules=["wrong.py"])
    project.write("pipelines/wrong.py", WRONG)
    ran = project.nox()
    gate = gate_json(project)
    assert ran.code == 1
    assert gate["scope"] == "full"
    assert gate["verdict"] == "fail"
    assert gate["backends"]["cpu"]["proven"] == 3


def test_after_a_usage_error_the_gate_does_not_pass_on_old_results(two_sessions):
    project = two_sessions()
    assert project.nox().code == 0
    ran = project.nox("--", "--op", "nothing")
    assert ran.code == 1
    assert "PASS" not in ran.out


def test_plain_nox_replaces_the_plan_of_an_earlier_commit(two_sessions):
    project = two_sessions()
    project.commit()
    assert project.opgate("plan").code == 0
    commit = project.commit()
    project.write("opgate-results/cpu_dropped/manifest.json", "{}")
    assert project.nox().code == 0
    plan = json.loads((project.out / "plan.json").read_text())
    assert plan["origin"]["commit"] == commit
    assert len(plan["sessions"]) == 2
    assert not (project.out / "cpu_dropped").exists()
