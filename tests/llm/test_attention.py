"""The attention ops and the cache writes, on NumPy kernels that work in tiles as real ones do."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from numpy_kernels import failures, first_fault
from opgate.catalog import Case, DType, Tensor, llm
from opgate.catalog.shrink import simpler
from opgate.model import UsageError

TILE = 32
NO_KEY = -1e30


def tiled(q, k, v, length, scale, causal=True, window=None, soft_cap=None, fault="", dtype=DType.FP32):
    """Attend with an online softmax in fp32, and round the probabilities. `k` may go on beyond `length`."""
    heads = np.arange(q.shape[1])
    kv_heads = heads % k.shape[1] if fault == "heads in turn" else heads // (q.shape[1] // k.shape[1])
    q, k, v = (x.astype(np.float32).swapaxes(0, 1) for x in (q, k[:, kv_heads], v[:, kv_heads]))
    rows = np.arange(q.shape[1])[:, None] + (0 if fault == "top left" else length - q.shape[1])
    top = np.float32(0 if fault == "maximum starts at zero" else NO_KEY)
    total = out = np.float32(0)
    for start in range(0, length, TILE):
        columns = np.arange(start, min(start + TILE, k.shape[1]))
        logits = q @ k[:, columns].swapaxes(1, 2) * np.float32(scale)
        if soft_cap and fault != "no cap":
            logits = soft_cap * np.tanh(logits / soft_cap)
        is_visible = (columns < length) & ((columns <= rows) | (not causal))
        if window:
            is_visible &= columns > rows - window - (fault == "window too wide")
        logits = np.where(is_visible, logits, -np.inf)
        new_top = np.float32(0) if fault == "no maximum" else np.maximum(top, logits.max(-1, keepdims=True))
        weights, decay = np.exp(logits - new_top), np.exp(top - new_top)
        values = (
            v[:, columns] if fault == "zero times unused" else np.where(columns[:, None] < length, v[:, columns], 0)
        )
        out = out * decay + Tensor.rounded(weights, dtype).values.astype(np.float32) @ values
        total, top = total * decay + weights.sum(-1, keepdims=True), new_top
    return (out / total).swapaxes(0, 1)


def packed(q, k, v, cu_q, cu_k, **options):
    spans = zip(pairwise(cu_q), pairwise(cu_k), strict=True)
    return np.concatenate([tiled(q[a:b], k[c:d], v[c:d], d - c, **options) for (a, b), (c, d) in spans])


def paged(q, k_cache, v_cache, table, lengths, cu_q=None, fault="", k_scale=1, v_scale=1, **options):
    """Read whole blocks of a "tokens_first" cache."""
    outputs = []
    for row, (start, end) in enumerate(pairwise(range(len(q) + 1) if cu_q is None else cu_q)):
        count = -(-lengths[row] // k_cache.shape[1])
        blocks = np.sort(table[row, :count]) if fault == "blocks in order" else table[row, :count]
        k, v = (np.concatenate(cache[blocks]) for cache in (k_cache, v_cache))
        length = len(k) if fault == "whole last block" else lengths[row]
        outputs.append(tiled(q[start:end], k * k_scale, v * v_scale, length, fault=fault, **options))
    return np.concatenate(outputs)


def paged_split(q, k_cache, v_cache, table, lengths, out, **options):
    """Read a "split_keys" cache, and leave the result in a buffer."""
    keys = np.concatenate([np.einsum("bhtx->bthx", run) for run in k_cache.swapaxes(0, 2).swapaxes(1, 2)], -1)
    out[:] = paged(q, keys, np.einsum("bhdt->bthd", v_cache), table, lengths, **options)


def latent(q, cache, *indices, scale, fault="", **options):
    k = cache[:, :, None]
    if fault == "no rotary part":
        q, k = q[..., :32], k[..., :32]
    v = k[..., -32:] if fault == "value is the end" else k[..., :32]
    return paged(q, k, v, *indices, scale=scale, fault=fault, **options)


def write(k, v, k_cache, v_cache, slots, fault="", k_scale=1, v_scale=1):
    """Write to a "heads_first" cache."""
    k, v = k / k_scale, v / (k_scale if fault == "one scale" else v_scale)
    if k_scale != 1:  # many casts to fp8 give NaN beyond its range
        k, v = (np.where(abs(x) > 448, np.nan, x) if fault == "no clamp" else x.clip(-448, 448) for x in (k, v))
    for token in range(len(slots)) if fault == "negative slot wraps" else np.flatnonzero(slots >= 0):
        block, place = divmod(slots[token], k_cache.shape[2])
        if fault == "clears the block":
            k_cache[block] = 0
        for cache, new in ((k_cache, k), (v_cache, v)):
            cache[block, :, place] = new[token] + (0 * cache[block, :, place] if fault == "blends" else 0)


def write_split(k, v, k_cache, v_cache, slots):
    run = k_cache.shape[4]
    for token in np.flatnonzero(slots >= 0):
        block, place = divmod(slots[token], v_cache.shape[3])
        features = np.arange(k.shape[2])
        k_cache[block, :, features // run, place, features % run] = k[token].T
        v_cache[block, :, :, place] = v[token]


def write_latent(left, right, cache, slots, fault=""):
    kept = slots > 0 if fault == "skips slot zero" else slots >= 0
    parts = (right, left) if fault == "parts swapped" else (left, right)
    cache[np.divmod(slots[kept], cache.shape[1])] = np.hstack(parts)[kept]


def merge(out_a, lse_a, out_b, lse_b, fault="", base=np.e):
    """The log-sums are "heads_first"."""
    lse_a, lse_b = lse_a.astype(np.float32), lse_b.astype(np.float32)
    top = np.maximum(lse_a, lse_b)
    if fault:
        top = {"no maximum": 0, "from the first part": lse_a}[fault]
    a, b = np.float32(base) ** (lse_a - top), np.float32(base) ** (lse_b - top)
    out = (a / (a + b)).T[..., None] * out_a + (b / (a + b)).T[..., None] * out_b
    return out, top + np.log(a + b) / np.log(base)


def merge_in_place(out_a, lse_a, out_b, lse_b):
    """The log-sums are "tokens_first" and in base 2. Two empty parts are allowed."""
    out_a[:] = np.nan_to_num(merge(out_a, lse_a.T, out_b, lse_b.T, base=2)[0])


OPTIONS = {"window": True, "soft_cap": True}
PACKED = partial(llm.packed_attention, alignment="bottom_right", **OPTIONS), packed
DECODING = partial(llm.paged_attention, cache_layout="tokens_first", block_sizes=[16, 1]), paged
CHUNKS = partial(DECODING[0], several_queries=True, table_padding=-1, **OPTIONS), paged
FROM_FP8 = partial(DECODING[0], cache_layout="split_keys", cache_dtype="fp8_e4m3", output_buffers=True), paged_split
LATENT = partial(llm.latent_attention, latent=32, rotary=16, heads=[2], several_queries=True), latent
WRITE = partial(llm.cache_write, cache_layout="heads_first"), write
WRITE_FP8 = partial(WRITE[0], cache_dtype="fp8_e4m3"), write
WRITE_SPLIT = partial(llm.cache_write, cache_layout="split_keys"), write_split
WRITE_LATENT = partial(llm.latent_cache_write, latent=32, rotary=16), write_latent
MERGE = partial(llm.merge_attention, lse_layout="heads_first"), merge
IN_BASE_2 = partial(MERGE[0], log_base=2), partial(merge, base=2)
IN_PLACE = (
    partial(IN_BASE_2[0], lse_layout="tokens_first", gives_lse=False, both_empty=True, writes=[0]),
    merge_in_place,
)


def bound(pair, **options):
    make, kernel = pair
    return make(function=partial(kernel, **options))


@pytest.mark.parametrize(
    ("pair", "dtype"),
    [(PACKED, DType.BF16), (DECODING, DType.FP32), (CHUNKS, DType.FP16), (FROM_FP8, DType.BF16), (LATENT, DType.BF16)],
)
def test_attention_in_tiles_that_rounds_its_probabilities_passes(pair, dtype):
    assert failures(bound(pair, dtype=dtype), dtype, fuzz=2) == {}


@pytest.mark.parametrize("pair", [WRITE, WRITE_FP8, WRITE_SPLIT, WRITE_LATENT, MERGE, IN_BASE_2, IN_PLACE])
def test_a_right_write_or_merge_passes(pair):
    assert failures(bound(pair), DType.FP16, fuzz=2) == {}


@pytest.mark.parametrize(
    ("pair", "fault", "sample"),
    [
        (PACKED, "heads in turn", "two_sequences"),
        (PACKED, "no maximum", "rising_logits"),
        (PACKED, "maximum starts at zero", "rising_logits"),
        (PACKED, "window too wide", "window_of_3"),
        (PACKED, "no cap", "soft_cap"),
        (PACKED, "top left", "fewer_queries"),
        (DECODING, "whole last block", "part_full_blocks"),
        (DECODING, "blocks in order", "part_full_blocks"),
        (DECODING, "zero times unused", "unused_slots_nan"),
        (CHUNKS, "top left", "part_full_blocks"),
        (LATENT, "no rotary part", "part_full_blocks"),
        (LATENT, "value is the end", "part_full_blocks"),
        (LATENT, "zero times unused", "unused_slots_nan"),
        (WRITE, "clears the block", "scattered"),
        (WRITE, "negative slot wraps", "negative_slots"),
        (WRITE, "blends", "over_nan"),
        (WRITE_FP8, "one scale", "scattered"),
        (WRITE_FP8, "no clamp", "beyond_fp8"),
        (WRITE_LATENT, "parts swapped", "scattered"),
        (WRITE_LATENT, "skips slot zero", "scattered"),
        (MERGE, "no maximum", "far_apart"),
        (MERGE, "from the first part", "one_part_empty"),
    ],
)
def test_a_typical_fault_is_found_by_the_sample_that_is_meant_for_it(pair, fault, sample):
    assert first_fault(bound(pair, fault=fault), DType.BF16) == sample


@pytest.mark.parametrize("pair", [DECODING, CHUNKS])
def test_a_shrunk_case_keeps_its_table_valid_and_its_poison(pair):
    op = bound(pair)
    case = Case(op, op.samples_for(DType.FP32)[1], DType.FP32)
    while smaller := next(simpler(case), None):
        case = smaller
        got = op.function(*case.values[:6], **case.sample.attrs)
        assert np.allclose(got, case.expected[0].values, atol=1e-4)
    assert case.values[4].tolist() == [1]
    assert np.isnan(case.values[2]).any()


@pytest.mark.parametrize(
    ("pair", "options", "words"),
    [
        (PACKED, {"alignment": "right"}, "'top_left' or 'bottom_right'"),
        (PACKED, {"window": 128}, "`window` must be True or False"),
        (PACKED, {"causal": True}, "`causal` must be"),
        (PACKED, {"causal": [False]}, "add True to `causal`"),
        (DECODING, {"head_sizes": 64}, "`head_sizes` must list"),
        (DECODING, {"poison": []}, "`poison` must be"),
        (WRITE, {"cache_dtype": "fp16"}, "`cache_dtype` must be"),
    ],
)
def test_a_wrong_option_gets_the_valid_values(pair, options, words):
    with pytest.raises(UsageError, match=words):
        pair[0](function=pair[1], **options)
