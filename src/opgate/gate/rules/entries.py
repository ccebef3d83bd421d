"""An entry always runs: the rules about the entries of a user's own op modules.

An entry must run in each dtype that its `dtypes=` names, and a `function` in each default dtype too. A claims file, or
a refusal in a trial call, can narrow only the default dtypes of a registered op.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from opgate.gate.facts import Facts
from opgate.gate.verdict import Finding, advisory
from opgate.model import Cell, FailureKind, FindingKind, Outcome, Result, matches, unknown
from opgate.model.custom_ops import may_be_unloaded, unknown_op
from opgate.model.failure import split_kind
from opgate.model.own_entry import Bound, OwnEntry
from opgate.model.patterns import is_glob
from opgate.pipeline.pipeline import Session
from opgate.results.manifest import Manifest
from opgate.results.packed import unpack


class _Weight(Enum):
    """What it means that an entry does not run in one session."""

    MEANT = auto()
    """The pipeline or the entry asks for that."""
    UNLESS_ELSEWHERE = auto()
    """It fails the run, unless the entry may run in another session."""
    FAILS = auto()
    FAILS_ANY_CHANGE = auto()
    """It also fails a run that a change has narrowed, because a claimed cell can have no case."""


@dataclass(frozen=True)
class _Obstacle:
    weight: _Weight
    reason: str


@dataclass(frozen=True)
class _Chance:
    """A session in which an entry could run."""

    entry: OwnEntry
    cell: Cell
    is_judged: bool
    """The gate has the session's results."""
    obstacle: _Obstacle | None
    """None if the entry ran, or if the gate cannot tell."""


def entries_that_do_not_run(facts: Facts) -> Iterator[Finding]:
    """Fail on an entry that does not run, or not in a dtype that it declares. Note one that is left out on purpose."""
    said = set()
    for listings in _listings(facts).values():
        for finding in _judge_entry(facts, listings):
            if (finding.message, finding.blocking) not in said:  # many reasons hold for every dtype
                said.add((finding.message, finding.blocking))
                yield finding


def dtypes_to_narrow(facts: Facts) -> Iterator[Finding]:
    """Say how to narrow an entry's dtypes, where its kernel passes no case in one of them and raises."""
    for listings in _listings(facts).values():
        for manifest, entry in listings:
            spec = manifest.spec
            if not entry.tests or not spec.dtype or entry.is_gradient:
                continue
            cell = Cell(spec.backend, entry.kernel, spec.dtype)
            report = facts.cells.get(cell)
            others = [facts.cells.get(cell._replace(dtype=dtype)) for dtype in entry.dtypes if dtype != spec.dtype]
            if all(other and not other.cases.passed for other in others):  # then the dtype is not the cause
                continue
            signatures = facts.outcomes.signatures.get(spec.session, {}).get(entry.tests[0], ())
            has_raised = any(split_kind(signature)[0] is FailureKind.ERROR for signature in signatures)
            if report and has_raised and not report.cases.passed and not report.waived:
                message = f"if {entry.name} is not meant to take {spec.dtype}, leave that out of its entry's `dtypes=`"
                yield Finding(FindingKind.ENTRY_DTYPE, False, message, cell=str(cell))


def _listings(facts: Facts) -> dict[tuple[str, str], list[tuple[Manifest, OwnEntry]]]:
    """Return each entry as the sessions have listed it."""
    listings = defaultdict(list)
    for manifest in facts.scope.manifests:
        for entry in manifest.platform.entries:
            listings[entry.suite, entry.place].append((manifest, entry))
    return listings


def _judge_entry(facts: Facts, listings: Sequence[tuple[Manifest, OwnEntry]]) -> Iterator[Finding]:
    manifest, entry = listings[0]
    is_asked_for = all(_is_selected(*listing) for listing in listings)
    chances = list(_chances(facts, listings))

    def finding(reason: str, cell: Cell, fails: bool, is_asked_for: bool = is_asked_for) -> Finding:
        message = f"the entry {entry.name} does not run {reason}"
        if fails and is_asked_for:
            return facts.waivable(FindingKind.UNUSED_ENTRY, message, cell)
        return advisory(FindingKind.UNUSED_ENTRY, message)

    check = facts.pipeline.check
    if check and entry.kernel not in check.ops:
        return
    left_out = [dtype for dtype in entry.dtypes if all(chance.cell.dtype != dtype for chance in chances)]
    if left_out and (entry.names_dtypes or not chances) and not (entry.is_gradient or check):
        reason = f"in {', '.join(left_out)}: no backend has that among its `dtypes` and on its device"
        yield finding(reason, Cell(manifest.spec.backend, entry.kernel, left_out[0]), fails=not chances)

    may_run = [chance.cell for chance in chances if chance.obstacle is None]
    for chance in chances:
        if chance.obstacle is None or not chance.is_judged:
            continue
        if chance.entry.is_gradient and chance.entry.bound is Bound.MISSING:
            continue  # its forward op has the finding
        weight = chance.obstacle.weight
        if weight is _Weight.FAILS_ANY_CHANGE:
            is_named = not any(_is_filtered_out(*listing) for listing in listings)
            yield finding(chance.obstacle.reason, chance.cell, fails=True, is_asked_for=is_named)
            continue
        elsewhere = [cell for cell in may_run if cell.dtype == chance.cell.dtype or not entry.needs_each_dtype]
        if not chance.entry.is_own_op and any(cell.backend == chance.cell.backend for cell in elsewhere):
            continue  # a stock kernel need not have each of the default dtypes
        fails = weight is _Weight.FAILS or (weight is _Weight.UNLESS_ELSEWHERE and not elsewhere)
        yield finding(chance.obstacle.reason, chance.cell, fails)


def _is_selected(manifest: Manifest, entry: OwnEntry) -> bool:
    selection = manifest.spec.selection
    return not (selection.cells or selection.jobs or _is_filtered_out(manifest, entry))


def _is_filtered_out(manifest: Manifest, entry: OwnEntry) -> bool:
    selection = manifest.spec.selection
    return bool(selection.tests) or not matches(entry.kernel, selection.ops or ["*"])


def _chances(facts: Facts, listings: Sequence[tuple[Manifest, OwnEntry]]) -> Iterator[_Chance]:
    """Yield each session of the pipeline that has the entry's suite and one of its dtypes, on a device that has it."""
    by_session = {manifest.spec.session: (manifest, entry) for manifest, entry in listings}
    by_backend = {manifest.spec.backend: (manifest, entry) for manifest, entry in listings}
    first = listings[0][1]
    for session in facts.pipeline.sessions.values():
        if first.suite not in session.suites or not session.dtype or session.dtype not in first.dtypes:
            continue
        if session.backend not in by_backend:
            yield _Chance(first, Cell(session.backend, first.kernel, session.dtype), False, None)
            continue
        manifest, entry = by_session.get(session.name) or by_backend[session.backend]
        if any(session.dtype not in device.dtypes for device in manifest.platform.devices):
            continue
        cell = Cell(session.backend, entry.kernel, session.dtype)
        is_judged = session.name in by_session
        obstacle = _not_planned(facts, entry, cell)
        if is_judged and not obstacle and _is_selected(manifest, entry):
            obstacle = _not_executed(facts, entry, cell, session, manifest)
        yield _Chance(entry, cell, is_judged, obstacle)


def _not_planned(facts: Facts, entry: OwnEntry, cell: Cell) -> _Obstacle | None:
    config = facts.pipeline.backend(cell.backend)
    report = facts.backends[cell.backend]
    where = f"on {cell.backend}"
    platform_ops = {op for manifest in facts.scope.of_backend(cell.backend) for op in manifest.platform.ops}
    if not matches(entry.kernel, config.ops):
        is_stock = entry.bound is Bound.NEWER or (entry.bound is Bound.OTHER and entry.kernel in platform_ops)
        may_be_accident = matches(entry.name, config.ops) or (not is_stock and any(map(is_glob, config.ops)))
        if entry.is_gradient or not may_be_accident:
            return _Obstacle(_Weight.MEANT, f"{where}: `ops` leaves out {entry.kernel}")
        return _Obstacle(_Weight.UNLESS_ELSEWHERE, f"{where}: nothing in `ops` matches {entry.kernel}; add that name")
    if entry.bound is Bound.NEWER:
        return _Obstacle(_Weight.MEANT, f"{where}: it is for a later release of the framework")
    if entry.bound is Bound.NOTHING:
        framework = facts.pipeline.config.framework
        return _Obstacle(
            _Weight.FAILS, f"at all: it has no binding for {framework}; give it `{framework}=` or `function=`"
        )
    if entry.is_gradient and not config.gradients:
        return _Obstacle(_Weight.MEANT, f"{where}, which has `gradients: false`")
    if entry.bound is Bound.MISSING and entry.kernel in platform_ops:
        problem = _unknown_op(facts, entry, platform_ops - {entry.kernel})
        return _Obstacle(_Weight.FAILS_ANY_CHANGE, f"{where}: {problem}")
    if not platform_ops or entry.kernel in report.unprobed or cell.dtype in report.claims.get(entry.kernel, ()):
        return None
    if entry.kernel not in platform_ops:
        where += ", by its claims file" if config.claims else ""
        problem = unknown("kernel", entry.kernel, platform_ops)
        may_be_custom = not config.claims and may_be_unloaded(
            entry.kernel, platform_ops, facts.pipeline.config.framework
        )
        if entry.bound is Bound.MISSING or may_be_custom:
            problem = _unknown_op(facts, entry, platform_ops)
        return _Obstacle(_Weight.UNLESS_ELSEWHERE, f"{where}: {problem}")
    return _Obstacle(_Weight.UNLESS_ELSEWHERE, f"in {cell.dtype} {where}, which does not claim {entry.kernel} in it")


def _unknown_op(facts: Facts, entry: OwnEntry, known: set[str]) -> str:
    framework = facts.pipeline.config.framework
    problem = unknown_op(entry.kernel, known, framework, is_listed=True)
    if may_be_unloaded(entry.kernel, known, framework):
        problem += ", or import that module in the entry's file"
    return problem


def _not_executed(facts: Facts, entry: OwnEntry, cell: Cell, session: Session, manifest: Manifest) -> _Obstacle | None:
    weight = _Weight.FAILS if entry.is_own_op and entry.needs_each_dtype else _Weight.UNLESS_ELSEWHERE
    where = f"in {cell.dtype} on {cell.backend}"
    if not entry.tests:
        fix = "see its samples and `skip_modes`, the suite's `samples` and the backend's `modes`"
        return _Obstacle(weight, f"{where}: it has no case there; {fix}")
    if not unpack(facts.outcomes.skipped[session.name].packed()).issuperset(entry.tests):
        return None
    if facts.waivers.keeps_from_running(Result(entry.tests[0], Outcome.SKIPPED, aim=cell), manifest):
        return _Obstacle(_Weight.MEANT, f"{where}: a waiver says `run: false`")
    return _Obstacle(weight, f"{where}: all of its cases were skipped; junit.xml says why")
