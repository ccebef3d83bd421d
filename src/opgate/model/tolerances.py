"""The tolerances of several comparisons, as text: `1e-08*2 1e-06*1`, tightest first."""

from collections.abc import Iterator, Mapping


def spell(counts: Mapping[float, int]) -> str:
    """Return the text for tolerances and the number of times that each was used."""
    return " ".join(f"{value!r}*{counts[value]}" for value in sorted(counts))


def _values(text: str) -> Iterator[float]:
    for word in text.split():
        value, _star, count = word.partition("*")
        for _ in range(int(count or 1)):
            yield float(value)


def loosened(before: str, after: str) -> tuple[float, float] | None:
    """Return the first tolerance that grew, as its old and its new value.

    Tightest is held against tightest, so adding a looser comparison loosens nothing.
    """
    for old, new in zip(_values(before), _values(after), strict=False):
        if new > old:
            return old, new
    return None
