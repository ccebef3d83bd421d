"""The fp32 kernels whose operands Paddle narrows before it multiplies them."""

from collections.abc import Mapping

from opgate.plugin import Cell, Device, DType, Tolerance
from opgate.plugin.kernel_names import forward_name

PRODUCTS = {
    *("matmul", "legacy_matmul", "matmul_with_flatten", "bmm", "addmm", "baddbmm", "einsum", "bilinear", "multi_dot"),
    *("fused_gemm_epilogue", "fused_linear_param_grad_add", "fused_attention", "fused_feedforward"),
}
CONVOLUTIONS = {
    *("conv2d", "conv3d", "conv2d_transpose", "conv3d_transpose", "depthwise_conv2d", "depthwise_conv2d_transpose"),
}
ATTENTION = {"flash_attn", "flash_attn_unpadded", "flashmask_attention"}
ALWAYS_NARROWED = {
    *("rnn", "resnet_unit", "resnet_basic_block", "fc_xpu", "conv1d_xpu", "conv2d_xpu", "conv2d_transpose_xpu"),
    *("qkv_attention_xpu", "multi_encoder_xpu", "fused_multi_transformer_xpu"),
}
"""No variable keeps these in full fp32."""
FAMILIES = {"products": PRODUCTS, "convolutions": CONVOLUTIONS, "attention": ATTENTION, "others": ALWAYS_NARROWED}
"""Kernels by their `forward_name`."""
INT16_MODE = Tolerance(2.0**-10, "by default Paddle's XPU kernel quantises fp32 operands to int16 to multiply them")
TF32_MODE = Tolerance(2.0**-8, "on KL3, Paddle's kernel may round fp32 operands to TF32, with 10 fraction bits")


def capabilities(env: Mapping[str, str]) -> dict[str, str]:
    """Return which kernels the environment keeps in full fp32, as a device's capabilities."""
    # Paddle asks only whether each variable is set. A convolution with no mode of its own takes that of products.
    convolution_modes = {name for name in env if name.startswith("XPU_PADDLE_CONV_")}
    full = {}
    if "XPU_PADDLE_FC_FLOAT" in env:
        full["products"] = "fp32"
    if convolution_modes == {"XPU_PADDLE_CONV_FLOAT"} or (full and not convolution_modes):
        full["convolutions"] = "fp32"
    if env.get("XPU_PADDLE_FA_TGEMM_FLOAT") == "1":
        full["attention"] = "fp32"
    return full


def tolerance(cell: Cell, device: Device, framework: str) -> Tolerance | None:
    """Return the wider tolerance of a cell whose operands Paddle narrows, or None for any other cell."""
    # The catalog's fp16 and bf16 tolerances are already as wide as either mode's error.
    if framework != "paddle" or cell.dtype is not DType.FP32:
        return None
    op = forward_name(cell.op)
    family = next((family for family, kernels in FAMILIES.items() if op in kernels), None)
    if family is None or device.capabilities.get(family) == "fp32":
        return None
    if device.arch == "kl3":  # its builds are those for the runtime XRE5
        return TF32_MODE
    return INT16_MODE
