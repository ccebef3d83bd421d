"""The speed suite. Its decisions are tested on scripted times, and its plumbing on a kernel that sleeps."""

import random
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import pytest

from harness import ROOT, TORCH
from opgate.model import Cell, Outcome, Result, protocol
from opgate.model.speed import OtherBuild
from opgate.plugin import Install
from opgate.run.builds.environment import provision
from opgate.run.builds.other_build import compares_settings
from opgate.run.jobs.speed import compare_speed, median_interval
from synthetic import Results, result

SLEEPING = """
import time, torch

def sleeping(x):
    time.sleep(0.03)
    return x.clamp(min=0)

library = torch.library.Library("aten", "IMPL")
library.impl("relu", sleeping, "CPU")
"""
# The kernel sleeps in the first interpreter whose processes call it, and in no other.
UNLUCKY_ONCE = """
import os, pathlib, time, torch

INTERPRETER = str(os.getpid())
CALLERS = pathlib.Path(__file__).with_name("interpreters")
is_first = None

def unlucky(x):
    global is_first
    if is_first is None:
        with CALLERS.open("a") as file:
            print(INTERPRETER, file=file)
        is_first = CALLERS.read_text().split()[0] == INTERPRETER
    if is_first:
        time.sleep(0.03)
    return x.clamp(min=0)

library = torch.library.Library("aten", "IMPL")
library.impl("relu", unlucky, "CPU")
"""
CANNOT_RUN = Result("speed::add", Outcome.SKIPPED, message="NoSuchOpError")


@dataclass(eq=False)
class ScriptedTimer:
    seconds: float
    problem: Result | None = None
    loaded: dict = field(default_factory=dict)
    is_alive = True

    def time(self, test):
        return protocol.Timed(self.seconds, self.problem, self.loaded)


class ScriptedSides:
    def __init__(self, ratios, own=None, other=None, compare_settings=False):
        self._ratios = iter(ratios)
        self._own = own or {}
        self._other = other or {}
        self.compare_settings = compare_settings

    @contextmanager
    def fresh_pair(self, copy):
        yield ScriptedTimer(next(self._ratios), **self._own), ScriptedTimer(1, **self._other)


def timed(sides):
    [only] = compare_speed(sides, {"speed::add": Cell.parse("cpu/add/fp32")}, 0.1, "old")
    return only


@pytest.mark.parametrize(
    ("ratios", "outcome"),
    [
        ([1.0, 1.05] * 3, Outcome.PASSED),
        ([1.3] * 12, Outcome.FAILED),
        ([1.3] * 6 + [1.0] * 6, Outcome.PASSED),
        ([0.7, 1.6] * 9, Outcome.SKIPPED),
        ([5] + [1.0] * 8, Outcome.PASSED),
    ],
    ids=["the same", "slower twice", "slower once", "noisy", "one outlier"],
)
def test_slower_needs_two_measurements_beyond_the_threshold(ratios, outcome):
    assert timed(ScriptedSides(ratios)).outcome is outcome


@pytest.mark.parametrize(
    ("sides", "kind"),
    [
        (ScriptedSides([0.7, 1.6] * 9), "noisy"),
        (ScriptedSides([1], own={"problem": CANNOT_RUN}), "not_timed"),
        (ScriptedSides([1], other={"problem": replace(CANNOT_RUN, outcome=Outcome.ERROR)}), "not_timed"),
    ],
    ids=["noisy", "this build lacks it", "the other build raises"],
)
def test_a_kernel_that_was_not_judged_is_incomplete_unless_a_waiver_accepts_that(project, sides, kind):
    unjudged = timed(sides)
    waiver = {"op": "add", "fails": kind, "reason": "known", "build": "*"}
    for waivers, verdict in (([], "incomplete"), ([waiver], "pass")):
        results = Results(project, waivers=waivers)
        results.session("cpu_fp32", unjudged, result("proven", "cpu/relu/fp32"))
        assert results.judge().verdict == verdict


@pytest.mark.parametrize(
    ("text", "env", "outcome"),
    [
        ("new", {}, Outcome.SKIPPED),
        ("new", {"UNRELATED": "1", "FLAGS_equal": "1"}, Outcome.SKIPPED),
        ("new", {"FLAGS_equal": "0"}, Outcome.PASSED),
        ("old", {}, Outcome.PASSED),
    ],
    ids=["a copy", "a copy with the same settings", "other settings", "another file of the same size"],
)
def test_a_build_is_known_by_the_content_of_its_files(project, text, env, outcome):
    own = {"loaded": {"libkernels.so": [str(project.write("own/libkernels.so", "new"))]}}
    other = {"loaded": {"libkernels.so": [str(project.write("other/libkernels.so", text))]}}
    settings = compares_settings(OtherBuild(env=env), "cpu", {"FLAGS_equal": "1"})
    assert timed(ScriptedSides([1] * 6, own, other, settings)).outcome is outcome


@pytest.mark.parametrize("count", [6, 9, 13, 18])
def test_the_interval_holds_the_median_95_times_in_100(count):
    generator = random.Random(count)
    intervals = [median_interval([generator.lognormvariate(0, 1) for _ in range(count)]) for _ in range(2000)]
    assert 0.95 <= sum(low <= 1 <= high for low, high in intervals) / 2000 < 0.995


def test_a_kernel_that_sleeps_is_slower_keeps_its_state_and_goes_into_the_history(project, torch):
    project.write("site/sitecustomize.py", SLEEPING)
    project.env["PYTHONPATH"] = str(project.path / "site")  # the other build must not inherit it
    project.write("pipelines/claims.yaml", {"relu": ["fp32"]})
    backends = {"cpu": {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml"}}
    suites = {"speed": {"kind": "speed", "ops": ["relu"], "against": {"python": torch}}}
    project.pipeline(backends, [], "torch", suites=suites, history="history.db")
    ran = project.opgate("ci", "--json")
    assert ran.blocking == {"slower"}, ran.err
    assert ran.findings("slower")[0]["cell"] == "cpu/relu/fp32"
    assert ran.states == {"cpu/relu/fp32": "untested"}
    [ratio] = project.opgate("history", "cell", "cpu", "relu", "fp32", "--json").json["speed"]
    assert ratio["ratio"] == ran.json["speed"][0]["ratio"]

    project.write("pipelines/waivers.yaml", [{"op": "relu", "fails": "slower", "reason": "known", "build": "*"}])
    assert project.opgate("gate").code == 0


def test_a_kernel_that_is_slow_in_one_interpreter_alone_is_not_slower(project, torch):
    project.write("site/sitecustomize.py", UNLUCKY_ONCE)
    unlucky = project.write("unlucky-python", f'#!/bin/sh\nPYTHONPATH={project.path}/site exec {torch} "$@"\n')
    unlucky.chmod(0o755)
    project.write("pipelines/claims.yaml", {"relu": ["fp32"]})
    backends = {"cpu": {"dtypes": ["fp32"], "python": unlucky, "claims": "claims.yaml"}}
    suites = {"speed": {"kind": "speed", "ops": ["relu"], "against": {"python": torch}, "threshold": 9}}
    project.pipeline(backends, [], "torch", suites=suites)
    ran = project.opgate("ci", "--json")
    assert len(set((project.path / "site/interpreters").read_text().split())) == 2
    assert [speed["status"] for speed in ran.json["speed"]] == ["ok"]


def test_a_build_is_not_timed_against_itself_and_a_kernel_without_a_case_does_not_vanish(project, torch):
    project.write("pipelines/claims.yaml", {"gelu": ["fp32", "bool"]})
    without_pytest = provision(Install((TORCH,)), "torch", ROOT)  # another environment, with the same torch
    backends = {"cpu": {"dtypes": ["fp32", "bool"], "python": without_pytest, "claims": "claims.yaml"}}
    suites = {"speed": {"kind": "speed", "ops": ["gelu"], "against": {"python": torch}}}
    project.pipeline(backends, [], "torch", suites=suites)
    ran = project.opgate("ci", "--json")
    assert ran.code == 3, ran.err
    messages = {finding["cell"]: finding["message"] for finding in ran.findings("not_timed")}
    assert "the same build" in messages["cpu/gelu/fp32"]
    assert "no catalog case" in messages["cpu/gelu/bool"]


def test_a_traces_kernels_are_timed_and_one_that_falls_back_is_not(project, paddle):
    project.write("model.py", "import paddle\nx = paddle.randn([64, 64])\npaddle.nn.functional.silu(x + x)\n")
    assert project.opgate("record", "-o", "pipelines/m.trace", "--python", paddle, "model.py").code == 0
    project.write("pipelines/claims.yaml", {"silu": ["fp32"], "add": ["fp32"]})
    env = {"OPGATE_EXAMPLE_CARDS": "1"}
    backends = {"example": {"dtypes": ["fp32"], "python": paddle, "claims": "claims.yaml", "env": env}}
    against = {"python": paddle, "env": {"PYTHONPATH": project.write("old/sitecustomize.py", "").parent}}
    suites = {"speed": {"kind": "speed", "traces": ["m.trace"], "against": against, "threshold": 9}}
    project.pipeline(backends, suites=suites)
    ran = project.opgate("ci", "--json")
    assert [speed["cell"] for speed in ran.json["speed"]] == ["example/silu/fp32"], ran.err
    assert "without entering example/add/fp32" in project.results()["add[fp32-recorded]"].message
