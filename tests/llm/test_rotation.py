"""The rotations of the pack pass a right kernel, and find the faults that such kernels have."""

from functools import partial

import numpy as np
import pytest

from numpy_kernels import failures, first_fault
from opgate.catalog import DType, llm


def turned(x, factors):
    """Multiply adjacent pairs, as complex numbers."""
    result = x.copy()
    result.view(complex)[..., : factors.shape[1]] *= factors[:, None]
    return result


def by_table(q, k, positions, table):
    cos, sin = np.split(table[positions], 2, 1)
    return turned(q, cos + 1j * sin), turned(k, cos + 1j * sin)


def by_base(q, k, positions, base, rotary_dim=None, precision=np.float32):
    width = rotary_dim or q.shape[2]
    frequencies = np.exp(np.arange(0, width, 2, dtype=np.float32) * np.float32(-np.log(base) / width))
    factors = np.exp(1j * np.outer(positions.astype(precision), frequencies).astype(float))
    return turned(q, factors), turned(k, factors)


def with_short_positions(q, k, positions, table):
    return by_table(q, k, positions.astype(np.int16), table)


def without_the_rest(q, k, positions, table):
    return [x * (np.arange(x.shape[2]) < table.shape[1]) for x in by_table(q, k, positions, table)]


def rms(x, eps, axes=2):
    return x * (np.square(x).mean(axes, keepdims=True) + eps) ** -0.5


def norm_and_turn(q, k, q_weight, k_weight, *angles, eps, axes=2):
    return by_table(rms(q, eps, axes) * q_weight, rms(k, eps, axes) * k_weight, *angles)


def turn_and_norm(q, k, q_weight, k_weight, *angles, eps):
    q, k = by_table(q, k, *angles)
    return rms(q, eps) * q_weight, rms(k, eps) * k_weight


def packed(qkv, *others, eps, kv_heads, turns_v=False):
    q, k, v = np.split(qkv, [-2 * kv_heads, -kv_heads], 1)
    q[:], k[:] = norm_and_turn(q, k, *others, eps=eps)
    if turns_v:
        v[:] = by_table(q, v, *others[2:])[1]


rotary = partial(llm.rotary, pairs="adjacent")
with_norm = partial(llm.qk_norm_rotary, pairs="adjacent")
RIGHT = {
    "table": rotary(function=by_table, partial=True, table_dtype=DType.FP32),
    "angles in fp32": rotary(function=by_base, angles="base", partial=True),
    "packed": with_norm(function=packed, packed=True, writes=[0]),
}
FAULTY = {
    "the other pairs": (llm.rotary(function=by_table, pairs="halves"), "tokens"),
    "positions in int16": (rotary(function=with_short_positions), "far_positions"),
    "positions in fp16": (rotary(function=partial(by_base, precision=np.float16), angles="base"), "far_positions"),
    "the other features are lost": (rotary(function=without_the_rest, partial=True), "partial"),
    "one norm for all heads": (with_norm(function=partial(norm_and_turn, axes=(1, 2))), "tokens"),
    "the norm comes last": (with_norm(function=turn_and_norm), "tokens"),
    "v is turned": (with_norm(function=partial(packed, turns_v=True), packed=True, writes=[0]), "tokens"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(name):
    assert failures(RIGHT[name], fuzz=3) == {}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_fault_is_found_by_its_sample(fault):
    op, sample = FAULTY[fault]
    assert first_fault(op) == sample
