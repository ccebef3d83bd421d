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
    """A sample of an op in one dtype, with seeded inputs and the results to expect."""

    op: Op
    sample: Sample
    dtype: DType

    @cached_property
    def inputs(self) -> list[Tensor]:
        """Return the op's inputs, which are the same in every run."""
        return [self._draw(spec, f"input {position}") for position, spec in enumerate(self.sample.inputs)]

    @cached_property
    def differentiated(self) -> list[int]:
        """Return the positions of the inputs whose gradients are checked."""
        positions = []
        for position, spec in enumerate(self.sample.inputs):
            dtype = spec.dtype or self.dtype
            if spec.grad and dtype.is_float:
                positions.append(position)
        return positions

    @cached_property
    def expected(self) -> list[Tensor]:
        """Return the reference's outputs, unrounded except for values that the dtype cannot hold at all."""
        input_values = [operand.values for operand in self.inputs]
        outputs = self._reference(*input_values)
        dtypes = self._output_dtypes(outputs)
        return [_expected_tensor(output, dtype) for output, dtype in zip(outputs, dtypes, strict=True)]

    @cached_property
    def cotangents(self) -> dict[int, Tensor]:
        """Return the gradient that flows into each float output, by the output's position."""
        cotangents = {}
        for position, output in enumerate(self.expected[: self.op.grad_outputs]):
            if output.dtype.is_float:
                # Not ones, which would hide a kernel that ignores the incoming gradient.
                spec = tensor(*output.values.shape, low=0.25, high=2, dtype=output.dtype)
                cotangents[position] = self._draw(spec, f"cotangent {position}")
        return cotangents

    @cached_property
    def expected_gradients(self) -> list[Tensor]:
        """Return the reference's gradient for each of the `differentiated` inputs."""

        def outputs_with_cotangents(*inputs: Array) -> list[Array]:
            outputs = self._reference(*inputs)
            return [outputs[position] for position in self.cotangents]

        input_values = [operand.values for operand in self.inputs]
        weights = [cotangent.values for cotangent in self.cotangents.values()]
        gradients = []
        for position in self.differentiated:
            values = gradient(outputs_with_cotangents, input_values, position, weights, self.op.pointwise)
            gradients.append(_expected_tensor(values, self.inputs[position].dtype))
        return gradients

    def arrays(self, gradient: bool) -> dict[str, Any]:
        """Return fresh arrays for a framework: `inputs`, the positions whose gradients are `wanted`, `cotangents`."""
        inputs = [operand.storage() for operand in self.inputs]
        if not gradient:
            return {"inputs": inputs, "wanted": [], "cotangents": {}}
        cotangents = {position: cotangent.storage() for position, cotangent in self.cotangents.items()}
        return {"inputs": inputs, "wanted": self.differentiated, "cotangents": cotangents}

    def _reference(self, *inputs: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            outputs = self.op.reference(*inputs, **self.sample.attrs)
        if isinstance(outputs, tuple | list):
            return [np.asarray(output) for output in outputs]
        return [np.asarray(outputs)]

    def _output_dtypes(self, outputs: list[Array]) -> list[DType]:
        if self.op.out is None:
            return [self._default_dtype(output) for output in outputs]
        declared = self.op.out(self.dtype, **self.sample.attrs)
        if isinstance(declared, DType):
            return [declared] * len(outputs)
        return list(declared)

    def _default_dtype(self, output: Array) -> DType:
        if output.dtype.kind == "b":
            return DType.BOOL
        output_is_integer = output.dtype.kind in "iu"
        if output_is_integer and (self.dtype.is_float or self.dtype is DType.BOOL):
            return DType.INT64  # a count or an index
        return self.dtype

    def _draw(self, spec: Input, role: str) -> Tensor:
        dtype = spec.dtype or self.dtype
        if spec.values is not None:
            if spec.shape:
                return Tensor.rounded(np.reshape(spec.values, spec.shape), dtype)
            return Tensor.rounded(spec.values, dtype)
        seed = zlib.crc32(f"{self.op.name} {self.sample.name} {role}".encode())
        values = _random_values(spec, dtype, seed)
        return Tensor.rounded(values.reshape(spec.shape), dtype)


# RandomState, because its stream is frozen: every NumPy version draws the same inputs.
_RANDOM = np.random.RandomState()


def _random_values(spec: Input, dtype: DType, seed: int) -> Array:
    """Return a flat array of as many random values as `spec` needs."""
    _RANDOM.seed(seed)
    size = math.prod(spec.shape)
    if dtype is DType.BOOL:
        return np.asarray(_RANDOM.permutation(size) % 2 == 0)

    default_bound = 2 if dtype.is_float else 9
    low = -default_bound if spec.low is None else spec.low
    high = default_bound if spec.high is None else spec.high
    if dtype.is_float:
        if spec.distinct:
            return low + (high - low) * (_RANDOM.permutation(size) + 0.3) / max(size, 1)
        return _RANDOM.uniform(low, high, size)

    lowest = max(math.ceil(low), np.iinfo(dtype.value).min)
    choices = np.arange(lowest, math.floor(high) + 1)
    if spec.distinct:
        return np.resize(_RANDOM.permutation(choices), size)
    return _RANDOM.choice(choices, size)


def _expected_tensor(values: Array, dtype: DType) -> Tensor:
    """Return the reference's values at full precision, with infinities where `dtype` overflows."""
    if dtype is DType.BOOL:
        return Tensor(values.astype(np.bool_), dtype)
    if not dtype.is_float:
        return Tensor(values.astype(np.int64), dtype)
    rounded = Tensor.rounded(values, dtype).values
    return Tensor(np.where(np.isinf(rounded), rounded, values.astype(np.float64)), dtype)
