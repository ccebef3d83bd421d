"""Says in what way the checks of a test are looser than they were."""

from collections import Counter

from opgate.model.checks import UNREAD, Check, CheckKind, Checks

# The factors by which a computed bound may grow, since other data give another value.
SLACK_FOR_SAME_FORMULA = 1000.0
SLACK_FOR_OTHER_FORMULA = 1.5
# `allclose` and `isclose` add an `atol` up to this one unasked. It is overlooked when `rtol` has shrunk.
DEFAULT_ATOL = 1e-8


def loosenings(before: Checks, after: Checks) -> list[str]:
    """Return a phrase for each new exemption, and for each old check that lacks a successor as tight as itself."""
    phrases = []
    for exemption in sorted(after.exemptions - before.exemptions):
        where, _, name = exemption.partition(":")
        phrases.append(f"{name} is now in {where}")

    # A tighter check of something else must not make up for a looser check of the same thing.
    lost = []
    spare = []
    for subject in sorted({check.subject for check in (*before.made, *after.made)}):
        old_checks, new_checks = _unmatched(_about(subject, before), _about(subject, after))
        while old_checks and new_checks:
            phrases += _growth(old_checks.pop(0), new_checks.pop(0))
        lost += old_checks
        spare += new_checks

    # The rest may have been renamed or rewritten.
    lost, spare = _unmatched(lost, spare)
    for old in lost:
        phrases += _growth(old, spare.pop(0) if spare else None)
    return list(dict.fromkeys(phrases))


def _about(subject: str, checks: Checks) -> list[Check]:
    return [check for check in checks.made if check.subject == subject]


def _unmatched(before: list[Check], after: list[Check]) -> tuple[list[Check], list[Check]]:
    """Pair as many old checks as possible with new ones as tight, and return the rest of the old and of the new."""
    unchanged = Counter(before) & Counter(after)
    old_checks = sorted((Counter(before) - unchanged).elements())
    new_checks = sorted((Counter(after) - unchanged).elements())
    partners: dict[int, Check] = {}

    def pair(old: Check, tried: set[int]) -> bool:
        candidates = [index for index, new in enumerate(new_checks) if _is_as_tight(old, new)]
        for index in sorted(candidates, key=partners.__contains__):  # free ones first
            if index in tried:
                continue
            tried.add(index)
            if index not in partners or pair(partners[index], tried):
                partners[index] = old
                return True
        return False

    lost = [old for old in old_checks if not pair(old, set())]
    spare = [new for index, new in enumerate(new_checks) if index not in partners]
    return lost, spare


def _is_as_tight(old: Check, new: Check) -> bool:
    if new.may_fail and not old.may_fail:
        return False
    is_same_formula = bool(old.formula) and old.formula.removeprefix(UNREAD) == new.formula.removeprefix(UNREAD)
    if (old.is_unread or new.is_unread) and not is_same_formula:
        return new.is_exact
    if old.kind is CheckKind.ABOVE:
        return new.is_exact or (new.kind is old.kind and (is_same_formula or new.absolute >= old.absolute))
    if new.kind not in (old.kind, CheckKind.WITHIN):
        return False
    if is_same_formula:
        size = old.absolute + old.relative
        return size <= 0 or new.absolute + new.relative <= size * SLACK_FOR_SAME_FORMULA
    if new.relative < old.relative and old.absolute == 0 and new.absolute <= DEFAULT_ATOL:
        return True
    slack = SLACK_FOR_OTHER_FORMULA if old.formula and new.formula else 1.0
    return new.absolute <= max(old.absolute, old.absolute * slack) and new.relative <= old.relative * slack


def _growth(old: Check, new: Check | None) -> list[str]:
    if new is None or new.kind is not old.kind:
        return [f"{_describe(old)} is gone"]
    if new.may_fail and not old.may_fail:
        return [f"a failure of {_describe(old)} is now caught"]
    if old.is_unread or new.is_unread:
        return ["a bound has changed, and its value cannot be read; assign the bound to a variable first"]
    if old.kind is CheckKind.ABOVE:
        return [f"a lower bound went from {old.absolute:g} to {new.absolute:g}"]
    phrases = []
    if new.absolute > old.absolute:
        phrases.append(f"atol went from {old.absolute:g} to {new.absolute:g}")
    if new.relative > old.relative:
        phrases.append(f"rtol went from {old.relative:g} to {new.relative:g}")
    return phrases or [f"{_describe(old)} is gone"]


def _describe(check: Check) -> str:
    if check.is_unread:
        return "a check with a computed bound"
    if check.kind is CheckKind.ABOVE:
        return f"a check with the lower bound {check.absolute:g}"
    if check.is_exact:
        return "an exact check"
    return f"a check with atol {check.absolute:g} and rtol {check.relative:g}"
