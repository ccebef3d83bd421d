"""Attention, paged caches and the merge, as torch and transformers compute them."""

from functools import cache
from itertools import pairwise
from types import SimpleNamespace

import torch
from torch.distributed.tensor.experimental._context_parallel._attention import _SDPAMerger
from torch.nn.attention.bias import causal_lower_right
from torch.nn.attention.experimental._paged_attention import PagedAttention
from torch.nn.functional import scaled_dot_product_attention
from transformers.generation.continuous_batching.cache_allocators.compressed_latents import MLACacheAllocator
from transformers.generation.continuous_batching.cache_allocators.full_attention import FullAttentionCacheAllocator
from transformers.masking_utils import sliding_window_causal_mask_function
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3Attention
from transformers.models.gemma2.modeling_gemma2 import eager_attention_forward

from opgate.catalog import llm

NOTHING = torch.empty(0, dtype=torch.int64)
LATENT, ROTARY, HEADS = 32, 16, 2


def heads_first(*tensors):
    return [x.transpose(0, 1)[None].contiguous() for x in tensors]


def sdpa(q, k, v, causal, scale):
    return scaled_dot_product_attention(*heads_first(q, k, v), is_causal=causal, scale=scale, enable_gqa=True)[0]


def sdpa_lower_right(q, k, v, scale):
    mask = causal_lower_right(len(q), len(k))
    return scaled_dot_product_attention(*heads_first(q, k, v), mask, scale=scale, enable_gqa=True)[0]


def gemma(q, k, v, causal, scale, window, soft_cap):
    """The queries are the last tokens, as when a model decodes."""
    columns = torch.arange(len(k))
    is_visible = sliding_window_causal_mask_function(window or len(k))(0, 0, columns[-len(q) :, None], columns)
    mask = torch.where(is_visible, 0, -torch.inf) if causal else None
    layer = SimpleNamespace(num_key_value_groups=q.shape[1] // k.shape[1], training=False)
    out, _ = eager_attention_forward(layer, *heads_first(q, k, v), mask, scaling=scale, softcap=soft_cap)
    return out[0].transpose(0, 1)


def packed(attend):
    def kernel(q, k, v, cu_q, cu_k, **options):
        spans = zip(pairwise(cu_q.tolist()), pairwise(cu_k.tolist()), strict=True)
        return torch.cat([attend(q[a:b], k[c:d], v[c:d], **options).transpose(0, 1) for (a, b), (c, d) in spans])

    return kernel


def in_logical_order(table, row, length, block_size):
    """Return the slots of a sequence, by asking torch's PagedAttention where it stores each position."""
    blocks = int(table.max()) + 1
    pages = PagedAttention(blocks, block_size, len(table), "cpu")
    pages.page_table = table.long()
    positions = torch.arange(length)[None]
    stored = torch.full((1, 1, blocks * block_size, 1), blocks * block_size)
    pages.assign(torch.tensor([row]), positions, *[positions[None, ..., None]] * 2, stored, stored)
    return stored.ravel().argsort()[:length]


def paged(q, k_cache, v_cache, table, lengths, cu_q, scale):
    outputs = []
    for row, (start, end) in enumerate(pairwise(cu_q.tolist())):
        slots = in_logical_order(table, row, int(lengths[row]), k_cache.shape[1])
        k, v = (cache.flatten(0, 1)[slots] for cache in (k_cache, v_cache))
        outputs.append(sdpa_lower_right(q[start:end], k, v, scale).transpose(0, 1))
    return torch.cat(outputs)


@cache
def deepseek_layer(dtype):
    """Return a layer whose projection gives each head the latent itself, as its key and as its value."""
    weight = torch.eye(LATENT, dtype=dtype).repeat(2 * HEADS, 1)
    sizes = {"qk_nope_head_dim": LATENT, "v_head_dim": LATENT, "qk_rope_head_dim": ROTARY}
    return SimpleNamespace(kv_b_proj=lambda x: x @ weight.T, **sizes)


def latent(q, cache, table, lengths, scale):
    outputs = []
    for row, length in enumerate(lengths.tolist()):
        tokens = cache.flatten(0, 1)[in_logical_order(table, row, length, cache.shape[1])]
        k, v = DeepseekV3Attention.expand_kv(deepseek_layer(q.dtype), *tokens[None, None].split([LATENT, ROTARY], -1))
        outputs.append(scaled_dot_product_attention(*heads_first(q[row : row + 1]), k, v, scale=scale)[0, :, 0])
    return torch.stack(outputs)


def write(k, v, k_cache, v_cache, slots):
    """transformers has no negative slots, so those tokens are left out."""
    kept = slots >= 0
    views = SimpleNamespace(_kv_token_views=[[cache.view(-1, *k.shape[1:]) for cache in (k_cache, v_cache)]])
    FullAttentionCacheAllocator.update(views, k[kept], v[kept], 0, NOTHING, slots[kept])


def write_latent(left, right, cache, slots):
    kept = slots >= 0
    views = SimpleNamespace(_latent_token_views=[cache.view(-1, LATENT + ROTARY).split([LATENT, ROTARY], -1)])
    MLACacheAllocator.update(views, left[kept, None], right[kept, None], 0, NOTHING, slots[kept])


def merge(out_a, lse_a, out_b, lse_b):
    """torch's ring attention cannot start from an empty part, so the part with the larger log-sum goes first."""
    is_first = (lse_a >= lse_b)[..., None]
    merger = _SDPAMerger(convert_to_f32=True, seq_dim=0)
    merger.step(torch.where(is_first, out_a, out_b), torch.maximum(lse_a, lse_b), partial=False)
    merger.step(torch.where(is_first, out_b, out_a), torch.minimum(lse_a, lse_b), partial=False)
    return merger.results()


FEW = {"dtypes": ["fp32"], "domain": None}
SMALL = {"latent": LATENT, "rotary": ROTARY, **FEW}
OPTIONS = {"window": True, "soft_cap": True, **FEW}
OPS = [
    llm.packed_attention(name="packed_sdpa", function=packed(sdpa), alignment="top_left", **FEW),
    llm.packed_attention(name="packed_gemma", function=packed(gemma), alignment="bottom_right", **OPTIONS),
    llm.paged_attention(name="paged_torch", function=paged, cache_layout="tokens_first", several_queries=True, **FEW),
    llm.cache_write(name="write_transformers", function=write, cache_layout="tokens_first", **FEW),
    llm.latent_attention(name="latent_deepseek", function=latent, heads=[HEADS], **SMALL),
    llm.latent_cache_write(name="write_deepseek", function=write_latent, **SMALL),
    llm.merge_attention(name="merge_ring", function=merge, lse_layout="tokens_first", **FEW),
]
