"""The gate, as a list of stages."""

import shlex
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from opgate.gate import comparison, completeness, coverage
from opgate.gate.belonging import together
from opgate.gate.excuses import Excuses
from opgate.gate.inputs import Inputs, SessionFolder
from opgate.gate.tally import Tally
from opgate.gate.verdict import (
    BackendReport,
    CellReport,
    Finding,
    Judgement,
    State,
    Verdict,
    advisory,
    failing,
    lacking,
)
from opgate.junit.merge import Merger
from opgate.junit.read import Report
from opgate.model import Outcome
from opgate.pipeline.pipeline import DEFAULT_PIPELINE, Pipeline
from opgate.results.manifest import Manifest, Progress

AGAIN = ".opgate/again"
"""Where a reproducing command writes, so that it does not replace the results that it is chasing."""


def judge(
    pipeline: Pipeline | None,
    inputs: Inputs,
    *,
    full: bool,
    asked: Collection[str] = (),
    baseline: Judgement | None = None,
    program: str = "opgate",
    merger: Merger | None = None,
) -> Judgement:
    """`asked` are the sessions that a partial gate must see. `merger` gets the results that the verdict rests on."""
    flaky_fails = pipeline is not None and pipeline.config.gate.flaky == "fail"
    excuses = Excuses(pipeline.waivers if pipeline else ())
    tally = Tally(excuses, flaky_fails, partial(reproduce, program, pipeline))
    findings, plan, folders = list(inputs.findings), None, list[SessionFolder]()
    if pipeline:
        plan, folders = together(pipeline, inputs if full else Inputs(sessions=inputs.sessions), findings)
    found = [folder.manifest for folder in folders]
    change = plan.change if plan else next((each.change for each in found if each.change), None)
    whole, unseen = full, completeness.missing_shards(found)
    if plan and plan.change and not plan.change.everything:  # the plan is of a part, and that part must be whole
        full, asked = False, [session.name for session in plan.sessions]
    tally.old_failures = comparison.excusable(baseline, found) if baseline else None

    findings += _count_reports(inputs.reports, tally, merger)
    backends: dict[str, BackendReport] = {}
    cells: list[CellReport] = []
    if pipeline:
        expected = completeness.expected_sessions(pipeline, plan, found) if full else pipeline.select(asked)
        findings += completeness.did_not_run(pipeline, plan, expected, found, full)
        executed: set[tuple[str, str]] = set()
        for folder in (each for each in folders if each.manifest.status in (Progress.STARTED, Progress.FINISHED)):
            findings += _count_session(pipeline, folder, tally, executed, full, merger)
        for name, indices in unseen.items() if whole else ():
            message = f"{name} has no results for shard {', '.join(map(str, indices))}; run it"
            findings.append(lacking("missing_shard", message, name))
        short = {*unseen, *(each.session for each in findings if each.blocking)}
        findings += completeness.idle(pipeline, found, executed, short)
        for name in pipeline.config.backends if full else dict.fromkeys(each.backend for each in found):
            backends[name], its_cells = coverage.judge_backend(pipeline, name, expected, found, tally, full)
            cells += its_cells
    if change and (change.nothing if plan else all(each.status is Progress.UNAFFECTED for each in found)):
        findings.append(advisory("unaffected", "the change affects nothing that was asked for, so nothing ran"))
    elif unseen and not whole and not any(each.jobs for each in found):
        findings.append(advisory("empty_shard", "the other shards have all the jobs"))
    elif not tally.totals.executed and _verdict(findings) is Verdict.PASS:
        findings.append(lacking("nothing_ran", "no test was executed"))
    findings += coverage.floors(backends, complete=all(each.verdict is not Verdict.INCOMPLETE for each in findings))

    now = Judgement(
        verdict=Verdict.INCOMPLETE,
        scope="full" if full else "partial",
        rehearsal=inputs.rehearsal,
        totals=tally.totals,
        backends=backends,
        cells=cells,
        origin=plan.origin if plan else found[0].origin if found else None,
        baseline=baseline.baseline if baseline else None,
        failures=dict(tally.failures),
        tolerances=tally.tolerances.by_subject(),
    )
    comparable = not inputs.rehearsal and not unseen  # another shard may hold the proof
    if pipeline and change and comparable:
        findings += comparison.against_change(now, change, pipeline, found, excuses)
    if baseline and comparable:
        findings += comparison.against_baseline(now, baseline, pipeline, found, excuses)
    findings = [*tally.findings(), *excuses.findings(full), *dict.fromkeys(findings)]
    return replace(now, verdict=_verdict(findings), findings=findings)


def _count_reports(paths: Iterable[Path], tally: Tally, merger: Merger | None) -> Iterator[Finding]:
    for path in paths:
        report, before = Report(path, copy=merger.add) if merger else Report(path), tally.totals.executed
        for result in report.notable():
            tally.add(result)
        tally.totals.add(Outcome.PASSED, report.plain)
        if report.hidden:
            yield failing("hidden_failure", f"{path} admits {report.hidden} failure(s) that no case shows")
        elif tally.totals.executed == before:
            yield lacking("nothing_ran", f"{path} holds no executed test")


def _count_session(
    pipeline: Pipeline,
    folder: SessionFolder,
    tally: Tally,
    executed: set[tuple[str, str]],
    full: bool,
    merger: Merger | None,
) -> Iterator[Finding]:
    manifest = folder.manifest
    waiting = {test: aim for job in folder.whole().jobs for test, aim in job.tests.items()}
    for result in folder.results(merger):
        if tally.add(result, manifest):
            waiting.pop(result.test, None)
            if result.outcome is not Outcome.SKIPPED:
                executed.add((manifest.session, result.test.partition("::")[0]))
    for test, aim in waiting.items():
        if aim:
            tally.cells[aim].add(State.NOT_RUN, manifest, test)
    yield from completeness.ran_short(pipeline, folder, waiting, full)


def _verdict(findings: Iterable[Finding]) -> Verdict:
    verdicts = {finding.verdict for finding in findings}
    return next((each for each in (Verdict.FAIL, Verdict.INCOMPLETE) if each in verdicts), Verdict.PASS)


def reproduce(program: str, pipeline: Pipeline | None, manifest: Manifest, test: str) -> str:
    words = [program, "run", manifest.session, "--test", manifest.pattern(test), *["--rehearse"] * manifest.rehearsal]
    if pipeline and pipeline.path.absolute() != DEFAULT_PIPELINE.absolute():
        words += ["--pipeline", str(pipeline.path)]
    return shlex.join([*words, *(["--python", manifest.python] if manifest.python else []), "--out", AGAIN])
