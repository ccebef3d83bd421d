"""A sample in one dtype: its seeded inputs and what the reference makes of them."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from opgate.catalog.entry import Input, Op, Sample, tensor
from opgate.catalog.gradient import gradient
from opgate.catalog.tensors import Array, Tensor
from opgate.model import DType


@dataclass(frozen=True)
class Case:
    op: Op
    sample: Sample
    dtype: DType

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [self._draw(spec, f"input {n}") for n, spec in enumerate(self.sample.inputs)]

    @cached_property
    def differentiated(self) -> list[int]:
        """The positions of the inputs whose gradients are checked."""
        return [n for n, spec in enumerate(self.sample.inputs) if spec.grad and (spec.dtype or self.dtype).is_float]

    @cached_property
    def expected(self) -> list[Tensor]:
        """The reference's outputs. They are not rounded, except where the dtype cannot hold them at all."""
        outputs = self._reference(*(each.values for each in self.inputs))
        if self.op.out is None:
            dtypes = [self._default_dtype(output) for output in outputs]
        else:
            given = self.op.out(self.dtype, **self.sample.attrs)
            dtypes = [given] * len(outputs) if isinstance(given, DType) else list(given)
        return [_expect(output, dtype) for output, dtype in zip(outputs, dtypes, strict=True)]

    @cached_property
    def cotangents(self) -> dict[int, Tensor]:
        """The gradient that flows into each float output. Not ones, which would hide a kernel that ignores it."""
        return {
            n: self._draw(tensor(*each.values.shape, low=0.25, high=2, dtype=each.dtype), f"cotangent {n}")
            for n, each in enumerate(self.expected[: self.op.grad_outputs])
            if each.dtype.is_float
        }

    @cached_property
    def expected_gradients(self) -> list[Tensor]:
        def flowing(*inputs: Array) -> list[Array]:
            outputs = self._reference(*inputs)
            return [outputs[n] for n in self.cotangents]

        inputs, weights = [each.values for each in self.inputs], [each.values for each in self.cotangents.values()]
        return [
            _expect(gradient(flowing, inputs, n, weights, self.op.pointwise), self.inputs[n].dtype)
            for n in self.differentiated
        ]

    def arrays(self, gradient: bool) -> dict[str, Any]:
        """Fresh arrays for a framework: `inputs`, the positions of those whose gradients are `wanted`, `cotangents`."""
        return {
            "inputs": [each.storage() for each in self.inputs],
            "wanted": self.differentiated if gradient else [],
            "cotangents": {n: each.storage() for n, each in self.cotangents.items()} if gradient else {},
        }

    def _reference(self, *inputs: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            outputs = self.op.reference(*inputs, **self.sample.attrs)
        return [np.asarray(each) for each in (outputs if isinstance(outputs, tuple | list) else [outputs])]

    def _default_dtype(self, output: Array) -> DType:
        if output.dtype.kind == "b":
            return DType.BOOL
        counts = output.dtype.kind in "iu" and (self.dtype.is_float or self.dtype is DType.BOOL)
        return DType.INT64 if counts else self.dtype

    def _draw(self, spec: Input, role: str) -> Tensor:
        dtype = spec.dtype or self.dtype
        if spec.values is not None:
            return Tensor.rounded(np.reshape(spec.values, spec.shape) if spec.shape else spec.values, dtype)
        # RandomState, because its stream is frozen: every NumPy version draws the same inputs.
        _RANDOM.seed(zlib.crc32(f"{self.op.name} {self.sample.name} {role}".encode()))
        size = math.prod(spec.shape)
        reach = 2 if dtype.is_float else 9
        low, high = -reach if spec.low is None else spec.low, reach if spec.high is None else spec.high
        values: Array
        if dtype is DType.BOOL:
            values = _RANDOM.permutation(size) % 2 == 0
        elif not dtype.is_float:
            choices = np.arange(max(math.ceil(low), np.iinfo(dtype.value).min), math.floor(high) + 1)
            values = np.resize(_RANDOM.permutation(choices), size) if spec.distinct else _RANDOM.choice(choices, size)
        elif spec.distinct:
            values = low + (high - low) * (_RANDOM.permutation(size) + 0.3) / max(size, 1)
        else:
            values = _RANDOM.uniform(low, high, size)
        return Tensor.rounded(values.reshape(spec.shape), dtype)


_RANDOM = np.random.RandomState()


def _expect(values: Array, dtype: DType) -> Tensor:
    if not dtype.is_float:
        return Tensor(values.astype(np.bool_ if dtype is DType.BOOL else np.int64), dtype)
    held = Tensor.rounded(values, dtype).values
    return Tensor(np.where(np.isinf(held), held, values.astype(np.float64)), dtype)
