"""The gate, as a list of stages: choose the results, read them, give the cells their states, and apply the rules."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path

from opgate.gate import appendix
from opgate.gate.cells import judge_backend
from opgate.gate.commands import Commands, Invocation
from opgate.gate.consistency import consistent_results
from opgate.gate.facts import Facts, ReportFacts, SessionFacts
from opgate.gate.failing_tests import with_failing_tests, with_suspects
from opgate.gate.inputs import Inputs
from opgate.gate.next_steps import with_next_steps
from opgate.gate.old_failures import OldFailures
from opgate.gate.outcomes import FOREIGN, foreign_key
from opgate.gate.reproduce import Reproducer
from opgate.gate.rules import RULES
from opgate.gate.rules.sessions import ENTERED
from opgate.gate.scope import Scope, scope_of
from opgate.gate.tally import Tally
from opgate.gate.verdict import BackendReport, CellReport, Judgement, State, verdict_of
from opgate.gate.waivers import WaiverLookup
from opgate.gate.workloads import workload_reports
from opgate.junit.counting import Totals
from opgate.junit.merge import Merger
from opgate.junit.read import Report
from opgate.junit.session import SessionFolder
from opgate.model import Cell, FindingKind, Outcome
from opgate.pipeline.pipeline import Pipeline

log = logging.getLogger(__name__)


def judge(
    pipeline: Pipeline,
    inputs: Inputs,
    *,
    full: bool,
    asked: Collection[str] = (),
    baseline: Judgement | None = None,
    invocation: Invocation | None = None,
    merger: Merger | None = None,
) -> Judgement:
    """Return the verdict over the inputs, with all that it rests on.

    `asked` are the sessions that a partial gate must see. `merger` gets the results that the verdict rests on.
    """
    invocation = replace(invocation or Invocation(), full=full, asked=tuple(asked))
    consistent = consistent_results(pipeline, inputs.plans if full else [], inputs.sessions)
    scope = scope_of(pipeline, consistent, full, asked)

    log.debug(
        "a %s gate over %d session folder(s) and %d other report(s), with %d waiver(s)",
        "full" if scope.full else "partial",
        len(consistent.sessions),
        len(inputs.reports),
        len(pipeline.waivers),
    )
    waivers = WaiverLookup(pipeline.waivers)
    tally = Tally(
        waivers,
        Reproducer(invocation.program, pipeline.path),
        flaky_fails=pipeline.config.gate.flaky == "fail",
        old_failures=OldFailures(baseline, scope.manifests) if baseline else None,
        report_names=_short_names(inputs.reports),
    )
    tally.credits.plan(scope.manifests)
    reports = [_read_report(path, tally, merger) for path in inputs.reports]
    sessions = []
    for folder in consistent.sessions:
        if folder.manifest.progress.status.ran:
            sessions.append(_read_session(folder, tally, merger))
    tally.settle_blame()
    tally.credits.credit_replays()
    backends, cells = _judge_backends(pipeline, scope, tally)
    cells = with_failing_tests(cells, tally.findings(), scope.manifests)

    facts = Facts(
        pipeline=pipeline,
        inputs=inputs,
        consistent=consistent,
        scope=scope,
        sessions=sessions,
        reports=reports,
        totals=tally.totals,
        backends=backends,
        cells=cells,
        entered=frozenset(cell for cell, cell_tally in tally.cells.items() if cell_tally.state in ENTERED),
        tolerances=tally.tolerances.by_subject(),
        outcomes=tally.outcomes,
        random_samples=tally.random_samples,
        waivers=waivers,
        baseline=baseline,
        commands=Commands(invocation, pipeline, inputs, scope),
    )
    for rule in RULES:
        found = list(rule(facts))
        if found:
            log.debug("the rule %s gave %d finding(s)", rule.__name__, len(found))
        facts.findings.extend(found)
    return _judgement(facts, tally)


def _short_names(reports: Sequence[Path]) -> dict[str, str]:
    """Return each report's path below the folder that they all share, which is the same from one run to the next."""
    if not reports:
        return {}
    shared = os.path.commonpath([report.absolute().parent for report in reports])
    return {str(report): os.path.relpath(report, shared) for report in reports}


def _read_report(path: Path, tally: Tally, merger: Merger | None) -> ReportFacts:
    def take_plain(tests: list[tuple[str, str]]) -> None:
        tally.outcomes.passed[FOREIGN].add(*starmap(foreign_key, tests))

    report = Report(path, copy=merger.add if merger else None)
    executed_before = tally.totals.executed
    for result in report.notable(take_plain):
        tally.add(result, report=str(path))
    tally.totals.add(Outcome.PASSED, report.plain)
    return ReportFacts(path, tally.totals.executed - executed_before, report.hidden)


def _read_session(folder: SessionFolder, tally: Tally, merger: Merger | None) -> SessionFacts:
    manifest = folder.manifest
    missing: dict[str, Cell | None] = {}
    for job in folder.jobs():
        missing |= job.tests
    if manifest.spec.seed is not None:
        tally.random_samples.plan(missing)
    totals = Totals()
    executed_suites = set()
    for result in folder.results(merger):
        if tally.add(result, manifest):
            totals.add(result.outcome)
            missing.pop(result.test, None)
            if result.outcome is not Outcome.SKIPPED:
                executed_suites.add(result.test.partition("::")[0])
    for test, aim in missing.items():
        if aim:
            tally.cells[aim].add(State.NOT_RUN, test, manifest)
    return SessionFacts(folder, totals, list(missing), executed_suites)


def _judge_backends(
    pipeline: Pipeline, scope: Scope, tally: Tally
) -> tuple[dict[str, BackendReport], dict[Cell, CellReport]]:
    names: list[str] = list(pipeline.config.backends)
    if not scope.full:
        names = list(dict.fromkeys(manifest.spec.backend for manifest in scope.manifests))
    backends = {}
    cells = {}
    for name in names:
        backends[name], reports = judge_backend(pipeline, name, scope, tally)
        for report in reports:
            cells[report.cell] = report
    return backends, cells


def _judgement(facts: Facts, tally: Tally) -> Judgement:
    scope = facts.scope
    of_tests = with_suspects(tally.findings(), facts.cells)
    findings = [*of_tests, *dict.fromkeys(facts.findings)]  # shards and sessions may say the same
    findings.sort(key=lambda finding: finding.blocking and finding.kind is FindingKind.COVERAGE)  # after its causes
    start_times = [manifest.progress.started for manifest in scope.manifests if manifest.progress.started]
    return Judgement(
        verdict=verdict_of(findings),
        scope="full" if scope.full else "partial",
        rehearsal=facts.inputs.rehearsal,
        totals=facts.totals,
        backends=facts.backends,
        cells=list(facts.cells.values()),
        findings=[with_next_steps(finding, facts.commands) for finding in findings],
        origin=scope.origin,
        time=min(start_times, default=""),
        baseline=facts.baseline.baseline if facts.baseline else None,
        failures=dict(tally.failures),
        tolerances=facts.tolerances,
        signatures=dict(tally.outcomes.signatures),
        errors=dict(tally.outcomes.errors),
        causes=dict(tally.outcomes.causes),
        failed_in=dict(tally.outcomes.failed_in),
        seeds={each.spec.session: each.spec.seed for each in scope.manifests if each.spec.seed is not None},
        random_faults=tally.random_samples.faults(),
        passed={session: tests.packed() for session, tests in tally.outcomes.passed.items()},
        entered={
            session: writer.finished(appendix.test_files(facts, session)) for session, writer in tally.entered.items()
        },
        changed_since=scope.change.since if scope.change else "",
        waivers=appendix.waiver_reports(facts),
        workloads=workload_reports(facts, findings),
        repeats=sorted(tally.repeats.values(), key=lambda repeat: -repeat.rate),
        speed=sorted(tally.speed, key=lambda speed: -speed.ratio),
    )
