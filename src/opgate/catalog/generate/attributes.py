"""The corners of an op's attributes: each alone, and mixed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated, Sample, shape_of
from opgate.catalog.generate.base import derived, domain_of

MIXES = 8
"""For each attribute but the first."""


def choices(base: Case) -> dict[str, Sequence[Any]]:
    """Return the values that each attribute may take, for the shape of the case's first input."""
    shape = shape_of(base.sample.inputs[0]) if base.sample.inputs else ()
    found = {name: values(shape) if callable(values) else values for name, values in domain_of(base).attrs.items()}
    return {name: values for name, values in found.items() if len(values)}


def drawn(base: Case, random: np.random.RandomState) -> dict[str, Any]:
    """Return a random value for each attribute that has a range."""
    return {name: values[random.randint(len(values))] for name, values in choices(base).items()}


def corners(base: Case) -> Iterator[Sample]:
    """Yield a sample for each value of each attribute, and then seeded mixes of them."""
    ranges = choices(base)
    for name in ranges:
        yield from _each_value(base, name)
    random = np.random.RandomState(0)
    seen = set()
    for number in range(MIXES * (len(ranges) - 1)):
        attrs = drawn(base, random)
        if repr(attrs) not in seen:
            seen.add(repr(attrs))
            yield derived(base, f"mixed{number}", Generated.LAYOUT, attrs=attrs)


def declared_corners(base: Case) -> Iterator[Sample]:
    """Yield the samples that the op's domain lists itself."""
    declare = domain_of(base).corners
    for corner in declare(base) if declare else ():
        sample = derived(base, corner.name, corner.generated or Generated.LAYOUT, corner.inputs, corner.attrs)
        yield replace(sample, has_gradient=sample.has_gradient and corner.has_gradient)


def by_shape(base: Case) -> Iterator[Sample]:
    """Yield a sample for each value of the attributes whose range depends on the shape, such as an axis."""
    for name in choices(base):
        if callable(domain_of(base).attrs[name]):
            yield from _each_value(base, name)


def _each_value(base: Case, name: str) -> Iterator[Sample]:
    for number, value in enumerate(choices(base)[name]):
        if name not in base.sample.attrs or repr(value) != repr(base.sample.attrs[name]):
            yield derived(base, f"{name}{number}", Generated.LAYOUT, attrs={name: value})
