"""The norms of the pack pass a right kernel, and find the faults that such kernels have."""

import numpy as np
import pytest

from numpy_kernels import failures, first_fault
from opgate.catalog import DType, llm


def rms(x, weight, eps):
    return x * weight * (np.square(x).mean(-1, keepdims=True) + eps) ** -0.5


def test_a_right_rms_norm_passes():
    assert failures(llm.rms_norm(function=rms), DType.FP32, DType.BF16) == {}


@pytest.mark.parametrize(
    ("kernel", "sample"),
    [
        (lambda x, w, eps: x * w / (np.sqrt(np.square(x).mean(-1, keepdims=True)) + eps), "near_epsilon"),
        (lambda x, w, eps: x * w * (np.square(x[:, :4096]).mean(-1, keepdims=True) + eps) ** -0.5, "width_5125"),
    ],
    ids=["epsilon outside the root", "only one block is summed"],
)
def test_a_faulty_rms_norm_is_found(kernel, sample):
    assert any(sample in test for test in failures(llm.rms_norm(function=kernel)))


def test_the_offset_of_the_weight_counts():
    assert first_fault(llm.rms_norm(function=rms, weight_offset=1)) == "rows"
