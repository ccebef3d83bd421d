"""Makes samples for any entry, from its own samples and its domain."""

from collections.abc import Iterator
from dataclasses import replace

from opgate.catalog.case import Case
from opgate.catalog.entry import Op, Sample
from opgate.catalog.generate import attributes, digits, edges, elementwise, indices, operands, shapes, values
from opgate.catalog.generate.base import is_valid
from opgate.catalog.generate.fuzz import random_sample
from opgate.model import DType

MAX_BASES = 4
HALVES = (DType.FP16, DType.BF16)
"""In these, heavy repeats are a long sum, which only `deep` asks for."""


def operand_cases(op: Op, dtype: DType, framework: str) -> Iterator[Case]:
    """Yield the generated cases of the default level. Paddle casts mixed dtypes and numbers before any kernel."""
    bases = _bases(op, dtype)
    for base in bases[:1]:
        candidates = [*operands.ties(base), *digits.wide_integers(base), *digits.close_values(base)]
        if framework == "torch":
            candidates += [*operands.mixed_dtypes(base), *operands.python_numbers(base)]
        yield from filter(is_valid, candidates)
    if dtype not in HALVES:
        for base in bases:
            yield from (replace(base, sample=sample) for sample in indices.heavy_repeats(base))


def edge_samples(op: Op, dtype: DType, deep: bool) -> Iterator[Sample]:
    """Yield the edge samples of a user's own op, less those that `deep` gives every op."""
    for base in _bases(op, dtype)[:1]:
        candidates = [*edges.of_one_sign(base), *(() if deep else edges.usual_classes(base))]
        yield from (candidate for candidate in candidates if is_valid(Case(op, candidate, dtype)))


def deep_samples(op: Op, dtype: DType, framework: str) -> Iterator[Sample]:
    """Yield the samples of each class that fits an op."""
    bases = _bases(op, dtype)
    for position, base in enumerate(bases):
        candidates = [*(elementwise.samples(base) if op.pointwise else values.samples(base)), *shapes.long_sums(base)]
        candidates += indices.from_the_end(base, framework)
        if dtype in HALVES:
            candidates += indices.heavy_repeats(base)
        if position == 0:
            candidates += [*shapes.ranks(base), *shapes.broadcasts(base), *attributes.corners(base)]
        for candidate in candidates:
            if is_valid(Case(op, candidate, dtype)):
                yield candidate
        if position == 0:
            yield from attributes.declared_corners(base)


def fuzz_samples(op: Op, dtype: DType, count: int, seed: int) -> Iterator[Sample]:
    """Yield `count` random samples. Their names are the same whatever the seed."""
    bases = _bases(op, dtype) if count else []
    for number in range(count if bases else 0):
        yield random_sample(bases[number % len(bases)], number, seed)


def _bases(op: Op, dtype: DType) -> list[Case]:
    """Return the cases that generated samples start from: the ordinary ones that differ in more than their shapes."""
    if op.domain is None or op.pattern or op.all_traits.random:
        return []
    samples = op.samples_for(dtype)
    ordinary = [sample for sample in samples if not sample.is_edge] or samples[:1]
    distinct: dict[str, Sample] = {}
    for sample in ordinary:
        distinct.setdefault(repr((sample.attrs, [spec.dtype for spec in sample.inputs])), sample)
    return [Case(op, sample, dtype) for sample in distinct.values()][:MAX_BASES]
