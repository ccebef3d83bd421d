"""What is known of torch's ops beyond their schemas and tags, by their names."""

import re

from opgate.engine.traits import Traits

BEHIND_A_COPY = (
    r"_embedding_bag.*|_fused_(adamw?|adagrad|sgd)|_masked_softmax.*|_slow_conv2d.*|_weight_(norm|int).*|rrelu_.*"
    r"|native_group_norm.*"
    r"|_(scaled_dot_product|flash_attention|efficient_attention|cudnn|thnn)_.*|(cudnn|miopen|mkldnn)_.*"
)
"""The private kernels whose public callers check or copy their inputs first."""
DENSE_INPUTS = Traits(dense=range(1000))
TRAITS = {
    BEHIND_A_COPY: DENSE_INPUTS,
    r"from_file|save|_print|_?(functional_)?assert.*|_cufft_.*|_?pin_memory|manual_seed": Traits(has_effects=True),
    r"(new_|_)?empty.*|_?resize.*": Traits(uninitialised=True),
    r"mkldnn_rnn_layer_backward": Traits(reads_workspace=True),
    r"linalg_(eig|qr|lu|lu_factor_ex|ldl_factor_ex)|_?linalg_eigvals|geqrf": Traits(unique_outputs=()),
    r"_linalg_eigh|linalg_lstsq|mode": Traits(unique_outputs=(0,)),
    r"_linalg_svd": Traits(unique_outputs=(1,)),
}
RUNNING_STATISTICS = ("running_mean", "running_var")
WRITTEN_UNMARKED = (*RUNNING_STATISTICS, "workspace", "reserve", "reserveSpace")
"""Batch norms and the gradients of RNNs write to the arguments of these names, which their schemas do not say."""
FP32_EVERYWHERE = ("logsumexp", "norms", "saved_norms", "state_steps", "inv_scale", "found_inf", "grad_scale")
FP32_ON_CARDS = ("mean", "rstd", "save_mean", "save_invstd")

_SAVED_STATISTICS = (1, 2)
_ALL_BUT_THE_FIRST = tuple(range(1, 10))

SAVES_FOR_GRADIENT = re.compile(
    r"native_(batch|layer|group)_norm|_native_batch_norm_legit|_weight_norm_interface"
    r"|_scaled_dot_product_flash_attention_for_cpu"
)
"""The scratch outputs of these ops mean the same on every device, and their gradients depend on them."""

# The outputs that need no proof, by position: a gradient's scratch, or a status that is zero.
SCRATCH: dict[str, tuple[int, ...]] = {
    "native_batch_norm": _SAVED_STATISTICS,
    "_native_batch_norm_legit": _SAVED_STATISTICS,
    "_batch_norm_with_update": (1, 2, 3),
    "cudnn_batch_norm": (1, 2, 3),
    "miopen_batch_norm": _SAVED_STATISTICS,
    "native_layer_norm": _SAVED_STATISTICS,
    "native_group_norm": _SAVED_STATISTICS,
    "_fused_rms_norm": (1,),
    "_weight_norm_interface": (1,),
    "native_dropout": (1,),
    "_fused_dropout": (1,),
    "rrelu_with_noise": (1,),
    "log_sigmoid_forward": (1,),
    "nll_loss_forward": (1,),
    "nll_loss2d_forward": (1,),
    "multilabel_margin_loss_forward": (1,),
    "_ctc_loss": (1,),
    "_cudnn_ctc_loss": (1,),
    "_embedding_bag": _ALL_BUT_THE_FIRST,
    "_embedding_bag_forward_only": _ALL_BUT_THE_FIRST,
    "fake_quantize_per_tensor_affine_cachemask": (1,),
    "fake_quantize_per_channel_affine_cachemask": (1,),
    "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams": (1,),
    "_scaled_dot_product_flash_attention": _ALL_BUT_THE_FIRST,
    "_scaled_dot_product_flash_attention_for_cpu": _ALL_BUT_THE_FIRST,
    "_scaled_dot_product_efficient_attention": _ALL_BUT_THE_FIRST,
    "_scaled_dot_product_cudnn_attention": _ALL_BUT_THE_FIRST,
    "_scaled_dot_product_fused_attention_overrideable": _ALL_BUT_THE_FIRST,
    "_flash_attention_forward": _ALL_BUT_THE_FIRST,
    "_efficient_attention_forward": _ALL_BUT_THE_FIRST,
    "mkldnn_rnn_layer": (3,),
    "_cudnn_rnn": (3, 4),
    "miopen_rnn": (3, 4),
    "_thnn_fused_lstm_cell": (2,),
    "_thnn_fused_gru_cell": (1,),
    "_linalg_det": (1, 2),
    "_linalg_slogdet": (2, 3),
    "_linalg_solve_ex": (1, 2, 3),
    "linalg_cholesky_ex": (1,),
    "linalg_inv_ex": (1,),
    "linalg_lu_factor_ex": (2,),
    "linalg_ldl_factor_ex": (2,),
}
