"""The fp32 kernels that round their operands to TF32 by default."""

from opgate.plugin import Cell, Device, DType, Tolerance
from opgate_cuda.generations import at_least

# torch keeps its products (mm, addmm) in full fp32, and Paddle does not. Both have a bmm, and a cell does not say
# whose it is.
PRODUCTS = {"matmul", "bmm", "fc"}
CONVOLUTIONS = {"conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose", "convolution", "convolution_backward"}
RELATIVE = 2.0**-8  # that of fp16, whose fraction has the same 10 bits


def tolerance(cell: Cell, device: Device) -> Tolerance | None:
    op = cell.op.removesuffix("_grad")
    in_use = at_least(device.arch, 80) and device.capabilities.get("tf32") != "off"
    if not in_use or cell.dtype is not DType.FP32 or op not in PRODUCTS | CONVOLUTIONS:
        return None
    library = "cuBLAS" if op in PRODUCTS else "cuDNN"
    return Tolerance(RELATIVE, f"on {device.arch}, {library} may round fp32 operands to TF32, with 10 fraction bits")
