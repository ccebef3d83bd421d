"""Generated samples on kernels written in NumPy: a sound one passes them all, and each fault fails its class."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numpy_cases import mismatches
from opgate.catalog import NUMBERS, Case, Domain, DType, Op, Tensor, sample, tensor
from opgate.catalog.generate import deep_samples, fuzz_samples
from opgate.catalog.load import built_in
from opgate.catalog.ranges import any_axes
from opgate.catalog.reference import reference_for
from opgate.catalog.samples import binary, unary


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def over(function):
    return lambda x, axis: function(x, axis=tuple(axis) if isinstance(axis, list) else axis)


def pointwise(name, reference, samples=None, **options):
    return Op(name, reference, samples or unary(), grad=True, pointwise=True, **options)


SILU = pointwise("silu", lambda x: x * sigmoid(x))
RELU = pointwise("relu", lambda x: np.maximum(x, 0))
ELU = pointwise("elu", lambda x: np.where(x > 0, x, 1.5 * np.expm1(x)))
ASINH = pointwise("asinh", np.arcsinh, domain=Domain(accuracy="relative"))
FLOOR = pointwise("floor", np.floor, domain=Domain(accuracy="exact"))
FMOD = pointwise("fmod", np.fmod, binary(), domain=Domain(special=False))
SIN = pointwise("sin", np.sin, domain=Domain(accuracy="relative"))
EXPM1 = pointwise("expm1", np.expm1, domain=Domain(accuracy="relative"))
SIGN = pointwise("sign", np.sign, domain=Domain(conventions=[lambda x: np.sign(np.nan_to_num(x))]))
ADD = pointwise("add", np.add, binary(), dtypes=NUMBERS)
ABS = pointwise("abs", np.abs, dtypes=NUMBERS, domain=Domain(accuracy="exact"))
OVER_AXES = Domain(shapes="any", attrs={"axis": any_axes})
MEAN = Op("mean", over(np.mean), [sample("rows", tensor(3, 4), axis=1)], grad=True, domain=OVER_AXES)
VAR = replace(MEAN, name="var", reference=over(np.var))
MAX = replace(MEAN, name="max", reference=over(np.max), samples=[sample("rows", tensor(3, 4, distinct=True), axis=1)])
POSITIONS = tensor(values=[3, 0, 1], dtype=DType.INT64)
TAKE = Op("take", np.take, [sample("rows", tensor(4, 5), POSITIONS, axis=0)], domain=Domain(negative_indices=["toy"]))


def failing(op, dtype, kernel, gradient=False):
    """Return the generated samples on which a kernel fails. It computes in fp32, as real ones do for narrow floats."""
    names = set()
    for each in deep_samples(op, dtype, "toy"):
        if gradient and not each.has_gradient:
            continue
        case = Case(op, each, dtype)
        check = reference_for(case, gradient)
        inputs = [*case.values, *(case.weights if gradient else ())]
        if dtype is not DType.FP64:
            inputs = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in inputs]
        with np.errstate(all="ignore"):
            got = Tensor.rounded(kernel(*inputs, **each.attrs), check.outputs[0].dtype)
        if mismatches(check, [got]):
            names.add(each.name.partition("+")[2])
    return names


def classes(names):
    return {name.split("_")[0].split("+")[0].rstrip("0123456789") for name in names}


def running_mean(x, axis):
    """Adds up in fp16."""
    if not isinstance(axis, int):
        return over(np.mean)(x, axis)
    return np.take(np.cumsum(x / 64, axis, np.float16), -1, axis).astype(np.float32) * 64 / x.shape[axis]


def sign_by_place(x):
    """Gives NaN one answer in the vector loop, and the other in its tail."""
    is_tail = np.arange(x.size).reshape(x.shape) >= x.size // 64 * 64
    return np.where(is_tail, np.sign(x), np.sign(np.nan_to_num(x)))


@pytest.mark.parametrize("dtype", [DType.FP64, DType.FP32, DType.FP16, DType.BF16])
@pytest.mark.parametrize("op", [SILU, RELU, SIN, EXPM1, SIGN, ADD, ABS, MEAN, VAR, MAX, TAKE], ids=lambda op: op.name)
def test_a_sound_kernel_passes_every_class(op, dtype):
    assert failing(op, dtype, op.reference) == set()


@pytest.mark.parametrize("dtype", [DType.FP64, DType.FP32, DType.BF16])
@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        (SILU, lambda x, g: g * sigmoid(x) * (1 + x * (1 - sigmoid(x)))),
        (SIN, lambda x, g: g * np.cos(x)),
        (RELU, lambda x, g: g * (x > 0)),
        (RELU, lambda x, g: g * (x >= 0)),
        (ELU, lambda x, g: g * np.where(x > 0, 1, 1.5 * np.exp(x))),
        (ASINH, lambda x, g: g / np.hypot(x, 1)),
        (FLOOR, lambda x, g: 0 * g),
    ],
    ids=[
        "silu",
        "sin",
        "no slope at the kink",
        "the whole slope at the kink",
        "a curved side of a kink",
        "a slow limit",
        "stairs that look like a slope from afar",
    ],
)
def test_a_sound_gradient_passes_every_class(op, kernel, dtype):
    assert failing(op, dtype, kernel, gradient=True) == set()


@pytest.mark.parametrize(
    ("op", "dtype", "kernel", "wanted"),
    [
        (RELU, "fp32", lambda x: np.where(x > 0, x, 0), {"nan"}),
        (SIGN, "fp32", sign_by_place, {"nan"}),
        (EXPM1, "fp32", lambda x: np.exp(x) - 1, {"bottom", "tiny"}),
        (ABS, "int64", lambda x: np.abs(x.astype(float)).clip(0, 2**62), {"extreme"}),
        (MEAN, "fp16", running_mean, {"long", "longest"}),
        (VAR, "fp32", lambda x, axis: over(np.mean)(x * x, axis) - over(np.mean)(x, axis) ** 2, {"offset"}),
        (MAX, "fp32", lambda x, axis: over(np.fmax.reduce)(x, axis), {"nan"}),
        (MAX, "fp32", lambda x, axis: over(np.max)(x, axis) * (x.ndim < 5 or not isinstance(axis, list)), {"rank"}),
        (ADD, "fp32", lambda x, y: (x + y) * ((x.ndim, y.shape) != (3, (1, 3))), {"broadcast"}),
        (TAKE, "fp32", lambda x, index, axis: np.take(x, index, axis, mode="clip"), {"negative"}),
    ],
)
def test_a_planted_fault_fails_its_class_and_no_other(op, dtype, kernel, wanted):
    assert classes(failing(op, DType(dtype), kernel)) == wanted


def test_an_overflow_inside_a_gradient_is_found_where_central_differences_would_fail():
    def overflowing(x, g):
        return g / (1 + np.exp(-x)) * (1 + x * np.exp(-x) / (1 + np.exp(-x)))

    assert classes(failing(SILU, DType.FP64, overflowing, gradient=True)) == {"large", "huge", "top"}


@pytest.mark.parametrize("dtype", [DType.FP64, DType.FP32])
def test_a_slope_that_is_lost_where_a_square_overflows_is_found(dtype):
    assert classes(failing(ASINH, dtype, lambda x, g: g / np.sqrt(x * x + 1), gradient=True)) == {"top"}


def test_the_teeth_of_a_remainder_are_no_slope_from_afar():
    [wide] = [each for each in deep_samples(FMOD, DType.FP32, "toy") if each.name == "same_shape+top_wide"]
    case = Case(FMOD, wide, DType.FP32)
    assert not reference_for(case, True).wrong(0, case.weights[0]).any()


@pytest.mark.parametrize("overflow", [lambda x, y: x + y, lambda x, y: np.clip(x + y, -(2**31), 2**31 - 1)])
def test_an_integer_may_wrap_or_saturate(overflow):
    assert failing(ADD, DType.INT32, overflow) == set()


def test_no_sample_leaves_the_declared_domain():
    op = pointwise("acos", np.arccos, unary(-0.9, 0.9), domain=Domain(values=[(-1, 1)], special=False))
    samples = [*deep_samples(op, DType.FP32, "toy"), *fuzz_samples(op, DType.FP32, 50, 1)]
    assert len(samples) > 55
    assert max(np.abs(Case(op, each, DType.FP32).values[0]).max() for each in samples) <= 1


def drawn(op, seed):
    cases = [Case(op, each, DType.FP32) for each in fuzz_samples(op, DType.FP32, 6, seed)]
    return {case.name: (case.sample.attrs, case.values[0].tolist()) for case in cases}


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 2))
def test_a_seed_decides_the_random_samples_and_not_their_names(seed):
    assert drawn(MEAN, seed) == drawn(MEAN, seed)
    assert drawn(MEAN, seed) != drawn(MEAN, seed + 1)
    assert drawn(MEAN, seed).keys() == drawn(MEAN, seed + 1).keys()


def test_each_input_and_each_output_has_a_gradient_case_alone():
    op = Op("both", lambda x, y: (x * y, x + y), [], grad=True, pointwise=True)
    whole = Case(op, sample("pair", tensor(3), tensor(3)), DType.FP64)
    alone = {case.name: case for case in whole.alone()}
    assert list(alone) == ["pair-input0_alone", "pair-input1_alone", "pair-output0_alone", "pair-output1_alone"]
    assert alone["pair-input1_alone"].differentiated == [1]
    assert (alone["pair-input1_alone"].expected_gradients[0].values == whole.expected_gradients[1].values).all()
    from_sum = alone["pair-output1_alone"]
    assert math.isclose(from_sum.expected_gradients[0].values[0], from_sum.cotangents[1].values[0], rel_tol=1e-6)


def test_a_weight_gets_awkward_values_too():
    op = Op("mm", np.matmul, [sample("matrix", tensor(3, 8), tensor(8, 5))])
    assert failing(op, DType.FP32, lambda x, y: x @ np.nan_to_num(y).clip(-3, 3)) == {"large_input1", "nan_input1"}


def test_a_sample_is_left_out_where_the_reference_raises_or_overflows():
    def textbook_softmax(x):
        assert x.ndim == 2
        return np.exp(x) / np.exp(x).sum(1, keepdims=True)

    op = Op("softmax", textbook_softmax, [sample("rows", tensor(3, 8))], domain=Domain(shapes="any"))
    names = {each.name for each in deep_samples(op, DType.FP32, "toy")}
    assert "rows+tiny" in names
    assert names.isdisjoint({"rows+rank5", "rows+offset", "rows+huge"})


@pytest.mark.parametrize(
    "fields", [{"shapes": "Any"}, {"values": (-1, 1)}, {"values": [(1, 0)]}, {"attrs": {"axis": 1}}]
)
def test_a_mistake_in_a_domain_names_its_field(fields):
    with pytest.raises(ValueError, match=f"`{next(iter(fields))}` must"):
        Domain(**fields)


@pytest.mark.parametrize(("dtype", "least"), [(DType.INT64, 190), (DType.BF16, 300)])
def test_every_built_in_entry_gives_samples_with_names_of_their_own(dtype, least):
    with_samples = set()
    for op in built_in():
        names = [each.name for each in (*deep_samples(op, dtype, "paddle"), *fuzz_samples(op, dtype, 2, 0))]
        assert len(set(names)) == len(names), op.name
        if names:
            with_samples.add(op.name)
    assert len(with_samples) > least
