"""Folds results, one at a time, into cell states and findings about tests. A million results do not fit in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec

from opgate.gate.blame import Blame, Holder
from opgate.gate.credits import KernelCredits
from opgate.gate.old_failures import OldFailures, failure_key
from opgate.gate.outcomes import FOREIGN, Outcomes
from opgate.gate.passing import PASSING_RULES
from opgate.gate.random_samples import KnownRate, RandomSamples, waived_rate
from opgate.gate.reproduce import Reproducer
from opgate.gate.tolerances import UsedTolerances
from opgate.gate.verdict import Finding, Repeat, SpeedReport, State, Verdict
from opgate.gate.waivers import WaiverLookup
from opgate.junit.counting import Totals
from opgate.model import Cell, Failure, FailureKind, FindingKind, Outcome, Result
from opgate.model.blame import is_about_gradient_only
from opgate.model.error_size import spell
from opgate.model.input_classes import input_class
from opgate.model.secrets import redact
from opgate.model.speed import Speed
from opgate.pipeline.waiver_index import Subject
from opgate.pipeline.waivers import Waiver
from opgate.results.entered import EnteredWriter
from opgate.results.manifest import Manifest

MAX_FINDINGS = 2000
"""Listed for each kind. The rest are counted."""
MAX_DETAIL = 2000


class Tally:
    """What the results that have been read add up to."""

    def __init__(
        self,
        waivers: WaiverLookup,
        reproducer: Reproducer,
        flaky_fails: bool,
        old_failures: OldFailures | None,
        report_names: Mapping[str, str],
    ) -> None:
        """`old_failures` are the baseline's, if there is one. `report_names` last from run to run, as paths may not."""
        self.totals = Totals()
        self.tolerances = UsedTolerances()
        self.credits = KernelCredits()
        self.cells = self.credits.cells
        self.failures: dict[str, list[str]] = defaultdict(list)
        self.outcomes = Outcomes()
        self.random_samples = RandomSamples()
        self.entered: dict[str, EnteredWriter] = defaultdict(EnteredWriter)
        self.repeats: dict[tuple[str, str], Repeat] = {}
        self.speed: list[SpeedReport] = []
        self.reproducer = reproducer
        self._waivers = waivers
        self._flaky_fails = flaky_fails
        self._old_failures = old_failures
        self._report_names = report_names
        self._findings: list[Finding] = []
        self._counts: Counter[tuple[FindingKind, bool]] = Counter()
        self._blame = Blame()
        self._positions: dict[tuple[object, ...], int] = {}
        """Where the listed failures of cells stand in `_findings`: by session and test, or by a holder's fault."""

    def add(self, result: Result, manifest: Manifest | None = None, report: str = "") -> bool:
        """Take one result of a session, or of another tool's `report`. Return whether it counts as a result."""
        if result.skipped_by_waiver and not self._waivers.keeps_from_running(result, manifest):
            return False
        self.totals.add(result.outcome)
        self.outcomes.add(result, manifest.spec.session if manifest else FOREIGN, self._report_names.get(report, ""))
        failure = result.fault
        if manifest and manifest.spec.repeat > 1 and result.outcome is not Outcome.SKIPPED:
            self._count_round(result, manifest)
        if manifest and result.aim and result.evidence.speed:
            self._add_speed(result, result.evidence.speed, manifest)
            return True
        if failure:
            if not (manifest and self._blame.waits(result, manifest)):
                self._add_failure(result, manifest, report)
        elif result.evidence.flaky and self._flaky_fails:
            self._add_flake(result, manifest, report)
        elif result.outcome is Outcome.PASSED:
            self._apply_passing_rules(result, manifest, report)
        elif result.evidence.unchecked:
            self._add_unchecked(FindingKind.UNCHECKED, result.evidence.unchecked, result, manifest)
        elif result.evidence.refused and self._has_room(FindingKind.SKIPPED_CHECK, False):
            message = f"{result.test} is unchecked: {result.evidence.refused}"
            self._findings.append(Finding(FindingKind.SKIPPED_CHECK, False, message, test=result.test))
        elif result.evidence.method == "speed":
            self._add_unchecked(FindingKind.NOT_TIMED, result.message, result, manifest)
        if manifest:
            self.entered[manifest.spec.session].add(result)
            self.tolerances.add(result, manifest.spec.backend, manifest.spec.session)
            if result.aim and not failure and result.outcome is Outcome.PASSED:
                self.cells[result.aim].count(result)
            if result.aim and result.evidence.verdicts:
                self.cells[result.aim].add_checks(result)
            if failure or result.evidence.flaky:
                self.credits.add_failure(result, manifest)
            if result.outcome is Outcome.PASSED:
                self.credits.add(result, manifest)
            elif result.evidence.unregistered and result.aim:
                self.cells[result.aim].unregistered.add(result.evidence.unregistered)
        return True

    def settle_blame(self) -> None:
        """Take the failures in which another kernel may be at fault. Call this after the last result."""
        for result, manifest, holders in self._blame.settle():
            if not holders:
                self._add_failure(result, manifest)
                continue
            finding, waiver = self._judged(result, manifest)
            for holder in holders:
                self._hold_up(result, manifest, holder, finding, waiver)

    def findings(self) -> Iterator[Finding]:
        """Yield the findings about tests, and the number that were not listed of each kind."""
        yield from self._findings
        for (kind, blocking), count in self._counts.items():
            if count > MAX_FINDINGS:
                verdict = next(
                    each.verdict for each in self._findings if (each.kind, each.blocking) == (kind, blocking)
                )
                yield Finding(kind, blocking, f"{count - MAX_FINDINGS} more of the kind '{kind}'", verdict)

    def _count_round(self, result: Result, manifest: Manifest) -> None:
        key = (manifest.spec.session, result.name)
        repeat = self.repeats.setdefault(key, Repeat(*key))
        repeat.runs += 1
        repeat.failed += bool(result.fault or result.evidence.flaky)
        repeat.rate = repeat.failed / repeat.runs

    def _add_speed(self, result: Result, speed: Speed, manifest: Manifest) -> None:
        """Take a timed kernel. Its time says nothing of its state, and a baseline excuses no slowdown."""
        status = "noisy" if speed.is_noisy else "ok"
        if result.fault:
            status = "slower"
            waiver = self._waivers.for_failure(result, result.fault, manifest).waiver
            finding = Finding(
                FindingKind.SLOWER, waiver is None, result.message, failure=result.fault, card=result.card
            )
            self._findings.append(self._with_test(finding, result, manifest, waiver))
        elif speed.is_noisy:
            self._add_unchecked(FindingKind.NOISY, result.message, result, manifest)
        numbers = (speed.ratio, speed.low, speed.high, speed.seconds)
        self.speed.append(SpeedReport(str(result.aim), result.test, status, *numbers, speed.against))

    def _add_unchecked(self, kind: FindingKind, message: str, result: Result, manifest: Manifest | None) -> None:
        """Take a test that could not do what it was asked to do. The run is incomplete unless a waiver accepts that."""
        if result.failure:  # a replay's reference crashed or hung, which a waiver must name
            waiver = self._waivers.for_failure(result, result.failure, manifest).waiver
        else:
            waiver = self._waivers.for_finding(kind, Subject.of(result, manifest)).waiver
        if self._has_room(kind, waiver is None):
            finding = Finding(kind, waiver is None, message, failure=result.failure)
            self._findings.append(self._with_test(finding, result, manifest, waiver, Verdict.INCOMPLETE))

    def _apply_passing_rules(self, result: Result, manifest: Manifest | None, report: str) -> None:
        backend = manifest.spec.backend if manifest else ""
        for kind, rule in PASSING_RULES:
            message = rule(result, backend)
            if message and self._has_room(kind, False):
                session = manifest.spec.session if manifest else ""
                finding = Finding(kind, False, message, session=session, test=result.test, report=report)
                finding = msgspec.structs.replace(finding, round=result.round, suite=result.suite)
                if kind is FindingKind.FLAKY and result.attempts:
                    first = result.attempts[0]
                    finding = msgspec.structs.replace(finding, failure=first.failure, card=first.card)
                self._findings.append(finding)

    def _add_failure(self, result: Result, manifest: Manifest | None, report: str = "") -> None:
        """Take a test that failed or fell back through the fault of its own cell, if it has one."""
        finding, waiver = self._judged(result, manifest, report)
        if manifest and result.aim:
            self._charge(result.aim, result, manifest, waiver)
        if self._has_room(finding.kind, finding.blocking):
            if manifest and result.aim:
                self._positions[manifest.spec.session, result.test] = len(self._findings)
            self._findings.append(self._with_test(finding, result, manifest, waiver))

    def _charge(self, cell: Cell, result: Result, manifest: Manifest, waiver: Waiver | None) -> None:
        self.cells[cell].add(State.FAILED if result.failed else State.FALLBACK, result.test, manifest)
        self.cells[cell].has_unwaived_fault |= waiver is None
        self.cells[cell].count(result)

    def _hold_up(
        self, result: Result, manifest: Manifest, holder: Holder, finding: Finding, waiver: Waiver | None
    ) -> None:
        """List a test's cell in the finding of the kernel at fault. `finding` and `waiver` are the test's own."""
        assert result.aim
        self.cells[result.aim].held_by.add(holder.cell)
        is_gradient = is_about_gradient_only(result)
        if not is_gradient:
            self.cells[result.aim].add(State.HELD_UP, result.test, manifest)
        position = self._positions.get((holder.session, holder.test))
        # A baseline that has the holder's fault does not excuse a test that has only now begun to fail.
        if position is None or (finding.blocking and self._findings[position].kind is FindingKind.OLD_FAILURE):
            position = self._accuse(result, manifest, holder, finding, waiver)
        if position is not None:
            field = "holds_up_gradients" if is_gradient else "holds_up"
            cells = tuple(sorted({*getattr(self._findings[position], field), str(result.aim)}))
            self._findings[position] = msgspec.structs.replace(self._findings[position], **{field: cells})

    def _accuse(
        self, result: Result, manifest: Manifest, holder: Holder, finding: Finding, waiver: Waiver | None
    ) -> int | None:
        """Charge a holder with another cell's test. Return the position of the one finding for all such tests."""
        assert finding.failure
        as_its_own = replace(result, aim=holder.cell)
        waiver = self._waivers.for_failure(as_its_own, finding.failure, manifest).waiver or waiver
        blocking = finding.blocking and waiver is None
        if holder.cell.backend == manifest.spec.backend and not holder.test:
            self._charge(holder.cell, result, manifest, waiver)
        fault = FailureKind.MISMATCH if finding.failure.kind is FailureKind.MISMATCH else finding.failure
        key = (holder.cell, fault, finding.kind, blocking, id(waiver))
        if key not in self._positions and self._has_room(finding.kind, blocking):
            message = f"the CPU did the work of {holder.cell}, which {result.aim} calls"
            if result.failed:
                message = f"a test of {result.aim} needs {holder.cell}, which fails:\n{finding.message}"
            finding = msgspec.structs.replace(finding, blocking=blocking, message=message)
            self._positions[key] = len(self._findings)
            self._findings.append(self._with_test(finding, as_its_own, manifest, waiver))
        return self._positions.get(key)

    def _judged(self, result: Result, manifest: Manifest | None, report: str = "") -> tuple[Finding, Waiver | None]:
        """Return a failure's finding and waiver. It blocks unless a waiver or the baseline has that very failure."""
        failure = result.fault
        assert failure
        kind = FindingKind.EXIT_STATUS if result.is_exit_status else FindingKind.FAILURE
        message = result.message or "the test failed"
        if not result.failed:
            kind = FindingKind.FALLBACK
            message = f"it passed without entering {result.aim}"
            if result.aim in result.evidence.on_cpu:
                message += ": the CPU did the work"
        self.failures[manifest.spec.backend if manifest else FOREIGN].append(failure_key(result, result.name))
        self.random_samples.add_failure(result, failure)

        waiver, written_for = self._waivers.for_failure(result, failure, manifest)
        expected = [f"its waiver is for {written_for}"] if written_for else []
        blocking = waiver is None
        if self._old_failures is not None:
            old = self._old_failures.compare(result, failure, manifest, self._report_names.get(report, ""))
            if waiver and waiver.error is None and old.has_grown:
                waiver = None  # it does not say how large its error is, and the baseline does
            blocking = waiver is None and not old.is_old
            if not old.is_old:
                kind = FindingKind.NEW_FAILURE  # also if it is waived: the change may have brought that waiver
            elif waiver is None and self._old_failures.was_waived(result, manifest):
                blocking = True  # or a change that takes a waiver away would pass, and turn its target red
                expected.append("the baseline had a waiver for that, which is gone")
            elif waiver is None:
                kind = FindingKind.OLD_FAILURE
                for known in old.rates:
                    self.random_samples.accept(result.test, known)
            if old.before:
                expected.append(f"the baseline has {old.before}")
        if waiver and result.aim:
            self.random_samples.accept(result.test, KnownRate(result.aim, waived_rate(waiver, result), waiver))
        error = max((result.error_size(part) or 0 for part in failure.parts()), default=0) or None
        if blocking and expected:
            size = f" and {spell(error)}" if error else ""
            message = f"it fails with '{failure}'{size}, and {', and '.join(expected)}\n{message}"
        return Finding(kind, blocking, message, report=report, failure=failure, card=result.card, error=error), waiver

    def _add_flake(self, result: Result, manifest: Manifest | None, report: str) -> None:
        """Take a flaky test under `flaky: fail`. It blocks unless a waiver is for flakes, or for its failures."""
        failures = [attempt.failure for attempt in result.attempts if attempt.failure]
        failure = Failure.combined(failures) if failures else None
        waiver = self._waivers.for_finding(FindingKind.FLAKY, Subject.of(result, manifest)).waiver
        if waiver is None and failure:
            waiver = self._waivers.for_failure(result, failure, manifest).waiver
        if self._has_room(FindingKind.FLAKY, waiver is None):
            card = result.attempts[0].card if result.attempts else ""
            finding = Finding(
                FindingKind.FLAKY, waiver is None, result.evidence.flaky, report=report, failure=failure, card=card
            )
            self._findings.append(self._with_test(finding, result, manifest, waiver))

    def _with_test(
        self,
        finding: Finding,
        result: Result,
        manifest: Manifest | None,
        waiver: Waiver | None,
        verdict: Verdict = Verdict.FAIL,
    ) -> Finding:
        """Return a finding with all that is known of its test, and with its waiver. If it blocks, it has `verdict`."""
        entered = result.evidence.entered
        # opgate's own results were redacted when they were made.
        clean = str if manifest else redact
        return msgspec.structs.replace(
            self._waivers.applied(finding, waiver),
            message=clean(finding.message)[:MAX_DETAIL],
            verdict=verdict if finding.blocking else None,
            session=manifest.spec.session if manifest else "",
            test=clean(result.test),
            cell=str(result.aim or ""),
            kernels=None if entered is None else tuple(map(str, entered)),
            detail=clean(result.detail[-2 * MAX_DETAIL :])[-MAX_DETAIL:],
            reproduce=self.reproducer.command(manifest, result.test) if manifest else "",
            edge=result.evidence.edge,
            input_class=input_class(result.evidence.sample) if result.evidence.edge else "",
            round=result.round,
            suite=clean(result.suite),
        )

    def _has_room(self, kind: FindingKind, blocking: bool) -> bool:
        """Count a finding, and return whether it is one of those that are listed."""
        self._counts[kind, blocking] += 1
        return self._counts[kind, blocking] <= MAX_FINDINGS
