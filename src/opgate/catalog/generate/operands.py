"""Operands of other kinds: of two dtypes, Python's numbers, and values that tie. Only forward calls get them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opgate.catalog.aten import giving
from opgate.catalog.case import Case
from opgate.catalog.entry import Aten, Generated, Input
from opgate.catalog.generate.base import as_drawn, derived, domain_of, holding, is_valid
from opgate.engine.tensors import Array, seeded
from opgate.model import DType

_ARITHMETIC = ("add", "sub", "mul", "div", "floor_divide", "remainder", "fmod", "pow", "copysign", "xlogy")
_SELECTING = ("maximum", "minimum", "fmax", "fmin", "clamp_min", "clamp_max", "where")
_OTHERS = ("logical_and", "logical_or", "logical_xor", "atan2", "hypot", "logaddexp", "logaddexp2", "gcd")
_COMPARISONS = ("eq", "ne", "ge", "gt", "le", "lt")
TAKE_A_NUMBER = (*_ARITHMETIC, *_COMPARISONS, "bitwise_and", "bitwise_or", "bitwise_xor")
PROMOTE = (*TAKE_A_NUMBER, *_SELECTING, *_OTHERS)
TAKE_A_MASK = ("add", "mul")
LOWER = {
    DType.FP64: (DType.INT64, DType.FP32),
    DType.FP32: (DType.INT64, DType.FP16),
    DType.FP16: (DType.INT64,),
    DType.BF16: (DType.INT64,),
    DType.INT64: (DType.INT32,),
}
"""The dtypes that torch promotes to each dtype. A call belongs to the cell of the promoted one."""
BEYOND_INT32 = 2**33
TIED_VALUES = 3


def mixed_dtypes(base: Case) -> Iterator[Case]:
    """Yield cases in which each operand in turn has a lower dtype, and the others hold what that dtype cannot."""
    kernel = _plain_kernel(base)
    positions = [position for position, spec in enumerate(base.sample.inputs) if spec.dtype is None]
    if len(positions) < 2 or not (domain_of(base).promotes or kernel in PROMOTE):
        return
    lower_dtypes = LOWER.get(base.dtype, ())
    if lower_dtypes and kernel in TAKE_A_MASK:
        lower_dtypes += (DType.BOOL,)
    for lower in lower_dtypes:
        for position in positions:
            inputs = as_drawn(base)
            for other in positions:
                inputs[other] = holding(inputs[other], _with_more_digits(base, other))
            inputs[position] = replace(holding(inputs[position], _held_by(lower, base.values[position])), dtype=lower)
            yield _with_inputs(base, f"{lower}_input{position}", inputs)
    if kernel in PROMOTE and base.dtype in (DType.FP16, DType.BF16) and base.values[-1].size:
        *others, last = as_drawn(base)  # a 0-d tensor does not promote the others
        wider = replace(holding(last, np.asarray(base.values[-1].flat[0])), dtype=DType.FP32)
        yield _with_inputs(base, "fp32_scalar", [*others, wider])


def python_numbers(base: Case) -> Iterator[Case]:
    """Yield cases whose second operand is a number: one that the tensor held, a whole one, and a large one.

    Integers also get a fraction, which makes the result fp32.
    """
    kernel = _plain_kernel(base)
    if kernel not in TAKE_A_NUMBER or len(base.inputs) != 2 or base.dtype not in LOWER or not base.values[1].size:
        return
    numbers = {"number": base.values[1].flat[0].item(), "whole_number": 3}
    if kernel != "pow":
        numbers["large_number"] = 1000.0 if base.dtype.is_float else BEYOND_INT32 + 1

    def reference(x: Array, other: float) -> Any:
        return base.op.reference(x, np.asarray(other, x.dtype))

    binding = Aten(kernel, lambda module, x, other: getattr(module, kernel)(x, other))
    form = "pow.Tensor_Scalar" if kernel == "pow" else f"{kernel}.Scalar"
    domain = replace(domain_of(base), where=None, conventions=())
    op = replace(base.op, reference=reference, torch=binding, form=form, domain=domain)
    for name, number in numbers.items():
        sample = derived(base, name, Generated.LAYOUT, as_drawn(base)[:1], {"other": number})
        yield Case(op, replace(sample.forward_only(), varies_arguments=True), base.dtype)
    if not base.dtype.is_float and kernel in (*_ARITHMETIC, *_COMPARISONS):
        out = DType.BOOL if kernel in _COMPARISONS else DType.FP32
        op = replace(op, reference=lambda x, other: reference(x.astype(np.float64), other), out=giving(out))
        sample = derived(base, "fraction", Generated.LAYOUT, as_drawn(base)[:1], {"other": 2.5})
        yield Case(op, sample.forward_only(), base.dtype)


def ties(base: Case) -> Iterator[Case]:
    """Yield a case whose `distinct` inputs hold few values, unless its answer depends on how a tie is broken."""
    positions = [position for position, spec in enumerate(base.sample.inputs) if spec.distinct]
    if not positions or not base.dtype.is_float or not all(base.values[position].size for position in positions):
        return
    inputs = as_drawn(base)
    for position in positions:
        values = base.values[position]
        tied = seeded(0).choice(values.flat[:TIED_VALUES], values.shape)
        inputs[position] = replace(holding(inputs[position], np.asarray(tied)), distinct=False)
    case = _with_inputs(base, "tied", inputs)
    if not is_valid(case):
        return
    for direction in (1, -1):
        apart = list(case.values)
        for position in positions:
            apart[position] = apart[position] + direction * 1e-9 * base.values[position]
        for output, expected in zip(case.reference(*apart), case.reference(*case.values), strict=True):
            if output.shape != expected.shape or not np.allclose(output, expected):
                return
    yield case


def _plain_kernel(base: Case) -> str:
    """Return the aten op of an entry that hands its operands straight to it, or else nothing."""
    aten = Aten(base.op.torch) if isinstance(base.op.torch, str) else base.op.torch
    return aten.kernel if aten and aten.call is None and not base.sample.attrs else ""


def _held_by(dtype: DType, values: Array) -> Array:
    if dtype is DType.BOOL:
        return np.asarray(values > 0)
    return values if dtype.is_float else np.asarray(np.sign(values) * np.ceil(np.abs(values)))


def _with_more_digits(base: Case, position: int) -> Array:
    """Return an input's values, with every other one changed so that no narrower dtype holds it."""
    values = base.values[position]
    every_other = np.arange(values.size).reshape(values.shape) % 2
    if base.dtype.is_float:
        return np.asarray(values * (1 + every_other * 2.0 ** (-30 if base.dtype is DType.FP64 else -13)))
    if _plain_kernel(base) in ("", "pow"):  # these may overflow
        return values
    return np.asarray(values + every_other * np.sign(values) * BEYOND_INT32)


def _with_inputs(base: Case, name: str, inputs: list[Input]) -> Case:
    sample = derived(base, name, Generated.LAYOUT, inputs).forward_only()
    return replace(base, sample=replace(sample, varies_arguments=True))
