"""Compares an output's errors with those of a rightly rounded result. Scripts get a copy of these functions."""

from typing import Any

import numpy as np

MAX_JUDGED = 8192
"""Of a larger output, so many elements are judged, at even steps."""
MIN_FOR_SCALE = 6
MIN_FOR_RATIO = 32
MAX_RATIO = 6
"""A right kernel that rounds between its steps reaches about 5. fp16 that is computed in bf16 has 8."""
MAX_SCALE = 1.2
"""In times the largest error of one rounding. A right kernel may round a factor, such as 1/n, to its dtype."""
MIN_ONE_WAY = 16
"""So many elements must be rounded to the farther neighbour, all in one direction."""
MIN_DRIFT = 0.3
"""In units in the last place. Truncation has 0.5."""


def last_places(values: Any, bits: int) -> Any:
    """Return the unit in the last place of each value."""
    return np.ldexp(1.0, np.frexp(values)[1] - bits)


def has_enough(unit: Any) -> bool:
    """Return whether an RMS error would rest on enough elements. A few large ones may outweigh all the others."""
    weights = (unit / unit.max(initial=0)) ** 2
    return bool(unit.size and weights.sum() ** 2 >= MIN_FOR_RATIO / 2 * (weights**2).sum())


def error_ratio(got: Any, right: Any, bits: int) -> float | None:
    """Return the RMS error over that of a rightly rounded result, unless too few elements need rounding."""
    unit = last_places(right, bits)
    least = np.rint(right / unit) * unit - right
    if unit.size < MIN_FOR_RATIO or not has_enough(unit[np.abs(least) > unit / 64]):
        return None
    return float(np.linalg.norm(got - right) / np.linalg.norm(least))


def inaccuracy(got: Any, right: Any, places: Any, bits: int, slack: float, spread: float) -> tuple[str, str] | None:
    """Return a word and a sentence for what is wrong with some elements, or None.

    `places` has the index of each element along each axis. `spread` is the RMS error that the problem itself explains.
    """
    # Where terms cancel, a small element has the error of the large ones. Equal elements are one piece of evidence.
    large = np.flatnonzero(np.abs(right) >= np.median(np.abs(right)) / 2)
    large = large[np.unique(right[large].astype(np.float32), return_index=True)[1]]
    if large.size < MIN_FOR_SCALE:
        return None
    scale, doubt = _scale_error(got[large] / right[large] - 1, [along[large] for along in places])
    if abs(scale) - 4 * doubt > slack * MAX_SCALE * 2.0**-bits:
        return "biased", f"it is {abs(scale):.2%} too {'large' if scale > 0 else 'small'} on average"
    unit = last_places(right, bits)
    if _rounds_one_way(got[large], right[large], unit[large]) or _drifts(got[large], right[large], unit[large], slack):
        return "biased", "its errors have one direction, as when a result is truncated and not rounded"
    error = np.sqrt(np.mean((got - right) ** 2))
    usual = np.sqrt(np.mean(unit**2) / 12)
    if has_enough(unit[large]) and error > max(slack * MAX_RATIO * usual, spread):
        return "inaccurate", f"its RMS error is {error / usual:.1f} times that of rounding, as in a narrower dtype"
    return None


def _scale_error(relative: Any, places: Any) -> tuple[float, float]:
    """Return the mean relative error, and its standard error. A row's elements may share one rounded sum."""
    mean = relative.mean()
    doubts = []
    for along in [np.arange(relative.size), *places]:
        rows = np.count_nonzero(np.bincount(along))
        if rows > 1:
            sums = np.bincount(along, relative - mean)
            doubts.append(np.sqrt((sums**2).sum() * rows / (rows - 1)) / relative.size)
    return float(mean), float(max(doubts))


def _rounds_one_way(got: Any, right: Any, unit: Any) -> bool:
    """Return whether the elements are the right ones, but always rounded in one direction."""
    if _is_one_shift(got - right, unit) or _is_one_shift(got / right - 1, unit / np.abs(right)):
        return False  # a term or a factor that was rounded would give the same elements
    errors = (got - right) / unit
    for signed in (errors * np.sign(right), -errors * np.sign(right), errors, -errors):
        # Exact halves may go either way, but not always the same way.
        far = np.count_nonzero(signed > 0.499)
        others = np.count_nonzero((signed < -0.02) | (signed > 1.02))
        if far >= max(MIN_ONE_WAY, errors.size / 8) and others <= errors.size // 100:
            return True
    return False


def _is_one_shift(errors: Any, unit: Any) -> bool:
    """Return whether one number lies within half a unit of every error."""
    return bool((errors - unit / 2).max() <= (errors + unit / 2).min())


def _drifts(got: Any, right: Any, unit: Any, slack: float) -> bool:
    """Return whether the elements lean towards zero in a way that no rounded factor or rounded term explains."""
    errors = np.clip((got - right) * np.sign(right) / unit, -4, 4)
    causes = np.stack([np.ones(right.size), np.abs(right) / unit, np.sign(right) / unit], 1)
    causes = causes / np.abs(causes).max(0)
    if right.size < 8 * MIN_FOR_RATIO or errors.mean() > -MIN_DRIFT * slack:
        return False
    weights = np.linalg.pinv(causes)
    fit = weights @ errors
    doubt = np.linalg.norm(weights[0]) * np.std(errors - causes @ fit)
    return bool(fit[0] < -max(MIN_DRIFT * slack, 5 * doubt))
