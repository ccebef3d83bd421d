"""How large a numeric error is, so that a waiver or a baseline for a small error does not accept a large one.

In the catalog and in replays, the size is the error of one output's worst wrong element, divided by the magnitude to
which its tolerance is relative. An element that should be NaN or infinite, and is not, counts as 1. For any other test,
the size is the absolute difference that the failure's message states, or the distance to a bound that was missed.
"""

import math
import re
import sys
from collections.abc import Iterable

from opgate.model.failure import Failure

NOT_FINITE = sys.float_info.max
"""The size of an error with a NaN or an infinity where a number belongs. JSON cannot hold infinity."""
ANY_FINITE = 1e300
"""Larger finite errors are stored as this one, and so is a wrong shape or dtype."""
GROWTH = 10
"""An error that has grown by this factor is another fault."""
MAX_SEARCHED = 4000
"""Characters of a message in which the size of an error is looked for."""

_NUMBER = r"([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|nan|inf))\b"
_VALUE = rf"(?:[\w.]+\(\[?)?{_NUMBER}"  # also as `tensor(0.5)` or `np.float32(0.5)`
_NUMBER_IN_C = _NUMBER.removesuffix(r"\b") + "f?"  # as in `0.5f`
_DIFFERENCES = re.compile(
    "|".join(
        [
            rf"absolute difference(?: among violations)?: {_NUMBER}",  # NumPy, torch and pytest.approx
            rf"difference between .{{1,400}}? is {_NUMBER}, which exceeds",  # GoogleTest
            rf"\) <=? \(.*\), actual: {_NUMBER} vs ",  # EXPECT_LT
            rf"which is {_NUMBER} from ",  # GoogleMock
            rf"\({_NUMBER} difference\)",  # unittest
            rf"\bassert {_VALUE}[^<\n]{{0,80}} <=? ",
            rf"{_VALUE}\)? not less than ",
        ]
    ),
    re.IGNORECASE,
)
_PAIRS = re.compile(
    "|".join(
        [
            rf"\bassert {_VALUE}\)? (?:==|>=?) {_VALUE}",
            rf"{_VALUE}\)? not greater than (?:or equal to )?{_VALUE}",
            rf"\) >=? \(.*\), actual: {_NUMBER} vs {_NUMBER}",
            rf"with expansion:\s+{_NUMBER_IN_C} (?:==|[<>]=?) (?:Approx\( )?{_NUMBER_IN_C}",  # Catch2
            rf"\bgot:? {_NUMBER},? (?:but )?(?:expected|wanted):? {_NUMBER}",
            rf"\bexpected:? ?<?{_NUMBER}>?,? (?:but )?(?:got|was):? ?<?{_NUMBER}",
            # GoogleTest does not repeat a literal after `Which is`.
            rf"(?:Which is:|these values:\n) +{_NUMBER}\n(?:.*\n +Which is:)? +{_NUMBER}",
        ]
    ),
    re.IGNORECASE,
)
_NOT_A_NUMBER = re.compile(r"(?<![\w./-])-?(nan|inf)(?![\w/]|\.\w)", re.IGNORECASE)
_MISPLACED = re.compile(r"(nan|inf) location mismatch")
_WRONG_FORM = re.compile(r"\(shapes \(.*\) mismatch\)|values for attribute '(shape|dtype)' do not match")


def stored(size: float) -> float:
    """Return a size as results hold it."""
    return min(size, ANY_FINITE) if math.isfinite(size) else NOT_FINITE


def rounded_down(size: float) -> float:
    """Return a size with two digits. Rounding up would accept an error that has just grown tenfold."""
    if size >= ANY_FINITE:
        return size
    digits, _, exponent = f"{size:.12e}".partition("e")
    return float(f"{digits[:3]}e{exponent}")


def has_grown(size: float | None, known: float | None) -> bool:
    """Return whether an error is another fault than a known one. Without a known size, any finite error is the same."""
    if size is None or (known is not None and known >= NOT_FINITE):
        return False
    return size >= NOT_FINITE or (known is not None and size >= GROWTH * known)


def spell(size: float | None) -> str:
    """Return the size of an error, in words."""
    if size is None:
        return "a finite error"
    if size == ANY_FINITE:
        return "a wrong shape or dtype, or a huge error"
    return "an error that is not finite" if size >= NOT_FINITE else f"an error of {size:.2g}"


def size_in(message: str, stated_only: bool = False) -> float | None:
    """Return the largest absolute error that the message of a failed check states, if it states one.

    A NaN or an infinity in a message that states no size counts too, unless `stated_only`: a log may hold anything.
    """
    sizes = [abs(float("".join(groups))) for groups in _DIFFERENCES.findall(message)]
    if not sizes:
        for groups in _PAIRS.findall(message):
            first, second = (float(number) for number in groups if number)
            sizes.append(abs(first - second))
    if _WRONG_FORM.search(message):
        sizes.append(ANY_FINITE)
    if _MISPLACED.search(message) or (not sizes and not stated_only and _NOT_A_NUMBER.search(message)):
        return NOT_FINITE
    return max(map(stored, sizes), default=0) or None


def sizes_by_signature(checks: Iterable[tuple[Failure, str]]) -> dict[str, float]:
    """Return the sizes in the messages of a test's failed checks, so that one check's error does not hide another's."""
    sizes: dict[str, float] = {}
    for failure, message in checks:
        size = size_in(message[:MAX_SEARCHED])
        if size:
            for part in failure.parts():
                sizes[part.signature] = max(size, sizes.get(part.signature, 0))
    return sizes
