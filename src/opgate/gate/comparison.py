"""What a change did: the rules that hold a judgement against a baseline, or against what --changed found."""

from collections.abc import Collection, Iterator, Sequence

from opgate.gate.excuses import Excuses
from opgate.gate.verdict import Finding, Judgement, State, advisory
from opgate.model import Cell, Device, matches
from opgate.model.tolerances import loosened
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import Evidence
from opgate.results.manifest import Change, Manifest

BAD = (State.FAILED, State.FALLBACK)


def _arches(devices: Collection[Device]) -> str:
    return ", ".join(sorted({each.arch for each in devices}))


def excusable(baseline: Judgement, found: Sequence[Manifest]) -> dict[str, set[str]]:
    """The failures that were already there. Those of another generation of cards excuse nothing."""
    others = {
        each.backend
        for each in found
        if each.devices and each.backend in baseline.backends
        if _arches(each.devices) != _arches(baseline.backends[each.backend].devices)
    }
    return {backend: set(tests) for backend, tests in baseline.failures.items() if backend not in others}


def against_change(
    now: Judgement, change: Change, pipeline: Pipeline, found: Sequence[Manifest], excuses: Excuses
) -> Iterator[Finding]:
    for each in change.drift:
        if not each.blocking:
            yield advisory(each.kind, each.message)
        else:
            cell = Cell(each.backend, each.op or "", each.dtype or pipeline.backend(each.backend).dtypes[0])
            yield excuses.objection(each.kind, each.message, now, cell)
    yield from _unproven(now, set(change.added), pipeline, excuses)
    for cell in change.added:
        if not _excluded(cell, pipeline) and any(_should_claim(each, cell) for each in found):
            message = f"{cell} is a new claim, and the build that was tested lacks it; test a build of this change"
            yield excuses.objection("unproven_claim", message, now, cell)


def _excluded(cell: Cell, pipeline: Pipeline) -> bool:
    config = pipeline.backend(cell.backend)
    return cell.dtype not in config.dtypes or not matches(cell.op, config.ops)


def _should_claim(manifest: Manifest, cell: Cell) -> bool:
    """Whether the session is the cell's, and its build does not have the cell."""
    asked = manifest.backend == cell.backend and manifest.dtype in (None, cell.dtype)
    asked &= matches(cell.op, manifest.selection.ops or ["*"])
    return asked and bool(manifest.claims) and cell.dtype not in manifest.claims.get(cell.op, ())


def against_baseline(
    now: Judgement, before: Judgement, pipeline: Pipeline | None, found: Sequence[Manifest], excuses: Excuses
) -> Iterator[Finding]:
    yield from _loosened(now, before, excuses)
    if pipeline is None:
        return
    yield from _differences(now, before)
    states = {Cell(each.backend, each.op, each.dtype): each for each in now.cells}
    known = {name for name, report in now.backends.items() if report.claims and name in before.backends}
    known = {name for name in known if before.backends[name].claims}
    added = {
        Cell(name, op, dtype)
        for name in known
        for op, dtypes in now.backends[name].claims.items()
        for dtype in dtypes
        if dtype not in before.backends[name].claims.get(op, ())
    }
    yield from _unproven(now, added, pipeline, excuses)
    for was in before.cells:
        cell = Cell(was.backend, was.op, was.dtype)
        if was.state is State.UNSUPPORTED or not (was.backend in known or was.backend not in pipeline.config.backends):
            continue
        if why := _dropped(cell, now, pipeline):
            yield excuses.objection("lost_claim", f"{cell} {why}", now, cell)
            continue
        state = states[cell].state if cell in states else State.UNTESTED
        if was.state in BAD and state is State.PROVEN and _rerun(cell, was.tests, found):
            yield Finding("fixed", False, f"{cell} was {was.state}, and is proven", cell=str(cell))
        lost = state in (*BAD, State.REACHED, State.UNTESTED) and not (cell in states and states[cell].waived)
        if (
            was.state is State.PROVEN
            and lost
            and (state in BAD or now.scope == "full" or _rerun(cell, was.tests, found))
        ):
            yield excuses.objection("lost_proof", f"{cell} was proven by {was.tests[0]}, and is {state}", now, cell)


def _dropped(cell: Cell, now: Judgement, pipeline: Pipeline) -> str | None:
    if cell.backend not in pipeline.config.backends:
        return "is of a backend that the pipeline has dropped" if now.scope == "full" else None
    if cell.dtype not in now.backends[cell.backend].claims.get(cell.op, ()):
        return "is claimed in the baseline, and not now"
    if _excluded(cell, pipeline):
        return "counts in the baseline, and the pipeline's `ops` or `dtypes` now exclude it"
    return None


def _rerun(cell: Cell, tests: Sequence[str], found: Sequence[Manifest]) -> bool:
    """Whether a partial run holds all that gave the cell its state in the baseline."""

    def covers(manifest: Manifest, test: str) -> bool:
        selection = manifest.selection
        if manifest.backend != cell.backend or manifest.dtype not in (None, cell.dtype) or selection.tests:
            return False
        own = (job for job in manifest.jobs if job.suite == test.partition("::")[0])
        if not selection or cell in selection.cells:
            return any(own)
        by_op = bool(selection.ops) and matches(cell.op, selection.ops)
        return any(test.startswith(f"{job.stand_in}::") and not selection.ops if job.open else by_op for job in own)

    return all(any(covers(manifest, test) for manifest in found) for test in tests)


def _unproven(now: Judgement, added: Collection[Cell], pipeline: Pipeline, excuses: Excuses) -> Iterator[Finding]:
    enough = {State.PROVEN, State.UNSUPPORTED, State.NOT_RUN}  # a missing result has a finding of its own
    enough |= {State.REACHED} if pipeline.config.gate.evidence is Evidence.REACHED else set()
    for each in now.cells:
        if (cell := Cell(each.backend, each.op, each.dtype)) in added and each.state not in enough:
            yield excuses.objection("unproven_claim", f"{cell} is a new claim, and is {each.state}", now, cell)
        elif cell in added and each.state is State.PROVEN:
            yield Finding("new_proof", False, f"{cell} is a new claim, and is proven", cell=str(cell))
    for cell in sorted(added):
        if _excluded(cell, pipeline):
            yield advisory("excluded_claim", f"{cell} is a new claim that the pipeline's `ops` or `dtypes` exclude")


def _loosened(now: Judgement, before: Judgement, excuses: Excuses) -> Iterator[Finding]:
    for subject, quantities in now.tolerances.items():
        old = before.tolerances.get(subject, {})
        grown = [(key, loosened(old[key], text)) for key, text in quantities.items() if old.get(key, text) != text]
        if words := [f"{key} went from {pair[0]:g} to {pair[1]:g}" for key, pair in grown if pair]:
            backend, _, test = subject.partition(" ")
            cell = None if test else Cell.parse(subject)
            message = f"{test or subject}: {', and '.join(words)}"
            yield excuses.objection("loosened_tolerance", message, now, cell, test, cell.backend if cell else backend)


def _differences(now: Judgement, before: Judgement) -> Iterator[Finding]:
    if now.origin and before.origin and now.origin.pipeline != before.origin.pipeline:
        yield advisory("other_baseline", "the baseline is from another pipeline")
    for name, report in now.backends.items():
        old = before.backends.get(name)
        if report.build and (old is None or old.build is None):
            yield advisory("other_baseline", f"the baseline has no results of {name}, so all of its failures are new")
        elif report.build and old and _arches(old.devices) != _arches(report.devices):
            devices = f"{_arches(old.devices)}, not {_arches(report.devices)}"
            yield advisory(
                "other_baseline", f"the baseline of {name} is from another device ({devices}), so it excuses nothing"
            )
