"""Triton kernels, right and with planted faults. TRITON_INTERPRET=1 runs them on the CPU."""

from functools import partial

import torch
import triton
import triton.language as tl

from opgate.catalog import Op, sample, tensor


@triton.jit
def forward(x, weight, out, width, eps, BLOCK: tl.constexpr, FAULT: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    start = tl.program_id(0) * width
    row = tl.load(x + start + columns, inside, other=0).to(tl.float32)
    count = BLOCK if FAULT == "mean_of_block" else width
    scale = 1 / tl.sqrt(tl.sum(row * row) / count + eps)
    tl.store(out + start + columns, row * scale * tl.load(weight + columns, inside), inside)


def rms_norm(x, weight, eps, fault=""):
    rows, width = x.shape
    assert rows <= 256, "the interpreter is slow"
    out = torch.empty(rows, width, dtype=x.dtype)
    forward[(rows,)](x.contiguous(), weight.contiguous(), out, width, eps, triton.next_power_of_2(width), fault)
    return out


def reference(x, weight, eps):
    return x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + eps) * weight


SAMPLES = [sample("rows", tensor(2, 32), tensor(32), eps=1e-5)]
entry = partial(Op, reference=reference, samples=SAMPLES, dtypes=["fp32", "fp16"])
OPS = [
    entry("triton_right", function=rms_norm),
    entry("triton_mean_of_block", function=partial(rms_norm, fault="mean_of_block"), dtypes=["fp32"]),
]
