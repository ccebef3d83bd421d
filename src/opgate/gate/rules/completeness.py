"""Nothing is green by absence: the rules about sessions and backends that ran nothing."""

from collections import defaultdict
from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.next_steps import complete_session, with_steps
from opgate.gate.verdict import Finding, Verdict, advisory, incomplete, verdict_of
from opgate.model import FindingKind, matches
from opgate.pipeline.pipeline import Pipeline
from opgate.results.manifest import Manifest, SessionStatus, Shard

MAX_SHARDS = 16
"""So many missing shards of one session get a command each."""


def missing_sessions(facts: Facts) -> Iterator[Finding]:
    """Block on an expected session that left nothing."""
    found = {manifest.spec.session for manifest in facts.scope.manifests}
    for session in facts.scope.expected:
        if session.name not in found:
            yield incomplete(FindingKind.MISSING_SESSION, f"{session.name} has no results", session.name)


def missing_shards(facts: Facts) -> Iterator[Finding]:
    """Block on a session of which only some shards have results."""
    if not facts.scope.needs_every_shard:
        return
    for name, indices in facts.scope.missing_shards.items():
        message = f"{name} has no results for shard {', '.join(map(str, indices))}"
        split = next(each.spec.shard for each in facts.scope.manifests if each.spec.session == name and each.spec.shard)
        runs = [complete_session(facts.commands, name, Shard(index, split.count)) for index in indices[:MAX_SHARDS]]
        steps = [*(steps[0] for steps in runs), runs[0][-1]]
        yield with_steps(incomplete(FindingKind.MISSING_SHARD, message, name), list(dict.fromkeys(steps)))


def unaffected_sessions(facts: Facts) -> Iterator[Finding]:
    """Block a full gate on a session that --changed left out."""
    if not facts.scope.full:
        return
    for manifest in _with_status(facts, SessionStatus.UNAFFECTED):
        message = f"{manifest.spec.session} was left out by --changed, and a gate without --partial needs it"
        finding = incomplete(FindingKind.FILTERED, message, manifest.spec.session)
        yield with_steps(finding, complete_session(facts.commands, manifest.spec.session, manifest.spec.shard))


def unusable_backends(facts: Facts) -> Iterator[Finding]:
    """Block on a device that is there and cannot be used, even if its backend is optional."""
    for manifest in _with_status(facts, SessionStatus.UNUSABLE):
        message = f"{manifest.spec.backend} is present but unusable: {manifest.progress.reason}"
        yield incomplete(FindingKind.UNUSABLE, message)


def unsupported_dtypes(facts: Facts) -> Iterator[Finding]:
    """Report a dtype that the device lacks. That blocks if its session is required, or if no dtype is left."""
    pipeline = facts.pipeline
    for manifest in _with_status(facts, SessionStatus.UNSUPPORTED):
        message = f"{manifest.spec.session} is unsupported: {manifest.progress.reason}"
        if facts.scope.full and pipeline.requires_dtype(pipeline.sessions[manifest.spec.session]):
            yield incomplete(FindingKind.UNSUPPORTED, message)
        else:
            yield advisory(FindingKind.UNSUPPORTED, message)
    for name in pipeline.config.gate.require:
        statuses = {manifest.progress.status for manifest in facts.scope.of_backend(name)}
        if facts.scope.full and statuses == {SessionStatus.UNSUPPORTED}:
            yield incomplete(FindingKind.NOTHING_RAN, f"{name} is required, and supports none of its dtypes here")


def absent_backends(facts: Facts) -> Iterator[Finding]:
    """Report a backend that the host or the build lacks. That blocks if the backend was expected."""
    scope = facts.scope
    for manifest in _with_status(facts, SessionStatus.ABSENT, SessionStatus.NOT_BUILT):
        yield _absent_session(facts, manifest)
    if not scope.full:
        return
    expected = {session.backend for session in scope.expected}
    for name in facts.pipeline.config.backends:
        if name not in expected and not scope.of_backend(name):
            looked_for = scope.plan.absent.get(name) if scope.plan else None
            yield advisory(FindingKind.ABSENT, f"{name} is absent: {looked_for or 'it is optional and has no results'}")


def idle_sessions(facts: Facts) -> Iterator[Finding]:
    """Block on a session that executed no test in all its shards, and on a suite that hides behind another's tests."""
    executed_suites: dict[str, set[str]] = defaultdict(set)
    for session in facts.sessions:
        executed_suites[session.name] |= session.executed_suites
    already_incomplete = {finding.session for finding in facts.findings if finding.blocking}
    already_incomplete.update(facts.scope.missing_shards)
    for manifest in _with_status(facts, SessionStatus.FINISHED):
        spec = manifest.spec
        name = spec.session
        if name in already_incomplete:
            continue
        if facts.totals.executed and is_left_out_by_ops(facts.pipeline, manifest):
            yield advisory(FindingKind.EXCLUDED, f"{name} has nothing to run: `ops` leaves it no claimed cell")
        elif not executed_suites[name]:
            if not spec.selection or any(job.tests for job in manifest.jobs):
                message = f"{name} executed no test; check the backend's `ops` and `dtypes`, and the suites"
                yield incomplete(FindingKind.NOTHING_RAN, message, name)
        elif not spec.selection and not spec.rehearsal:
            for suite in facts.pipeline.sessions[name].suites:
                if facts.pipeline.suite(suite).has_test_files and suite not in executed_suites[name]:
                    fix = "correct its `select`, or see why its tests skip"
                    yield incomplete(
                        FindingKind.NOTHING_RAN, f"the suite {suite} executed no test in {name}; {fix}", name
                    )


def is_left_out_by_ops(pipeline: Pipeline, manifest: Manifest) -> bool:
    """Return whether `ops` leaves a session no claimed cell, and leaves its backend some in another dtype."""
    spec = manifest.spec
    config = pipeline.backend(spec.backend)
    if "*" in config.ops or not spec.dtype or spec.selection or manifest.jobs:
        return False
    if pipeline.requires_dtype(pipeline.sessions[spec.session]):
        return False
    dtypes = {dtype for op, claimed in manifest.platform.claims.items() if matches(op, config.ops) for dtype in claimed}
    return spec.dtype not in dtypes and not dtypes.isdisjoint(config.dtypes)


def nothing_executed(facts: Facts) -> Iterator[Finding]:
    """Block on a run without an executed test, unless the change or the shard left it nothing to do."""
    scope = facts.scope
    if _change_affects_nothing(facts):
        yield advisory(FindingKind.UNAFFECTED, "the change selects no test that was asked for, so nothing ran")
    elif scope.missing_shards and not scope.needs_every_shard and not any(each.jobs for each in scope.manifests):
        yield advisory(FindingKind.EMPTY_SHARD, "the other shards have all the jobs")
    elif not facts.totals.executed and verdict_of(facts.findings) is Verdict.PASS:
        yield incomplete(FindingKind.NOTHING_RAN, "no test was executed")


def _with_status(facts: Facts, *statuses: SessionStatus) -> list[Manifest]:
    return [manifest for manifest in facts.scope.manifests if manifest.progress.status in statuses]


def _absent_session(facts: Facts, manifest: Manifest) -> Finding:
    scope = facts.scope
    session = facts.pipeline.sessions[manifest.spec.session]
    message = f"{session.backend} is absent: {manifest.progress.reason}"
    if not scope.full and session.dtype:
        message += "; --rehearse tries its cases on this CPU"
    # A plan is made from the devices alone, so a build that leaves an optional backend out has not vanished.
    is_not_built = manifest.progress.status is SessionStatus.NOT_BUILT
    may_be_left_out = scope.full and is_not_built and not facts.pipeline.requires(session)
    if session in scope.expected and not may_be_left_out:
        return incomplete(FindingKind.ABSENT, message)
    return advisory(FindingKind.ABSENT, message)


def _change_affects_nothing(facts: Facts) -> bool:
    scope = facts.scope
    if scope.change is None:
        return False
    if scope.plan and not scope.manifests:
        return scope.change.nothing
    return all(map(_is_unaffected, scope.manifests))


def _is_unaffected(manifest: Manifest) -> bool:
    """Return whether the change left a session out, or touches only the CPU's kernels, which no test of it enters."""
    spec = manifest.spec
    backends = {cell.backend for cell in spec.selection.cells}
    if manifest.progress.status is SessionStatus.FINISHED and backends and spec.backend not in backends:
        return not manifest.jobs
    return manifest.progress.status is SessionStatus.UNAFFECTED
