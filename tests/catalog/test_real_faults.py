"""Kinds of fault that real kernels have, planted in NumPy and tried with the samples of the built-in entries."""

import numpy as np
import pytest

from numpy_cases import mismatches
from opgate.catalog import Case, DType, Tensor
from opgate.catalog.generate import deep_samples, operand_cases
from opgate.catalog.load import built_in
from opgate.catalog.reference import reference_for


def entries(name):
    return [op for op in built_in() if op.name == name]


def default_cases(name, dtype):
    return [case for op in entries(name) for case in operand_cases(op, dtype, "paddle")]


def deep_cases(name, dtype, word):
    cases = [Case(op, made, dtype) for op in entries(name) for made in deep_samples(op, dtype, "paddle")]
    return [case for case in cases if word in case.name]


def fails(cases, kernel):
    """Return whether some case rejects a kernel, which takes the case and gives its outputs."""
    for case in cases:
        outputs = [Tensor.rounded(got, right.dtype) for got, right in zip(kernel(case), case.expected, strict=True)]
        if mismatches(reference_for(case, False), outputs):
            return True
    return False


def sound(case):
    return case.reference(*case.values)


def through(narrow):
    def kernel(case):
        inputs = [(x.values.astype(narrow) if x.dtype is case.dtype else x.values) for x in case.inputs]
        return case.reference(*(got.astype(old.dtype) for got, old in zip(inputs, case.values, strict=True)))

    return kernel


@pytest.mark.parametrize("narrow", ["int32", "float64"])
@pytest.mark.parametrize(
    "name", ["add", "multiply", "remainder", "less_than", "sum", "argmax", "argsort", "cumsum", "index_add", "unique"]
)
def test_the_default_level_finds_int64_through_a_narrower_type(name, narrow):
    cases = default_cases(name, DType.INT64)
    assert not fails(cases, sound)
    assert fails(cases, through(narrow))


@pytest.mark.parametrize(("dtype", "narrow"), [(DType.FP64, "float32"), (DType.FP32, "float16")])
@pytest.mark.parametrize("name", ["equal", "argmax", "searchsorted"])
def test_the_default_level_finds_floats_compared_in_a_narrower_type(name, dtype, narrow):
    cases = default_cases(name, dtype)
    assert not fails(cases, sound)
    assert fails(cases, through(narrow))


@pytest.mark.parametrize("name", ["tanh", "matmul", "divide"])
def test_an_fp64_gradient_that_is_computed_in_fp32_fails(name):
    op = entries(name)[0]
    reference = reference_for(Case(op, op.samples_for(DType.FP64)[0], DType.FP64), True)
    right = reference.outputs[0].values
    assert not reference.wrong(0, right * (1 + 1e-12)).any()
    assert reference.wrong(0, right.astype("float32").astype("float64")).any()


@pytest.mark.parametrize("name", ["index_add", "index_put", "scatter_add", "scatter_nd_add", "embedding", "gather_nd"])
def test_the_default_level_names_one_place_hundreds_of_times(name):
    cases = [case for case in default_cases(name, DType.FP32) if "repeated_indices" in case.name]
    indices = next(values for values in cases[0].values if values.dtype.kind == "i")
    assert np.unique(indices, return_counts=True)[1].max() > 256


def test_writes_that_overwrite_each_other_are_not_repeated():
    names = {case.name for case in default_cases("index_put", DType.FP32)}
    assert {name for name in names if "repeated_indices" in name} == {"accumulated+repeated_indices"}


@pytest.mark.parametrize("dtype", [DType.INT64, DType.INT32, DType.INT8])
@pytest.mark.parametrize("name", ["floor_divide", "trunc_divide", "remainder", "fmod", "gcd", "lcm"])
def test_deep_pairs_the_least_integer_with_minus_one(name, dtype):
    cases = deep_cases(name, dtype, "least")
    pairs = {pair for case in cases for pair in zip(*(values.tolist() for values in case.values), strict=True)}
    assert (np.iinfo(dtype.value).min, -1) in pairs


@pytest.mark.parametrize("name", ["arange", "range", "linspace", "logspace"])
def test_deep_finds_a_sequence_whose_index_is_kept_in_fp16(name):
    def kernel(case):
        [right] = sound(case)
        return [right[np.arange(right.size).clip(0, 65504)]]

    cases = deep_cases(name, DType.FP16, "longest")
    assert not fails(cases, sound)
    assert fails(cases, kernel)


def test_deep_finds_a_range_that_truncates_its_end():
    def kernel(case):
        return [case.op.reference(**{**case.sample.attrs, "end": int(case.sample.attrs["end"])})]

    assert fails(deep_cases("arange", DType.INT64, "fractional"), kernel)


@pytest.mark.parametrize("name", ["pool2d", "pool3d", "adaptive_avg_pool3d_out", "lp_pool2d"])
def test_deep_pools_more_elements_than_fp16_can_count(name):
    case = deep_cases(name, DType.FP16, "longest_window")[0]
    assert case.values[0].size / case.expected[0].values.size > 65504
