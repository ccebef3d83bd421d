"""Reads the results that a change is compared with."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.gate.verdict import Judgement
from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.results import files

FIX = "give --baseline the gate.json or the result folder of a finished run"


def load_baseline(path: Path, pipeline: Pipeline | None, own: Iterable[Path]) -> Judgement:
    """`own` are the folders that this run judges or writes."""
    if not path.exists():
        raise UsageError(f"there is no baseline at {path}; {FIX}")
    file = path / files.GATE if path.is_dir() else path
    if any(file.resolve() == each.resolve() / files.GATE for each in own):
        raise UsageError(f"the baseline {path} is this run's own, so it would excuse every failure; copy it elsewhere")
    try:
        found = files.read_json(file, Judgement) if file.exists() else None
    except files.DamagedError as error:
        raise UsageError(f"the baseline {str(error).rpartition(';')[0]}; {FIX}") from None
    # A partial gate.json holds only the sessions that ran last.
    if path.is_dir() and pipeline and (found is None or found.scope != "full"):
        found = _judged(path, pipeline) or found
    if found is None or found.rehearsal or not found.totals.tests:
        raise UsageError(f"{path} holds no results that can serve as a baseline; {FIX}")
    return replace(found, baseline=str(path))


def _judged(folder: Path, pipeline: Pipeline) -> Judgement | None:
    inputs = gather([folder])
    inputs.sessions = [each for each in inputs.sessions if each.manifest.session in pipeline.sessions]
    if not inputs.sessions and not inputs.damaged:
        return None
    # It may well be from another pipeline, which the comparison says in its own way.
    theirs = replace(pipeline, waivers=())
    vars(theirs)["digest"] = inputs.sessions[0].manifest.origin.pipeline if inputs.sessions else ""
    judgement = judge(theirs, inputs, full=False)
    if damaged := [each for each in judgement.findings if each.kind == "damaged"]:
        raise UsageError(f"the baseline is damaged: {damaged[0].message.partition(';')[0]}; {FIX}")
    return judgement
