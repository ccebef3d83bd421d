"""The last stage of every front end: judge, write the result files, and print."""

import os
import shutil
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from opgate.gate.inputs import Inputs, gather
from opgate.gate.judge import judge
from opgate.gate.verdict import Judgement
from opgate.junit.merge import GATED_ROOT, merging
from opgate.pipeline.pipeline import Pipeline
from opgate.report import terminal
from opgate.report.text import print_json
from opgate.results import files
from opgate.results.manifest import Manifest


def program() -> str:
    """How to call this opgate from here: inside nox's or ci.sh's environment it is not on PATH."""
    own, found = Path(sys.executable).with_name("opgate"), shutil.which("opgate")
    if not own.exists() or (found and own.samefile(found)):
        return "opgate"
    return os.path.relpath(own) if own.is_relative_to(Path.cwd()) else str(own)


def publish(
    pipeline: Pipeline | None, inputs: Inputs, out: Path, *, full: bool, asked: Collection[str] = (), json: bool = False
) -> Judgement:
    merged = out / files.JUNIT
    is_input = any(report.resolve() == merged.resolve() for report in inputs.reports)
    with merging(None if is_input else merged, GATED_ROOT) as merger:
        judgement = judge(pipeline, inputs, full=full, asked=asked, program=program(), merger=merger)
        files.ignored_folder(out)
    files.write_json(out / files.GATE, judgement)
    terminal.show(judgement, sys.stderr if json else sys.stdout)
    if json:
        print_json(judgement)
    return judgement


def publish_sessions(pipeline: Pipeline, ran: Sequence[Manifest], out: Path, *, json: bool = False) -> Judgement:
    """Judge these sessions alone."""
    names = [manifest.session for manifest in ran]
    inputs = gather((out / name for name in names), ran[0].rehearsal)
    return publish(pipeline, inputs, out, full=False, asked=names, json=json)


def judge_quietly(pipeline: Pipeline, ran: Manifest, out: Path) -> Judgement:
    """Judge one session when a gate will follow and do the reporting."""
    return judge(pipeline, gather([out / ran.session], ran.rehearsal), full=False, asked=[ran.session])
