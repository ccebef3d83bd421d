"""The last stage of every front end: judge, write the result files, and print."""

import os
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from opgate.gate.inputs import Inputs, gather
from opgate.gate.judge import judge
from opgate.gate.verdict import Judgement
from opgate.junit.merge import GATED_ROOT, merge
from opgate.junit.write import write_session
from opgate.pipeline.pipeline import Pipeline
from opgate.report import terminal
from opgate.report.text import print_json
from opgate.results import files
from opgate.results.manifest import Manifest, Progress


def program() -> str:
    """How to call this opgate from here: inside nox's or ci.sh's environment it is not on PATH."""
    own, found = Path(sys.executable).with_name("opgate"), shutil.which("opgate")
    if not own.exists() or (found and own.samefile(found)):
        return "opgate"
    return os.path.relpath(own) if own.is_relative_to(Path.cwd()) else str(own)


def publish(
    pipeline: Pipeline | None, inputs: Inputs, out: Path, *, full: bool, asked: Collection[str] = (), json: bool = False
) -> Judgement:
    judgement, reports = judge(pipeline, inputs, full=full, asked=asked, program=program())
    merged = files.ignored_folder(out) / files.JUNIT
    if all(report.resolve() != merged.resolve() for report in reports):
        with TemporaryDirectory() as scratch:
            merge([*reports, *_unfinished(inputs, judgement, Path(scratch))], merged, GATED_ROOT)
    files.write_json(out / files.GATE, judgement)
    terminal.show(judgement, sys.stderr if json else sys.stdout)
    if json:
        print_json(judgement)
    return judgement


def _unfinished(inputs: Inputs, judgement: Judgement, scratch: Path) -> Iterator[Path]:
    """Reports of what interrupted sessions had finished."""
    interrupted = {finding.session for finding in judgement.findings if finding.kind == "interrupted"}
    for n, folder in enumerate(inputs.sessions):
        if folder.manifest.session in interrupted and folder.manifest.status is Progress.STARTED:
            write_session(scratch / f"{n}.xml", folder.manifest.session, folder.results())
            yield scratch / f"{n}.xml"


def publish_sessions(pipeline: Pipeline, ran: Sequence[Manifest], out: Path, *, json: bool = False) -> Judgement:
    """Judge these sessions alone."""
    names = [manifest.session for manifest in ran]
    inputs = gather((out / name for name in names), ran[0].rehearsal)
    return publish(pipeline, inputs, out, full=False, asked=names, json=json)


def judge_quietly(pipeline: Pipeline, ran: Manifest, out: Path) -> Judgement:
    """Judge one session when a gate will follow and do the reporting."""
    return judge(pipeline, gather([out / ran.session], ran.rehearsal), full=False, asked=[ran.session])[0]
