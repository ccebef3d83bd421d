"""The layouts of a paged cache, and the ops that write tokens into one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Domain
from opgate.catalog.entry import Input, Op, Sample, computed, sample, tensor
from opgate.catalog.llm.batches import HEAD_SIZES
from opgate.catalog.llm.options import check_sizes
from opgate.catalog.llm.shared import check_choice, entry
from opgate.engine.tensors import FP8, LARGEST, Array, Tensor, seeded
from opgate.engine.traits import Traits
from opgate.model import DType

BLOCK_SIZES = (16,)
LATENT, ROTARY = 512, 64
MAX_HEAD_SIZE = LATENT + ROTARY
MAX_HEADS = 128
SPLIT_BYTES = 16
FP8_SCALES = {"k_scale": 0.375, "v_scale": 0.046875}
"""Unequal, and no powers of two."""
ODD_VALUES = (np.nan, np.inf, -np.inf, -0.0)
"""A kernel that blends the old value with the new one changes these."""


@dataclass(frozen=True)
class Caches:
    """How a kernel stores keys and values. In the plain form, a cache is (blocks, block_size, heads, head_size)."""

    layout: str
    dtype: DType | None = None
    """The fp8 format, if the caches do not have the case's dtype."""

    @classmethod
    def checked(cls, layout: str, dtype: DType | str | None) -> Caches:
        """Return the caches that a user's options describe."""
        check_choice("cache_layout", layout, "tokens_first", "heads_first", "split_keys")
        if dtype is None:
            return cls(layout)
        parsed = DType.parse(str(dtype))
        check_choice("cache_dtype", parsed.value, *(valid.value for valid in FP8))
        return cls(layout, parsed)

    @property
    def scales(self) -> dict[str, float]:
        """Return the attributes that a kernel gets for these caches."""
        return FP8_SCALES if self.dtype else {}

    def stored_keys(self, plain: Array, dtype: DType) -> Array:
        """Return a cache of keys in the layout."""
        if self.layout != "split_keys":
            return self.stored_values(plain)
        run = SPLIT_BYTES // Tensor.rounded(0, self.dtype or dtype).storage().itemsize
        return plain.reshape(*plain.shape[:3], -1, run).transpose(0, 2, 3, 1, 4)

    def stored_values(self, plain: Array) -> Array:
        """Return a cache of values in the layout."""
        axes = {"tokens_first": (0, 1, 2, 3), "heads_first": (0, 2, 1, 3), "split_keys": (0, 2, 3, 1)}
        return plain.transpose(axes[self.layout])

    def by_token(self, stored: Array) -> Array:
        """Return a view of either cache whose first axes are the block, the place in it, and the head."""
        place = {"tokens_first": 1, "heads_first": 2, "split_keys": 3}[self.layout]
        return np.moveaxis(stored, place, 1)

    def takes(self, head_size: int) -> bool:
        """Return whether the layout can hold a head."""
        return self.layout != "split_keys" or head_size % SPLIT_BYTES == 0

    def quantised(self, values: Array, scale: float) -> Array:
        """Return what a cache holds for some values, before they are rounded."""
        if self.dtype is None:
            return values
        return np.asarray(np.clip(values / scale, -LARGEST[self.dtype], LARGEST[self.dtype]))


def put(by_token: Array, slots: Array, tokens: Array) -> None:
    """Write tokens into a cache, but for those whose slot is negative."""
    is_kept = slots >= 0
    blocks, places = np.divmod(slots[is_kept], by_token.shape[1])
    by_token[blocks, places] = tokens[is_kept].reshape(-1, *by_token.shape[2:])


def write_caches(
    caches: Caches,
    k: Array,
    v: Array,
    k_cache: Array,
    v_cache: Array,
    slots: Array,
    k_scale: float = 1,
    v_scale: float = 1,
) -> tuple[Array, Array]:
    """Return both caches, with the tokens in their slots."""
    put(caches.by_token(k_cache), slots, caches.quantised(k, k_scale))
    put(caches.by_token(v_cache), slots, caches.quantised(v, v_scale))
    return k_cache, v_cache


def write_latents(latent: Array, rotary: Array, cache: Array, slots: Array) -> Array:
    """Return the cache, with each token's two parts side by side in its slot."""
    put(cache, slots, np.concatenate([latent, rotary], -1))
    return cache


@dataclass(frozen=True)
class _Write:
    """One sample. Its cache and its slots follow from the number of tokens, so that they are valid at any size."""

    name: str
    tokens: int
    block_size: int
    skips_every: int = 0
    is_in_order: bool = False
    has_odd_values: bool = False

    def blocks(self, tokens: int) -> int:
        return tokens // self.block_size + 3

    def slots(self, first: Array, *_: Array) -> Array:
        count = self.blocks(len(first)) * self.block_size
        # Slot 0 is no padding. The last slot stays free, since that is where a slot of -1 lands if it wraps.
        shuffled = np.array([count - 2, 0, *seeded(0).permutation(np.arange(1, count - 2))])
        slots = (np.arange(1, count) if self.is_in_order else shuffled)[: len(first)]
        if self.skips_every:
            slots[self.skips_every - 1 :: self.skips_every] = -1
        return slots

    def before(self, tokens: int, *token_shape: int) -> Array:
        shape = (self.blocks(tokens), self.block_size, *token_shape)
        if self.has_odd_values:
            return np.resize(ODD_VALUES, shape)
        return np.asarray(seeded(tokens).uniform(-2, 2, shape))

    def sample(self, *inputs: Input, **attrs: Any) -> Sample:
        return sample(self.name, *inputs, computed(self.slots, dtype=DType.INT64), **attrs)


def _writes(block_sizes: Sequence[int]) -> Iterator[_Write]:
    write = partial(_Write, block_size=block_sizes[0])
    yield write("scattered", 5)
    yield write("negative_slots", 7, skips_every=3)
    yield write("only_negative_slots", 2, skips_every=1)
    yield write("one_token", 1)
    yield write("across_blocks", 2 * block_sizes[0] + 2, is_in_order=True)
    yield write("many_tokens", 66, skips_every=9)
    yield write("over_nan", 7, skips_every=3, has_odd_values=True)
    for block_size in block_sizes[1:]:
        yield _Write(f"block_size_{block_size}", 5, block_size)


def _with_edges(samples: Sequence[Sample]) -> list[Sample]:
    """Return the samples, of which only the first two stay ordinary."""
    return [*samples[:2], *(later.edge() for later in samples[2:])]


def cache_write(
    *,
    cache_layout: str,
    cache_dtype: DType | str | None = None,
    head_sizes: Sequence[int] = HEAD_SIZES,
    block_sizes: Sequence[int] = BLOCK_SIZES,
    **keys: Any,
) -> Op:
    """`kernel(k, v, k_cache, v_cache, slots)` writes token `t` to block `slots[t] // block_size`, at the remainder.

    `k` and `v` are (tokens, heads, head_size), and `slots` is int64. A slot of -1 is skipped, and all else must stay.
    The `cache_layout` is one of these, where `x` elements take 16 bytes:

    - "tokens_first": (blocks, block_size, heads, head_size)
    - "heads_first": (blocks, heads, block_size, head_size)
    - "split_keys": keys (blocks, heads, head_size / x, block_size, x), values (blocks, heads, head_size, block_size)

    With an fp8 `cache_dtype` the kernel also gets the numbers `k_scale=` and `v_scale=`. It stores `k / k_scale`,
    clamped to the format's range. `head_sizes` and `block_sizes` list the values to try.
    """
    caches = Caches.checked(cache_layout, cache_dtype)
    check_sizes(head_sizes=head_sizes, block_sizes=block_sizes)

    def is_valid(case: Case) -> bool:
        k, v = case.shapes[:2]
        return k == v and k[1] <= MAX_HEADS and k[2] <= max(MAX_HEAD_SIZE, *head_sizes) and caches.takes(k[2])

    return entry(
        keys,
        name="cache_write",
        reference=partial(write_caches, caches),
        samples=lambda dtype: _with_edges(list(_cache_samples(caches, head_sizes, block_sizes, dtype))),
        writes=[2, 3],
        **_copying([2, 3, 4], is_valid, is_exact=caches.dtype is None),
    )


def _cache_samples(
    caches: Caches, head_sizes: Sequence[int], block_sizes: Sequence[int], dtype: DType
) -> Iterator[Sample]:
    def made(write: _Write, heads: int = 2, head_size: int = head_sizes[0], size: float = 2) -> Sample:
        k = tensor(write.tokens, heads, head_size, low=-size, high=size)
        in_cache = partial(computed, dtype=caches.dtype)
        k_cache = in_cache(lambda k, _v: caches.stored_keys(write.before(*k.shape), dtype))
        v_cache = in_cache(lambda _k, v: caches.stored_values(-write.before(*v.shape)))
        return write.sample(k, k, k_cache, v_cache, **caches.scales)

    yield from map(made, _writes(block_sizes))
    plain = _Write("many_heads", 3, block_sizes[0])
    yield made(plain, heads=17)  # a token has over 1,024 elements, which is more than a block of threads
    for head_size in head_sizes[1:]:
        yield made(replace(plain, name=f"head_size_{head_size}"), head_size=head_size)
    if caches.dtype:
        yield made(replace(plain, name="beyond_fp8"), size=LARGEST[caches.dtype] * FP8_SCALES["k_scale"] * 2)


def latent_cache_write(
    *, latent: int = LATENT, rotary: int = ROTARY, block_sizes: Sequence[int] = BLOCK_SIZES, **keys: Any
) -> Op:
    """`kernel(latent, rotary, cache, slots)` writes each token's two parts side by side, as `cache_write` does.

    The parts are (tokens, latent) and (tokens, rotary), and `cache` is (blocks, block_size, latent + rotary).
    """
    check_sizes(latent=[latent], rotary=[rotary], block_sizes=block_sizes)

    def made(write: _Write) -> Sample:
        cache = computed(lambda left, right: write.before(len(left), left.shape[1] + right.shape[1]))
        return write.sample(tensor(write.tokens, latent), tensor(write.tokens, rotary), cache)

    return entry(
        keys,
        name="latent_cache_write",
        reference=write_latents,
        samples=_with_edges([made(write) for write in _writes(block_sizes)]),
        writes=[2],
        **_copying([2, 3], lambda case: [shape[1] for shape in case.shapes[:2]] == [latent, rotary], is_exact=True),
    )


def _copying(dense: Sequence[int], is_valid: Callable[[Case], bool], is_exact: bool) -> dict[str, Any]:
    """Return the keys of a write. A server allocates its caches and makes its slots, so those are dense."""
    domain = Domain(where=is_valid, special=is_exact, accuracy="exact" if is_exact else "relative")
    return {"slack": 0 if is_exact else 1, "traits": Traits(dense=dense), "domain": domain}
