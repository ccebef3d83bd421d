"""A sample in one dtype: its seeded inputs and what the reference makes of them."""

from __future__ import annotations

import inspect
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opgate.catalog.entry import Input, Op, Sample, shape_of, tensor
from opgate.catalog.gradient import gradient
from opgate.engine.call import Binding, Call, Layout, Operand
from opgate.engine.tensors import BITS, FP8, Array, Tensor, seeded
from opgate.engine.tolerance import is_close
from opgate.model import DType

MAX_LISTED = 512
"""A script lists the values of a drawn tensor up to this size."""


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
        cases = []
        if len(self.differentiated) > 1:
            for position in self.differentiated:
                # With only a wider gradient to give, as for an fp32 weight, torch's kernel would count as another cell.
                if self.inputs[position].dtype is self.dtype:
                    cases.append(replace(self, only_input=position, whole=self))
        if len(self.cotangents) > 1:
            cases += [replace(self, only_output=position) for position in self.cotangents]
        return (case for case in cases if not self.op.function or (case.differentiated and case.cotangents))

    @cached_property
    def inputs(self) -> list[Tensor]:
        """Return the op's inputs, which are the same in every run."""
        specs = self.sample.inputs
        drawn = {}
        for position, spec in enumerate(specs):
            if not spec.compute:
                drawn[position] = self._draw(spec, f"input {position}")
        return [drawn.get(position) or self._compute(position, drawn.values()) for position in range(len(specs))]

    @property
    def has_computed_inputs(self) -> bool:
        """Return whether some inputs follow from the others."""
        return any(spec.compute for spec in self.sample.inputs)

    @property
    def stated_dtypes(self) -> set[DType]:
        """Return the dtypes that the entry gives to the inputs and the outputs. This draws nothing."""
        declared = self._declared_outputs() if self.op.out else self.dtype
        outputs = [declared] if isinstance(declared, DType) else declared
        return {*outputs, *(spec.dtype or self.dtype for spec in self.sample.inputs)}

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
            if spec.grad and dtype.is_float and self.only_input in (None, position) and position not in self.op.writes:
                positions.append(position)
        if self.only_output is not None:
            return [position for position in positions if self._is_connected(position, self.only_output)]
        return positions

    def _is_connected(self, position: int, output: int) -> bool:
        """Return whether autograd must lead from an output to an input. A function may be several ops side by side."""
        if not self.op.function:
            return True
        moved = list(self.values)
        moved[position] = moved[position] * (1 + 2**-10) + 2**-10
        return not np.array_equal(self.reference(*moved)[output], self.reference(*self.values)[output])

    @cached_property
    def expected(self) -> list[Tensor]:
        """Return the reference's outputs, unrounded except for values that the dtype cannot hold at all."""
        outputs = self.reference(*self.values)
        dtypes = self._output_dtypes(outputs)
        return [expected_tensor(output, dtype) for output, dtype in zip(outputs, dtypes, strict=True)]

    @cached_property
    def untouched(self) -> dict[int, Array]:
        """Return which elements of each written input the reference passes through, by the output's position."""
        if not self.op.writes:
            return {}
        others = list(self.values)
        for position in self.op.writes:
            if self.inputs[position].dtype.is_float:  # an element may also keep one value by chance
                others[position] = np.nan_to_num(others[position], posinf=0, neginf=0) / 2 + 0.37
        from_others = self.reference(*others)
        untouched = {}
        for output, position in enumerate(self.op.writes, len(self.expected) - len(self.op.writes)):
            if self.expected[output].values.shape == others[position].shape:
                is_kept = is_close(self.expected[output].values, self.values[position], np.zeros(()))
                untouched[output] = is_kept & (from_others[output] == others[position])
        return untouched

    def computed_part(self, output: int, values: Array) -> Array:
        """Return values like an output's, with NaN where it is untouched. Those elements must widen no tolerance."""
        return np.where(self.untouched[output], np.nan, values) if output in self.untouched else values

    @cached_property
    def cotangents(self) -> dict[int, Tensor]:
        """Return the gradient that flows into each float output, by the output's position."""
        cotangents = {}
        returned = self.expected[: len(self.expected) - len(self.op.writes)]
        for position, output in enumerate(returned[: self.op.grad_outputs]):
            is_wanted = output.dtype.is_float and self.only_output in (None, position)
            if is_wanted and (self.only_input is None or self._is_connected(self.only_input, position)):
                cotangents[position] = self._draw(self._cotangent_spec(position), f"cotangent {position}")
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
            shapes=self.shapes if self.has_computed_inputs else [shape_of(spec) for spec in self.sample.inputs],
            draw_operands=self._operands,
            layout=Layout.EVERY_OTHER if self.sample.is_strided else Layout.CONTIGUOUS,
            attributes=self.sample.attrs,
            wanted=self.differentiated if gradient else (),
            draw_grad_outputs=self._grad_outputs,
            traits=self.op.all_traits,
            form=self.op.form,
            is_function=self.op.function is not None,
            stated_dtypes=lambda: self.stated_dtypes,
        )

    def reference(self, *inputs: Array) -> list[Array]:
        """Return the reference's outputs for some inputs, with the sample's attributes."""
        if self.op.source or self.op.writes:
            inputs = tuple(map(np.array, inputs))  # the reference may write to them
        with np.errstate(all="ignore"):
            outputs = self.op.reference(*inputs, **self.sample.attrs)
        if outputs is None and self.op.writes:
            return [inputs[position] for position in self.op.writes]
        if isinstance(outputs, tuple | list):
            return [np.asarray(output) for output in outputs]
        return [np.asarray(outputs)]

    def _output_dtypes(self, outputs: list[Array]) -> list[DType]:
        written = [self.inputs[position].dtype for position in self.op.writes]
        returned = outputs[: len(outputs) - len(written)]
        if self.op.out is None:
            return [self._default_dtype(output) for output in returned] + written
        declared = self._declared_outputs()
        if isinstance(declared, DType):
            return [declared] * len(returned) + written
        return list(declared) if len(declared) == len(outputs) else [*declared, *written]

    def _declared_outputs(self) -> DType | list[DType]:
        declared: Any = self.op.out
        if callable(declared):
            takes_attributes = len(inspect.signature(declared).parameters) > 1
            declared = declared(self.dtype, **self.sample.attrs) if takes_attributes else declared(self.dtype)
        return DType.parse(declared) if isinstance(declared, str) else [DType.parse(name) for name in declared]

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
        bits = BITS[dtype] if dtype in FP8 else 0  # as in a script, which rounds a subnormal number twice
        return Tensor.rounded(random_values(seeded(self._seed(role)), *self._recipe(spec), bits), dtype)

    def _compute(self, position: int, others: Iterable[Tensor]) -> Tensor:
        spec = self.sample.inputs[position]
        assert spec.compute
        offered = {"random": np.random.RandomState(self._seed(f"input {position}")), **self.sample.attrs}
        named = inspect.signature(spec.compute).parameters
        keywords = {name: value for name, value in offered.items() if name in named}
        values = spec.compute(*(other.values.copy() for other in others), **keywords)
        return Tensor.rounded(values, spec.dtype or self.dtype)

    def _operand(self, spec: Input, role: str, drawn: Tensor) -> Operand:
        """Return a drawn tensor, with the source that draws it again if it is large."""
        if spec.values is not None or spec.compute or drawn.values.size <= MAX_LISTED:
            return Operand.of(drawn)
        arguments = ", ".join(map(repr, self._recipe(spec)))
        source = f"random_values(np.random.RandomState({self._seed(role)}), {arguments}, {BITS.get(drawn.dtype, 0)})"
        return Operand(drawn, spec.shape, source, random_values)

    def _seed(self, role: str) -> int:
        return zlib.crc32(f"{self.op.name} {self.sample.name} {role}".encode(), self.sample.seed or 0)

    def _recipe(self, spec: Input) -> tuple[tuple[int, ...], str, float, float, bool, int]:
        dtype = spec.dtype or self.dtype
        default_bound = 2 if dtype.is_float else 9
        low = -default_bound if spec.low is None else spec.low
        high = default_bound if spec.high is None else spec.high
        kind = "float" if dtype.is_float else dtype.long_name
        return spec.shape, kind, float(low), float(high), spec.distinct, self.sample.long_axis

    def _cotangent_spec(self, position: int) -> Input:
        output = self.expected[position]
        # Not ones, which would hide a kernel that ignores the incoming gradient.
        low = self.sample.cotangent or 0.25
        high = self.sample.cotangent or 2
        return tensor(*output.values.shape, low=low, high=high, dtype=output.dtype)

    def _operands(self) -> list[Operand]:
        pairs = enumerate(zip(self.sample.inputs, self.inputs, strict=True))
        return [self._operand(spec, f"input {position}", drawn) for position, (spec, drawn) in pairs]

    def _grad_outputs(self) -> dict[int, Operand]:
        return {
            position: self._operand(self._cotangent_spec(position), f"cotangent {position}", drawn)
            for position, drawn in self.cotangents.items()
        }


def random_values(
    random: Any, shape: Any, kind: str, low: float, high: float, distinct: bool, long_axis: int, bits: int = 0
) -> Any:
    """Return random values, with so many significant bits if that is given.

    An axis of the length `long_axis` ends in its least and its greatest float, so that stopping early shows.
    """
    size = math.prod(shape)
    if kind == "bool":
        return np.reshape(random.permutation(size) % 2 == 0, shape)
    if kind != "float":
        choices = np.arange(max(math.ceil(low), np.iinfo(kind).min), math.floor(high) + 1)
        return np.resize(random.permutation(choices) if distinct else random.choice(choices, size), shape)
    if distinct:
        values = np.reshape(low + (high - low) * (random.permutation(size) + 0.3) / max(size, 1), shape)
    else:
        values = np.reshape(random.uniform(low, high, size), shape)
    if long_axis > 2 and long_axis in shape:
        along = np.moveaxis(values, shape.index(long_axis), 0)
        ends = along[-3::2].copy()  # at an even length both places are odd, which a float index would round
        along[:] = 0.9 * along + 0.05 * (low + high)
        along[-3::2] = 0.03 * ends + 0.97 * np.reshape([low, high], [2] + [1] * (len(shape) - 1))
    step = 2.0 ** (np.frexp(values)[1] - bits) if bits else 0
    return np.rint(values / step) * step if bits else values


def expected_tensor(values: Array, dtype: DType) -> Tensor:
    """Return the reference's values at full precision, with infinities where `dtype` overflows."""
    if dtype is DType.BOOL:
        return Tensor(values.astype(np.bool_), dtype)
    if not dtype.is_float:
        return Tensor(values.astype(np.int64), dtype)
    rounded = Tensor.rounded(values, dtype).values
    return Tensor(np.where(np.isinf(rounded), rounded, values.astype(np.float64)), dtype)
