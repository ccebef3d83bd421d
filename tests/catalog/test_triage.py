"""From a failure to a report that can be filed, on real Paddle. The tests share one run."""

import pytest

from harness import Project

PLANTED = """
import ctypes
import numpy as np
from opgate.catalog import Op, sample, tensor

def crashing(p, x):
    out = p.tan(x)
    return ctypes.string_at(0) if x.shape[0] > 1 and isinstance(p, type(np)) else out

def entry(name, reference, call, *samples):
    return Op(name, reference, samples or [sample("planted", tensor(5, 8))], paddle=call, pointwise=True)

OPS = [
    entry("sin", np.cos, "sin"),
    entry("exp", np.exp, lambda p, x: p.nan_to_num(p.exp(x))),
    entry("tan", np.tan, crashing),
]
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory, paddle):
    project = Project(tmp_path_factory.mktemp("triage") / "project")
    project.write("pipelines/planted.py", PLANTED)
    suite = {"kind": "catalog", "samples": "deep", "fuzz": 2, "modules": ["planted.py"]}
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": paddle}}, suites={"catalog": suite})
    return project


@pytest.fixture(scope="module")
def ran(project):
    tests = ["*::sin[*-planted*-eager]", "*::exp[*-planted*-eager]", "*::tan[*-planted-eager]", "*::cos[*-4d-eager]"]
    return project.opgate("run", "cpu", *(f"--test={test}" for test in tests), "--seed", 7, "--json")


def cell(ran, op):
    return next(each for each in ran.json["cells"] if each["op"] == op)


def failure(ran, test):
    return next(each for each in ran.findings("failure") if test in each["test"])


def test_cells_and_counts_tell_ordinary_faults_from_those_at_an_edge(ran):
    severities = {each["op"]: each["severity"] for each in ran.json["cells"]}
    assert severities == {"sin": "ordinary", "tan": "ordinary", "exp": "edge", "cos": None}
    assert cell(ran, "tan")["cases"] == {"passed": 0, "failed": 1}
    assert cell(ran, "exp")["cases"]["passed"] > 5
    assert "2 on ordinary input, 1 only on NaN or infinity" in ran.err


def test_a_crash_names_its_kernel_and_ends_with_the_innermost_frame(ran):
    crash = failure(ran, "::tan[")
    assert "the kernel tan (CPU" in crash["message"]
    assert "in crashing" in crash["detail"].splitlines()[-2]


def test_the_command_that_reproduces_a_random_sample_has_its_seed(ran):
    assert "--seed 7" in failure(ran, "::sin[fp32-planted+fuzz0")["reproduce"]


def test_one_fault_has_one_short_script_with_the_smallest_input(project, ran, paddle):
    script = project.opgate("explain", "cpu", "sin", "fp32", "--script").out
    assert len(script.splitlines()) <= 20
    assert "np.array([1.0], 'float32')" in script
    assert "paddle 3.3.1" in script
    assert ran.json["backends"]["cpu"]["devices"][0]["model"] in script
    project.write("script.py", script)
    assert "result 0 is wrong" in project.run(paddle, "script.py").err


def test_a_crash_is_shrunk_while_it_stays_a_crash(project, ran):
    assert "np.array([1.0, 1.0], 'float32')" in project.opgate("explain", "cpu", "tan", "fp32", "--script").out


def test_each_distinct_fault_has_a_script_and_test_chooses_among_them(project, ran):
    explain = ("explain", "cpu", "exp", "fp32", "--script")
    scripts = project.opgate(*explain, "--test", "*+nan*", "--test", "*+infinite*").out
    assert scripts.count("import paddle") == 2
    assert "np.array([nan], 'float32')" in scripts
    assert "np.array([inf], 'float32')" in scripts
    assert "no failed test of cpu/exp/fp32 matches" in project.opgate(*explain, "--test", "*nothing*").error


def test_explain_needs_the_framework_only_for_a_script(project, ran):
    explain = ("explain", "cpu", "sin", "fp32", "--python", "/no/such/python")
    assert "it fails on ordinary input" in project.opgate(*explain).out
    assert "cannot start /no/such/python" in project.opgate(*explain, "--script").error


def test_explain_tells_an_unclaimed_dtype_from_an_unknown_op(project, ran):
    assert "does not claim tan in bool" in project.opgate("explain", "cpu", "tan", "bool").error
    assert "claims no such op" in project.opgate("explain", "cpu", "tangent", "fp32").error
