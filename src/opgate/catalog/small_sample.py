"""A smaller form of a user's sample. A gradient by differences calls the reference twice for each element."""

import math
from dataclasses import replace

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated, Op, shape_of
from opgate.model import DType

MAX_DIFFERENTIATED = 1 << 12
MAX_ELEMENTS = 1 << 17
"""A larger sample is too costly for the checks that call again."""
STAGES = ((False, 16), (True, 64), (False, 2), (True, 16))
"""Whether last axes are halved, and down to what length. Rows go first, and a tile's sides stay while they can."""


def probed(case: Case) -> Case:
    """Return the case for a sample's gradient. A costly one is checked at some of its elements, and proves nothing."""
    if case.sample.generated or not _has_costly_gradient(case):
        return case
    return replace(case, sample=replace(case.sample, generated=Generated.LAYOUT))


def with_small_sample(op: Op, dtype: DType) -> Op:
    """Return an entry whose first sample is not large, as far as its reference lets the sizes be halved."""
    samples = op.samples_for(dtype)
    if not samples:
        return op
    first = current = Case(op, samples[0], dtype)
    for is_last, least in STAGES:
        while _is_large(current) and (halved := _halved(current, is_last, least)):
            current = halved
    if current is first:
        return op
    return replace(op, samples=[replace(current.sample, name=f"{first.sample.name}+small"), *samples])


def _is_large(case: Case) -> bool:
    return _has_costly_gradient(case) or sum(math.prod(shape_of(spec)) for spec in case.sample.inputs) > MAX_ELEMENTS


def _has_costly_gradient(case: Case) -> bool:
    if not case.op.grad or case.op.pointwise or not case.sample.has_gradient:
        return False
    return sum(math.prod(shape_of(case.sample.inputs[each])) for each in case.differentiated) > MAX_DIFFERENTIATED


def _halved(case: Case, is_last: bool, least: int) -> Case | None:
    """Return the case with one size halved in each drawn input: the largest that the reference lets shrink."""
    specs = case.sample.inputs
    shapes = [spec.shape for spec in specs if spec.values is None]
    sizes = {size for shape in shapes for size in shape}
    last = {size for shape in shapes for size in shape[-1:]}
    for size in sorted(last if is_last else sizes - last, reverse=True):
        if size // 2 < least:
            break
        inputs = []
        for spec in specs:
            shape = tuple(size // 2 if length == size else length for length in spec.shape)
            inputs.append(replace(spec, shape=shape) if spec.values is None else spec)
        halved = replace(case, sample=replace(case.sample, inputs=tuple(inputs)))
        if _has_a_reference(halved):
            return halved
    return None


def _has_a_reference(case: Case) -> bool:
    where = case.op.domain and case.op.domain.where
    try:
        return bool(case.expected) and (not where or where(case))
    except Exception:
        return False
