"""Reads the results that a change is compared with."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.gate.verdict import Judgement
from opgate.model import FindingKind, UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.results import files

FIX = "give --baseline the gate.json or the result folder of a finished run"


def load_baseline(path: Path, pipeline: Pipeline, own_folders: Iterable[Path]) -> Judgement:
    """Return the judgement in a gate.json or a result folder. This run judges or writes `own_folders`."""
    if not path.exists():
        raise UsageError(f"there is no baseline at {path}; {FIX}")
    file = path / files.GATE if path.is_dir() else path
    if any(file.resolve() == folder.resolve() / files.GATE for folder in own_folders):
        raise UsageError(f"the baseline {path} is this run's own, so it would excuse every failure; copy it elsewhere")
    try:
        baseline = files.read_json(file, Judgement) if file.exists() else None
    except files.DamagedError as error:
        raise UsageError(f"the baseline {error.problem}; {FIX}") from None
    # A partial gate.json holds only the sessions that ran last, and that of a refused run holds none.
    if path.is_dir() and (baseline is None or baseline.scope != "full" or not baseline.totals.tests):
        baseline = _judge_folder(path, pipeline) or baseline
    if baseline is None or baseline.rehearsal or not baseline.totals.tests:
        raise UsageError(f"{path} holds no results that can serve as a baseline; {FIX}")
    return replace(baseline, baseline=str(path))


def _judge_folder(folder: Path, pipeline: Pipeline) -> Judgement | None:
    if not pipeline.sessions:
        return None
    inputs = gather([folder])
    inputs.sessions = [session for session in inputs.sessions if session.manifest.spec.session in pipeline.sessions]
    if not inputs.sessions and not inputs.damaged:
        return None
    # The folder may well be from another pipeline, which the comparison says in its own way.
    digest = inputs.sessions[0].manifest.spec.origin.pipeline if inputs.sessions else ""
    judgement = judge(replace(pipeline, waivers=(), assumed_digest=digest), inputs, full=False)
    for finding in judgement.findings:
        if finding.kind is FindingKind.DAMAGED:
            raise UsageError(f"the baseline is damaged: {finding.message.partition(';')[0]}; {FIX}")
    return judgement
