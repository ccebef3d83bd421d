"""The catalog's proofs, put to the test: with its kernel really corrupted, each proving case must fail."""

import pytest

import opgate_onednn
from opgate.junit.read import Report
from opgate.model.proof import Corruption, Output

PLUGIN = """
from opgate.plugin import RunnerRef, hookimpl

@hookimpl
def opgate_runner():
    return RunnerRef("corrupting:Corrupting", {"keys": ["ONEDNN"]}, fork=True)
"""
RUNNER = """
import os
from dataclasses import replace
from opgate.model.proof import Corruption, Output
from opgate.worker import Cell, Witness
from opgate_onednn.runner import OneDnnRunner

class OnlyWatching(Witness):
    def __init__(self, inner):
        self.inner = inner

    def take(self):
        return self.inner.take()

class Corrupting(OneDnnRunner):
    def witness(self, cache):
        self.watcher = super().witness(cache)
        return OnlyWatching(self.watcher)

    def mode(self, name, passes=()):
        mode = super().mode(name, passes)
        return replace(mode, prepare=lambda call: self.corrupted(call, mode))

    def corrupted(self, call, mode):
        cell = Cell(self.backend, "fc" if call.kernel == "matmul_add" else call.kernel, call.dtype)
        corruption = Corruption("scaled" if call.traits.steps else os.environ["CORRUPTION"])
        self.watcher.corrupt_output(cell, Output(), corruption)
        return mode.prepare(call)
"""
CORRUPTION = Corruption.ONE_ELEMENT
"""The smallest, and the one that depends on oneDNN's layouts."""


def notices(result):
    trials = [trial for trial in result.evidence.trials if (trial.cell, trial.output) == (result.aim, Output())]
    # One quantised element may lie at a tie, where a step is no fault. So there every element is moved.
    corruption = Corruption.SCALED if result.evidence.steps else CORRUPTION
    return any(corruption in trial.noticed for trial in trials)


@pytest.mark.parametrize(
    ("dtypes", "least"),
    [(["int8"], 30), (["fp32", "fp16", "bf16", "uint8"], 270)],
    ids=["int8", "others"],
)
def test_every_case_that_claims_to_notice_a_corruption_fails_under_it(project, paddle, dtypes, least):
    backend = {"dtypes": dtypes, "python": paddle}
    project.pipeline({"onednn": backend}, suites={"catalog": {"kind": "catalog", "samples": "ordinary"}})
    states = project.opgate("run", "onednn", "--json").states
    proving = {each.test: states[str(each.aim)] for each in Report(project.out / "junit.xml") if notices(each)}
    assert len(proving) > least

    project.plugin(PLUGIN, "corrupt", "opgate.backends.onednn")
    project.write("site/corrupting.py", RUNNER)
    (project.path / "site/opgate_onednn").symlink_to(opgate_onednn.__path__[0])
    project.opgate("run", "onednn", *(f"--test={test}" for test in proving), CORRUPTION=CORRUPTION)
    outcomes = {each.test: each.outcome for each in Report(project.out / "junit.xml")}
    # A kernel that is already failed may crash before its output is checked: pad writes past it.
    rejected = {"failed": ("failed", "error")}
    assert [test for test, state in proving.items() if outcomes[test] not in rejected.get(state, ("failed",))] == []
