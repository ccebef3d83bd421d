"""What earlier runs add to a judgement: the age of its failures, the trends and the flaky tests."""

import sqlite3
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import msgspec

from opgate.gate.verdict import Finding, Judgement, Since, Trend
from opgate.history.database import opened
from opgate.history.flakes import flaky_tests
from opgate.history.runs import runs_of
from opgate.history.tests import FailedTest, failing_since, last_passed
from opgate.model import FindingKind

TREND_RUNS = 120
FLAKY_TESTS = 200

Ages = dict[FailedTest, Since]


def with_baseline_ages(judgement: Judgement, baseline: Judgement) -> Judgement:
    """Return the judgement with the age that a baseline shows of each failure. That baseline may have had its own."""
    if not baseline.time:
        return judgement
    at_baseline = Since(baseline.time, baseline.origin.commit if baseline.origin else "")
    ages = {_key(finding): finding.since or at_baseline for finding in baseline.findings if finding.failure}
    for finding in judgement.findings:
        if finding.kind is FindingKind.OLD_FAILURE:
            ages.setdefault(_key(finding), at_baseline)
    return _with_ages(judgement, ages)


def with_history(judgement: Judgement, path: Path) -> Judgement:
    """Return the judgement with its ages, trends and flaky tests from a history."""
    with opened(path) as database:
        ages = failing_since(database, {_key(finding) for finding in judgement.findings if finding.failure})
        last_good = last_passed(database, ages)
        flaky = flaky_tests(database)[:FLAKY_TESTS]
        trends = [
            Trend(
                run.id,
                run.time,
                run.commit,
                {name: (each.coverage, each.faulty) for name, each in run.backends.items()},
                run.verdict,
            )
            for run in runs_of(database).values()
            if run.scope == "full"
        ]
        ratios = _earlier_ratios(database) if judgement.speed else {}
    speed = [msgspec.structs.replace(each, earlier=ratios.get((each.cell, each.test), [])) for each in judgement.speed]
    findings = [_with_last_good(finding, last_good) for finding in _with_ages(judgement, ages).findings]
    return replace(judgement, findings=findings, trends=trends[-TREND_RUNS:], speed=speed, flaky=flaky)


def _with_last_good(finding: Finding, last_good: Ages) -> Finding:
    run = last_good.get(_key(finding))
    if run and finding.since and run.time < finding.since.time:
        return msgspec.structs.replace(finding, last_good=run)
    return finding


def _key(finding: Finding) -> FailedTest:
    return FailedTest(finding.session or finding.suite, finding.name, str(finding.failure))


def _with_ages(judgement: Judgement, ages: Ages) -> Judgement:
    """Give each failure its age, unless it has a greater one. A new failure has none."""
    time = judgement.time or (judgement.reports.time if judgement.reports else "")
    findings = []
    for finding in judgement.findings:
        since = ages.get(_key(finding)) if finding.failure and finding.kind is not FindingKind.NEW_FAILURE else None
        if since and since.time <= (finding.since.time if finding.since else time):
            finding = msgspec.structs.replace(finding, since=since)
        findings.append(finding)
    return replace(judgement, findings=findings)


def _earlier_ratios(database: sqlite3.Connection) -> dict[tuple[str, str], list[float]]:
    query = """
        SELECT name, test, ratio FROM speeds JOIN cells ON cell = cells.number
        JOIN (SELECT number, time FROM runs ORDER BY time DESC LIMIT ?) AS recent ON run = recent.number ORDER BY time
    """
    ratios = defaultdict(list)
    for cell, test, ratio in database.execute(query, (TREND_RUNS,)):
        ratios[cell, test].append(ratio)
    return ratios
