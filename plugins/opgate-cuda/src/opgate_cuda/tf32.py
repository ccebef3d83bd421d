"""The fp32 kernels that round their operands to TF32 by default."""

from opgate.plugin import Cell, Device, DType, Tolerance
from opgate_cuda.generations import at_least

PRODUCTS = {"matmul", "bmm", "addmm", "fc"}  # of Paddle; torch keeps its products in full fp32
CONVOLUTIONS = {"conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose", "convolution", "convolution_backward"}
RELATIVE = 2.0**-8  # that of fp16, whose fraction has the same 10 bits


def tolerance(cell: Cell, device: Device, framework: str) -> Tolerance | None:
    """Return the wider tolerance of a cell whose kernel may use TF32, or None for any other cell."""
    op = cell.op.removesuffix("_grad")
    in_use = at_least(device.arch, 80) and device.capabilities.get("tf32") != "off"
    rounded = op in CONVOLUTIONS or (op in PRODUCTS and framework == "paddle")
    if not in_use or cell.dtype is not DType.FP32 or not rounded:
        return None
    library = "cuBLAS" if op in PRODUCTS else "cuDNN"
    return Tolerance(RELATIVE, f"on {device.arch}, {library} may round fp32 operands to TF32, with 10 fraction bits")
