"""Attention whose keys and values lie in the blocks of a cache: plain, and latent."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Domain
from opgate.catalog.entry import Input, Op, Sample, computed
from opgate.catalog.llm.attention import BOUNDS, LIKE_THE_QUERIES, SLACK, attend
from opgate.catalog.llm.batches import GROUPS, HEAD_SIZES, Batch, Kernel
from opgate.catalog.llm.cache import BLOCK_SIZES, LATENT, ROTARY, Caches, put
from opgate.catalog.llm.options import check_flags, check_sizes
from opgate.catalog.llm.shared import Output, buffer, check_choice, entry
from opgate.engine.tensors import LARGEST, Array, seeded
from opgate.engine.traits import Traits
from opgate.model import DType

POISONS = {"nan": np.nan, "large": 30000.0}
QUERIES = (3, 1, 18, 66)
"""How many queries the sequences of a batch have in turn, if there may be several."""


@dataclass(frozen=True)
class Pages:
    """A batch in a cache. All follows from its packed queries and keys, so that it is valid at any size."""

    batch: Batch
    block_size: int
    padding: int
    poison: float | None = None
    """What every unused slot holds. By default that is stale values, like those in use."""
    shares_a_block: bool = False

    def lengths(self, q: Array, keys: Array, *_: Array) -> Array:
        """Return the number of keys in each sequence."""
        return np.diff(self.batch.offsets(q, keys)[1])

    def table(self, q: Array, keys: Array, *_: Array) -> Array:
        """Return each sequence's shuffled blocks, and then padding. A block that pads is never in use."""
        lengths = self.lengths(q, keys)
        counts = -(-lengths // self.block_size)
        table = np.full((len(counts), counts.max() + 1), self.padding)
        first = self.padding + 1
        shuffled = seeded(0).permutation(np.arange(first, first + counts.sum()))
        table[np.arange(table.shape[1]) < counts[:, None]] = shuffled
        if self.shares_a_block and lengths.min() > self.block_size:
            table[:, 0] = table[0, 0]
        return table

    def cache(self, q: Array, tokens: Array) -> Array:
        """Return a cache in the plain form that holds the keys, or the values."""
        table = self.table(q, tokens)
        shape = (table.max() + 2, self.block_size, *tokens.shape[1:])
        cache = seeded(1).uniform(-2, 2, shape) if self.poison is None else np.full(shape, self.poison)
        for blocks, (start, end) in zip(table, pairwise(self.batch.offsets(q, tokens)[1]), strict=True):
            numbers, places = np.divmod(np.arange(end - start), self.block_size)
            put(cache, blocks[numbers] * self.block_size + places, tokens[start:end])
        return cache

    def indices(self, several_queries: bool) -> list[Input]:
        """Return the inputs that follow the caches. A kernel that only decodes does not get the last."""
        table, lengths = (computed(function, dtype=DType.INT32) for function in (self.table, self.lengths))
        cu_q = computed(lambda q, keys, *_: self.batch.offsets(q, keys)[0], dtype=DType.INT32)
        return [table, lengths, replace(cu_q, passed=several_queries)]


@dataclass(frozen=True)
class Paging:
    """What a kernel takes, beside its heads and its attributes."""

    several_queries: bool
    block_sizes: Sequence[int]
    table_padding: int
    poison: Sequence[str]

    def __post_init__(self) -> None:
        check_flags(several_queries=self.several_queries)
        check_sizes(block_sizes=self.block_sizes)
        check_choice("table_padding", self.table_padding, 0, -1)
        poisons = sorted(self.poison) if isinstance(self.poison, list | tuple) else self.poison
        check_choice("poison", poisons, ["large", "nan"], ["large"], ["nan"])

    def samples(self, kernel: Kernel, kv_heads: int) -> Iterator[Pages]:
        """Yield the batch of each sample, in its cache."""
        block = self.block_sizes[0]
        pages = partial(self._pages, block)
        yield pages(kernel.batch("part_full_blocks", [block + 2, 3], kv_heads=kv_heads, is_edge=False))
        for name in self.poison:
            batch = kernel.batch(f"unused_slots_{name}", [1, 2 * block + 3, block], is_edge=False)
            yield replace(pages(batch), poison=POISONS[name])
        yield replace(pages(kernel.batch("shared_block", [block + 1, 2 * block])), shares_a_block=True)
        yield pages(kernel.batch("around_a_block", [max(block - 1, 1), block, block + 1, 2 * block]))
        yield pages(kernel.batch("around_512", [514, 2]))  # kernels split a long sequence among several programs
        yield from map(pages, kernel.edges())
        for other in self.block_sizes[1:]:
            yield self._pages(other, kernel.batch(f"block_size_{other}", [other + 2, 3, 2 * other]))

    def takes(self, lengths: Array, cu_q: Array) -> bool:
        """Return whether no sequence has too many queries. Each query's own key is in the cache."""
        return bool((np.diff(cu_q) <= (lengths if self.several_queries else 1)).all())

    def _pages(self, block_size: int, batch: Batch) -> Pages:
        most = np.resize(QUERIES if self.several_queries else 1, len(batch.keys))
        return Pages(replace(batch, queries=np.minimum(most, batch.keys).tolist()), block_size, self.table_padding)


def attend_paged(q: Array, k: Array, v: Array, table: Array, lengths: Array, cu_q: Array, **options: Any) -> Array:
    """Return the attention of each sequence's last tokens. The caches are as `Caches.by_token` gives them."""
    outputs = []
    for blocks, length, (start, end) in zip(table, lengths, pairwise(cu_q), strict=True):
        numbers, places = np.divmod(np.arange(length), k.shape[1])
        keys, values = (cache[blocks[numbers], places].reshape(length, k.shape[2], -1) for cache in (k, v))
        outputs.append(attend(q[start:end], keys, values, causal=True, alignment="bottom_right", **options))
    return np.concatenate(outputs)


def paged_attention(
    *,
    cache_layout: str,
    cache_dtype: DType | str | None = None,
    several_queries: bool = False,
    table_padding: int = 0,
    poison: Sequence[str] = tuple(POISONS),
    scale: bool = True,
    window: bool = False,
    soft_cap: bool = False,
    head_sizes: Sequence[int] = HEAD_SIZES,
    groups: Sequence[int] = GROUPS,
    block_sizes: Sequence[int] = BLOCK_SIZES,
    **keys: Any,
) -> Op:
    """`kernel(q, k_cache, v_cache, table, lengths, scale=)` gives the attention of each sequence's last token.

    `q` and the result are (sequences, heads, head_size). Key `j` of sequence `s` is in the block
    `table[s, j // block_size]`, for `j` below `lengths[s]`. Both are int32, and rows end in `table_padding`, 0 or -1.
    With `several_queries`, `q` packs each sequence's last tokens, the mask is causal, and `cu_q` follows `lengths`.

    No unused slot may reach the result, even times zero. `poison=["large"]` is for a cache that never holds NaN.
    `cache_write` and `packed_attention` describe the other options.
    """
    caches = Caches.checked(cache_layout, cache_dtype)
    check_flags(scale=scale, window=window, soft_cap=soft_cap)
    check_sizes(head_sizes=head_sizes, groups=groups)
    kernel = Kernel(head_sizes=head_sizes, groups=groups, scale=scale, window=window, soft_cap=soft_cap)
    paging = Paging(several_queries, block_sizes, table_padding, poison)

    def reference(q: Array, *inputs: Array, k_scale: float = 1, v_scale: float = 1, **options: Any) -> Array:
        k_cache, v_cache, table, lengths, cu_q, *_ = inputs
        k, v = caches.by_token(k_cache * k_scale), caches.by_token(v_cache * v_scale)
        return attend_paged(q, k, v, table, lengths, cu_q, **options)

    def is_valid(case: Case) -> bool:
        q, _k_cache, _v_cache, _table, lengths, cu_q, k, v, *_ = case.values
        return k.shape == v.shape and kernel.takes(q, k) and paging.takes(lengths, cu_q)

    return entry(
        keys,
        name="paged_attention",
        reference=reference,
        samples=lambda dtype: [
            paged_sample(pages, caches, several_queries, dtype) for pages in paging.samples(kernel, 2)
        ],
        outputs=[LIKE_THE_QUERIES],
        **_reading_a_cache(is_valid, inputs=8),
    )


def paged_sample(pages: Pages, caches: Caches, several_queries: bool, dtype: DType) -> Sample:
    """Return a batch's sample. The packed keys and values come last, and the kernel does not get them."""
    if caches.dtype and pages.poison:
        pages = replace(pages, poison=float(np.minimum(pages.poison, LARGEST[caches.dtype])))

    def k_cache(q: Array, k: Array, _v: Array) -> Array:
        return caches.stored_keys(pages.cache(q, caches.quantised(k, caches.scales.get("k_scale", 1))), dtype)

    def v_cache(q: Array, _k: Array, v: Array) -> Array:
        return caches.stored_values(pages.cache(q, caches.quantised(v, caches.scales.get("v_scale", 1))))

    q, k, v = pages.batch.tensors()
    stored = [computed(function, dtype=caches.dtype) for function in (k_cache, v_cache)]
    packed = [replace(spec, passed=False, grad=False) for spec in (k, v)]
    return pages.batch.sample(q, *stored, *pages.indices(several_queries), *packed).given(**caches.scales)


def latent_attention(
    *,
    latent: int = LATENT,
    rotary: int = ROTARY,
    heads: Sequence[int] = (16,),
    several_queries: bool = False,
    table_padding: int = 0,
    poison: Sequence[str] = tuple(POISONS),
    block_sizes: Sequence[int] = BLOCK_SIZES,
    **keys: Any,
) -> Op:
    """`kernel(q, cache, table, lengths, scale=)` is `paged_attention` with one key for all heads.

    `q` is (sequences, heads, latent + rotary), and `cache` is (blocks, block_size, latent + rotary). A token's value is
    the first `latent` features of its key, so the result is (sequences, heads, latent). `heads` lists counts to try.
    """
    check_sizes(latent=[latent], rotary=[rotary], heads=heads)
    kernel = Kernel(head_sizes=[latent + rotary], groups=heads, scale=True)
    paging = Paging(several_queries, block_sizes, table_padding, poison)

    def reference(q: Array, cache: Array, table: Array, lengths: Array, cu_q: Array, *_: Array, scale: float) -> Array:
        k = cache[:, :, None]
        return attend_paged(q, k, k[..., :latent], table, lengths, cu_q, scale=scale)

    def is_valid(case: Case) -> bool:
        q, _cache, _table, lengths, cu_q, k, *_ = case.values
        return k.shape[1] == 1 and kernel.takes(q, k) and paging.takes(lengths, cu_q)

    def made(pages: Pages) -> Sample:
        q, k, _ = replace(pages.batch, kv_heads=1).tensors()
        cache = computed(lambda q, k: pages.cache(q, k[:, 0]))
        return pages.batch.sample(q, cache, *pages.indices(several_queries), replace(k, passed=False, grad=False))

    return entry(
        keys,
        name="latent_attention",
        reference=reference,
        samples=lambda _: map(made, paging.samples(kernel, 1)),
        outputs=[Output(buffer(lambda q, *_: (*q.shape[:2], latent)))],
        **_reading_a_cache(is_valid, inputs=6),
    )


def _reading_a_cache(is_valid: Callable[[Case], bool], inputs: int) -> dict[str, Any]:
    """Return the keys of such an entry. A server allocates its caches and makes its tables, so those are dense."""
    domain = Domain(values=[BOUNDS] * inputs, special=False, accuracy="relative", where=is_valid)
    return {"slack": SLACK, "traits": Traits(dense=range(1, inputs)), "domain": domain}
