"""Nothing is green by absence: the rules about sessions and tests that have no result."""

from collections.abc import Collection, Iterator, Sequence

from opgate.gate.inputs import SessionFolder
from opgate.gate.verdict import Finding, advisory, lacking
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.pipeline.schema import Evidence, PytestSuite
from opgate.results import files
from opgate.results.manifest import Manifest, Plan, Progress


def expected_sessions(pipeline: Pipeline, plan: Plan | None, found: Sequence[Manifest]) -> list[Session]:
    """What a full gate must see: what is planned or required, and every session of a backend that has results."""
    planned = {each.name for each in plan.sessions} if plan else set()
    present = {each.backend for each in found if each.status not in (Progress.ABSENT, Progress.NOT_BUILT)}
    return [
        session
        for session in pipeline.sessions.values()
        if session.name in planned or session.backend in present or pipeline.requires(session)
    ]


def did_not_run(
    pipeline: Pipeline, plan: Plan | None, expected: Sequence[Session], found: Sequence[Manifest], full: bool
) -> Iterator[Finding]:
    """The findings for sessions that left nothing or could not start, and for backends that ran nothing."""
    for session in expected:
        if all(each.session != session.name for each in found):
            yield lacking("missing_session", f"{session.name} has no results; run it", session.name)
    for manifest in found:
        session, reason = pipeline.sessions[manifest.session], manifest.reason
        if manifest.status is Progress.UNAFFECTED and full:
            yield lacking("filtered", f"{session.name} was left out by --changed; run it, or gate with --partial")
        elif manifest.status is Progress.UNUSABLE:
            yield lacking("unusable", f"{session.backend} is present but unusable: {reason}")
        elif manifest.status is Progress.UNSUPPORTED:
            needed = full and pipeline.requires_dtype(session)
            yield (lacking if needed else advisory)("unsupported", f"{session.name} is unsupported: {reason}")
        elif manifest.status in (Progress.ABSENT, Progress.NOT_BUILT):
            # A plan is made from the devices alone, so a build that leaves an optional backend out has not vanished.
            excused = full and manifest.status is Progress.NOT_BUILT and not pipeline.requires(session)
            needed = session in expected and not excused
            hint = "; --rehearse tries its cases on this CPU" if not full and session.dtype else ""
            yield (lacking if needed else advisory)("absent", f"{session.backend} is absent: {reason}{hint}")
    for name in pipeline.config.backends if full else ():
        statuses = {each.status for each in found if each.backend == name}
        if not statuses and all(session.backend != name for session in expected):
            looked_for = plan.absent.get(name) if plan else None
            yield advisory("absent", f"{name} is absent: {looked_for or 'it is optional and has no results'}")
        elif statuses == {Progress.UNSUPPORTED} and name in pipeline.config.gate.require:
            yield lacking("nothing_ran", f"{name} is required, and supports none of its dtypes here")


def missing_shards(found: Sequence[Manifest]) -> dict[str, list[int]]:
    """By session."""
    missing = {each.session: set(range(1, each.shard.count + 1)) for each in found if each.shard and each.build}
    for each in found:
        if each.shard and each.session in missing and each.status not in (Progress.ABSENT, Progress.NOT_BUILT):
            missing[each.session].discard(each.shard.index)
    return {session: sorted(indices) for session, indices in missing.items() if indices}


def idle(
    pipeline: Pipeline, found: Sequence[Manifest], executed: Collection[tuple[str, str]], short: Collection[str]
) -> Iterator[Finding]:
    """The sessions that executed no test in all their shards together, and the suites that hide behind another's."""
    for each in (each for each in found if each.status is Progress.FINISHED and each.session not in short):
        name = each.session
        if all(session != name for session, _ in executed):
            if not each.selection or any(job.tests for job in each.jobs):
                yield lacking("nothing_ran", f"{name} executed no test; give it some, or take its dtype out", name)
        elif not each.selection and not each.rehearsal:
            for suite in pipeline.sessions[name].suites:
                if isinstance(pipeline.suite(suite), PytestSuite) and (name, suite) not in executed:
                    fix = "correct its `select`, or see why its tests skip"
                    yield lacking("nothing_ran", f"the suite {suite} executed no test in {name}; {fix}", name)


def ran_short(pipeline: Pipeline, folder: SessionFolder, missing: Collection[str], full: bool) -> Iterator[Finding]:
    """The findings for a session that started."""
    manifest, name = folder.manifest, folder.manifest.session
    if manifest.status is Progress.STARTED:
        yield lacking("interrupted", f"{name} did not finish; run it again with --resume", name)
    elif not folder.junit:
        yield lacking("damaged", f"{folder.path / files.JUNIT} is missing or was changed; run {name} again", name)
    if missing:
        cause = f" ({manifest.reason})" if manifest.reason else ""
        message = f"{name} has no result for {len(missing)} planned test(s), such as {min(missing)}{cause}"
        yield lacking("missing_results", message, name)
    elif manifest.unfinished:
        yield lacking(
            "missing_results", f"{len(manifest.unfinished)} job(s) of {name} fell short: {manifest.reason}", name
        )
    yield from (advisory(kind, message) for kind, message in manifest.remarks)
    for op, reason in manifest.excluded.items() if full else ():
        yield advisory("excluded", f"{manifest.backend}/{op} is excluded: {reason}")
    if full and manifest.selection:
        yield lacking("filtered", f"{name} ran with a filter; run all of it, or gate with --partial", name)
    if manifest.no_witness and pipeline.config.gate.evidence is not Evidence.NONE:
        yield lacking("no_witness", f"nothing is proven on {manifest.backend}: {manifest.no_witness}")
