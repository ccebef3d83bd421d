"""The corruptions in NumPy, and that the witnesses' C++ does the same."""

import ctypes
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.catalog import DType, Tensor
from opgate.engine.corruption import corrupted, corrupted_list
from opgate.model.proof import CORRUPTIONS, Corruption
from opgate.worker.native import SHARED_HEADERS

SOURCE = """
#include <opgate/corruption.h>
extern "C" bool corrupt(void* data, size_t count, opgate::Element element, opgate::Corruption corruption) {
  return opgate::Corrupt(data, count, element, corruption);
}
"""
ELEMENTS = {"bool": 0, "int8": 1, "int64": 4, "uint8": 5, "fp16": 11, "bf16": 12, "fp32": 13, "fp64": 14}


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    path = tmp_path_factory.mktemp("corruption") / "corruption.so"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", f"-I{SHARED_HEADERS}", "-xc++", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    library = ctypes.CDLL(str(path))
    library.corrupt.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int]
    library.corrupt.restype = ctypes.c_bool
    return library


@pytest.mark.parametrize(
    ("values", "dtype", "corruption", "wrong"),
    [
        ([100, -50], "fp64", "scaled", [96, -48]),
        ([80, -10], "bf16", "scaled", [72, -9]),
        ([5, 0, -128], "int8", "scaled", [4, 1, -127]),
        ([-8, 1], "fp32", "one_element", [-8, 9]),
        ([0, 0], "fp32", "one_element", [0, -1]),
        ([1, 60000], "fp16", "one_element", [1, 0]),
        ([5], "int8", "one_element", [6]),
        ([0], "uint8", "one_element", [1]),
        ([np.nan], "fp32", "zeros", [0]),
        ([-1, 4, 2], "fp32", "too_high", [3, 4, 2]),
        ([-1, -4, 2], "fp32", "too_low", [-1, -8, 2]),
        ([np.inf, 60000], "fp16", "too_high", [np.inf, 65504]),
        ([127, 3], "int8", "too_high", [127, 4]),
        ([2, 0, 0], "int64", "too_low", [1, 0, 0]),
        ([True, False, False], "bool", "too_high", [True, True, False]),
        ([True, False, False], "bool", "too_low", [False, False, False]),
        ([1, 2], "bf16", "nan", [1, np.nan]),
        ([1, np.nan], "fp32", "nan", [np.nan, np.nan]),
        ([5], "int8", "nan", [6]),
    ],
)
def test_each_corruption_gives_its_values(values, dtype, corruption, wrong):
    np.testing.assert_array_equal(corrupted(Tensor.rounded(values, DType(dtype)), Corruption(corruption)).values, wrong)


@pytest.mark.parametrize(
    ("values", "dtype", "corruption"),
    [([0, -0.0], "fp32", "zeros"), ([np.nan, np.inf, 0], "fp16", "scaled"), ([True], "bool", "scaled")],
)
def test_a_corruption_that_changes_nothing_is_none(values, dtype, corruption):
    assert corrupted(Tensor.rounded(values, DType(dtype)), Corruption(corruption)) is None


NONZERO = st.lists(st.integers(-50, 50).filter(bool), min_size=2, max_size=6)
WEAK_CHECKS = {
    "not too high": lambda got, wanted: (got - wanted).max() < 1e-6,
    "not too low": lambda got, wanted: (wanted - got).max() < 1e-6,
    "not too far out": lambda got, wanted: ((got - wanted) / wanted).max() < 1e-6,
    "not too far in": lambda got, wanted: ((wanted - got) / wanted).max() < 1e-6,
    "first only": lambda got, wanted: got[0] == wanted[0],
    "last only": lambda got, wanted: got[-1] == wanted[-1],
}
BLIND_TO_NAN = {
    "negated": lambda got, wanted: not (abs(got - wanted) > 1e-6).any(),
    "nanmax": lambda got, wanted: np.nanmax(abs(got - wanted)) < 1e-6,
    "Python's max": lambda got, wanted: max(abs(got - wanted)) < 1e-6,
}


def missed_by(check, values, dtype):
    tensor = Tensor.rounded(values, DType(dtype))
    return {each for each in CORRUPTIONS if check(corrupted(tensor, each).values, tensor.values)}


@pytest.mark.parametrize("dtype", ["fp32", "int64"])
@pytest.mark.parametrize("check", WEAK_CHECKS.values(), ids=WEAK_CHECKS)
@given(NONZERO, NONZERO)
def test_a_check_of_one_side_or_one_end_misses_the_same_corruption_in_any_two_outputs(check, dtype, first, second):
    assert missed_by(check, first, dtype) & missed_by(check, second, dtype)


@pytest.mark.parametrize("check", BLIND_TO_NAN.values(), ids=BLIND_TO_NAN)
@given(NONZERO)
def test_a_check_that_nan_slips_through_misses_nan(check, values):
    assert missed_by(check, values, "fp32") == {Corruption.NAN}


@pytest.mark.parametrize(
    ("values", "dtype"), [([-1, 0, 2], "fp16"), ([0, 0, 3], "uint8"), ([-7], "int64"), ([True, False], "bool")]
)
def test_a_sound_check_misses_nothing(values, dtype):
    assert missed_by(np.array_equal, values, dtype) == set()


@pytest.mark.parametrize(
    ("corruption", "changed"), [("zeros", [0, 1, 2]), ("too_high", [0]), ("too_low", [1]), ("nan", [2])]
)
def test_a_corruption_of_one_element_changes_one_tensor_of_a_list(corruption, changed):
    tensors = [Tensor.rounded([1, 2], DType.FP32) for _ in range(3)]
    wrong = corrupted_list(tensors, Corruption(corruption))
    assert [position for position in range(3) if wrong[position] is not tensors[position]] == changed


@pytest.mark.parametrize("dtype", [DType(name) for name in ELEMENTS])
@given(st.binary(min_size=32, max_size=32), st.sampled_from(CORRUPTIONS))
def test_cpp_and_numpy_agree_on_any_bits(native, dtype, data, corruption):
    storage = np.frombuffer(data, Tensor.rounded([0], dtype).storage().dtype)
    tensor = Tensor.from_storage(storage.view("uint8") > 127 if dtype is DType.BOOL else storage, dtype)
    storage = tensor.storage()
    changed = native.corrupt(storage.ctypes.data, storage.size, ELEMENTS[dtype], CORRUPTIONS.index(corruption))
    expected = corrupted(tensor, corruption)
    assert changed == (expected is not None)
    np.testing.assert_array_equal(Tensor.from_storage(storage, dtype).values, (expected or tensor).values)
