"""Says whether a resized sample has one right answer, which its reference gives cheaply."""

import sys
import warnings
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Input
from opgate.catalog.generate.base import MAX_ELEMENTS, domain_of
from opgate.engine.memory import at_most
from opgate.engine.tensors import Array
from opgate.model import DType

INDICES = (DType.INT32, DType.INT64)
MAX_CALLS = 3000
"""A reference that loops over the elements in Python is given up after so many calls. Time would vary between runs."""
MAX_BYTES = 64 << 20
SHORT = 64
"""No reference is costly on axes up to this length."""


def is_drawn(spec: Input) -> bool:
    """Return whether an input can be drawn again in another shape. Indices may have to be distinct, or in range."""
    return spec.values is None and spec.dtype not in INDICES


def is_usable(case: Case) -> bool:
    """Return whether a sample lies in its op's domain, and can be judged."""
    where = domain_of(case).where
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            if where and not where(case):
                return False
            outputs = _outputs(case)
            least = 1 if all(values.size for values in case.values) else 0
            if not all(least <= output.size <= MAX_ELEMENTS for output in outputs):
                return False
            if case.op.pointwise:
                return True
            return all(np.isfinite(output).all() for output in outputs) and _has_one_answer(case)
    except Exception:
        return False


def _outputs(case: Case) -> list[Array]:
    if _longest(case) <= SHORT:
        return [output.values for output in case.expected]
    calls = 0

    def count(_frame: Any, event: str, _argument: Any) -> None:
        nonlocal calls
        calls += event.endswith("call")
        if calls > MAX_CALLS:
            raise TimeoutError

    profiler = sys.getprofile()
    with at_most(MAX_BYTES):
        sys.setprofile(count)
        try:
            return [output.values for output in case.expected]
        finally:
            sys.setprofile(profiler)


def _has_one_answer(case: Case) -> bool:
    """Return whether it matters neither how ties are broken, nor which of two equal indices comes first."""
    inputs = list(zip(case.sample.inputs, case.values, strict=True))
    expected = [output.values for output in case.expected]
    if any(spec.distinct and _may_tie(case, spec) for spec, _ in inputs):
        for step in (1e-10, -1e-10):
            apart = [values + step * _ramp(values) if spec.distinct else values for spec, values in inputs]
            if not all(map(_are_close, expected, case.reference(*apart))):
                return False
    length = _longest(case)
    if length <= SHORT or not any(
        spec.dtype and values.dtype.kind == "i" and length in values.shape for spec, values in inputs
    ):
        return True
    unlike = [values + _ramp(values) / 1000 if values.dtype.kind == "f" else values for values in case.values]
    pairs = zip(case.reference(*unlike), case.reference(*(_flipped(values, length) for values in unlike)), strict=True)
    return all(length in old.shape or _are_close(old, new) for old, new in pairs)


def _may_tie(case: Case, spec: Input) -> bool:
    return spec.values is not None or (spec.dtype or case.dtype) not in (DType.FP32, DType.FP64)


def _longest(case: Case) -> int:
    return max((length for shape in case.shapes for length in shape), default=0)


def _ramp(values: Array) -> Array:
    return np.linspace(0, 1, values.size).reshape(values.shape)


def _flipped(values: Array, length: int) -> Array:
    """Return a copy, since NumPy may go through a view in the order of its memory."""
    return np.flip(values, tuple(axis for axis, size in enumerate(values.shape) if size == length)).copy()


def _are_close(left: Array, right: Array) -> bool:
    return left.shape == right.shape and np.allclose(left, right, rtol=1e-6, atol=1e-8)
