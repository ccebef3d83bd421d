"""Calls torch's ops with the samples of its own `op_db`, forward and backward, for `opgate record` to record.

    opgate record -o op_db.trace --python PYTHON -- pipelines/op_db.py [SAMPLES]

PYTHON needs torch and expecttest. Each op gets about SAMPLES samples in each dtype (default: 8).
"""

import contextlib
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

DTYPES = (torch.float32, torch.int64, torch.bool, torch.complex64)
"""A replay converts floats to every other dtype, so the rest serve only ops that take no floats."""


def spread(samples, count):
    """Return about `count` samples from all over a list."""
    return samples[:: max(len(samples) // count, 1)]


def call(op, sample):
    """Make one call, and take the gradient of each result that has one."""
    results = tree_leaves(op(sample.input, *sample.args, **sample.kwargs))
    outputs = [result for result in results if isinstance(result, torch.Tensor) and result.requires_grad]
    if outputs:
        torch.autograd.backward(outputs, [torch.rand_like(output) for output in outputs])


def main(count):
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    made = refused = 0
    for op in op_db:
        supported = [dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")]
        for dtype in supported[:1]:
            with_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
            samples = []
            with contextlib.suppress(Exception):
                samples = list(op.sample_inputs("cpu", dtype, requires_grad=with_gradient))
            for sample in spread(samples, count):
                try:
                    call(op, sample)
                    made += 1
                except Exception:  # a call that raises is not recorded
                    refused += 1
    print(f"op_db: {made} samples ran, and {refused} raised")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 8)
