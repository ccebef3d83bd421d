"""A stand-alone script for each distinct fault: of one cell for `explain --script`, and of all for `check`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from opgate.gate.inputs import Inputs, gather
from opgate.gate.verdict import Judgement
from opgate.model import Cell, DType, Job, Result, Status, UsageError, matches
from opgate.model.comments import heading
from opgate.model.samples import class_of
from opgate.model.stray_writes import is_stray_write
from opgate.pipeline.pipeline import Pipeline
from opgate.report.faults import faults_of
from opgate.report.text import say
from opgate.results import files
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.jobs.context import RunningJob
from opgate.run.workers.process import UnfitError

SEPARATOR = f"\n# {'-' * 30} Another fault, in a script of its own {'-' * 30}\n"


@dataclass(frozen=True)
class _Failed:
    result: Result
    manifest: Manifest
    job: Job


def scripts(pipeline: Pipeline, inputs: Inputs, cell: Cell, tests: Sequence[str], python: str | None) -> str:
    """Return the scripts for a cell's failed tests, or for those that match `tests`."""
    failures = [each for each in _failures(inputs, cell) if not tests or matches(each.result.test, tests)]
    if not failures:
        which = f"matches {' or '.join(tests)}" if tests else "has a script"
        raise UsageError(f"no failed test of {cell} {which}; drop --script to see its state and its tests")
    texts: dict[str, str] = {}
    distinct = _distinct(failures)
    python = python or distinct[0].manifest.spec.python
    needs_witness = any(is_stray_write(failed.result.fault) for failed in distinct)
    with closing(BackendRuntime(pipeline, cell.backend, python, witness=needs_witness)) as runtime:
        for failed in distinct:
            text = _script(runtime, failed.manifest, failed.job, failed.result)
            texts.setdefault(re.sub(r"(?m)^#.*", "", text), text)  # two samples may shrink to the same
    return SEPARATOR.join(texts.values())


def with_scripts(judgement: Judgement, runtime: BackendRuntime, out: Path) -> Judgement:
    """Write a script for each fault into its session's folder, and return the judgement with their paths."""
    faults = faults_of(judgement.findings)
    failures = {failed.result.test: failed for failed in _failures(gather([out]))} if faults else {}
    paths = {}
    # A kernel that depends on earlier calls fails other cases by chance, and their scripts would pass.
    with_memory = {each.result.aim for test, each in failures.items() if test.endswith("-repeats]")}
    for number, fault in enumerate(faults, 1):
        candidates = [failures[finding.test] for finding in fault.findings if finding.test in failures]
        candidates = [
            each for each in candidates if each.result.aim not in with_memory or each.result.test.endswith("-repeats]")
        ]
        if not candidates:  # nor has a fallback
            continue
        failed = min(candidates, key=lambda each: (_preference(each), each.manifest.spec.dtype is not DType.FP32))
        path = out / failed.manifest.spec.folder / files.SCRIPTS.replace("*", str(number))
        try:
            path.write_bytes(_script(runtime, failed.manifest, failed.job, failed.result).encode())
            paths[failed.result.test] = str(path)
        except UsageError as error:  # the verdict stands without it
            say(f"opgate: {failed.result.test} has no script: {error}")
    findings = [msgspec.structs.replace(each, script=paths.get(each.test, "")) for each in judgement.findings]
    return replace(judgement, findings=findings)


def _script(runtime: BackendRuntime, manifest: Manifest, job: Job, result: Result) -> str:
    """Have a failed test's suite write a script that shows the failure without opgate."""
    assert result.fault, "only a failed test has a script"
    try:
        detection = runtime.hardware.detection
        if detection.status is not Status.USABLE and not job.open:
            raise UnfitError(detection.reason)
        context = RunningJob(runtime, manifest, job, Journal())
        text = context.suite.script(context, result.test.removesuffix(job.suffix), result.fault)
    except UnfitError as error:
        raise UsageError(f"writing the script needs {runtime.name} ({error}); ask on a host that has it") from None
    devices = ", ".join(dict.fromkeys(f"{device.model} ({device.arch})" for device in manifest.platform.devices))
    lines = [f"{result.test} fails with {result.fault}", f"Seen with {manifest.platform.build} on {devices}"]
    return heading(lines) + text


def _failures(inputs: Inputs, cell: Cell | None = None) -> Iterator[_Failed]:
    for folder in inputs.sessions:
        spec = folder.manifest.spec
        if cell and (spec.backend != cell.backend or spec.dtype not in (None, cell.dtype)):
            continue
        manifest = folder.whole_manifest()
        jobs = {test: job for job in manifest.jobs for test in job.tests}
        for result in folder.results():
            if result.failed and cell in (None, result.aim, *result.evidence.culprits) and result.test in jobs:
                yield _Failed(result, manifest, jobs[result.test])


def _distinct(failures: Sequence[_Failed]) -> list[_Failed]:
    """Return one test for each failure on ordinary input, and for each other failure one from each class of input."""
    ordinary = {each.result.fault for each in failures if not each.result.evidence.edge}
    firsts: dict[object, _Failed] = {}
    for each in sorted(failures, key=_preference):
        fault = each.result.fault
        firsts.setdefault((fault, "" if fault in ordinary else class_of(each.result.evidence.sample)), each)
    return list(firsts.values())


def _preference(failed: _Failed) -> tuple[bool, ...]:
    """Put catalog cases first, then ordinary ones, then the modes that have the plainest scripts."""
    evidence = failed.result.evidence
    return failed.job.open, evidence.edge, evidence.mode != "eager", evidence.mode != "static"
