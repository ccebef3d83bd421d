"""The rules about one passing test: why it is worth less than it seems. None of them blocks.

A rule returns its message, or None. The rules run for every result as it is read, so keep them quick.
"""

from collections.abc import Callable

from opgate.model import FindingKind, Result

PassingRule = Callable[[Result, str], str | None]
"""Takes a result and its session's backend, which is empty for another tool's report."""


def flaky(result: Result, backend: str) -> str | None:
    """Say that the test failed before it passed."""
    return result.evidence.flaky or None


def weak_check(result: Result, backend: str) -> str | None:
    """Say that a catalog case would accept a wrong output."""
    return result.evidence.weak or None


def survives_corruption(result: Result, backend: str) -> str | None:
    """Name the kernels whose wrong output the test does not notice."""
    if not result.evidence.survived:
        return None
    return f"it still passes with a wrong output from {' '.join(map(str, result.evidence.survived))}"


def cpu_only(result: Result, backend: str) -> str | None:
    """Say that the test entered kernels, and none of its own backend."""
    if not backend or not result.evidence.entered:
        return None
    for cell in result.evidence.entered:
        if cell.backend == backend:
            return None
    return f"it never left the CPU: it entered no {backend} kernel"


def on_cpu(result: Result, backend: str) -> str | None:
    """Name the ops that a test without an aim called on its backend, and whose work the CPU did."""
    if result.aim or not result.evidence.on_cpu:
        return None
    return f"the CPU did the work of {' '.join(map(str, result.evidence.on_cpu))}"


def no_kernel(result: Result, backend: str) -> str | None:
    """Say that the witness saw the test enter no kernel at all."""
    if backend and result.evidence.entered == ():
        return "it entered no kernel"
    return None


PASSING_RULES: list[tuple[FindingKind, PassingRule]] = [
    (FindingKind.FLAKY, flaky),
    (FindingKind.WEAK_CHECK, weak_check),
    (FindingKind.SURVIVES_CORRUPTION, survives_corruption),
    (FindingKind.CPU_ONLY, cpu_only),
    (FindingKind.ON_CPU, on_cpu),
    (FindingKind.NO_KERNEL, no_kernel),
]
