"""Tells whether the baseline has the same failure of the same test, with an error of about the same size."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from opgate.gate.outcomes import FOREIGN, key_of
from opgate.gate.random_samples import KnownRate, likely_rate, sample_of
from opgate.gate.verdict import Finding, Judgement
from opgate.model import Device, Failure, FailureKind, Result
from opgate.model.cause import cause_of
from opgate.model.error_size import NOT_FINITE, has_grown, size_in, spell
from opgate.model.failure import FELL_BACK
from opgate.model.failure_pattern import patterns_of
from opgate.model.job import without_round
from opgate.results.manifest import Manifest
from opgate.results.packed import unpack

FORMAT_WITH_SIZES = 3


class Comparison(NamedTuple):
    """Whether a failure is old, and otherwise how its test failed in the baseline, if it did."""

    is_old: bool
    before: str = ""
    has_grown: bool = False
    """It is the same failure, with a much larger error."""
    rates: Sequence[KnownRate] = ()
    """For a random sample of another seed, how often the baseline has each part of the failure."""


class _Known(NamedTuple):
    """How one test failed in the baseline. A failure may be a kind alone."""

    failures: Sequence[str] = ()
    errors: Mapping[str, float | None] = {}
    """By signature."""
    causes: Sequence[str] = ()


def arches(devices: Collection[Device]) -> str:
    """Return the architectures of some devices, as text."""
    return ", ".join(sorted({device.arch for device in devices}))


def failure_key(result: Result, test: str) -> str:
    """Return a result's entry in `Judgement.failures`. That of a whole command says how the command ended."""
    return f"{test}: {result.message}" if result.is_exit_status else test


class OldFailures:
    """The failures of a baseline. Those of another generation of cards excuse nothing."""

    def __init__(self, baseline: Judgement, manifests: Sequence[Manifest]) -> None:
        self._baseline = baseline
        self._keys = {backend: set(keys) for backend, keys in baseline.failures.items()}
        self._foreign_uses: Counter[str] = Counter()
        for manifest in manifests:
            before = baseline.backends.get(manifest.spec.backend)
            devices = manifest.platform.devices
            if before and devices and arches(devices) != arches(before.devices):
                self._keys.pop(manifest.spec.backend, None)

    def compare(self, result: Result, failure: Failure, manifest: Manifest | None, report: str = "") -> Comparison:
        """Hold a failure against the baseline. `report` names the file of another tool's test."""
        backend = manifest.spec.backend if manifest else FOREIGN
        session = manifest.spec.session if manifest else FOREIGN
        if backend not in self._keys:
            return Comparison(False)
        seed = manifest.spec.seed if manifest else None
        if sample_of(result.test) and self._baseline.seeds.get(session, seed) != seed:
            return self._compare_by_cell(result, failure)

        if self._baseline.format < FORMAT_WITH_SIZES:
            key = test = result.reported_as or result.name
            known = self._in_older_format(result, session, test)
        else:
            test = result.name
            key = key_of(result, session)
            signatures = (self._baseline.signatures or {}).get(session, {})
            errors = self._baseline.errors.get(session, {})
            causes = self._baseline.causes.get(session, {})
            known = _Known(signatures.get(key, ()), errors.get(key, {}), causes.get(key, ()))
        comparison = _compare(result, failure, known, by_kind=manifest is not None and result.lacks_signature)
        if comparison.is_old and failure_key(result, test) not in self._keys[backend]:
            return Comparison(False)
        if comparison.is_old and manifest is None:
            return self._compare_places(key, report, len(known.failures))
        return comparison

    def was_waived(self, result: Result, manifest: Manifest | None) -> bool:
        """Return whether a waiver accepted a test's failure in the baseline."""
        findings = self._findings.get((manifest.spec.session if manifest else "", result.name), ())
        return bool(findings) and all(finding.waiver for finding in findings)

    def _compare_by_cell(self, result: Result, failure: Failure) -> Comparison:
        faults = self._baseline.random_faults.get(str(result.aim), {})
        parts = [part for part in failure.parts() if str(part) in faults]
        known = _Known(list(faults), {part.signature: faults[str(part)].error for part in parts})
        assert result.aim
        rates = [KnownRate(result.aim, likely_rate(faults[str(part)]), None, str(part)) for part in parts]
        return _compare(result, failure, known, by_kind=False)._replace(rates=rates)

    def _compare_places(self, key: str, report: str, count: int) -> Comparison:
        """Keep one board's old failure from excusing the test on a second board, whose suite has the same name."""
        self._foreign_uses[key] += 1
        reports = self._baseline.failed_in.get(key, [report])
        if report not in reports and key in self._passed_in_reports:
            return Comparison(False, f"that failure only in {', '.join(reports)}")
        return Comparison(self._foreign_uses[key] <= count)

    def _in_older_format(self, result: Result, session: str, test: str) -> _Known:
        """Formats 1 and 2 hold no sizes, and format 1 no signatures. Their findings' messages tell a part of both."""
        signatures = (self._baseline.signatures or {}).get(session, {})
        failures = signatures.get(test) or signatures.get(without_round(test))
        findings = self._findings.get((session, test))
        if not findings:  # it failed in another session, or gate.json was too full to list it
            return _Known(failures or ())
        if not failures:
            failures = [_kind_in(finding) for finding in findings]
        was_not_finite = any(size_in(f"{finding.message}\n{finding.detail}") == NOT_FINITE for finding in findings)
        parts = result.fault.parts() if result.fault and was_not_finite else []
        return _Known(failures, {part.signature: NOT_FINITE for part in parts})

    @cached_property
    def _findings(self) -> dict[tuple[str, str], list[Finding]]:
        findings: dict[tuple[str, str], list[Finding]] = {}
        for finding in self._baseline.findings:
            if finding.test and finding.kind in _OF_FAILURES:
                findings.setdefault((finding.session, finding.test), []).append(finding)
        return findings

    @cached_property
    def _passed_in_reports(self) -> set[str]:
        return unpack(self._baseline.passed.get(FOREIGN, b""))


_OF_FAILURES = ("failure", "fallback", "exit_status", "new_failure", "old_failure")


def _kind_in(finding: Finding) -> FailureKind:
    if finding.message.startswith("it passed without entering"):
        return FELL_BACK.kind
    return Failure.of_report(finding.message, is_error=finding.test.endswith("(command)")).kind


def _compare(result: Result, failure: Failure, known: _Known, by_kind: bool) -> Comparison:
    patterns = [pattern for text in known.failures for pattern in patterns_of(text)]
    for part in failure.parts():
        if not any(pattern.covers(spelling, by_kind) for pattern in patterns for spelling in result.spellings(part)):
            return Comparison(False, " or ".join(f"'{text}'" for text in dict.fromkeys(known.failures)))
    cause = cause_of(result) if known.causes else ""
    if cause and cause not in known.causes:
        return Comparison(False, f"the cause '{known.causes[0]}', not '{cause}'")
    for part in failure.parts():
        before = known.errors.get(part.signature)
        if has_grown(result.error_size(part), before):
            return Comparison(False, spell(before), has_grown=True)
    return Comparison(True)
