"""Fills in a session's manifest as far as can be done without running a test."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opgate.claims.declared import load_claims
from opgate.model import Device, Job, Status, UsageError, matches, unknown
from opgate.pipeline.pipeline import Session
from opgate.pipeline.schema import CatalogSuite, PytestSuite
from opgate.plan.files import suite_files, suite_folders, working_folder
from opgate.plan.selection import keep, narrow
from opgate.results.manifest import Manifest, Progress
from opgate.run import events
from opgate.run.bench import Bench
from opgate.run.worker import UnfitError


def catalog_request(bench: Bench, manifest: Manifest, name: str, suite: CatalogSuite) -> dict[str, Any]:
    """What a worker must know of a catalog suite, to list its jobs or to run one."""
    return {
        "suite": name,
        "framework": bench.pipeline.config.framework,
        "dtype": manifest.dtype,
        "modules": [str(bench.pipeline.resolve(each)) for each in suite.modules],
        "edges": suite.samples == "all",
        "rehearse": manifest.rehearsal,
    }


def plan_session(bench: Bench, session: Session, blank: Manifest) -> Manifest:
    found = bench.detection
    if found.status is not Status.USABLE:
        return replace(blank, status=Progress(found.status.value), reason=found.reason)
    try:
        known = replace(
            blank,
            build=bench.described.build,
            devices=found.devices,
            claims=bench.claims,
            declared=bool(bench.config.claims),
            no_witness=bench.described.no_witness,
        )
        if reason := _lacks(found.devices, session):
            return replace(known, status=Progress.UNSUPPORTED, reason=reason)
        jobs, uncheckable, own = _list(bench, session, blank)
    except UnfitError as error:
        return replace(blank, status=Progress.NOT_BUILT if error.may_lack else Progress.UNUSABLE, reason=str(error))
    if bench.claims or bench.described.claims is not None:
        jobs = keep(jobs, bench.claimed.__contains__)
    else:
        jobs = keep(jobs, lambda aim: matches(aim.op, bench.config.ops))
    remarks = list(_idle_entries(bench, own))
    jobs = [*jobs, *_variants(bench, session, jobs, remarks)]
    excluded = {op: why for op, why in uncheckable.items() if op in bench.claims and matches(op, bench.config.ops)}
    return replace(known, jobs=_selected(bench, jobs, blank), remarks=tuple(remarks), excluded=excluded)


def plan_rehearsal(host: Bench, session: Session, blank: Manifest) -> Manifest:
    """The session's catalog cases, for the host's CPU. Nothing is known of the backend but what the pipeline says."""
    pipeline, config = host.pipeline, host.pipeline.backend(session.backend)
    claims = load_claims(pipeline.resolve(config.claims)) if config.claims else None
    try:
        jobs = keep(_list(host, session, blank)[0], lambda aim: matches(aim.op, config.ops))
        known = replace(blank, build=host.described.build)
    except UnfitError as error:
        return replace(blank, status=Progress.UNUSABLE, reason=str(error))
    jobs = keep(jobs, lambda aim: claims is None or session.dtype in claims.get(aim.op, ()))
    ops = {aim.op: () for job in jobs for aim in job.tests.values() if aim}
    return replace(known, claims=dict(ops), jobs=_selected(host, jobs, blank))


def _list(
    bench: Bench, session: Session, manifest: Manifest
) -> tuple[list[Job], dict[str, str], dict[str, str | None]]:
    """The jobs, the ops that the catalog says have nothing to check, and the kernels of the pipeline's own entries."""
    jobs: list[Job] = []
    uncheckable: dict[str, str] = {}
    own: dict[str, str | None] = {}
    for name in session.suites:
        suite = bench.pipeline.suite(name)
        if isinstance(suite, CatalogSuite):
            request = {"task": "list", **catalog_request(bench, manifest, name, suite)}
            listed = bench.ask(request, events.Listed, name)
            jobs += listed.jobs
            uncheckable |= listed.uncheckable
            own |= listed.own
        elif manifest.rehearsal:
            continue
        elif isinstance(suite, PytestSuite):
            request = {"task": "file_names", "paths": suite_folders(bench.pipeline, suite), "args": suite.args}
            names = bench.ask(request, events.FileNames, name).globs
            jobs += [Job(name, file, {}, open=True) for file in suite_files(bench.pipeline, name, suite, names)]
        else:
            working_folder(bench.pipeline, suite)
            jobs.append(Job(name, "", {}, open=True))
    return jobs, uncheckable, own


def _idle_entries(bench: Bench, own: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
    for name, kernel in own.items():
        if kernel is None:
            yield "unused_entry", f"the entry {name} does not run: it has no binding for this framework"
        elif bench.claims and kernel not in bench.claims:
            hint = unknown("kernel", kernel, bench.claims)
            yield "unused_entry", f"the entry {name} does not run on {bench.name}: {hint}"


def _selected(bench: Bench, jobs: list[Job], manifest: Manifest) -> tuple[Job, ...]:
    def has_aims(job: Job) -> bool:
        # Reading a file is far quicker than collecting it.
        return bool(job.target) and b"kernel(" in bench.pipeline.locate(job.target).read_bytes()

    return narrow(jobs, manifest.selection, has_aims)


def _lacks(devices: Sequence[Device], session: Session) -> str | None:
    lacking = (device for device in devices if session.dtype and session.dtype not in device.dtypes)
    return next((f"{device.model} ({device.arch}) has no {session.dtype}" for device in lacking), None)


def _variants(bench: Bench, session: Session, jobs: list[Job], remarks: list[tuple[str, str]]) -> Iterator[Job]:
    for name, variant in bench.config.variants.items():
        for pattern in variant.ops:
            if bench.claims and not any(matches(op, [pattern]) for op in bench.claims):
                hint = unknown("op", pattern, bench.claims)
                raise UsageError(f"{bench.pipeline.path}: `ops` of the variant {name} matches no claim: {hint}")
        if variant.dtypes and session.dtype and session.dtype not in variant.dtypes:
            continue
        # A cap on the instruction set may take a dtype away.
        if reason := _lacks(bench.devices_under(name), session):
            remarks.append(("unsupported", f"{session.name} leaves out the variant {name}: {reason}"))
            continue
        for job in keep(jobs, lambda aim: not variant.ops or matches(aim.op, variant.ops)):  # noqa: B023
            if not (job.open and variant.ops):
                yield replace(job, variant=name, tests={f"{test}@{name}": aim for test, aim in job.tests.items()})
