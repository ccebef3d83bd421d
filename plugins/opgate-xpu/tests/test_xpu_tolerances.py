"""The tolerances of products and convolutions, against simulated operands. The host is synthetic."""

import numpy as np
import pytest

from numpy_cases import mismatches
from opgate.catalog import Case, Tensor
from opgate.catalog.load import built_in
from opgate.catalog.reference import reference_for
from opgate.plugin import Cell, Device, DType, loader
from opgate_xpu.products import ATTENTION, CONVOLUTIONS, PRODUCTS

from .xpu_hosts import equip

XPU = loader.load("xpu")


def truncated(values, fraction_bits):
    mask = -(1 << (23 - fraction_bits))
    return (values.astype(np.float32).view(np.int32) & mask).view(np.float32).astype(np.float64)


def failing_samples(arch, fraction_bits):
    """Return the catalog's samples that fail if the two operands keep only so many bits."""
    failing = []
    for op in built_in():
        if op.name not in PRODUCTS | CONVOLUTIONS | ATTENTION:
            continue
        floor = XPU.tolerance(Cell("xpu", op.name, DType.FP32), Device(0, "", arch, None, ()), "paddle").relative
        for sample in op.samples_for(DType.FP32):
            case = Case(op, sample, DType.FP32)
            operands = [truncated(operand.values, fraction_bits) for operand in case.inputs]
            output = Tensor(np.asarray(op.reference(*operands, **sample.attrs)), DType.FP32)
            if mismatches(reference_for(case, False, floor), [output]):
                failing.append(f"{op.name} {sample.name}")
    return failing


def test_kl3_admits_tf32_in_every_sample():
    assert failing_samples("kl3", fraction_bits=10) == []


def test_kl3_does_not_admit_bf16():
    assert failing_samples("kl3", fraction_bits=7)


def test_kl2_which_has_no_tf32_does_not_admit_it():
    assert failing_samples("kl2", fraction_bits=10)


def test_all_that_is_made_of_products_is_widened_at_every_order_and_nothing_else():
    widened = ["einsum", "einsum_grad", "matmul_double_grad", "conv2d_transpose_double_grad", "flash_attn", "rnn_grad"]
    cells = [Cell("xpu", op, DType.FP32) for op in [*widened, "bilinear_interp", "multiply_grad"]]
    assert [cell.op for cell in cells if XPU.tolerance(cell, Device(0, "", "kl3", None, ()), "paddle")] == widened


@pytest.mark.parametrize(
    ("variables", "widened"),
    [
        ([], ["matmul", "conv2d"]),
        (["XPU_PADDLE_FC_FLOAT"], []),
        (["XPU_PADDLE_CONV_FLOAT"], ["matmul"]),
        (["XPU_PADDLE_FC_FLOAT", "XPU_PADDLE_CONV_TF32"], ["conv2d"]),
    ],
)
def test_kernels_that_are_kept_in_fp32_get_no_allowance(fake_host, variables, widened):
    equip(fake_host)
    card = fake_host.detect("xpu", **dict.fromkeys(variables, "1")).devices[0]
    assert [op for op in ("matmul", "conv2d") if XPU.tolerance(Cell("xpu", op, DType.FP32), card, "paddle")] == widened
