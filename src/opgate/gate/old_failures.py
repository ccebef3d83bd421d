"""Tells whether the baseline has the same failure of the same test."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from opgate.gate.outcomes import FOREIGN, without_round
from opgate.gate.verdict import Judgement
from opgate.model import Device, Failure, Result
from opgate.model.failure_pattern import FailurePattern, patterns_of
from opgate.results.manifest import Manifest


class Comparison(NamedTuple):
    """Whether a failure is old, and otherwise how its test failed in the baseline, if it did."""

    is_old: bool
    before: str = ""


def arches(devices: Collection[Device]) -> str:
    """Return the architectures of some devices, as text."""
    return ", ".join(sorted({device.arch for device in devices}))


def failure_key(result: Result) -> str:
    """Return a result's entry in `Judgement.failures`. That of a whole command says how the command ended."""
    return f"{result.test}: {result.message}" if result.is_exit_status else result.test


class OldFailures:
    """The failures of a baseline. Those of another generation of cards excuse nothing."""

    def __init__(self, baseline: Judgement, manifests: Sequence[Manifest]) -> None:
        self._signatures = baseline.signatures
        self._keys = {backend: set(keys) for backend, keys in baseline.failures.items()}
        self._foreign_uses: Counter[str] = Counter()
        for manifest in manifests:
            before = baseline.backends.get(manifest.spec.backend)
            devices = manifest.platform.devices
            if before and devices and arches(devices) != arches(before.devices):
                self._keys.pop(manifest.spec.backend, None)

    def compare(self, result: Result, failure: Failure, manifest: Manifest | None) -> Comparison:
        """Hold a failure against the baseline."""
        backend = manifest.spec.backend if manifest else FOREIGN
        session = manifest.spec.session if manifest else FOREIGN
        has_key = without_round(failure_key(result), session) in self._keys.get(backend, ())
        if self._signatures is None or backend not in self._keys:
            return Comparison(has_key)
        before = self._signatures.get(session, {}).get(without_round(result.test, session))
        if before is None:
            return Comparison(False)
        if not before:
            return Comparison(has_key)

        patterns: list[FailurePattern] = []
        for text in before:
            patterns += patterns_of(text)
        by_kind = manifest is not None and result.lacks_signature
        for part in failure.parts():
            if not any(pattern.covers(part, by_kind) for pattern in patterns):
                return Comparison(False, " or ".join(f"'{text}'" for text in dict.fromkeys(before)))
        if manifest is None:  # one board's old failure must not excuse the same test on a second board
            self._foreign_uses[result.test] += 1
            return Comparison(self._foreign_uses[result.test] <= len(before))
        return Comparison(has_key)
