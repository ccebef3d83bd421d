"""The rules that hold a run against a baseline."""

from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.old_failures import FORMAT_WITH_SIZES, arches
from opgate.gate.rules.change import is_excluded, judge_new_claims
from opgate.gate.verdict import BackendReport, CellReport, Finding, Judgement, State, advisory
from opgate.model import Cell, DType, FindingKind, matches
from opgate.model.proof import CORRUPTIONS, Corruption
from opgate.results.manifest import Manifest
from opgate.results.packed import unpack

FAULTY = (State.FAILED, State.FALLBACK)
CLEARLY_WORSE = {DType.FP16: 1.5, DType.BF16: 1.5}
"""By so much may a cell's `accuracy` grow."""
CLEARLY_WORSE_IN_WIDER_TYPES = 3
"""There a sum is added up in the result's own dtype, so that its order alone can double the error."""


def other_baseline(facts: Facts) -> Iterator[Finding]:
    """Note a baseline of another pipeline or of other devices."""
    baseline = facts.baseline
    if baseline is None or not facts.is_comparable:
        return
    origin = facts.scope.origin
    if origin and baseline.origin and origin.pipeline != baseline.origin.pipeline:
        yield advisory(FindingKind.OTHER_BASELINE, "the baseline is from another pipeline")
    for name, report in facts.backends.items():
        before = baseline.backends.get(name, BackendReport())
        if report.build is None:
            continue
        if before.build is None:
            message = f"the baseline has no results of {name}, so all of its failures are new"
            yield advisory(FindingKind.OTHER_BASELINE, message)
        elif arches(before.devices) != arches(report.devices):
            devices = f"{arches(before.devices)}, not {arches(report.devices)}"
            message = f"the baseline of {name} is from another device ({devices}), so all failures count as new"
            yield advisory(FindingKind.OTHER_BASELINE, message)


def broad_baseline(facts: Facts) -> Iterator[Finding]:
    """Note a baseline that does not say how large its errors were."""
    baseline = facts.baseline
    if baseline is None or not any(baseline.failures.values()):
        return
    if baseline.format < FORMAT_WITH_SIZES:
        message = (
            "the baseline is from an older opgate, so an error that it has may have grown; "
            "make the baseline again with this opgate to narrow it"
        )
        yield advisory(FindingKind.BROAD_BASELINE, message)


def new_claims(facts: Facts) -> Iterator[Finding]:
    """Fail on a claim that the baseline's build did not have, and that is not proven."""
    if facts.baseline is None or not facts.is_comparable:
        return
    added = []
    for name in _backends_with_claims_on_both_sides(facts, facts.baseline):
        before = facts.baseline.backends[name]
        now = facts.backends[name]
        for op, dtypes in now.claims.items():
            if op not in before.unprobed:
                added += [Cell(name, op, dtype) for dtype in dtypes if dtype not in before.claims.get(op, ())]
        for op in sorted(set(now.unprobed).difference(before.claims, before.refused, before.unprobed)):
            if not matches(op, facts.pipeline.backend(name).ops):
                message = f"{name}/{op} is a new kernel that the pipeline's `ops` exclude"
                yield advisory(FindingKind.EXCLUDED_CLAIM, message)
    yield from judge_new_claims(facts, added)


def lost_claims(facts: Facts) -> Iterator[Finding]:
    """Fail on a cell that counted in the baseline, and counts no more."""
    for before in _baseline_cells(facts):
        reason = _why_dropped(facts, before.cell)
        if reason:
            yield facts.waivable(FindingKind.LOST_CLAIM, f"{before.cell} {reason}", before.cell)


def lost_proofs(facts: Facts) -> Iterator[Finding]:
    """Fail on a cell that was proven in the baseline, and is proven no more."""
    faulty_before = {str(before.cell) for before in _baseline_cells(facts) if before.state in FAULTY}
    for before in _baseline_cells(facts):
        cell = before.cell
        if before.state is not State.PROVEN or _why_dropped(facts, cell):
            continue
        now = facts.cells.get(cell)
        state = now.state if now else State.UNTESTED
        if now and now.waived:
            continue
        shows_nothing = state in (State.REACHED, State.UNTESTED) and (facts.scope.full or _ran_again(facts, before))
        failing_test = _failing_test(facts, before, now)
        prover = "" if failing_test else f" by {before.tests[0]}"  # beside a failure, that test may well still pass
        message = f"{cell} was proven{prover}, and is {state}"
        if now and now.unentered:
            message += f" (nothing enters {', '.join(now.unentered)})"
        if now and state is State.HELD_UP:
            # A new fault has its own finding. One that the baseline has too cannot be why this cell's tests now fail.
            if all(holder in faulty_before for holder in now.held_by):
                message += f" by {', '.join(now.held_by)}{failing_test}"
                yield facts.waivable(FindingKind.LOST_PROOF, message, cell)
        elif now and now.flaky:  # `gate.flaky` decides whether that blocks
            yield Finding(FindingKind.LOST_PROOF, False, f"{message}, because its test was flaky", cell=str(cell))
        elif shows_nothing and _lost_to_the_stricter_rule(facts, now):
            message += ", only because the baseline's rule of proof was weaker; make the baseline again"
            yield Finding(FindingKind.LOST_PROOF, False, message, cell=str(cell))
        elif shows_nothing and (waiver := facts.waivers.of_failed_test(cell.backend, before.tests)):
            message += f", because its test fails{failing_test}"
            yield facts.waivers.applied(Finding(FindingKind.LOST_PROOF, False, message, cell=str(cell)), waiver)
        elif state in FAULTY or shows_nothing:
            yield facts.waivable(FindingKind.LOST_PROOF, message + failing_test, cell)


def _failing_test(facts: Facts, before: CellReport, now: CellReport | None) -> str:
    """Return a clause that names a test of the cell that goes wrong in this run, if there is one."""
    if now and now.tests and now.state in (*FAULTY, State.HELD_UP):
        return f": see {now.tests[0]}"
    sessions = {manifest.spec.session for manifest in facts.scope.of_backend(before.backend)}
    for test in before.tests:
        if any(test in facts.outcomes.signatures.get(session, ()) for session in sessions):
            return f": see {test}"
    return ""


def lost_accuracy(facts: Facts) -> Iterator[Finding]:
    """Fail on a cell whose error is clearly larger than in the baseline, on a test that passes in both."""
    baseline = facts.baseline
    if baseline is None:
        return
    for before in _baseline_cells(facts):
        now = facts.cells.get(before.cell)
        if now is None or now.accuracy is None or before.accuracy is None:
            continue
        if now.accuracy <= before.accuracy * CLEARLY_WORSE.get(now.dtype, CLEARLY_WORSE_IN_WIDER_TYPES):
            continue
        if arches(baseline.backends[now.backend].devices) != arches(facts.backends[now.backend].devices):
            continue
        test = now.least_accurate
        sessions = {manifest.spec.session for manifest in facts.scope.of_backend(now.backend)}
        passed_before = any(test in unpack(baseline.passed.get(session, b"")) for session in sessions)
        fails_now = any(test in facts.outcomes.signatures.get(session, ()) for session in sessions)
        if passed_before and not fails_now:
            message = (
                f"the RMS error of {now.cell} is {now.accuracy:.2f} times that of a rightly rounded result, "
                f"in {test}, and was at most {before.accuracy:.2f} times"
            )
            yield facts.waivable(FindingKind.LOST_ACCURACY, message, now.cell)


def fixed_cells(facts: Facts) -> Iterator[Finding]:
    """Note a cell that failed or fell back in the baseline, and is proven."""
    for before in _baseline_cells(facts):
        now = facts.cells.get(before.cell)
        if before.state in FAULTY and now and now.state is State.PROVEN and _ran_again(facts, before):
            message = f"{before.cell} was {before.state}, and is proven"
            yield Finding(FindingKind.FIXED, False, message, cell=str(before.cell))


def _lost_to_the_stricter_rule(facts: Facts, now: CellReport | None) -> bool:
    """Return whether a cell would still be proven by the rule of an older baseline."""
    if now is None or facts.baseline is None:
        return False
    known_then = facts.baseline.backends[now.backend].corruptions
    if known_then in (None, (Corruption.ZEROS,)):  # any one corruption was enough
        return bool(now.noticed) or now.composite
    is_format_2 = known_then != CORRUPTIONS if known_then else facts.baseline.format == 2
    return is_format_2 and now.meets_format_2


def _backends_with_claims_on_both_sides(facts: Facts, baseline: Judgement) -> set[str]:
    names = set()
    for name, report in facts.backends.items():
        if (report.claims or report.refused or report.unprobed) and baseline.backends.get(name, BackendReport()).claims:
            names.add(name)
    return names


def _baseline_cells(facts: Facts) -> Iterator[CellReport]:
    """Yield the baseline's cells of which this run can say something."""
    backends = facts.pipeline.config.backends
    if facts.baseline is None or not facts.is_comparable or not backends:
        return
    known = _backends_with_claims_on_both_sides(facts, facts.baseline)
    for report in facts.baseline.cells:
        is_dropped = facts.scope.full and report.backend not in backends
        if report.state is not State.UNSUPPORTED and (report.backend in known or is_dropped):
            yield report


def _why_dropped(facts: Facts, cell: Cell) -> str | None:
    if cell.backend not in facts.pipeline.config.backends:
        return "is of a backend that the pipeline has dropped"
    report = facts.backends[cell.backend]
    if cell.dtype not in report.claims.get(cell.op, ()) and cell.op not in report.unprobed:
        return "is claimed in the baseline, and not now"
    if is_excluded(cell, facts.pipeline):
        return "counts in the baseline, and the pipeline's `ops` or `dtypes` now exclude it"
    return None


def _ran_again(facts: Facts, before: CellReport) -> bool:
    """Return whether this run holds all the tests that gave a cell its state in the baseline."""
    manifests = facts.scope.of_backend(before.backend)
    return all(any(_selects(manifest, before.cell, test) for manifest in manifests) for test in before.tests)


def _selects(manifest: Manifest, cell: Cell, test: str) -> bool:
    """Return whether a session's filters leave in a test that aimed at a cell or entered it."""
    selection = manifest.spec.selection
    if manifest.spec.dtype not in (None, cell.dtype) or selection.tests:
        return False
    suite = test.partition("::")[0]
    for job in manifest.jobs:
        if job.suite != suite:
            continue
        if not selection or cell in selection.cells:
            return True
        if job.open and (selection.by_baseline or not selection.ops) and test.startswith(f"{job.stand_in}::"):
            return test.removesuffix(job.suffix) not in job.left_out
        if not job.open and selection.ops and matches(cell.op, selection.ops):
            return True
    return False
