"""Tolerances, default builds and device errors. The devices, matrices and messages are synthetic."""

import re

import numpy as np
import pytest

from numpy_cases import mismatches, plain_reference
from opgate.catalog import Tensor
from opgate.plugin import Cell, Device, DType, loader


def card(arch, **capabilities):
    return Device(0, "", arch, None, (), capabilities)


def tolerance(cell, arch="sm_80", framework="paddle"):
    return loader.load("cuda").tolerance(Cell.parse(f"cuda/{cell}"), card(arch), framework)


def test_only_fp32_convolutions_are_widened_by_default():
    widened = ["conv2d/fp32", "conv2d_grad/fp32", "convolution_backward/fp32"]
    tight = ["matmul/fp32", "matmul_grad/fp32", "bmm/fp32", "add/fp32", "conv2d/fp64", "conv2d/fp16"]
    assert list(filter(tolerance, widened + tight)) == widened


def test_every_order_of_gradient_is_widened_with_its_kernel():
    kernels = ["conv2d_double_grad", "conv3d_double_grad", "depthwise_conv2d_double_grad", "_cudnn_rnn_backward"]
    assert [op for op in kernels if not tolerance(f"{op}/fp32")] == []
    assert tolerance("depthwise_conv2d_grad/fp32") is None


def test_with_tf32_in_cublas_all_that_is_made_of_products_is_widened_and_nothing_else():
    widened = ["baddbmm", "_addmm_activation", "einsum_grad", "bilinear", "multi_dot", "matmul_triple_grad", "qr_grad"]
    widened += ["aten::addbmm", "_slow_conv2d_backward", "_cdist_forward", "conv2d"]
    tight = ["bilinear_interp", "upsample_trilinear3d", "qr", "mv", "multiply_grad", "acme::mm"]
    device = card("sm_80", FLAGS_cublas_allow_tf32="1", FLAGS_cudnn_allow_tf32="0")
    cells = [Cell("cuda", op, DType.FP32) for op in widened + tight]
    assert [cell.op for cell in cells if loader.load("cuda").tolerance(cell, device, "paddle")] == widened


def test_a_job_on_several_cards_gets_whole_ones_if_there_are_enough():
    devices = [card("sm_90", mig_parent="GPU-a"), card("sm_80"), card("sm_86")]
    assert loader.load("cuda").groups(devices, 2) == [devices[1:]]
    assert loader.load("cuda").groups(devices, 3) == [devices]


def test_only_cards_that_have_tf32_are_widened():
    assert [arch for arch in ("sm_75", "sm_120", "unknown", "") if tolerance("conv2d/fp32", arch)] == ["sm_120"]


def test_the_tolerance_admits_tf32_and_not_bf16_or_zeros():
    a, b = np.random.default_rng(0).standard_normal((2, 64, 64)).astype(np.float32)

    def product(fraction_bits):
        left, right = ((each.view(np.int32) & -(1 << 23 - fraction_bits)).view(np.float32) for each in (a, b))
        return [Tensor(left.astype(np.float64) @ right, DType.FP32)]

    assert mismatches(plain_reference(*product(23)), product(10))
    reference = plain_reference(*product(23), floor=tolerance("conv2d/fp32").relative)
    assert mismatches(reference, product(10)) == []
    assert mismatches(reference, product(7))
    assert reference.rejects_zeros()


@pytest.mark.parametrize(
    ("arch", "driver", "toolkit"), [("sm_70", "470.57", "cu118"), ("sm_90", "", "cu126"), ("sm_120", "580.1", "cu129")]
)
def test_paddles_index_suits_the_card_and_its_driver(arch, driver, toolkit):
    assert loader.load("cuda").install("paddle", card(arch, driver=driver)).index.endswith(f"/{toolkit}/")


@pytest.mark.parametrize(
    ("arch", "driver", "requirement"),
    [
        ("sm_75", "580.65", "torch"),
        ("unknown", "", "torch"),
        ("sm_90", "575.57", "torch>=2.8,<2.11"),
        ("sm_120", "570.86", "torch>=2.8,<2.11"),
        ("sm_70", "580.65", "torch>=2.8,<2.11"),
        ("sm_61", "580.65", "torch>=2.7,<2.8"),
    ],
)
def test_torchs_release_suits_the_card_and_its_driver(arch, driver, requirement):
    assert loader.load("cuda").install("torch", card(arch, driver=driver)).packages == (requirement,)


def test_a_driver_from_before_cuda_12_has_no_default_torch():
    assert loader.load("cuda").install("torch", card("unknown", driver="470.57")) is None


@pytest.mark.parametrize(
    ("message", "sticky"),
    [
        ("CUDA error(700), an illegal memory access was encountered.", True),
        ("CUDA error(716), misaligned address.", True),
        ("CUDA error: device-side assert triggered", True),
        ("CUDA out of memory", False),
        ("CUDA error: invalid configuration argument. Compile with DSA to enable device-side assertions", False),
    ],
)
def test_only_sticky_errors_end_a_process(message, sticky):
    patterns = loader.load("cuda").runner("paddle", card("sm_90")).device_errors
    assert any(re.search(pattern, message) for pattern in patterns) is sticky
