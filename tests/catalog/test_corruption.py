"""The corruptions in NumPy, and that the witnesses' C++ does the same."""

import ctypes
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.catalog import DType, Tensor
from opgate.catalog.corruption import corrupted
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
    ],
)
def test_each_corruption_gives_its_values(values, dtype, corruption, wrong):
    assert corrupted(Tensor.rounded(values, DType(dtype)), Corruption(corruption)).values.tolist() == wrong


@pytest.mark.parametrize(
    ("values", "dtype", "corruption"),
    [([0, -0.0], "fp32", "zeros"), ([np.nan, np.inf, 0], "fp16", "scaled"), ([True], "bool", "scaled")],
)
def test_a_corruption_that_changes_nothing_is_none(values, dtype, corruption):
    assert corrupted(Tensor.rounded(values, DType(dtype)), Corruption(corruption)) is None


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
