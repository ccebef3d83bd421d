"""The norms, activations and rotations of transformers and torch, as kernels of the pack's ops."""

from functools import partial
from types import SimpleNamespace

import torch
from transformers.activations import ACT2FN
from transformers.models.gemma import modeling_gemma as gemma
from transformers.models.glm import modeling_glm as glm
from transformers.models.gpt_neox import modeling_gpt_neox as neox
from transformers.models.gpt_oss import modeling_gpt_oss as gpt_oss
from transformers.models.llama import modeling_llama as llama
from transformers.models.phi3 import modeling_phi3 as phi3
from transformers.models.qwen3 import modeling_qwen3 as qwen3

from opgate.catalog import llm


def norm(layer, x, weight, eps):
    return torch.func.functional_call(layer(len(weight), eps), {"weight": weight}, x)


def add_norm_in_place(x, residual, weight, eps):
    residual += x
    x.copy_(norm(llama.LlamaRMSNorm, residual, weight, eps))


def add_layer_norm(x, residual, weight, shift, bias, eps):
    total = torch.add(x + bias, residual, alpha=0.5)
    return torch.layer_norm(total, weight.shape, weight, shift, eps), total


def gated(activation, x):
    layer = SimpleNamespace(gate_up_proj=torch.clone, down_proj=torch.clone, activation_fn=ACT2FN[activation])
    return phi3.Phi3MLP.forward(layer, x)


def turn(model, q, k, cos, sin):
    return model.apply_rotary_pos_emb(q, k, cos.repeat(1, 2), sin.repeat(1, 2))


def turn_by_table(model, q, k, positions, table):
    return turn(model, q, k, *table[positions].chunk(2, -1))


def turn_by_base(q, k, positions, base):
    config = llama.LlamaConfig(head_dim=q.shape[2], rope_parameters={"rope_type": "default", "rope_theta": base})
    cos, sin = llama.LlamaRotaryEmbedding(config)(q, positions[None])
    return llama.apply_rotary_pos_emb(q, k, cos[0], sin[0])


def qwen3_heads(q, k, q_weight, k_weight, positions, table, eps):
    q, k = norm(qwen3.Qwen3RMSNorm, q, q_weight, eps), norm(qwen3.Qwen3RMSNorm, k, k_weight, eps)
    return turn_by_table(qwen3, q, k, positions, table)


def qwen3_packed(qkv, *others, eps, kv_heads):
    q, k, _ = qkv.tensor_split([-2 * kv_heads, -kv_heads], 1)
    qkv[:, :-kv_heads] = torch.cat(qwen3_heads(q, k, *others, eps), 1)


OPS = [
    llm.rms_norm(name="llama_norm", function=partial(norm, llama.LlamaRMSNorm)),
    llm.rms_norm(name="gemma_norm", function=partial(norm, gemma.GemmaRMSNorm), weight_offset=1),
    llm.add_norm(name="llama_add_norm", function=add_norm_in_place, writes=[0, 1]),
    llm.add_norm(
        name="torch_add_layer_norm", function=add_layer_norm, norm="layer", bias=True, residual_scale=0.5, grad=True
    ),
    llm.gated_activation(name="phi3_silu", function=lambda x, out: out.copy_(gated("silu", x)), output_buffers=True),
    llm.gated_activation(name="phi3_gelu", function=partial(gated, "gelu"), activation="gelu"),
    llm.gated_activation(name="phi3_gelu_tanh", function=partial(gated, "gelu_pytorch_tanh"), activation="gelu_tanh"),
    llm.gated_activation(
        name="gpt_oss_gate",
        function=partial(gpt_oss.GptOssExperts._apply_gate, SimpleNamespace(limit=7, alpha=1.702)),
        activation="quick_gelu",
        layout="interleaved",
        limit=7,
        up_offset=1,
    ),
    llm.rotary(name="neox_rotary", function=partial(turn_by_table, neox), pairs="halves", partial=True),
    llm.rotary(name="glm_rotary", function=partial(turn, glm), pairs="adjacent", angles="per_token", partial=True),
    llm.rotary(name="llama_rotary", function=turn_by_base, pairs="halves", angles="base"),
    llm.qk_norm_rotary(name="qwen3_heads", function=qwen3_heads, pairs="halves"),
    llm.qk_norm_rotary(name="qwen3_packed", function=qwen3_packed, pairs="halves", packed=True, writes=[0]),
]
