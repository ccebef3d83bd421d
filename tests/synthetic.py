"""Synthetic result folders, so that the gate's rules can be tested without a framework."""

from dataclasses import fields, replace

from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.junit.write import write_session
from opgate.model import Build, Cell, Device, DType, Evidence, Job, Outcome, Result
from opgate.pipeline.load import load_pipeline
from opgate.results import files
from opgate.results.manifest import Manifest, Platform, Progress, SessionSpec, SessionStatus
from opgate.results.plan import Origin, Plan, PlannedSession

BUILD = Build("paddle", "3.3.1", "a" * 64)
CARD = Device(0, "Synthetic", "gen1", 1024, (DType.FP32, DType.BF16))
CLAIMS = {"add": (DType.FP32, DType.BF16), "relu": (DType.FP32,)}


def with_own_fields(record, values):
    """Return a dataclass with those of the values that are its fields, which are taken out of `values`."""
    names = [field.name for field in fields(record) if field.name in values]
    return replace(record, **{name: values.pop(name) for name in names})


def result(kind, cell="cpu/add/fp32", test=None, **values):
    """Return a result that aims at `cell` and would give it the state `kind`. `values` may be its evidence's too."""
    aim = Cell.parse(cell)
    outcome = {"failed": Outcome.FAILED, "untested": Outcome.SKIPPED}.get(kind, Outcome.PASSED)
    entered = aim._replace(backend="other") if kind == "fallback" else aim
    evidence = with_own_fields(Evidence(entered=(entered,), proves=(aim,) if kind == "proven" else ()), values)
    return replace(Result(test or f"suite::{aim.op}-{kind}", outcome, aim=aim, evidence=evidence), **values)


class Results:
    def __init__(self, project, backends=None, **keys):
        self.out = project.out
        self.pipeline = load_pipeline(project.pipeline(backends or {"cpu": {"dtypes": ["fp32"]}}, **keys))
        self.origin = Origin(self.pipeline.digest, "c" * 40, "")

    def plan(self, *names):
        sessions = tuple(PlannedSession(each.name, each.backend) for each in self.pipeline.select(names))
        files.write_json(self.out / files.PLAN, Plan(origin=self.origin, sessions=sessions))

    def session(self, name, *results, folder=None, **values):
        """Write a finished session. A result of the kind `not_run` is planned and left out.

        `values` are fields of any part of the manifest.
        """
        session = self.pipeline.sessions[name]
        path = self.out / (folder or name)
        write_session(path / files.JUNIT, name, [each for each in results if "not_run" not in each.test])
        spec = SessionSpec(session=name, backend=session.backend, dtype=session.dtype, origin=self.origin)
        platform = Platform(build=BUILD, devices=(CARD,), claims=CLAIMS)
        progress = Progress(status=SessionStatus.FINISHED, junit_sha256=files.checksum(path / files.JUNIT))
        parts = [with_own_fields(part, values) for part in (spec, platform, progress)]
        jobs = (Job("suite", "all", {each.test: each.aim for each in results}),)
        replace(Manifest(*parts, jobs), **values).write(path)
        return path

    def judge(self, full=True):
        return judge(self.pipeline, gather([self.out]), full=full)


def against_baseline(project, before, now, **keys):
    results = Results(project, **keys)
    results.session("cpu_fp32", *before)
    baseline = replace(results.judge(), baseline="main")
    results.session("cpu_fp32", *now)
    return judge(results.pipeline, gather([results.out]), full=True, baseline=baseline)


def blocking(judgement):
    return {finding.kind for finding in judgement.findings if finding.blocking}


def states(judgement):
    return {f"{cell.backend}/{cell.op}/{cell.dtype}": cell.state for cell in judgement.cells}
