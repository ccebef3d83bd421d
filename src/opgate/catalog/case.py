"""A sample in one dtype: its seeded inputs and what the reference makes of them."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from opgate.catalog.entry import Input, Op, Sample, shape_of, tensor
from opgate.catalog.gradient import gradient
from opgate.engine.call import Binding, Call, Layout, Operand
from opgate.engine.tensors import Array, Tensor, seeded
from opgate.model import DType


@dataclass(frozen=True)
class Case:
    """A sample of an op in one dtype, with seeded inputs and the results to expect."""

    op: Op
    sample: Sample
    dtype: DType
    _: KW_ONLY
    only_input: int | None = None
    """The position of the one input whose gradient is wanted."""
    only_output: int | None = None
    """The position of the one output into which a gradient flows."""
    whole: Case | None = None
    """With `only_input`, the case of all inputs, which has computed this gradient too."""

    @property
    def name(self) -> str:
        """Return the case's part of a test id."""
        if self.only_input is not None:
            return f"{self.sample.name}-input{self.only_input}_alone"
        if self.only_output is not None:
            return f"{self.sample.name}-output{self.only_output}_alone"
        return self.sample.name

    def alone(self) -> Iterator[Case]:
        """Yield a case for the gradient of each input alone, and from each output alone, where there are several."""
        if len(self.differentiated) > 1:
            for position in self.differentiated:
                # With only a wider gradient to give, as for an fp32 weight, torch's kernel would count as another cell.
                if self.inputs[position].dtype is self.dtype:
                    yield replace(self, only_input=position, whole=self)
        if len(self.cotangents) > 1:
            for position in self.cotangents:
                yield replace(self, only_output=position)

    @cached_property
    def inputs(self) -> list[Tensor]:
        """Return the op's inputs, which are the same in every run."""
        return [self._draw(spec, f"input {position}") for position, spec in enumerate(self.sample.inputs)]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Return the shapes of the inputs."""
        return [operand.values.shape for operand in self.inputs]

    @property
    def values(self) -> list[Array]:
        """Return the values of the inputs."""
        return [operand.values for operand in self.inputs]

    @cached_property
    def differentiated(self) -> list[int]:
        """Return the positions of the inputs whose gradients are checked."""
        positions = []
        for position, spec in enumerate(self.sample.inputs):
            dtype = spec.dtype or self.dtype
            if spec.grad and dtype.is_float and self.only_input in (None, position):
                positions.append(position)
        return positions

    @cached_property
    def expected(self) -> list[Tensor]:
        """Return the reference's outputs, unrounded except for values that the dtype cannot hold at all."""
        outputs = self.reference(*self.values)
        dtypes = self._output_dtypes(outputs)
        return [expected_tensor(output, dtype) for output, dtype in zip(outputs, dtypes, strict=True)]

    @cached_property
    def cotangents(self) -> dict[int, Tensor]:
        """Return the gradient that flows into each float output, by the output's position."""
        cotangents = {}
        for position, output in enumerate(self.expected[: self.op.grad_outputs]):
            if output.dtype.is_float and self.only_output in (None, position):
                # Not ones, which would hide a kernel that ignores the incoming gradient.
                low = self.sample.cotangent or 0.25
                high = self.sample.cotangent or 2
                spec = tensor(*output.values.shape, low=low, high=high, dtype=output.dtype)
                cotangents[position] = self._draw(spec, f"cotangent {position}")
        return cotangents

    @cached_property
    def expected_gradients(self) -> list[Tensor]:
        """Return the reference's gradient for each of the `differentiated` inputs."""
        if self.whole and self.whole.sample is self.sample and self.whole.op is self.op:
            return [self.whole.expected_gradients[self.whole.differentiated.index(self.differentiated[0])]]
        gradients = []
        for position in self.differentiated:
            values = gradient(self.differentiable, self.values, position, self.weights, self.op.pointwise)
            gradients.append(expected_tensor(values, self.inputs[position].dtype))
        return gradients

    @property
    def weights(self) -> list[Array]:
        """Return the values of the cotangents."""
        return [cotangent.values for cotangent in self.cotangents.values()]

    def differentiable(self, *inputs: Array) -> list[Array]:
        """Return those of the reference's outputs into which a gradient flows."""
        outputs = self.reference(*inputs)
        return [outputs[position] for position in self.cotangents]

    def call(self, op: str, kernel: str, bindings: Mapping[str, Binding], gradient: bool) -> Call:
        """Return the call of the op, or of its gradient, with the names and the bindings that a runner gives it."""
        return Call(
            op=op,
            kernel=kernel,
            dtype=self.dtype,
            bindings=bindings,
            shapes=[shape_of(spec) for spec in self.sample.inputs],
            draw_operands=lambda: [Operand.of(tensor) for tensor in self.inputs],
            layout=Layout.EVERY_OTHER if self.sample.is_strided else Layout.CONTIGUOUS,
            attributes=self.sample.attrs,
            wanted=self.differentiated if gradient else (),
            draw_grad_outputs=lambda: {position: Operand.of(tensor) for position, tensor in self.cotangents.items()},
            traits=self.op.all_traits,
            form=self.op.form,
        )

    def reference(self, *inputs: Array) -> list[Array]:
        """Return the reference's outputs for some inputs, with the sample's attributes."""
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
        seed = zlib.crc32(f"{self.op.name} {self.sample.name} {role}".encode(), self.sample.seed or 0)
        values = _random_values(spec, dtype, seed)
        return Tensor.rounded(values.reshape(spec.shape), dtype)


def _random_values(spec: Input, dtype: DType, seed: int) -> Array:
    """Return a flat array of as many random values as `spec` needs."""
    random = seeded(seed)
    size = math.prod(spec.shape)
    if dtype is DType.BOOL:
        return np.asarray(random.permutation(size) % 2 == 0)

    default_bound = 2 if dtype.is_float else 9
    low = -default_bound if spec.low is None else spec.low
    high = default_bound if spec.high is None else spec.high
    if dtype.is_float:
        if spec.distinct:
            return low + (high - low) * (random.permutation(size) + 0.3) / max(size, 1)
        return random.uniform(low, high, size)

    lowest = max(math.ceil(low), np.iinfo(dtype.value).min)
    choices = np.arange(lowest, math.floor(high) + 1)
    if spec.distinct:
        return np.resize(random.permutation(choices), size)
    return random.choice(choices, size)


def expected_tensor(values: Array, dtype: DType) -> Tensor:
    """Return the reference's values at full precision, with infinities where `dtype` overflows."""
    if dtype is DType.BOOL:
        return Tensor(values.astype(np.bool_), dtype)
    if not dtype.is_float:
        return Tensor(values.astype(np.int64), dtype)
    rounded = Tensor.rounded(values, dtype).values
    return Tensor(np.where(np.isinf(rounded), rounded, values.astype(np.float64)), dtype)
