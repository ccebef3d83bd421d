"""The fp32 kernels that may round their operands to TF32."""

from collections.abc import Mapping

from opgate.plugin import Cell, Device, DType, Tolerance
from opgate_cuda.generations import at_least
from opgate_cuda.runner_switches import VARIABLES, Switches

PRODUCTS = {"matmul", "legacy_matmul", "matmul_with_flatten", "fused_gemm_epilogue", "fc", "mm", "bmm", "addmm"}
CONVOLUTIONS = {"conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose", "convolution", "convolution_backward"}
RELATIVE = 2.0**-8  # that of fp16, whose fraction has the same 10 bits


def capabilities(env: Mapping[str, str]) -> dict[str, str]:
    """Return what the environment says of TF32, as a device's capabilities, from which `tolerance` reads it."""
    if env.get("NVIDIA_TF32_OVERRIDE") == "0":
        return {"tf32": "off"}
    return {name: env[name] for name in VARIABLES if name in env}


def tolerance(cell: Cell, device: Device, framework: str) -> Tolerance | None:
    """Return the wider tolerance of a cell whose kernel may use TF32, or None for any other cell."""
    has_tf32 = at_least(device.arch, 80) and device.capabilities.get("tf32") != "off"
    if not has_tf32 or cell.dtype is not DType.FP32:
        return None
    op = cell.op.removesuffix("_grad")
    switches = Switches.of(framework, device.capabilities)
    if op in CONVOLUTIONS and switches.cudnn:
        library = "cuDNN"
    elif op in PRODUCTS and switches.cublas:
        library = "cuBLAS"
    else:
        return None
    return Tolerance(RELATIVE, f"on {device.arch}, {library} may round fp32 operands to TF32, with 10 fraction bits")
