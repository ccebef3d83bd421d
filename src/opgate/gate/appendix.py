"""The parts of a judgement that decide nothing, and that reports and later runs use."""

from opgate.gate.facts import Facts
from opgate.gate.verdict import WaiverReport
from opgate.model.shortening import shortened
from opgate.pipeline.waivers import Waiver
from opgate.results.entered import TestFile
from opgate.results.manifest import SessionStatus

MAX_SCOPE = 300


def waiver_reports(facts: Facts) -> dict[int, WaiverReport]:
    """Return the waivers that were used, by their positions."""
    sources = dict(enumerate(facts.pipeline.waiver_sources))
    reports = {}
    for waiver in facts.waivers.used():
        position = facts.waivers.position(waiver)
        scope = shortened(str(waiver), MAX_SCOPE)
        reports[position] = WaiverReport(sources.get(position, ""), scope, _end(waiver), waiver.owner, waiver.issue)
    return reports


def _end(waiver: Waiver) -> str:
    ends = [f"after {waiver.until}"] if waiver.until else []
    if waiver.build:
        ends.append(f"with any other build than {' or '.join(waiver.build)}")
    return ", or ".join(ends)


def test_files(facts: Facts, session: str) -> dict[str, TestFile]:
    """Return the test files of a session, each with whether all of its tests have a result here."""
    found = {}
    for each in facts.sessions:
        if each.name == session:
            progress = each.manifest.progress
            is_whole = progress.status is SessionStatus.FINISHED and not (each.manifest.spec.selection or each.missing)
            for job in each.manifest.jobs:
                if job.digest and job.round == 1:
                    found[job.id] = TestFile(job.digest, is_whole and job.id not in progress.unfinished)
    return found
