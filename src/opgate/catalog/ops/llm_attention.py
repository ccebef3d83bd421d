"""Packed and paged attention, as Paddle and torch run them on a card. No CPU build has these kernels."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, DType, Op, Sample, computed, llm, tensor
from opgate.catalog.llm.attention import SLACK
from opgate.catalog.llm.batches import GROUPS, HEAD_SIZES, Kernel
from opgate.catalog.llm.cache import Caches, write_caches
from opgate.catalog.llm.paged import POISONS, Pages, attend_paged, paged_sample

HALVES = (DType.FP16, DType.BF16)
FLASH = "_flash_attention_forward"
HEADS_FIRST = Caches("heads_first")
BLOCK = 64


def paddle_packed(p: Any, q: Any, k: Any, v: Any, cu_q: Any, cu_k: Any, causal: bool, scale: float) -> Any:
    # The number of tokens is an upper bound of the longest sequence, which is all that the kernel needs.
    unpadded = p.nn.functional.flash_attention.flash_attn_unpadded
    return unpadded(q, k, v, cu_q, cu_k, q.shape[0], k.shape[0], scale, causal=causal)[0]


def torch_packed(
    t: Any, q: Any, k: Any, v: Any, cu_q: Any, cu_k: Any, causal: bool, scale: float, window: int | None, **more: Any
) -> Any:
    sides = {"window_size_left": window - 1, "window_size_right": 0} if window else {}
    longest = q.shape[0], cu_k.diff().max().item()
    flash = getattr(t.ops.aten, FLASH)
    return flash(q, k, v, cu_q, cu_k, *longest, 0.0, causal, False, scale=scale, **sides, **more)[0]


def torch_paged(t: Any, q: Any, k: Any, v: Any, table: Any, lengths: Any, cu_q: Any, **attrs: Any) -> Any:
    cu_k = t.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()
    return torch_packed(t, q, k, v, cu_q, cu_k, True, seqused_k=lengths, block_table=table, **attrs)


def decoding_step(qkv: Array, k_cache: Array, v_cache: Array, table: Array, cached: Array, *_: Array) -> list[Array]:
    """Paddle's kernel writes each sequence's new key and value after its `cached` ones, and then attends."""
    sequences, kv_heads = len(qkv), k_cache.shape[1]
    q, k, v = np.split(qkv.reshape(sequences, -1, k_cache.shape[3]), [-2 * kv_heads, -kv_heads], 1)
    slots = table[np.arange(sequences), cached // BLOCK] * BLOCK + cached % BLOCK
    caches = write_caches(HEADS_FIRST, k, v, k_cache, v_cache, slots)
    keys, values = map(HEADS_FIRST.by_token, caches)
    out = attend_paged(q, keys, values, table, cached + 1, np.arange(sequences + 1))
    return [out.reshape(sequences, -1), qkv, *caches]


def paddle_decoding_step(p: Any, qkv: Any, k_cache: Any, v_cache: Any, table: Any, cached: Any) -> Any:
    sequences, longest = table.shape[0], table.shape[1] * BLOCK
    ones = p.ones([sequences, 1], "int32")
    starts = p.arange(sequences + 1, dtype="int32")
    padding = starts[:-1] * (longest - 1)  # how many places are empty before each token, in a padded batch
    lengths = p.zeros_like(ones), cached.reshape([sequences, 1]), ones  # to prefill, in the cache, and new
    attention = p.incubate.nn.functional.block_multihead_attention
    offsets = padding, padding, starts, starts
    return attention(qkv, k_cache, v_cache, *lengths, *offsets, table, max_seq_len=longest, block_size=BLOCK)[0]


def decoding_samples(dtype: DType) -> Iterator[Sample]:
    batch = Kernel(head_sizes=HEAD_SIZES, groups=GROUPS, scale=False).batch
    pages = partial(Pages, block_size=BLOCK, padding=-1)
    for paged in (
        pages(batch("part_full_blocks", [BLOCK + 2, 3], queries=[1, 1], kv_heads=2, is_edge=False)),
        pages(batch("around_a_block", [BLOCK, BLOCK + 1], queries=[1, 1], group=1, head_size=128)),
        *(pages(batch(f"unused_slots_{name}", [2, 67], queries=[1, 1]), poison=POISONS[name]) for name in POISONS),
    ):
        yield _with_new_tokens(paged, dtype)


def _with_new_tokens(pages: Pages, dtype: DType) -> Sample:
    """Return a sample whose first input also holds a new key and value. They replace each sequence's last ones."""
    plain = paged_sample(pages, HEADS_FIRST, False, dtype)
    _, k_cache, v_cache, table, _lengths, *unpassed = plain.inputs
    batch = pages.batch
    qkv = tensor(len(batch.keys), (batch.group + 2) * batch.kv_heads * batch.head_size)
    cached = computed(lambda *inputs: pages.lengths(*inputs) - 1, dtype=DType.INT32)
    return replace(plain, inputs=(qkv, k_cache, v_cache, table, cached, *unpassed))


OPS = [
    llm.packed_attention(
        name="flash_attn_unpadded",
        paddle=paddle_packed,
        alignment="equal_lengths",  # vendors build it from releases of FlashAttention that align the mask differently
        dtypes=HALVES,
        grad=True,
    ),
    llm.packed_attention(
        name=FLASH,
        torch=Aten(FLASH, torch_packed, grad="_flash_attention_backward", since="2.4"),
        alignment="bottom_right",
        window=True,
        dtypes=HALVES,
        grad=True,
    ),
    llm.paged_attention(
        name="paged_flash_attention",
        torch=Aten(FLASH, torch_paged, since="2.12"),
        cache_layout="tokens_first",
        several_queries=True,
        window=True,
        block_sizes=[256],  # FlashAttention 2 takes multiples of this only
        dtypes=HALVES,
    ),
    Op(
        "block_multihead_attention",
        decoding_step,
        decoding_samples,
        dtypes=HALVES,
        paddle=paddle_decoding_step,
        writes=[0, 1, 2],
        slack=SLACK,
        domain=None,
    ),
]
