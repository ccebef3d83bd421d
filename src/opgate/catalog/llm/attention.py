"""Attention over sequences that are packed one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Domain
from opgate.catalog.entry import Generated, Op, Sample, computed
from opgate.catalog.llm.batches import GROUPS, HEAD_SIZES, MAX_VALUE, Batch, Kernel
from opgate.catalog.llm.options import check_flags, check_sizes
from opgate.catalog.llm.shared import Output, buffer, check_choice, entry
from opgate.engine.tensors import Array
from opgate.engine.traits import Traits
from opgate.model import DType, UsageError

SLACK = 3
"""A kernel rounds its probabilities before the second product, and its backward pass subtracts nearly equal sums."""
BOUNDS = (-MAX_VALUE, MAX_VALUE)
LIKE_THE_QUERIES = Output(buffer(lambda q, *_: q.shape))
WITH_GRADIENT = ("not_causal", "fewer_queries", "window_of_3", "soft_cap", "other_scale")


def attend(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    alignment: str = "top_left",
    scale: float | None = None,
    window: int | None = None,
    soft_cap: float | None = None,
    bias: Array | float = 0,
) -> Array:
    """Return the attention of one sequence. Tensors are (tokens, heads, features), after any axes of a batch."""
    group = q.shape[-2] // k.shape[-2]
    keys, values = (x.repeat(group, -2).swapaxes(-2, -3) for x in (k, v))
    logits = q.swapaxes(-2, -3) @ keys.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if soft_cap:
        logits = soft_cap * np.tanh(logits / soft_cap)
    logits = logits + bias
    if causal:
        rows, columns = logits.shape[-2:]
        diagonal = columns - rows if alignment == "bottom_right" else 0
        is_visible = np.tri(rows, columns, diagonal, dtype=bool)
        if window:
            is_visible &= ~np.tri(rows, columns, diagonal - window, dtype=bool)
        logits = np.where(is_visible, logits, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True) @ values).swapaxes(-2, -3)


def attend_packed(q: Array, k: Array, v: Array, cu_q: Array, cu_k: Array, **options: Any) -> Array:
    """Return the attention within each sequence."""
    outputs = []
    for queries, keys in zip(pairwise(cu_q), pairwise(cu_k), strict=True):
        outputs.append(attend(q[slice(*queries)], k[slice(*keys)], v[slice(*keys)], **options))
    return np.concatenate(outputs)


def packed_attention(
    *,
    alignment: str,
    causal: Sequence[bool] = (True, False),
    scale: bool = True,
    window: bool = False,
    soft_cap: bool = False,
    head_sizes: Sequence[int] = HEAD_SIZES,
    groups: Sequence[int] = GROUPS,
    **keys: Any,
) -> Op:
    """`kernel(q, k, v, cu_q, cu_k, causal=, scale=)` gives `softmax(scale * q kᵀ + mask) v` within each sequence.

    `q`, `k`, `v` and the result are (tokens, heads, head_size). Query head `h` reads the KV head `h // group`.
    `cu_q` and `cu_k` are int32, and hold where each sequence starts and where the last one ends.

    With fewer queries than keys, the causal mask has the `alignment` "top_left", as in torch, or "bottom_right", as in
    FlashAttention 2. A kernel for "equal_lengths" gets no such sample. `causal`, `head_sizes` and `groups` list the
    values to try. `scale`, `window` and `soft_cap` say whether the kernel takes that keyword. It gets as `window` the
    number of keys that a query sees, its own included, and as `soft_cap` the `c` of `c * tanh(logit / c)`, or None.
    """
    check_choice("alignment", alignment, "top_left", "bottom_right", "equal_lengths")
    check_flags(scale=scale, window=window, soft_cap=soft_cap)
    check_sizes(head_sizes=head_sizes, groups=groups)
    masks = list(causal) if isinstance(causal, list | tuple) else causal
    check_choice("causal", masks, [True, False], [False, True], [True], [False])
    if window and True not in causal:
        raise UsageError("a `window` is part of a causal mask; add True to `causal`")
    kernel = Kernel(head_sizes=head_sizes, groups=groups, scale=scale, window=window, soft_cap=soft_cap)
    return entry(
        keys,
        name="packed_attention",
        reference=partial(attend_packed, alignment=alignment),
        samples=lambda _: _samples(kernel, alignment, causal, keys.get("grad") is not False),
        outputs=[LIKE_THE_QUERIES],
        slack=SLACK,
        traits=Traits(dense=[3, 4]),
        domain=Domain(
            values=[BOUNDS] * 3, special=False, accuracy="relative", where=partial(_is_valid, kernel, alignment)
        ),
    )


def _samples(kernel: Kernel, alignment: str, causal: Sequence[bool], grad: bool) -> Iterator[Sample]:
    for batch in _batches(kernel, alignment, causal):
        yield _sample(batch)
        if grad and batch.name.startswith(WITH_GRADIENT):
            yield _probed(replace(batch, name=f"{batch.name}_probed"))
    if grad:
        yield _probed(kernel.batch("across_tiles", [66, 3], {"causal": True in causal}, queries=[66, 3]))


def _batches(kernel: Kernel, alignment: str, causal: Sequence[bool]) -> Iterator[Batch]:
    # This gradient is checked in every element, so it is small. Where one key has all the weight, it is only rounding.
    is_narrow = kernel.head_sizes[0] * kernel.groups[0] <= 128
    first = kernel.batch("two_sequences", [4, 3], kv_heads=2 if is_narrow else 1, query_bound=0.5, is_edge=False)
    for batch in (first, *kernel.edges()):
        yield replace(batch, queries=batch.keys, attrs={"causal": True in causal, **batch.attrs})
    if len(causal) > 1:
        yield kernel.batch("not_causal", [18, 1, 34], {"causal": False}, queries=[18, 1, 34])
    if alignment == "equal_lengths":
        return
    fewer = partial(kernel.batch, keys=[5, 66, 34], queries=[1, 18, 33])
    for is_causal in causal:
        yield fewer("fewer_queries" if is_causal else "fewer_queries_not_causal", attrs={"causal": is_causal})
    if kernel.window:
        yield fewer("window_with_fewer_queries", attrs={"causal": True, "window": 16})
    if False in causal:
        yield kernel.batch("more_queries", [1, 5], {"causal": False}, queries=[3, 18])


def _sample(batch: Batch) -> Sample:
    cu_q = computed(lambda q, k, _v: batch.offsets(q, k)[0], dtype=DType.INT32)
    cu_k = computed(lambda q, k, _v: batch.offsets(q, k)[1], dtype=DType.INT32)
    return batch.sample(*batch.tensors(), cu_q, cu_k)


def _probed(batch: Batch) -> Sample:
    """Return a sample whose gradient is checked in some elements only, as that of a generated one is."""
    return replace(_sample(batch), has_gradient=True, generated=Generated.LAYOUT)


def _is_valid(kernel: Kernel, alignment: str, case: Case) -> bool:
    q, k, v, cu_q, cu_k, *_ = case.values
    if k.shape != v.shape or not kernel.takes(q, k):
        return False
    if alignment == "equal_lengths":
        return np.array_equal(cu_q, cu_k)
    # Kernels disagree on a query that sees no key.
    return not case.sample.attrs["causal"] or bool((np.diff(cu_q) <= np.diff(cu_k)).all())
