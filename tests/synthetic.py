"""Synthetic result folders, so that the gate's rules can be tested without a framework."""

from dataclasses import replace

from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.junit.write import write_session
from opgate.model import Build, Cell, Device, DType, Job, Outcome, Result
from opgate.pipeline.load import load_pipeline
from opgate.results import files
from opgate.results.manifest import Manifest, Origin, Plan, PlannedSession, Progress

BUILD = Build("paddle", "3.3.1", "a" * 64)
CARD = Device(0, "Synthetic", "gen1", 1024, (DType.FP32, DType.BF16))
CLAIMS = {"add": (DType.FP32, DType.BF16), "relu": (DType.FP32,)}


def result(kind, cell="cpu/add/fp32", test=None, **fields):
    """A result that is aimed at `cell` and would give it the state `kind`."""
    aim = Cell.parse(cell)
    outcome = {"failed": Outcome.FAILED, "untested": Outcome.SKIPPED}.get(kind, Outcome.PASSED)
    entered = (aim._replace(backend="other"),) if kind == "fallback" else (aim,)
    made = Result(test or f"suite::{aim.op}-{kind}", outcome, 0, "", "", aim, entered, (aim,) * (kind == "proven"))
    return replace(made, **fields)


class Results:
    def __init__(self, project, backends=None, **keys):
        self.out = project.out
        self.pipeline = load_pipeline(project.pipeline(backends or {"cpu": {"dtypes": ["fp32"]}}, **keys))
        self.origin = Origin(self.pipeline.digest, "c" * 40, "")

    def plan(self, *names):
        sessions = tuple(PlannedSession(each.name, each.backend) for each in self.pipeline.select(names))
        files.write_json(self.out / files.PLAN, Plan(origin=self.origin, sessions=sessions))

    def session(self, name, *results, folder=None, **fields):
        """Write a finished session. A result of the kind `not_run` is planned and left out."""
        session = self.pipeline.sessions[name]
        path = self.out / (folder or name)
        write_session(path / files.JUNIT, name, [each for each in results if "not_run" not in each.test])
        manifest = Manifest(
            session=name,
            backend=session.backend,
            dtype=session.dtype,
            origin=self.origin,
            status=Progress.FINISHED,
            build=BUILD,
            devices=(CARD,),
            claims=CLAIMS,
            jobs=(Job("suite", "all", {each.test: each.aim for each in results}),),
            junit_sha256=files.checksum(path / files.JUNIT),
        )
        files.write_json(path / files.MANIFEST, replace(manifest, **fields))
        return path

    def judge(self, full=True):
        return judge(self.pipeline, gather([self.out]), full=full)


def blocking(judgement):
    return {finding.kind for finding in judgement.findings if finding.blocking}


def states(judgement):
    return {f"{cell.backend}/{cell.op}/{cell.dtype}": cell.state for cell in judgement.cells}
