"""The fp32 kernels that may round their operands to TF32."""

from collections.abc import Mapping

from opgate.plugin import Cell, Device, DType, Tolerance
from opgate.plugin.kernel_names import forward_name
from opgate_cuda.generations import at_least
from opgate_cuda.runner_switches import VARIABLES, Switches

PRODUCTS = {
    # Paddle's
    *("matmul", "legacy_matmul", "matmul_with_flatten", "einsum", "bilinear", "multi_dot", "matrix_power"),
    *("fc", "fused_gemm_epilogue", "fused_linear_param_grad_add", "fused_fc_elementwise_layernorm"),
    *("fused_attention", "fused_gate_attention", "fused_feedforward", "fused_multi_transformer", "multihead_matmul"),
    *("deformable_conv", "sequence_conv", "spectral_norm", "affine_grid", "gru", "gru_unit", "lstm"),
    # torch's
    *("mm", "bmm", "addmm", "addbmm", "baddbmm", "addmm_activation", "foreach_mm", "grouped_mm", "linear", "trilinear"),
    *("cdist", "euclidean_dist", "affine_grid_generator"),
    *("native_multi_head_attention", "transformer_encoder_layer_fwd"),
    *("conv_tbc", "slow_conv2d", "slow_conv_dilated2d", "slow_conv_dilated3d"),
    *("slow_conv_transpose2d", "slow_conv_transpose3d"),
}
"""The kernels that call cuBLAS's matrix product, by their `forward_name`. A product with a vector never uses TF32."""
PRODUCTS_IN_GRADIENT = {
    *("cholesky", "cholesky_solve", "triangular_solve", "solve", "lu", "lu_solve", "inverse"),
    *("qr", "svd", "svdvals", "eigh", "eigvalsh"),
}
"""Paddle's kernels that call a solver, and whose gradients alone are made of products."""
CONVOLUTIONS = {
    *("conv2d", "conv3d", "conv2d_transpose", "conv2d_transpose_bias", "conv3d_transpose", "convolution"),
    *("cudnn_convolution", "cudnn_convolution_transpose", "cudnn_convolution_relu", "cudnn_convolution_add_relu"),
    *("rnn", "cudnn_lstm", "cudnn_rnn"),
}
"""The kernels that call cuDNN's convolutions or its recurrent layers, and cuBLAS where cuDNN declines."""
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
    op = forward_name(cell.op)
    # Paddle's depthwise kernels are its own, but for the second gradient.
    calls_cudnn = op in CONVOLUTIONS or cell.op == "depthwise_conv2d_double_grad"
    calls_cublas = calls_cudnn or op in PRODUCTS or (op in PRODUCTS_IN_GRADIENT and cell.op.endswith("_grad"))
    switches = Switches.of(framework, device.capabilities)
    if calls_cudnn and switches.cudnn:
        library = "cuDNN"
    elif calls_cublas and switches.cublas:
        library = "cuBLAS"
    else:
        return None
    return Tolerance(RELATIVE, f"on {device.arch}, {library} may round fp32 operands to TF32, with 10 fraction bits")
