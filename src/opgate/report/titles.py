"""The page's titles: for each kind of finding, and for each fault."""

import re

from opgate.model import FailureKind, FindingKind
from opgate.model.failure import MAX_SIGNATURE
from opgate.report.faults import Fault, subject
from opgate.report.text import plural

TITLES = {
    FindingKind.EXIT_STATUS: "A command failed",
    FindingKind.FLAKY: "Flaky in this run",
    FindingKind.FREQUENT_FAILURE: "A known fault became frequent",
    FindingKind.SURVIVES_CORRUPTION: "Tests miss a wrong output",
    FindingKind.CPU_ONLY: "Only the CPU ran",
    FindingKind.NO_KERNEL: "No kernel ran",
    FindingKind.ON_CPU: "The CPU did the work",
    FindingKind.ZEROS_ONLY: "Only zeros were tried",
    FindingKind.WEAKER_RULE: "Proven by a weaker rule",
    FindingKind.CANNOT_CORRUPT: "No wrong output could be tried",
    FindingKind.UNENTERED_OVERLOAD: "No test ran an overload",
    FindingKind.DELEGATED: "The framework did the work",
    FindingKind.MISMATCH: "Results do not belong together",
    FindingKind.FILTERED: "Only a part ran",
    FindingKind.UNCHECKED: "Could not be checked",
    FindingKind.COVERAGE: "Coverage is too low",
    FindingKind.DRAINED: "A card was taken out of use",
    FindingKind.EXCLUDED: "Nothing to check",
    FindingKind.PASSED_OVER: "Results that were not used",
    FindingKind.NOISY: "Noisy timing",
    FindingKind.OTHER_BASELINE: "The baseline differs",
    FindingKind.UNAFFECTED: "Nothing is affected",
    FindingKind.CHANGES_RULE: "Tests left out by a rule",
    FindingKind.LISTED_NOT_REGISTERED: "Listed, but not registered",
    FindingKind.REGISTERED_NOT_LISTED: "Registered, but not listed",
    FindingKind.MISSING_GRAD: "Missing gradient dtype",
    FindingKind.UNREADABLE: "Unreadable source",
    FindingKind.ONE_BRANCH: "Only one build gained a dtype",
    FindingKind.NOT_ENTERED: "No test ran a changed kernel",
}
"""For the kinds whose names do not read well."""

VERBS = {
    FailureKind.CRASH: "crashes:",
    FailureKind.TIMEOUT: "hangs:",
    FailureKind.ERROR: "raises",
    FailureKind.MISMATCH: "fails a check:",
    FailureKind.FALLBACK: "falls back:",
    FailureKind.SLOWER: "is too slow:",
}


def kind_title(kind: FindingKind) -> str:
    """Return a kind of finding in words."""
    return TITLES.get(kind, kind.replace("_", " ").capitalize())


def fault_title(fault: Fault) -> str:
    """Return a waiver's reason, or a sentence made from the fault's signature."""
    worst = fault.findings[0]
    if worst.waiver:
        return fault.title
    name = _name(fault)
    if worst.kind is FindingKind.FLAKY:
        return f"{name} is flaky: it failed, and then passed"
    if worst.failure is None:
        return f"{name}: {kind_title(worst.kind)}"
    first, *others = worst.failure.parts()
    words = first.signature
    if len(words) >= MAX_SIGNATURE - 1:  # a signature is cut at that length, perhaps within a word
        words = f"{words.rpartition(' ')[0] or words} #"
    words = re.sub(r"#(?: #)*", "…", words)
    more = f", and fails in {plural(len(others), 'more way')}" if others else ""
    if first.kind is FailureKind.ERROR and not re.match(r"[\w.]+(:|$)", words):  # it names no exception
        return f"{name}{'' if words.startswith('exited ') else ' fails:'} {words}{more}"
    return f"{name} {VERBS[first.kind]} {words}{more}"


def _name(fault: Fault) -> str:
    """Return the op at fault, or else the command or the test that failed, or else the file of several tests."""
    worst = fault.findings[0]
    if worst.cell or any(finding.name != worst.name for finding in fault.findings):
        return subject(worst)
    if worst.name.endswith("::(command)"):
        return f"The command of {worst.session}"
    return f"{worst.name} in {worst.session or worst.report}"
