"""Faults planted in catalog cases, on real Paddle."""

import shlex

import pytest

from harness import finish

MODULE = """
import os, signal, time
import numpy as np
from opgate.catalog import Op, sample, tensor

def relu(p, x):
    return p.nn.functional.relu(x)

OPS = [
    Op("relu", lambda x: np.maximum(x, 0), [sample("planted", {input})], paddle=lambda p, x: {call}, slack={slack}),
    Op("relu", lambda x: np.maximum(x, 0), [sample("planted_honest", tensor(8))], paddle=relu),
]
"""


@pytest.fixture
def plant(project, paddle):
    def run(call, input="tensor(4, 8)", slack=1, backend="cpu", tests="*-planted-static]", **env):
        project.write("pipelines/planted.py", MODULE.format(call=call, input=input, slack=slack))
        suite = {"kind": "catalog", "modules": ["planted.py"], "timeout": 5}
        project.pipeline({backend: {"dtypes": ["fp32"], "python": paddle}}, suites={"catalog": suite})
        return project.opgate("run", f"{backend}_fp32", "--test", tests, "--json", **env)

    return run


def test_an_honest_case_proves_its_cell(plant):
    ran = plant("relu(p, x)")
    assert ran.code == 0
    assert ran.states == {"cpu/relu/fp32": "proven"}


def test_a_wrong_result_fails_with_all_that_is_needed_to_chase_it(plant, project):
    ran = plant("relu(p, x) * 1.001")
    assert ran.code == 1
    assert ran.states == {"cpu/relu/fp32": "failed"}
    for words in ("worst at [", "tolerance", "kernel that ran: cpu/relu/fp32"):
        assert words in ran.err
    explained = project.opgate("explain", "cpu", "relu", "float32")
    assert "cpu/relu/fp32 is failed" in explained.out
    before = (project.out / "gate.json").stat().st_mtime_ns
    again = project.run(*shlex.split(ran.findings("failure")[0]["reproduce"]), "--json")
    assert again.code == 1
    assert again.json["totals"]["tests"] == 1
    assert (project.out / "gate.json").stat().st_mtime_ns == before


def test_a_wrong_output_dtype_fails(plant):
    ran = plant("relu(p, x).astype('float64')")
    assert ran.code == 1
    assert ran.states == {"cpu/relu/fp32": "failed"}
    assert "dtype is fp64, expected fp32" in ran.findings("failure")[0]["message"]


def test_a_right_result_from_the_cpu_kernel_is_a_fallback(plant):
    # oneDNN has no fp64 kernel.
    ran = plant("relu(p, x.astype('float64')).astype('float32')", backend="onednn")
    assert ran.code == 1
    assert ran.states == {"onednn/relu/fp32": "fallback"}
    assert "kernel that ran: cpu/relu/fp64" in ran.err


@pytest.mark.parametrize("weakness", [{"slack": 1e6}, {"input": "tensor(8, high=-1)"}], ids=["loose", "all zeros"])
def test_a_check_that_zeros_would_pass_proves_nothing(plant, weakness):
    ran = plant("relu(p, x)", **weakness)
    assert ran.code == 0
    assert ran.states == {"cpu/relu/fp32": "reached"}


@pytest.mark.parametrize(
    ("call", "cause"),
    [("os.kill(os.getpid(), signal.SIGSEGV)", "signal 11"), ("os._exit(0)", "status 0"), ("time.sleep(99)", "timed")],
)
def test_a_death_is_charged_to_its_case_and_the_others_still_run(plant, call, cause):
    ran = plant(call, tests="*-planted*-static]")
    assert ran.code == 1
    assert ran.states == {"cpu/relu/fp32": "failed"}
    assert ran.json["totals"]["passed"] == 1
    assert cause in ran.findings("failure")[0]["message"]


def test_the_death_of_the_fork_server_is_not_green(plant):
    ran = plant("(os.kill(os.getppid(), signal.SIGKILL), os._exit(0))", tests="*-planted*-static]")
    assert ran.code == 1
    assert ran.states == {"cpu/relu/fp32": "failed"}
    assert ran.json["totals"]["passed"] == 1


def test_results_hold_no_secret_from_the_environment(plant, project):
    ran = plant("int(os.environ['DEPLOY_TOKEN'])", DEPLOY_TOKEN="hunter2-hunter2")
    assert "invalid literal for int()" in ran.findings("failure")[0]["message"]
    assert not [path for path in project.out.rglob("*.*") if b"hunter2" in path.read_bytes()]


def test_without_a_compiler_nothing_is_proven(plant, tmp_path):
    ran = plant("relu(p, x)", OPGATE_HOME=tmp_path / "home", CXX="no-such-compiler")
    assert ran.code == 3
    assert ran.blocking == {"no_witness"}
    assert ran.states == {"cpu/relu/fp32": "untested"}
    assert "apt-get install g++" in ran.err


def test_two_runs_that_race_compile_the_witness_once(project, paddle, tmp_path):
    compiler = project.write("c++", f'#!/bin/sh\necho call >> {tmp_path}/calls\nexec c++ "$@" -O0\n')
    compiler.chmod(0o755)
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": paddle}})
    project.env = {"OPGATE_HOME": str(tmp_path / "home"), "CXX": str(compiler)}
    command = ("run", "cpu", "--test", "*::silu[*-matrix-eager]", "--json", "--out")
    runs = [project.background(*command, folder) for folder in "ab"]
    assert [finish(run).states for run in runs] == [{"cpu/silu/fp32": "proven"}] * 2
    assert (tmp_path / "calls").read_text() == "call\n"


def test_an_entry_is_not_dropped_in_silence(project, paddle):
    def run(*entries):
        head = "from opgate.catalog import *\nS = [sample('own', tensor(8))]\n"
        project.write("pipelines/own.py", f"{head}OPS = [{', '.join(entries)}]")
        return project.opgate("run", "cpu", "--test", "*-own-eager]", "--json")

    suites = {"catalog": {"kind": "catalog", "modules": ["own.py"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": paddle}}, suites=suites)
    ran = run(
        "Op('abs', abs, S, paddle='abs', dtypes=['float32'])", "Op('abss', abs, S, paddle='abs')", "Op('exp', abs, S)"
    )
    notes = [each["message"] for each in ran.findings("unused_entry")]
    assert ran.states == {"cpu/abs/fp32": "proven"}
    assert "did you mean 'abs'" in notes[0]
    assert "no binding" in notes[1]
    assert "give it samples" in run("Op('abs', abs, [], paddle='abs')").error
