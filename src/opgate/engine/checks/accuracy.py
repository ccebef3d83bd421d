"""A 16-bit result is about as good as a rightly rounded one. A tolerance for single elements cannot show that."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.form import positions_to_check, well_formed
from opgate.engine.checks.values import Values, wrong_values
from opgate.engine.errors import SkipCaseError
from opgate.engine.rounding import MAX_JUDGED, MIN_FOR_RATIO, error_ratio, inaccuracy
from opgate.engine.script import array_literal, output_values
from opgate.engine.source import definitions
from opgate.engine.tensors import BITS, LARGEST, Array, as_real, cut, last_part
from opgate.engine.tolerance import RELATIVE
from opgate.model import DType, Evidence

JUDGED = (DType.FP16, DType.BF16)
SMALLEST_NORMAL = {DType.FP32: 2.0**-126, DType.BF16: 2.0**-126, DType.FP16: 2.0**-14}
"""By the dtypes that are measured. In fp32 the tolerance is narrow enough, and fp64 has no wider reference."""
SLACK_OF_ONE_NUMBER = 3
"""In the gradient of one number, such as a product, all elements share each rounding of that number."""
MAX_STRAYS = 0.02
"""The share of an enlarged sample's elements that may lie on a kink, and so be beyond the tolerance."""


@dataclass(frozen=True)
class _Elements:
    """Those elements of one output whose errors can be judged."""

    dtype: DType
    shape: tuple[int, ...]
    indices: Array
    """Row-major."""
    got: Array
    right: Array
    slack: float
    spread: float
    strays: float
    """The share that was left out for being beyond the tolerance."""

    @cached_property
    def ratio(self) -> float | None:
        return error_ratio(self.got, self.right, BITS[self.dtype])

    def fault(self) -> tuple[str, str] | None:
        if self.dtype not in JUDGED or self.indices.size < 2:
            return None
        places = np.unravel_index(self.indices, self.shape)
        return inaccuracy(self.got, self.right, places, BITS[self.dtype], self.slack, self.spread)


class Accuracy(Check):
    """Edge and generated samples are not judged: their errors follow from their values, and not from rounding."""

    calls_again = True  # it makes no call, but the errors of a wrong result say nothing more

    def __init__(self, is_valid_call: bool = True) -> None:
        """A sample that was enlarged without its entry's word may not be valid, so its wrong values are no fault."""
        self._is_valid_call = is_valid_call
        self._latest: tuple[Run, dict[int, _Elements]] | None = None

    def applies(self, run: Run) -> bool:
        reference = run.reference
        is_measured = any(expected.dtype in SMALLEST_NORMAL for expected in reference.outputs)
        return is_measured and not run.case.evidence.edge and reference.verify is None

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        try:
            outputs = run.observation.outputs
        except Exception as error:
            if self._is_valid_call:
                raise
            raise SkipCaseError(f"the op does not take the enlarged sample: {type(error).__name__}") from None
        by_position = dict(_elements(run))
        self._latest = (run, by_position)
        for position, elements in by_position.items():
            label = run.reference.outputs[position].label
            if elements.strays > MAX_STRAYS:
                if not self._is_valid_call:
                    raise SkipCaseError("the op and its reference disagree at a size that the entry does not allow")
                yield from filter(None, [wrong_values(run.reference, position, as_real(outputs[position]).values)])
            elif fault := elements.fault():
                size = _rms(elements.got - elements.right) / _rms(elements.right)
                yield Mismatch(f"{label}: {fault[0]}", f"{label}: {fault[1]}", size, position, variant=elements)

    def is_conclusive(self, run: Run) -> bool:
        """Return whether some 16-bit output has enough elements, or all are exact. fp32 is only measured."""
        outputs = [elements for elements in self._measured(run) if elements.dtype in JUDGED]
        is_exact = all(np.array_equal(elements.got, elements.right) for elements in outputs)
        return bool(outputs) and (is_exact or any(elements.indices.size >= MIN_FOR_RATIO for elements in outputs))

    def with_measures(self, run: Run, evidence: Evidence) -> Evidence:
        ratios = [elements.ratio for elements in self._measured(run) if elements.ratio is not None]
        self._latest = None  # a replay's tensors may be huge
        return replace(evidence, accuracy=round(max(ratios), 2)) if ratios else evidence

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        if wrong := [mismatch for mismatch in mismatches if mismatch.variant is None]:
            yield from Values().script(run, wrong)
        yield definitions(inaccuracy)
        positions = positions_to_check(run, mismatches)
        for position, elements in _elements(run):
            if elements.dtype in JUDGED and elements.indices.size > 1 and position in positions:
                yield f"judged = {array_literal(elements.indices)}"
                yield f"expected = {array_literal(elements.right)}"
                yield f"actual = np.ravel({output_values(position, run.reference.outputs[position])})[judged]"
                yield f"places = np.unravel_index(judged, {elements.shape})"
                limits = f"{BITS[elements.dtype]}, {elements.slack}, {elements.spread}"
                yield f"fault = inaccuracy(actual.astype('float64'), expected, places, {limits})"
                yield f'assert not fault, f"result {position} is {{fault[0]}}: {{fault[1]}}"'

    def _measured(self, run: Run) -> list[_Elements]:
        return list(self._latest[1].values()) if self._latest and self._latest[0] is run else []


def _rms(values: Array) -> float:
    return float(np.linalg.norm(values)) / math.sqrt(values.size or 1)


def _elements(run: Run) -> Iterator[tuple[int, _Elements]]:
    """Yield the position of each output that can be measured, with its elements."""
    reference = run.reference
    call = run.case.call
    outputs = run.observation.outputs
    for position, actual in well_formed(reference, outputs):
        expected = reference.outputs[position]
        dtype = expected.dtype
        if dtype not in SMALLEST_NORMAL or not expected.is_comparable or as_real(outputs[position]).dtype is not dtype:
            continue
        part = last_part(actual)
        got = cut(actual, part).ravel()
        right = cut(expected.values, part).ravel().astype(np.float64)
        allowance = expected.allowance(part)
        # A mask's huge values would hide all others.
        is_judged = (np.abs(right) >= SMALLEST_NORMAL[dtype]) & (np.abs(right) < min(LARGEST[dtype] / 4, 1e30))
        if allowance.free is not None:
            is_judged &= ~np.ravel(allowance.free)
        indices = np.flatnonzero(is_judged)
        indices = indices[:: indices.size // MAX_JUDGED | 1]
        allowed = np.ravel(reference.tolerance.allowed(dtype, allowance))
        is_near = np.abs(got[indices] - right[indices]) <= allowed[indices]
        strays = np.count_nonzero(~is_near) / max(indices.size, 1)
        indices = indices[is_near]
        # A kernel may round a long sum after each term.
        spread = _rms(right[indices]) * 2.0 ** -BITS[dtype] * math.sqrt(allowance.sum.terms) / 2
        if allowance.spread is not None:
            spread = max(spread, _rms(np.ravel(allowance.spread)[indices]) / 2)
        slack = reference.tolerance.relative(dtype) / RELATIVE[dtype]
        if call.wanted and all(math.prod(grad_output.shape) == 1 for grad_output in call.grad_outputs.values()):
            slack *= SLACK_OF_ONE_NUMBER
        in_whole = indices + (part.start if part else 0)
        yield position, _Elements(dtype, actual.shape, in_whole, got[indices], right[indices], slack, spread, strays)
