"""Runs a case for an absent card on the host's CPU: in fp32, between inputs and outputs of the narrow float."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opgate.catalog import Case, Tensor
from opgate.model import DType


def host_dtype(dtype: DType) -> DType:
    """Return the dtype in which the host's CPU stands in for `dtype`."""
    return DType.FP32 if dtype in (DType.FP16, DType.BF16) else dtype


@dataclass(frozen=True)
class Widened(Case):
    """A case with the same values as the case `narrow`, in the host's dtypes."""

    narrow: Case
    unfused: bool

    @classmethod
    def of(cls, case: Case, unfused: bool) -> Widened:
        """Return `case` in the host's dtypes. With `unfused`, plain Paddle ops stand in for the kernel."""
        op = case.op
        if unfused:
            op = replace(op, paddle=op.unfused)
        attrs = dict(case.sample.attrs)
        for name, value in case.sample.attrs.items():
            if isinstance(value, DType):
                attrs[name] = host_dtype(value)
        sample = replace(case.sample, attrs=attrs)
        return cls(op, sample, host_dtype(case.dtype), case, unfused, only_input=case.only_input)

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [_widened(operand) for operand in self.narrow.inputs]

    @cached_property
    def cotangents(self) -> dict[int, Tensor]:
        cotangents = {}
        if self.unfused and self.narrow.only_output is not None:
            # A fused kernel gets zeros for its unused outputs, and so gives every input a gradient.
            # Plain ops give none to an input that leads only to those outputs, unless they get the zeros too.
            for position, unused in replace(self.narrow, only_output=None).cotangents.items():
                cotangents[position] = Tensor(np.zeros_like(unused.values), unused.dtype)
        cotangents |= self.narrow.cotangents
        return {position: _widened(cotangent) for position, cotangent in cotangents.items()}


def _widened(tensor: Tensor) -> Tensor:
    return Tensor(tensor.values, host_dtype(tensor.dtype))


def narrowed(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> list[Tensor]:
    """Round each output as the card would have. A surplus output, or one in the wrong dtype, stays as it is."""
    outputs = list(actual)
    for position, (got, wanted) in enumerate(zip(actual, expected, strict=False)):
        if got.dtype is host_dtype(wanted.dtype):
            outputs[position] = Tensor.rounded(got.values, wanted.dtype)
    return outputs
