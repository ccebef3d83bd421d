"""The catalog's proofs, put to the test: with its kernel really corrupted, each proving case must fail."""

import opgate_onednn
from opgate.junit.read import Report

PLUGIN = """
from opgate.plugin import RunnerRef, hookimpl

@hookimpl
def opgate_runner():
    return RunnerRef("corrupting:Corrupting", {"keys": ["ONEDNN"]}, fork=True)
"""
RUNNER = """
from opgate.worker import Cell
from opgate_onednn.runner import OneDnnRunner

class Corrupting(OneDnnRunner):
    def witness(self, cache):
        self.watcher = super().witness(cache)
        return self.watcher

    def run(self, case, mode, gradient):
        fusion = self.fusion(case.op, case.dtype)
        kernel = fusion.must[0] if fusion else self.kernel(case.op, gradient)
        self.watcher.corrupt(Cell(self.backend, kernel, case.dtype))
        return super().run(case, mode, gradient)
"""


def test_every_case_that_proves_a_kernel_fails_when_that_kernel_is_corrupted(project, paddle):
    backend = {"dtypes": ["fp32", "fp16", "bf16", "int8", "uint8"], "python": paddle}
    project.pipeline({"onednn": backend}, suites={"catalog": {"kind": "catalog", "samples": "ordinary"}})
    states = project.opgate("run", "onednn", "--json").states
    proving = {each.test: states[str(each.aim)] for each in Report(project.out / "junit.xml") if each.evidence.proves}
    assert len(proving) > 300

    project.plugin(PLUGIN, "corrupt", "opgate.backends.onednn")
    project.write("site/corrupting.py", RUNNER)
    (project.path / "site/opgate_onednn").symlink_to(opgate_onednn.__path__[0])
    project.opgate("run", "onednn")
    outcomes = {each.test: each.outcome for each in Report(project.out / "junit.xml")}
    # A kernel that is already failed may crash before its output is checked: pad writes past it.
    rejected = {"failed": ("failed", "error")}
    assert [test for test, state in proving.items() if outcomes[test] not in rejected.get(state, ("failed",))] == []
