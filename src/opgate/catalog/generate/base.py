"""What the generators share: deriving a sample from another, and telling whether it is valid."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Bounds, Domain, Shape
from opgate.catalog.entry import Generated, Input, Sample, shape_of
from opgate.engine.tensors import Array, seeded
from opgate.model import DType

MAX_ELEMENTS = 1 << 19


def domain_of(case: Case) -> Domain:
    """Return the domain of a case's op."""
    return case.op.domain or Domain()


def derived(
    base: Case,
    name: str,
    kind: Generated,
    inputs: Sequence[Input] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> Sample:
    """Return an edge sample that is named after `base`, and has other inputs or attributes."""
    sample = base.sample
    return replace(
        sample.edge(),
        name=f"{sample.name}+{name}",
        inputs=tuple(sample.inputs if inputs is None else inputs),
        attrs={**sample.attrs, **(attrs or {})},
        generated=kind,
    )


def holding(spec: Input, values: Array) -> Input:
    """Return an input like `spec` that holds these values. A computed one goes on following the others."""
    return spec if spec.compute else replace(spec, shape=values.shape, values=values)


def as_drawn(case: Case) -> list[Input]:
    """Return inputs that hold a case's values, which would otherwise change with the sample's name."""
    return [holding(spec, values) for spec, values in zip(case.sample.inputs, case.values, strict=True)]


def reshaped(spec: Input, shape: Shape) -> Input:
    """Return an input of another shape. One that lists its values gets a seeded choice of them."""
    if spec.compute:
        return spec
    if spec.values is None:
        return replace(spec, shape=shape)
    return holding(spec, np.asarray(seeded(0).choice(np.ravel(spec.values), shape)))


def bounds_of(case: Case, position: int) -> Bounds | None:
    """Return the range of values that an input may take, or None if it must stay as it is."""
    spec = case.sample.inputs[position]
    dtype = spec.dtype or case.dtype
    declared = domain_of(case).values
    if dtype is DType.BOOL or spec.compute:
        return None
    if position < len(declared):
        return declared[position]
    is_index = spec.dtype is not None and not dtype.is_float
    if is_index or (spec.values is not None and not case.op.pointwise):
        return None
    if spec.low is None or spec.low < 0:
        return -math.inf, math.inf
    is_fraction = spec.high is not None and spec.high <= 1
    return math.ulp(0), 1 if is_fraction else math.inf


def within(values: Array, bounds: Bounds) -> bool:
    """Return whether no value lies outside the bounds. NaN lies nowhere."""
    return not ((values < bounds[0]) | (values > bounds[1])).any()


def is_valid(case: Case) -> bool:
    """Return whether a generated case lies in its op's domain, and is small enough to run."""
    if any(math.prod(shape_of(spec)) > MAX_ELEMENTS for spec in case.sample.inputs):
        return False
    if case.has_computed_inputs and not _has_a_reference(case):
        return False
    for spec, values in zip(case.sample.inputs, case.values, strict=True):
        if spec.distinct and case.sample.generated and np.unique(values).size < min(values.size, _room(case, spec)):
            return False
    where = domain_of(case).where
    try:
        if where and not where(case):
            return False
    except (ValueError, IndexError):  # an axis that this shape lacks, say
        return False
    return _has_a_reference(case)


def _has_a_reference(case: Case) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            outputs = [output.values for output in case.expected]
    except Exception:
        return False
    if any(output.size > MAX_ELEMENTS for output in outputs):
        return False
    # Between finite inputs and a NaN, the reference itself has overflowed, as a textbook softmax does.
    has_finite_inputs = all(np.isfinite(values).all() for values in case.values)
    return case.op.pointwise or not has_finite_inputs or not any(np.isnan(output).any() for output in outputs)


def _room(case: Case, spec: Input) -> float:
    """Return how many different values a `distinct` input must have. Small integers repeat in any sample."""
    return math.inf if (spec.dtype or case.dtype).is_float else 0
