"""The tolerances of several comparisons, as text: `1e-08*2 1e-06*1`, tightest first."""

from collections.abc import Iterator, Mapping


def spell(counts: Mapping[float, int]) -> str:
    return " ".join(f"{value!r}*{counts[value]}" for value in sorted(counts))


def _each(text: str) -> Iterator[float]:
    for word in text.split():
        value, _, count = word.partition("*")
        yield from (float(value) for _ in range(int(count or 1)))


def loosened(before: str, after: str) -> tuple[float, float] | None:
    """The first that grew. Tightest is held against tightest, so adding a looser comparison loosens nothing."""
    return next(((old, new) for old, new in zip(_each(before), _each(after), strict=False) if new > old), None)
