"""The choice of experts for each token. Near ties and the order of the chosen are free, so a `verify` judges it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Domain
from opgate.catalog.entry import Op, Sample, sample, tensor
from opgate.catalog.llm.shared import Output, buffer, check_choice, entry
from opgate.engine.tensors import Array
from opgate.engine.tolerance import RELATIVE
from opgate.engine.traits import Traits
from opgate.model import DType

MAX_EXPERTS = 512
REACH = 4
"""Within this, a logit's score keeps its digits in fp16."""


def _scores(logits: Array, scoring: str) -> Array:
    if scoring == "sigmoid":
        return np.asarray(1 / (1 + np.exp(-logits)))
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(powers / powers.sum(1, keepdims=True))


def _weights(scores: Array, ids: Array, renormalize: bool, scale: float) -> Array:
    weights = np.take_along_axis(scores, ids, 1)
    return np.asarray(weights / weights.sum(1, keepdims=True) * scale if renormalize else weights * scale)


def _group_scores(scores: Array, groups: int, best: int) -> Array:
    """Return the sum of each group's `best` scores."""
    return np.asarray(np.sort(scores.reshape(len(scores), groups, -1))[..., -best:].sum(-1))


def _wrong_choices(ids: Array, least: Array, most: Array, groups: int, top_groups: int, best: int) -> Array:
    """Return the tokens whose experts are not the best for any scores between `least` and `most`."""
    is_chosen = np.zeros(least.shape, bool)
    np.put_along_axis(is_chosen, ids, True, 1)
    low, high = _group_scores(least, groups, best), _group_scores(most, groups, best)
    may_be_kept = (low[:, None, :] > high[:, :, None]).sum(2) < top_groups
    must_be_kept = (high[:, None, :] >= low[:, :, None]).sum(2) <= top_groups
    is_used = is_chosen.reshape(len(ids), groups, -1).any(2)
    is_kept = must_be_kept | is_used
    has_wrong_groups = (is_used & ~may_be_kept).any(1) | (is_kept.sum(1) > top_groups)
    is_passed_over = is_kept.repeat(least.shape[1] // groups, 1) & ~is_chosen
    worst_chosen = np.take_along_axis(most, ids, 1).min(1, keepdims=True)
    has_repeats = is_chosen.sum(1) < ids.shape[1]
    return np.flatnonzero(has_wrong_groups | has_repeats | (is_passed_over & (least > worst_chosen)).any(1))


def _judge(scoring: str, renormalize: bool, scale: float, has_bias: bool) -> Callable[..., str | None]:
    """Return the `verify`. It uses only functions and plain values, so that a script can hold it."""

    def verify(
        outputs: list[Array], logits: Array, *others: Array, groups: int = 1, top_groups: int = 1, **_: Any
    ) -> Any:
        weights, ids = outputs[0], outputs[1].astype(np.int64)
        bias, tolerance = others[:2] if has_bias else (0, others[0])
        if ids.min() < 0 or ids.max() >= logits.shape[1]:
            return f"the ids go from {ids.min()} to {ids.max()}, and there are {logits.shape[1]} experts"
        scores = _scores(logits, scoring)
        # A kernel may round the scores, and their sums with the bias, to the dtype of the logits.
        doubt = (scores + np.abs(bias)) * tolerance / 2
        wrong = _wrong_choices(ids, scores + bias - doubt, scores + bias + doubt, groups, top_groups, 1 + has_bias)
        if wrong.size:
            return f"token {wrong[0]} goes to the experts {ids[wrong[0]].tolist()}, which are not its best"
        right = _weights(scores, ids, renormalize, scale)
        wrong = np.flatnonzero(~(np.abs(weights - right) <= tolerance * (right + right.mean())).all(1))
        if wrong.size:
            return f"token {wrong[0]} has the weights {weights[wrong[0]]}, expected {right[wrong[0]]}"
        return None

    return verify


def _samples(dtype: DType, scoring: str, has_bias: bool, is_grouped: bool) -> list[Sample]:
    def tokens(name: str, count: int, experts: int, k: int, groups: tuple[int, int], **drawn: Any) -> Sample:
        inputs = [tensor(count, experts, **{"low": -3, "high": 3, **drawn})]
        if has_bias:
            reach = 0.25 if scoring == "sigmoid" else 2 / experts
            inputs.append(tensor(experts, low=-reach, high=reach, dtype=DType.FP32, grad=False))
        tolerance = tensor(values=RELATIVE[dtype], dtype=DType.FP64, passed=False)
        start = sample(name, *inputs, tolerance, k=k).forward_only()
        return start.given(groups=groups[0], top_groups=groups[1]) if is_grouped else start

    edges = [
        tokens("one_token", 1, 8, 1, (2, 1)),
        tokens("experts_60", 9, 60, 4, (4, 2)),
        tokens("experts_160", 9, 160, 6, (8, 3)),
        tokens("all_negative", 9, 24, 4, (4, 2), low=-7, high=-3),
        tokens("ties", 3, 16, 3, (4, 2), values=np.arange(48) % 5 // 3),
    ]
    if scoring == "softmax":
        edges.append(tokens("exp_overflows", 5, 16, 2, (4, 2), low=98, high=102))
        edges.append(tokens("exp_underflows", 5, 16, 2, (4, 2), low=-112, high=-108))
    ordinary = [tokens("tokens", 11, 16, 3, (4, 2)), tokens("experts_256", 9, 256, 8, (8, 4))]
    return [*ordinary, *(edge.edge() for edge in edges)]


def _has_experts_of_a_model(case: Case) -> bool:
    experts = case.shapes[0][1]
    attrs = case.sample.attrs
    group_size = experts // attrs.get("groups", 1)
    return bool(experts <= MAX_EXPERTS and group_size > 1 and group_size * attrs.get("top_groups", 1) > attrs["k"])


def routing(
    *,
    scoring: str,
    renormalize: bool,
    bias: bool = False,
    grouped: bool = False,
    scale: float = 1,
    weights_dtype: DType | None = DType.FP32,
    ids_dtype: DType = DType.INT32,
    **keys: Any,
) -> Op:
    """`kernel(logits, k=)` gives the weights and the ids of each token's `k` best experts, in any order.

    `logits` is (tokens, experts), and both results are (tokens, k). `scoring` is "softmax" or "sigmoid". With
    `renormalize` a token's weights sum to 1, before they are multiplied by `scale`. With `weights_dtype=None` they have
    the dtype of the logits.

    With `bias=True` an fp32 `bias` (experts,) follows the logits. It is added to the scores to choose, and not to
    weigh. With `grouped=True` the kernel also gets `groups=` and `top_groups=`, and chooses only in the best groups. A
    group's score is its highest, or with a bias the sum of its two highest.
    """
    check_choice("scoring", scoring, "softmax", "sigmoid")
    for option, value in (("renormalize", renormalize), ("bias", bias), ("grouped", grouped)):
        check_choice(option, value, False, True)
    check_choice("weights_dtype", weights_dtype, DType.FP32, None)
    check_choice("ids_dtype", ids_dtype, DType.INT32, DType.INT64)

    def reference(logits: Array, *others: Array, k: int, groups: int = 1, top_groups: int = 1) -> tuple[Array, Array]:
        scores = _scores(logits, scoring)
        biased = scores + others[0] if bias else scores
        ranks = np.argsort(np.argsort(-_group_scores(biased, groups, 1 + bias)))
        is_kept = (ranks < top_groups).repeat(logits.shape[1] // groups, 1)
        ids = np.argsort(np.where(is_kept, -biased, np.inf))[:, :k]
        return _weights(scores, ids, renormalize, scale), ids

    def chosen(logits: Array, *_: Array, k: int) -> tuple[int, int]:
        return len(logits), k

    return entry(
        keys,
        name="routing",
        reference=reference,
        samples=lambda dtype: _samples(dtype, scoring, bias, grouped),
        outputs=[Output(buffer(chosen, weights_dtype)), Output(buffer(chosen, ids_dtype))],
        out=lambda dtype, **_: [weights_dtype or dtype, ids_dtype],
        verify=_judge(scoring, renormalize, scale, bias),
        traits=Traits(ties=True),
        domain=Domain(values=[(-REACH, REACH), None], special=False, where=_has_experts_of_a_model),
    )
