"""Fills in a session's manifest as far as can be done without running a test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opgate.model import Device, DType, FindingKind, Job, Status, UsageError, matches
from opgate.model.protocol import Listed
from opgate.model.trace import Demand
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.pipeline.schema import Variant
from opgate.plan.selection import keep, narrow, with_claimed_cells
from opgate.results.manifest import Manifest, Platform, Progress, Remark, SessionSpec, SessionStatus
from opgate.run.backend.claims import Claims, declared_claims, require_claimed, with_entries
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.jobs.context import SuiteInSession
from opgate.run.resuming.fingerprint import fingerprint
from opgate.run.workers.process import UnfitError


def not_started(spec: SessionSpec, status: SessionStatus, reason: str = "") -> Manifest:
    """Return the manifest of a session that cannot start."""
    return Manifest(spec, progress=Progress(status=status, reason=reason))


def plan_session(runtime: BackendRuntime, spec: SessionSpec) -> Manifest:
    """Return the session's platform and jobs, or the reason why the session cannot start."""
    detection = runtime.hardware.detection
    if detection.status is not Status.USABLE:
        return not_started(spec, SessionStatus(detection.status.value), detection.reason)
    session = runtime.pipeline.sessions[spec.session]
    try:
        platform = Platform(
            build=runtime.described.build,
            devices=detection.devices,
            declared=bool(runtime.config.claims) or runtime.config.own_ops is not None,
            no_witness=runtime.no_witness,
            corruptions=() if runtime.no_witness else runtime.described.corruptions,
            implementations=runtime.described.implementations,
            lacking=tuple(op for op in runtime.described.lacking if op not in runtime.custom_ops),
        )
        unsupported = _unsupported(detection.devices, session)
        if unsupported:
            platform = _with_claims(runtime, platform, _needed_ops(runtime, spec, []))
            return replace(not_started(spec, SessionStatus.UNSUPPORTED, unsupported), platform=platform)
        listed = _list_jobs(runtime, spec, session.suites)
        require_claimed(runtime.pipeline, runtime.name, runtime.name, runtime.config.ops, runtime.ops)
        variant_jobs, variant_remarks = _variants(runtime, session, listed.jobs)
        jobs = listed.jobs + variant_jobs
        left_out = listed.left_out + _variants(runtime, session, listed.left_out)[0]
        workloads: dict[str, list[Demand]] = {}
        incomplete_workloads = []
        for name in session.suites:
            suite = runtime.pipeline.suite(name)
            context = SuiteInSession(runtime, spec, name)
            workloads |= suite.workloads(context)
            incomplete_workloads += suite.incomplete_workloads(context)
        needed = _needed_ops(runtime, spec, jobs + left_out)
        for demands in workloads.values():
            needed.update(demand.op for demand in demands)
        platform = _with_claims(runtime, platform, needed)
    except UnfitError as error:
        if runtime.pipeline.check:  # the device has answered before, and only samples and references have run since
            cause = str(error).partition(": ")[0]
            raise UsageError(f"{cause} while it made the samples and their references; correct those") from None
        status = SessionStatus.NOT_BUILT if error.may_lack else SessionStatus.UNUSABLE
        return not_started(spec, status, str(error))

    excluded = {}
    for op, reason in listed.uncheckable.items():
        if op in runtime.ops and matches(op, runtime.config.ops):
            excluded[op] = reason
    spec = replace(spec, selection=with_claimed_cells(spec.selection, platform.claims))
    selected = _selected(runtime.pipeline, _claimed_jobs(runtime, platform.claims, jobs), spec)
    would_run = _selected(runtime.pipeline, _claimed_jobs(runtime, platform.claims, left_out), spec)
    count = sum(len(job.tests) for job in would_run)
    platform = replace(
        platform,
        excluded=excluded,
        left_out=count,
        workloads=workloads,
        incomplete_workloads=tuple(incomplete_workloads),
        entries=tuple(listed.own_entries),
        own_gradients=tuple(runtime.own_ops.with_gradient) if runtime.own_ops else (),
        unread_modules=runtime.unread_modules,
    )
    remarks = (*variant_remarks, *_unclaimed_custom_ops(runtime))
    manifest = Manifest(spec, platform, Progress(remarks=remarks), selected)
    if runtime.pipeline.check:  # it is never resumed, so no folder need be walked
        return manifest
    return replace(manifest, fingerprint=fingerprint(runtime, _inputs(runtime, spec, listed.jobs)))


def plan_rehearsal(cpu: BackendRuntime, spec: SessionSpec) -> Manifest:
    """Return the session's cases for the host's CPU. Nothing is known of the backend but what the pipeline says."""
    pipeline = cpu.pipeline
    claims = declared_claims(pipeline, spec.backend)
    suites = [name for name in pipeline.sessions[spec.session].suites if pipeline.suite(name).can_rehearse]
    try:
        jobs = _list_jobs(cpu, spec, suites).jobs
        build = cpu.described.build
    except UnfitError as error:
        return not_started(spec, SessionStatus.UNUSABLE, str(error))
    jobs = keep(jobs, lambda aim: matches(aim.op, pipeline.backend(spec.backend).ops))
    if claims is not None:
        claimed = with_entries(claims, cpu.described.entries)
        jobs = keep(jobs, lambda aim: spec.dtype in claimed.get(aim.op, ()))
    ops = []
    for job in jobs:
        ops += [aim.op for aim in job.tests.values() if aim]
    platform = Platform(build=build, claims=dict.fromkeys(ops, ()))
    selected = _selected(pipeline, jobs, spec)
    return Manifest(spec, platform, jobs=selected, fingerprint=fingerprint(cpu, _inputs(cpu, spec, jobs)))


def _unclaimed_custom_ops(runtime: BackendRuntime) -> list[Remark]:
    """Name the loaded custom ops that a claims file leaves out, or the project's ops that `own_ops` leaves out."""
    if runtime.own_ops:
        # Paddle's custom ops have no namespace that would tell a library's from one in generated code.
        loaded = [op for op in runtime.custom_ops if "::" not in op]
        left_out = ", ".join(sorted({*runtime.own_ops.left_out, *loaded}.difference(runtime.ops)))
        message = f"the `own_ops` of {runtime.name} exclude these custom ops: {left_out}; to prove one, name it there"
        return [Remark(FindingKind.EXCLUDED, message)] if left_out else []
    ops = sorted(op for op in runtime.custom_ops.difference(runtime.ops) if matches(op, runtime.config.ops))
    if not ops or not runtime.config.claims:
        return []
    message = f"{runtime.name} has custom ops that do not count: {', '.join(ops)}; add them to its claims file"
    return [Remark(FindingKind.UNCLAIMED_OP, message)]


def _needed_ops(runtime: BackendRuntime, spec: SessionSpec, jobs: list[Job]) -> set[str]:
    """Return the ops of which a session can test or judge a cell."""
    ops = {op for op in runtime.ops if matches(op, runtime.config.ops)}
    selection = spec.selection
    # A change may add or lose any claim, and a baseline tells of existing tests only while the claims are the same.
    if spec.change or (selection.by_baseline and any(job.open for job in jobs)):
        return ops
    if selection.ops:
        ops = {op for op in ops if matches(op, selection.ops)}
    if selection.tests:
        selected = _selected(runtime.pipeline, jobs, spec)
        if not any(job.open for job in selected):
            ops &= {aim.op for job in selected for aim in job.tests.values() if aim}
    return ops


def _with_claims(runtime: BackendRuntime, platform: Platform, needed: set[str]) -> Platform:
    """Return a platform with its claims. They follow from what is `needed`, and not from what other runs probed."""
    known = runtime.dtypes_of(needed)
    return replace(
        platform,
        claims={op: dtypes for op, dtypes in known.items() if dtypes},
        refused=_refused(runtime, known) if runtime.is_probed else {},
        unprobed=tuple(op for op in runtime.ops if op not in known),
    )


def _refused(runtime: BackendRuntime, probed: Claims) -> dict[str, tuple[DType, ...]]:
    """Return the pipeline's dtypes that each op does not claim."""
    refused = {}
    registered = set(runtime.described.registered)  # the others are claimed by their entries, with no trial
    for op, accepted in probed.items():
        dtypes = tuple(dtype for dtype in runtime.config.dtypes if dtype not in accepted)
        if dtypes and op in registered:
            refused[op] = dtypes
    return refused


def _list_jobs(runtime: BackendRuntime, spec: SessionSpec, suites: Sequence[str]) -> Listed:
    together = Listed([])
    for name in suites:
        context = SuiteInSession(runtime, spec, name)
        listed = context.suite.list_jobs(context)
        together.jobs.extend(listed.jobs)
        together.left_out.extend(listed.left_out)
        together.uncheckable.update(listed.uncheckable)
        together.own_entries.extend(listed.own_entries)
    return together


def _inputs(runtime: BackendRuntime, spec: SessionSpec, jobs: Sequence[Job]) -> Iterator[Path]:
    """Yield the files and folders that decide the results of some jobs."""
    for name in dict.fromkeys(job.suite for job in jobs):
        context = SuiteInSession(runtime, spec, name)
        yield from context.suite.inputs(context, [job for job in jobs if job.suite == name])
        if context.suite.needs_framework or runtime.needs_framework or runtime.config.python or spec.python:
            yield from context.installed()


def _claimed_jobs(runtime: BackendRuntime, claims: Claims, jobs: list[Job]) -> list[Job]:
    """Return the jobs without the tests that aim at a cell which the backend does not claim."""
    if runtime.ops or runtime.described.claims is not None or runtime.config.own_ops is not None:
        claimed = runtime.cells_in(claims)
        return keep(jobs, lambda aim: aim in claimed)
    return keep(jobs, lambda aim: matches(aim.op, runtime.config.ops))


def _selected(pipeline: Pipeline, jobs: list[Job], spec: SessionSpec) -> tuple[Job, ...]:
    return narrow(jobs, spec.selection, lambda job: pipeline.suite(job.suite).may_aim(job, pipeline.folders))


def _unsupported(devices: Sequence[Device], session: Session) -> str | None:
    """Return why the devices cannot run the session's dtype, or None if they can."""
    for device in devices:
        if session.dtype and session.dtype not in device.dtypes:
            return f"{device.model} ({device.arch}) has no {session.dtype}"
    return None


def _variants(runtime: BackendRuntime, session: Session, jobs: list[Job]) -> tuple[list[Job], list[Remark]]:
    """Return the jobs of the backend's variants, and a remark for each variant that the session must leave out."""
    variant_jobs: list[Job] = []
    remarks = []
    for name, variant in runtime.config.variants.items():
        require_claimed(runtime.pipeline, runtime.name, f"the variant {name}", variant.ops, runtime.ops)
        if variant.dtypes and session.dtype and session.dtype not in variant.dtypes:
            continue
        # A cap on the instruction set may take a dtype away.
        reason = _unsupported(runtime.hardware.devices_under(name), session)
        if reason:
            remarks.append(Remark(FindingKind.UNSUPPORTED, f"{session.name} leaves out the variant {name}: {reason}"))
        else:
            variant_jobs += _under_variant(jobs, name, variant)
    return variant_jobs, remarks


def _under_variant(jobs: list[Job], name: str, variant: Variant) -> Iterator[Job]:
    if variant.ops:
        jobs = keep([job for job in jobs if not job.open], lambda aim: matches(aim.op, variant.ops))
    for job in jobs:
        yield replace(job, variant=name, tests={f"{test}@{name}": aim for test, aim in job.tests.items()})
