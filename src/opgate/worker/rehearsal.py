"""Runs a case for an absent card on the host's CPU: in fp32, between inputs and outputs of the narrow float."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from opgate.catalog import Case, Tensor
from opgate.model import DType


def host_dtype(dtype: DType) -> DType:
    return DType.FP32 if dtype in (DType.FP16, DType.BF16) else dtype


@dataclass(frozen=True)
class Widened(Case):
    """The same values as `narrow`, in the host's dtypes."""

    narrow: Case

    @classmethod
    def of(cls, case: Case, unfused: bool) -> Widened:
        op = replace(case.op, paddle=case.op.unfused) if unfused else case.op
        attrs = {key: host_dtype(each) if isinstance(each, DType) else each for key, each in case.sample.attrs.items()}
        return cls(op, replace(case.sample, attrs=attrs), host_dtype(case.dtype), case)

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [Tensor(each.values, host_dtype(each.dtype)) for each in self.narrow.inputs]

    @cached_property
    def cotangents(self) -> dict[int, Tensor]:
        return {n: Tensor(each.values, host_dtype(each.dtype)) for n, each in self.narrow.cotangents.items()}


def narrowed(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> list[Tensor]:
    """Round each output as the card would have."""
    rounded = [
        Tensor.rounded(got.values, wanted.dtype) if got.dtype is host_dtype(wanted.dtype) else got
        for got, wanted in zip(actual, expected, strict=False)
    ]
    return [*rounded, *actual[len(expected) :]]
