"""Top-p sampling. No two generators share a stream, so the check is statistical, and holds for any seed."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Domain
from opgate.catalog.entry import Op, Sample, sample, tensor
from opgate.catalog.llm.shared import Output, buffer, check_choice, entry
from opgate.engine.tensors import Array
from opgate.model import DType

ROUNDING = 2.0**-6
"""How far a kernel's running sum of probabilities may be off, as in bf16."""
MAX_SURPRISE = 25
"""By Chernoff's bound, a right sampler's share of draws is so far off less than once in 10**10 times."""
CHANCES = (0.4, 0.25, 0.15, 0.1, 0.06, 0.04)
"""Their running sums are further than `ROUNDING` from each `p` of the samples, so each cut-off is clear."""


def _probabilities(x: Array, takes: str) -> Array:
    weights = np.exp(x - x.max(1, keepdims=True)) if takes == "logits" else x
    return np.asarray(weights / weights.sum(1, keepdims=True))


def _last_kept(ranked: Array, mass: Array) -> Array:
    """Return the probability of the token at which each row's running sum reaches a mass."""
    is_kept = (ranked.cumsum(1) - ranked < mass[:, None]) & (ranked > 0)
    last = np.maximum(is_kept.sum(1, keepdims=True) - 1, 0)
    return np.take_along_axis(ranked, last, 1)


def _surprise(share: float, chance: float) -> float:
    """Return the Kullback-Leibler divergence of a share of draws from their chance."""
    sides = ((share, chance), (1 - share, 1 - chance))
    return sum(got * math.log(got / max(expected, 1e-300)) for got, expected in sides if got)


def wrong_draws(ids: Array, probabilities: Array, p: Array, last_token: str) -> str | None:
    """Return what is wrong with one draw from each row, or None."""
    if ids.min() < 0 or ids.max() >= probabilities.shape[1]:
        return f"the ids go from {ids.min()} to {ids.max()}, and there are {probabilities.shape[1]} tokens"
    drawn = np.take_along_axis(probabilities, ids.astype(np.int64).reshape(-1, 1), 1)
    ranked = -np.sort(-probabilities)
    surely_kept, perhaps_kept = _last_kept(ranked, p - ROUNDING), _last_kept(ranked, p + ROUNDING)
    outside = np.flatnonzero(drawn < perhaps_kept)
    if outside.size:
        return f"row {outside[0]} draws token {ids.flat[outside[0]]}, beyond the cut-off of p = {p[outside[0]]:.3g}"

    def mass(is_counted: Array) -> Array:
        return np.asarray((ranked * is_counted).sum(1))

    least, most = (
        mass(ranked.cumsum(1) - ranked < np.maximum(p - ROUNDING, 1e-9)[:, None]),
        mass(ranked >= perhaps_kept),
    )
    if last_token == "clipped":
        least = most = p
    limits = {f"the likeliest {part:.0%} of p": _last_kept(ranked, p * part) for part in (0.25, 0.5, 0.75)}
    limits["the tokens before the last that is kept"] = np.nextafter(surely_kept, 1)
    for tokens, limit in limits.items():
        share = float((drawn >= limit).mean())
        counted = np.minimum(mass(ranked >= limit), most)
        nearest = np.clip(share, (counted / most).mean() - ROUNDING, np.minimum(counted / least, 1).mean() + ROUNDING)
        if len(drawn) * _surprise(share, float(nearest)) > MAX_SURPRISE:
            return f"{share:.1%} of the draws are among {tokens}, expected {(counted / most).mean():.1%}"
    return None


def _judge(takes: str, last_token: str) -> Callable[..., str | None]:
    def verify(outputs: list[Array], x: Array, p: Array, *_: Array) -> Any:
        return wrong_draws(outputs[0], _probabilities(x, takes), p, last_token)

    return verify


@cache
def _samples(takes: str, p_dtype: DType | None) -> list[Sample]:
    random = np.random.RandomState(0)

    def scattered(rows: int, vocabulary: int, places: Sequence[int]) -> Array:
        """Return rows that have the `CHANCES` at some of the places, and nothing elsewhere."""
        probabilities = np.zeros((rows, vocabulary))
        order = np.argsort(random.rand(rows, len(places)))[:, : len(CHANCES)]
        np.put_along_axis(probabilities, np.array(places)[order], np.array(CHANCES), 1)
        return probabilities

    def drawing(name: str, probabilities: Array, *p: float) -> Sample:
        with np.errstate(divide="ignore"):
            x = np.log(probabilities) + 2 if takes == "logits" else probabilities
        return sample(name, tensor(values=x), tensor(values=np.resize(p, len(x)), dtype=p_dtype))

    flat = random.uniform(0.5, 1.5, (48, 5125))
    ends = [0, 1, 511, 512, 767, 768]
    edges = [
        drawing("one_row", scattered(1, 8, range(8)), 0.5),
        drawing("only_the_likeliest", scattered(12, 769, ends), 0.01),
        drawing("everything", scattered(32, 67, range(67)), 1),
        drawing("many_draws", scattered(1024, 8, range(8)), 0.68),
        drawing("thousands_kept", flat / flat.sum(1, keepdims=True), 0.9),
    ]
    # No neighbour of a possible token is possible. So an id that is off by one is noticed, which the proof needs.
    first = drawing("rows", scattered(24, 32, range(2, 32, 3)), 0.72, 0.3, 0.85, 0.5)
    return [first, *(edge.edge() for edge in edges)]


def top_p_sampling(
    *,
    takes: str,
    last_token: str = "whole",
    p_dtype: DType | None = DType.FP32,
    ids_dtype: DType = DType.INT64,
    **keys: Any,
) -> Op:
    """`kernel(x, p)` draws one token for each row, from the fewest likeliest tokens whose probability reaches `p`.

    `x` is (rows, vocabulary), and `takes` says whether it holds "probabilities" or "logits". `p` and the result are
    (rows,). With `p_dtype=None`, `p` has the dtype of `x`.

    With `last_token="whole"`, the kept tokens are drawn in proportion to their probabilities. With "clipped", the last
    of them counts only with the part that is needed to reach `p`, as in Paddle's default mode.
    """
    check_choice("takes", takes, "probabilities", "logits")
    check_choice("last_token", last_token, "whole", "clipped")
    check_choice("p_dtype", p_dtype, DType.FP32, None)
    check_choice("ids_dtype", ids_dtype, DType.INT32, DType.INT64)

    def has_distributions(case: Case) -> bool:
        x = case.values[0]
        return bool(np.isfinite(x).any(1).all() if takes == "logits" else (np.abs(x.sum(1) - 1) < ROUNDING).all())

    return entry(
        keys,
        name="top_p_sampling",
        reference=lambda x, p: x.argmax(1),
        samples=lambda _: _samples(takes, p_dtype),
        outputs=[Output(buffer(lambda x, p: p.shape, ids_dtype))],
        out=lambda _: ids_dtype,
        verify=_judge(takes, last_token),
        domain=Domain(where=has_distributions),
    )
