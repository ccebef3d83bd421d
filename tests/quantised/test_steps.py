"""Right and wrong quantisers, as NumPy kernels."""

from dataclasses import replace

import numpy as np
import pytest

from numpy_kernels import failures, first_fault, results
from opgate.catalog import FP8, DType, Op, Tensor, Traits, sample, tensor
from opgate.catalog.four_bit import FP4, nearest_codes, pack_4bit, unpack_4bit
from opgate.engine.tensors import BITS

FP32, BF16 = DType.FP32, DType.BF16
ROWS = [sample("rows", tensor(8, 64))]


def held(values, dtype):
    return Tensor.rounded(values, dtype).values


def is_proven(op, dtype):
    return any(result.evidence.proves for result in results(op, dtype, samples="ordinary"))


def quantise(x, dtype=DType.FP64, to_integer=np.rint, levels=127):
    """It rounds to `dtype` after each step."""
    scale = held(abs(x).max(-1, keepdims=True) / levels, dtype)
    return np.clip(to_integer(held(x * held(1 / scale, dtype), dtype)), -127, 127).astype(np.int64), scale


def quantiser(kernel):
    return Op("quantise", quantise, ROWS, function=kernel, out=lambda dtype: (DType.INT8, dtype), steps=1)


@pytest.mark.parametrize("dtype", [FP32, DType.FP16, BF16])
def test_a_quantiser_that_rounds_between_its_steps_is_proven(dtype):
    op = quantiser(lambda x: quantise(x, dtype))
    assert not failures(op, dtype, samples="all")
    assert is_proven(op, dtype)


@pytest.mark.parametrize("dtype", [FP32, BF16])
@pytest.mark.parametrize(
    "fault",
    [{"to_integer": np.trunc}, {"to_integer": lambda x: np.rint(x) + 1}, {"levels": 128}],
    ids=["truncates", "off_by_one", "uses_128"],
)
def test_the_allowed_step_lets_no_wrong_quantiser_pass(fault, dtype):
    assert first_fault(quantiser(lambda x: quantise(x, **fault)), dtype)


def test_a_quantiser_is_proven_although_its_first_middle_and_last_values_are_ties():
    ties = [sample("ties", tensor(values=[2.5, 7.1, -3.5, 9.2, 4.5]))]
    op = Op("round", lambda x: x, ties, function=lambda x: np.floor(x + 0.5), out=lambda _: DType.INT8, steps=1)
    assert is_proven(op, FP32)


def cast(kernel, to):
    return Op("cast", lambda x: x, ROWS, function=kernel, out=lambda _: to, pointwise=True)


def last_place(x, dtype):
    return 2.0 ** (np.frexp(x)[1] - BITS[dtype])


@pytest.mark.parametrize("to", FP8)
def test_a_cast_to_fp8_may_saturate_or_overflow(to):
    largest, overflow, beyond = (448, 464, np.nan) if to is DType.FP8_E4M3 else (57344, 61440, np.inf)
    assert not failures(cast(lambda x: np.where(np.isinf(x), x, x.clip(-largest, largest)), to), FP32, samples="deep")
    overflowing = cast(lambda x: np.where(abs(x) > overflow, beyond * x, x), to)
    assert not failures(overflowing, FP32, samples="deep")
    assert is_proven(overflowing, BF16)


@pytest.mark.parametrize("dtype", [FP32, BF16])
@pytest.mark.parametrize("to", FP8)
def test_a_cast_to_fp8_that_truncates_or_is_a_step_off_is_found(to, dtype):
    assert first_fault(cast(lambda x: np.trunc(x / last_place(x, to)) * last_place(x, to), to), dtype) == "rows"
    assert first_fault(cast(lambda x: x + last_place(x, to), to), dtype) == "rows"


def test_a_cast_that_rounds_as_the_other_format_does_is_found():
    assert first_fault(cast(lambda x: held(x, DType.FP8_E5M2), DType.FP8_E4M3)) == "rows"


@pytest.mark.parametrize("dtype", FP8)
def test_fp8_is_a_cell_with_generated_samples(dtype):
    add = Op("add", np.add, [sample("rows", tensor(4, 16), tensor(4, 16))], function=np.add, dtypes=FP8, pointwise=True)
    assert not failures(add, dtype, samples="deep", fuzz=3)
    assert is_proven(add, dtype)
    least_normal = 2.0**-6 if dtype is DType.FP8_E4M3 else 2.0**-14
    flushing = replace(add, function=lambda x, y: np.where(abs(x + y) < least_normal, 0, x + y))
    assert "bottom" in first_fault(flushing, dtype, samples="deep")


def to_fp4(x, dtype=DType.FP64, first="low"):
    return pack_4bit(nearest_codes(held(x / held(abs(x).max() / 6, dtype), dtype), FP4), first)


def packer(kernel):
    return Op("to_fp4", to_fp4, ROWS, function=kernel, out=lambda _: DType.UINT8, traits=Traits(packed=[0]))


def test_either_half_of_a_packed_output_may_lie_near_a_tie():
    op = packer(lambda x: to_fp4(x, BF16))
    assert failures(replace(op, traits=Traits()), BF16, samples="ordinary")
    assert not failures(op, BF16)
    assert is_proven(op, BF16)


def test_wrong_halves_of_a_packed_output_are_found():
    assert first_fault(packer(lambda x: to_fp4(x, first="high")), BF16)
    assert first_fault(packer(lambda x: to_fp4(x) ^ 16), BF16)


def test_codes_are_packed_in_the_order_that_is_asked_for():
    assert pack_4bit([1, -2], first="low").tolist() == [0xE1]
    assert unpack_4bit([0xE1], first="high").tolist() == [14, 1]
