"""What is known of Paddle's kernels, by their names."""

import re

from opgate.engine.traits import Traits, look_up

_RANDOM = (
    r"(?!(grid|index)_sample$).*(dropout|random|gaussian|uniform|sampl|shuffle_batch).*|rand(int|perm)|bernoulli|binomial"
    r"|dirichlet|exponential|gumbel_softmax|multinomial|poisson|rrelu|standard_gamma|nce|dpsgd|seed|graph_khop.*"
)
_HAS_EFFECTS = (
    r"(save|load)(_combine)?|read_file|print.*|py_func|run_program|assert|check_numerics|c_(?!embedding).*"
    r"|all_(gather|reduce|to_all)|barrier|broadcast|reduce(_scatter)?|(p_|partial_)?(send|recv)(_v2|_array)?"
    r"|(push|pull)_.*|distributed_.*|global_.*"
)
TRAITS = {
    _RANDOM: Traits(random=True),
    _HAS_EFFECTS: Traits(has_effects=True),
    "empty.*|coalesce_tensor": Traits(uninitialised=True),
    "eig|eigvals|qr|lu": Traits(unique_outputs=()),
    "eigh|lstsq|mode": Traits(unique_outputs=(0,)),
    "svd": Traits(unique_outputs=(1,)),
    "(sync_)?batch_norm|rms_norm": Traits(gradient_outputs=(0,)),
    "cross_entropy_with_softmax": Traits(gradient_outputs=(1,)),
    "(sync_)?batch_norm|batch_norm_infer": Traits(fp32_arguments=(1, 2, 3, 4), writes=(1, 2)),
    "instance_norm": Traits(fp32_arguments=(1, 2)),
    "check_finite_and_unscale|sgd": Traits(fp32_arguments=(1,)),
    "update_loss_scaling": Traits(fp32_arguments=(2,)),
    "sgd": Traits(writes=(0, 3)),  # an optimiser only reads the gradient and the learning rate
    "momentum": Traits(fp32_arguments=(3,), writes=(0, 2, 4)),
    "adam|adamw|adamax|lamb": Traits(writes=(0, *range(3, 10))),
    "adam|adamw|adamax|adagrad|adadelta|lamb|rmsprop": Traits(fp32_arguments=tuple(range(2, 10))),
}

WRITTEN_UNMARKED = {
    r"(sync_)?batch_norm_grad": (7,),
    r"fused_batch_norm_act_grad|fused_bn_add_activation_grad": (6,),
    r"rnn_grad": (6,),
    r"cudnn_lstm_grad": (6,),
}
"""The positions of the workspaces that kernels take as constant inputs."""

_BATCH_NORM = "y running_mean running_variance _mean _variance _reserve"
_FLASH_ATTENTION = "out softmax _lse _seed"

# The outputs that no test has to check are scratch for a gradient or for the kernel, or a status.
# Each text names all the outputs of a kernel, with `_` before the scratch. It holds only for a kernel with just that
# many outputs, so a version of Paddle that adds one makes the rule stricter and never exempts the wrong output.
OUTPUTS = {
    "batch_norm": [_BATCH_NORM],
    "batch_norm_infer": ["y _running_mean _running_variance"],  # it only passes the statistics on
    "cross_entropy2": ["out _shape _match"],
    "cudnn_lstm": ["out hidden cell _reserve _dropout_state"],
    "dropout": ["out _mask"],
    "dropout_nd": ["out _mask"],
    "eigvalsh": ["values _vectors"],
    "einsum": ["out _cache _shape"],
    "flash_attn": [_FLASH_ATTENTION],
    "flash_attn_qkvpacked": [_FLASH_ATTENTION],
    "flash_attn_unpadded": [_FLASH_ATTENTION],
    "flash_attn_varlen_qkvpacked": [_FLASH_ATTENTION],
    "flatten2": ["out _shape"],
    "flatten_with_xshape": ["out _shape"],
    "fused_batch_norm_act": [_BATCH_NORM],
    "fused_bias_dropout_residual_layer_norm": ["y _sum _mask _mean _variance"],
    "fused_bias_residual_layernorm": ["out residual _mean _variance"],
    "fused_bn_add_activation": [_BATCH_NORM],
    "fused_dropout_add": ["out _seed"],
    "fused_elemwise_activation": ["out _intermediate"],
    "fused_elemwise_add_activation": ["out _intermediate"],
    "fused_gemm_epilogue": ["out _reserve"],
    "fused_rms_norm_quant": ["out residual _inverse_variance"],
    "fusion_gru": ["_first_hidden _product _batched_input _batched_out hidden"],
    "fusion_lstm": ["hidden cell _product _input _hidden _cell _first_hidden _first_cell _checked_cell"],
    "group_norm": ["y _mean _variance"],
    "gru": ["_gate _reset_hidden _batched_hidden hidden"],
    "gru_unit": ["_gate _reset_hidden hidden"],
    "hsigmoid_loss": ["out _logits _weights"],
    "huber_loss": ["out _residual"],
    "instance_norm": ["y _mean _variance"],
    "layer_norm": ["out _mean _variance"],
    "lrn": ["out _mid"],
    "lstm": ["hidden cell _gate _cell_before_activation"],
    "lu": ["out pivots _status"],
    "memory_efficient_attention": ["out _lse _seed"],
    "nll_loss": ["out _total_weight"],
    "norm": ["out _norm"],
    "reshape_with_xshape": ["out _shape"],
    "rms_norm": ["out residual _inverse_variance", "out _inverse_variance"],
    "rnn": ["out _dropout_state state _reserve"],
    "roi_pool": ["out _argmax"],
    "rrelu": ["out _noise"],
    "segment_pool": ["out _counts"],
    "send_u_recv": ["out _counts"],
    "send_ue_recv": ["out _counts"],
    "sequence_pool": ["out _argmax"],
    "squeeze_with_xshape": ["out _shape"],
    "sync_batch_norm": [_BATCH_NORM],
    "unsqueeze_with_xshape": ["out _shape"],
    "warpctc": ["loss _gradient"],
    "warprnnt": ["loss _gradient"],
    "yolo_loss": ["loss _objectness_mask _match_mask"],
}


def may_write(op: str, position: int) -> bool:
    """Return whether a kernel changes an input on purpose, even if no output of the call lies in that input."""
    is_workspace = any(re.fullmatch(ops, op) and position in places for ops, places in WRITTEN_UNMARKED.items())
    return is_workspace or position in look_up(TRAITS, op).writes


def checked_positions(op: str, output_count: int) -> list[int]:
    """Return the positions of a kernel's outputs, less the scratch."""
    for text in OUTPUTS.get(op, ()):
        names = text.split()
        if len(names) == output_count:
            return [position for position, name in enumerate(names) if not name.startswith("_")]
    return list(range(output_count))
