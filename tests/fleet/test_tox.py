import json
import re
import sys

import pytest
from packaging.requirements import Requirement

from harness import ROOT


def tox(project, *arguments, **env):
    project.write("tox.ini", "[tox]\n")
    # opgate's environments install nothing, so they need no pip.
    return project.run(sys.executable, "-m", "tox", *arguments, VIRTUALENV_NO_SEED="true", **env)


@pytest.mark.parametrize("arguments", [[], ["p"]], ids=["bare", "parallel"])
def test_tox_gives_the_cells_that_nox_does(small, one_run, arguments):
    project = small()
    ran = tox(project, *arguments)
    gate = json.loads((project.out / "gate.json").read_text())
    assert ran.code == 0, ran.out
    assert gate["scope"] == "full"
    assert gate["cells"] == one_run


def test_the_gate_fails_the_run(small):
    assert tox(small(gate={"coverage": 100})).code == 1


def test_device_variables_and_ci_are_passed_on(project, paddle):
    project.pipeline({"example": {"dtypes": ["bf16"], "python": paddle}})
    assert tox(project, "-e", "example_bf16").code == 0
    assert tox(project, "-e", "example_bf16", CI="true").code == 1
    ran = tox(project, "-e", "example_bf16", "--", "--test", "*::silu[*-matrix-eager]", OPGATE_EXAMPLE_CARDS=1)
    assert ran.code == 0
    assert "example: 1 of 1 proven" in ran.out


def test_the_plan_by_itself_is_written_for_a_later_gate(small):
    ran = tox(small(), "-e", "plan,gate")
    assert ran.code == 1
    assert "cpu_fp64 has no results" in ran.out


def test_no_requirement_admits_the_tox_that_crashes():
    requirements = re.findall(r'"(tox\b[^"]*)"', (ROOT / "pyproject.toml").read_text())
    assert {Requirement(text).specifier.contains("4.21.2") for text in requirements} == {False}
