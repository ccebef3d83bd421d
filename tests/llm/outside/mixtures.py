"""The routers, experts and sampler of transformers, as kernels of the pack's ops."""

from functools import partial
from types import SimpleNamespace

import torch
from transformers import TopPLogitsWarper
from transformers.models.deepseek_v2 import modeling_deepseek_v2 as deepseek_v2
from transformers.models.deepseek_v3 import modeling_deepseek_v3 as deepseek_v3
from transformers.models.gpt_oss import modeling_gpt_oss as gpt_oss
from transformers.models.mixtral import modeling_mixtral as mixtral

from opgate.catalog import DType, llm


def route(router, logits, bias=None, *, k, groups=1, top_groups=1):
    """The router's own product is with the identity, so it gets the logits as they are."""
    experts = logits.shape[1]
    layer = SimpleNamespace(
        weight=torch.eye(experts, dtype=logits.dtype),
        bias=None,
        e_score_correction_bias=bias,
        hidden_dim=experts,
        num_experts=experts,
        top_k=k,
        num_group=groups,
        topk_group=top_groups,
        topk_method="group_limited_greedy",
        norm_topk_prob=True,
        routed_scaling_factor=2.5,
    )
    return router.forward(layer, logits.contiguous())[1:]


def routing(name, router, **options):
    return llm.routing(name=name, function=partial(route, router), ids_dtype=DType.INT64, **options)


def mixtral_experts(x, gate_up, down, weights, ids):
    layer = SimpleNamespace(num_experts=len(down), gate_up_proj=gate_up, down_proj=down, act_fn=torch.nn.SiLU())
    return mixtral.MixtralExperts.forward.__wrapped__(layer, x, ids.long(), weights)


def gpt_oss_experts(x, gate_up, down, weights, ids, gate_up_bias, down_bias):
    layer = SimpleNamespace(
        num_experts=len(down),
        gate_up_proj=gate_up.mT,
        gate_up_proj_bias=gate_up_bias,
        down_proj=down.mT,
        down_proj_bias=down_bias,
        _apply_gate=partial(gpt_oss.GptOssExperts._apply_gate, SimpleNamespace(limit=7, alpha=1.702)),
    )
    return gpt_oss.GptOssExperts.forward.__wrapped__(layer, x, ids.long(), weights)


def sample_top_p(logits, p):
    kept = torch.empty(logits.shape)
    for mass in p.unique():
        kept[p == mass] = TopPLogitsWarper(mass)(None, logits[p == mass]).float()
    return torch.multinomial(kept.softmax(1), 1)[:, 0]


GPT_OSS_GATE = {"activation": "quick_gelu", "layout": "interleaved", "limit": 7, "up_offset": 1}
DEEPSEEK = {"grouped": True, "scale": 2.5}
OPS = [
    routing("mixtral_router", mixtral.MixtralTopKRouter, scoring="softmax", renormalize=True),
    routing("gpt_oss_router", gpt_oss.GptOssTopKRouter, scoring="softmax", renormalize=True, weights_dtype=None),
    routing("deepseek_v2_router", deepseek_v2.DeepseekV2TopkRouter, scoring="softmax", renormalize=False, **DEEPSEEK),
    routing(
        "deepseek_v3_router",
        deepseek_v3.DeepseekV3TopkRouter,
        scoring="sigmoid",
        renormalize=True,
        bias=True,
        **DEEPSEEK,
    ),
    llm.experts(name="mixtral_experts", function=mixtral_experts),
    llm.experts(name="gpt_oss_experts", function=gpt_oss_experts, bias=True, weights_dtype=None, **GPT_OSS_GATE),
    llm.grouped_matmul(name="torch_grouped_mm", function=torch._grouped_mm),
    llm.top_p_sampling(name="top_p_warper", function=sample_top_p, takes="logits"),
]
