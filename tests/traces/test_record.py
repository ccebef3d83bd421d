"""What `record` does with child processes, and with the last trace."""

import sys

import pytest

from opgate.traces.file import read_trace, write_trace
from traces.test_file import TRACE

CHILDREN = """
import os, subprocess, sys, time
import torch, torch.multiprocessing as mp

def spawned(rank, x):
    x.tanh()

def killed(has_run):
    torch.ones(2).erf()
    has_run.set()
    time.sleep(600)

if __name__ == "__main__":
    mp.spawn(spawned, (torch.ones(2).sin(),), nprocs=1)
    fork = mp.get_context("fork")
    has_run = fork.Event()
    child = fork.Process(target=killed, args=(has_run,))
    child.start()
    has_run.wait()
    child.kill()
    child.join()
    code = "import builtins, torch; assert builtins.own_site; torch.ones(2).cos()"
    subprocess.run(["sh", "-c", f"{sys.executable} -c '{code}'"], check=True)
    if os.fork() == 0:  # it outlives its parent for a moment
        time.sleep(2)
        torch.ones(2).exp()
        os._exit(0)
    subprocess.run([sys.executable, "-I", "-c", "import time; time.sleep(0.3)"], check=True)
"""
HIDDEN_CHILD = """
import subprocess, sys
import numpy as np, torch

torch.from_numpy(np.linspace(1, 2, 50, dtype="float32")).sin()
subprocess.run([sys.executable, "-I", "-c", "import torch; torch.ones(2).tanh()"], check=True)
"""


def test_spawned_forked_and_killed_children_are_recorded(project, torch):
    project.write("train.py", CHILDREN)
    project.write("site/sitecustomize.py", "import builtins; builtins.own_site = True")
    project.env["PYTHONPATH"] = str(project.path / "site")
    ran = project.opgate("record", "-o", "m.trace", "--python", torch, "--", "train.py")
    assert ran.code == 0, ran.err
    counts = {call.op: call.count for call in read_trace(project.path / "m.trace").calls}
    assert [counts.get(op) for op in ("sin", "tanh", "erf", "cos", "exp")] == [1, 1, 1, 1, 1]


def test_a_child_that_escapes_the_recorder_leaves_all_that_follows_incomplete(project, torch):
    project.write("train.py", HIDDEN_CHILD)
    project.write("pipelines/claims.yaml", {"sin": ["fp32"]})
    backends = {"cpu": {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml"}}
    speed = {"kind": "speed", "traces": ["m.trace"], "against": {"python": torch}}
    suites = {"model": {"kind": "replay", "traces": ["m.trace"]}, "speed": speed}
    project.pipeline(backends, framework="torch", suites=suites)
    for command in (
        ["record", "-o", "pipelines/m.trace", "--", "train.py"],
        ["run", "cpu_fp32"],
        ["needs", "pipelines/m.trace", "cpu"],
        ["run", "cpu_speed", "--test", "speed::(unrecorded)*"],
    ):
        ran = project.opgate(*command)
        assert ran.code == 3, ran.out + ran.err
        assert "ran the framework unrecorded" in ran.out + ran.err


@pytest.mark.parametrize("words", [["--", "fails.py"], ["--", "absent.py"], ["--suite", "absent"], ["--no-such-flag"]])
def test_a_recording_that_fails_or_is_refused_sets_the_last_trace_aside(project, words):
    project.write("fails.py", "raise SystemExit(1)")
    write_trace(project.path / "m.trace", TRACE)
    for _ in range(2):
        assert project.opgate("record", "-o", "m.trace", "--python", sys.executable, *words).code
    assert not (project.path / "m.trace").exists()
    assert read_trace(project.path / "m.trace.previous") == TRACE


def test_a_failed_recording_leaves_a_file_that_is_no_trace(project):
    notes = project.write("notes.txt", "mine")
    assert project.opgate("record", "-o", "notes.txt", "--", "absent.py").code == 2
    assert notes.read_text() == "mine"
