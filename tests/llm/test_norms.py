"""The norms and gated activations of the pack pass a right kernel, and find the faults that such kernels have."""

import numpy as np
import pytest

from numpy_kernels import failures, faults, first_fault
from opgate.catalog import DType, llm
from opgate.model import UsageError

GPT_OSS = {"activation": "quick_gelu", "layout": "interleaved", "limit": 7, "up_offset": 1}


def rms(x, weight, eps, summed=None):
    return x * weight * (np.square(x[:, :summed]).mean(-1, keepdims=True) + eps) ** -0.5


def rms_with_eps_outside(x, weight, eps):
    return x * weight / (np.sqrt(np.square(x).mean(-1, keepdims=True)) + eps)


def rms_in_fp16(x, weight, eps):
    return x * weight * (np.square(x).astype(np.float16).mean(-1, keepdims=True, dtype=float) + eps) ** -0.5


def rms_into(x, weight, out, eps, stored=None):
    out[:, :stored] = rms(x, weight, eps)[:, :stored]


def add_in_place(x, residual, weight, eps):
    residual += x
    x[:] = rms(residual, weight, eps)


def add_to_x(x, residual, weight, eps):
    total = x + residual
    x[:] = rms(total, weight, eps)
    return total


def add_and_forget(x, residual, weight, eps):
    x[:] = rms(x + residual, weight, eps)


def add_into(x, residual, weight, out, eps):
    residual += x
    out[:] = rms(residual, weight, eps)


def silu_times(gate, up):
    return gate * up * (1 + np.tanh(gate / 2)) / 2


def clamped(x):
    return silu_times(1.702 * x[:, ::2].clip(None, 7), x[:, 1::2].clip(-7, 7) + 1) / 1.702


def overflowing_silu(gate, up):
    power = np.exp(gate.astype(np.float32))
    return gate * up * (power / (1 + power))


RIGHT = {
    "returned": llm.rms_norm(function=rms),
    "in a buffer": llm.rms_norm(function=rms_into, output_buffers=True),
    "both in place": llm.add_norm(function=add_in_place, writes=[0, 1]),
    "one in place and one returned": llm.add_norm(function=add_to_x, writes=[0]),
    "one in place and one in a buffer": llm.add_norm(function=add_into, writes=[1], output_buffers=True),
    "separate": llm.gated_activation(function=silu_times, layout="separate"),
    "clamped": llm.gated_activation(function=clamped, **GPT_OSS),
}
FAULTY = {
    "epsilon outside the root": (llm.rms_norm(function=rms_with_eps_outside), "rows"),
    "one block is summed": (llm.rms_norm(function=lambda *given, eps: rms(*given, eps, 4096)), "width_5125"),
    "squares in fp16": (llm.rms_norm(function=rms_in_fp16, dtypes=[DType.FP16]), "squares_beyond_fp16"),
    "no offset": (llm.rms_norm(function=rms, weight_offset=1), "rows"),
    "the tail is not stored": (
        llm.rms_norm(function=lambda *given, eps: rms_into(*given, eps, 768), output_buffers=True),
        "width_769",
    ),
    "the residual is not stored": (llm.add_norm(function=add_and_forget, writes=[0, 1]), "rows"),
    "the norm is of x alone": (llm.add_norm(function=lambda x, r, w, eps: (rms(x, w, eps), x + r)), "rows"),
    "a write is not declared": (llm.add_norm(function=lambda *given, eps: (given[0], add_to_x(*given, eps))), "rows"),
    "swapped halves": (llm.gated_activation(function=lambda x: silu_times(*np.split(x, 2, 1)[::-1])), "rows"),
    "exp overflows": (llm.gated_activation(function=overflowing_silu, layout="separate"), "exp_overflows"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes_wherever_it_leaves_its_results(name):
    assert failures(RIGHT[name], DType.FP32, DType.BF16) == {}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_fault_is_found_by_its_sample(fault):
    op, sample = FAULTY[fault]
    assert sample in faults(op, op.dtypes[0])


def test_a_missing_clamp_is_found():
    op = llm.gated_activation(function=lambda x: silu_times(*np.split(x, 2, 1)), limit=7)
    assert first_fault(op, samples="ordinary") == "beyond_the_limit"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "has no kernel; give it `function=`"),
        ({"function": rms, "weight_ofset": 1}, "llm.rms_norm has no option `weight_ofset`"),
        ({"function": rms, "weight_offset": "gemma"}, "`weight_offset` must be 0 or 1, not 'gemma'"),
        ({"function": rms, "writes": [1]}, r"only \[0\] can hold a result"),
    ],
)
def test_a_wrong_option_gets_one_error_with_the_fix(keys, words):
    with pytest.raises(UsageError, match=words):
        llm.rms_norm(**keys)
