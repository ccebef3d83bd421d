"""Runs a case for an absent card on the host's CPU: in fp32, between inputs and outputs of the narrow float."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from opgate.catalog import Case, Tensor
from opgate.model import DType


def host_dtype(dtype: DType) -> DType:
    """Return the dtype in which the host's CPU stands in for `dtype`."""
    return DType.FP32 if dtype in (DType.FP16, DType.BF16) else dtype


@dataclass(frozen=True)
class Widened(Case):
    """A case with the same values as the case `narrow`, in the host's dtypes."""

    narrow: Case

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
        return cls(op, replace(case.sample, attrs=attrs), host_dtype(case.dtype), case, only_input=case.only_input)

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [_widened(operand) for operand in self.narrow.inputs]

    @cached_property
    def cotangents(self) -> dict[int, Tensor]:
        return {position: _widened(cotangent) for position, cotangent in self.narrow.cotangents.items()}


def _widened(tensor: Tensor) -> Tensor:
    return Tensor(tensor.values, host_dtype(tensor.dtype))


def narrowed(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> list[Tensor]:
    """Round each output as the card would have. A surplus output, or one in the wrong dtype, stays as it is."""
    outputs = list(actual)
    for position, (got, wanted) in enumerate(zip(actual, expected, strict=False)):
        if got.dtype is host_dtype(wanted.dtype):
            outputs[position] = Tensor.rounded(got.values, wanted.dtype)
    return outputs
