"""Routing, experts and sampling pass a right kernel, and find the faults that such kernels have."""

from functools import partial

import numpy as np
import pytest

from numpy_kernels import failures, faults
from opgate.catalog import Case, DType, Tensor, corrupted, llm
from opgate.catalog.reference import reference_for
from opgate.model.proof import CORRUPTIONS


def softmax_router(logits, k, shifts=True, dtype=DType.FP32):
    """The worst of the chosen comes first, and the last expert wins a tie."""
    powers = np.exp((logits - shifts * logits.max(1, keepdims=True)).astype(np.float32))
    scores = Tensor.rounded(powers / powers.sum(1, keepdims=True), dtype).values
    ids = np.argsort(scores, kind="stable")[:, -k:]
    return np.take_along_axis(scores, ids, 1), ids


def router_into(logits, weights, ids, k):
    weights[:], ids[:] = softmax_router(logits, k)


def router_that_masks_with_zero(logits, k):
    left = logits.copy()
    ids = []
    for _ in range(k):
        ids.append(left.argmax(1))
        left[np.arange(len(left)), ids[-1]] = 0
    weights = softmax_router(logits, k)[0][:, ::-1]
    return weights, np.stack(ids, 1)


def grouped_router(logits, bias, k, groups, top_groups, best=2, weighs_bias=False, mask=-np.inf):
    scores = Tensor.rounded(1 / (1 + np.exp(-logits)), DType.BF16).values
    by_group = (scores + bias).reshape(len(logits), groups, -1)
    dropped = np.argsort(np.sort(by_group)[..., -best:].sum(2))[:, :-top_groups]
    np.put_along_axis(by_group, dropped[..., None], mask, 1)
    ids = np.argsort(by_group.reshape(logits.shape))[:, -k:]
    weights = np.take_along_axis(scores + weighs_bias * bias, ids, 1)
    return weights / weights.sum(1, keepdims=True), ids


def dense_experts(x, gate_up, down, weights, ids):
    gate, up = np.split(np.einsum("th,tkih->tki", x, gate_up[ids]), 2, 2)
    return np.einsum("tk,tkhi,tki->th", weights, down[ids], gate * up / (1 + np.exp(-gate)))


def experts_with_one_block(x, gate_up, down, weights, ids):
    """Each expert gets only its first 64 tokens."""
    places = np.cumsum(ids.reshape(-1, 1) == np.arange(len(down)), 0)[np.arange(ids.size), ids.ravel()]
    return dense_experts(x, gate_up, down, weights * (places <= 64).reshape(ids.shape), ids)


def experts_without_gaps(x, gate_up, down, weights, ids):
    """An expert with no tokens is not counted."""
    return dense_experts(x, gate_up, down, weights, np.searchsorted(np.unique(ids), ids))


def grouped(x, matrices, ends, side="right"):
    return np.einsum("ri,rio->ro", x, matrices[np.searchsorted(ends, np.arange(len(x)), side)])


def sampler(probabilities, p, keeps_last=True, renormalises=True, at_most=None, rows=None, extra=0):
    order = np.argsort(-probabilities)[:, :at_most]
    ranked = np.take_along_axis(probabilities, order, 1)
    count = (ranked.cumsum(1) - keeps_last * ranked < p[:, None]).sum(1, keepdims=True).clip(1) + extra
    sums = (ranked * (np.arange(order.shape[1]) < count)).cumsum(1)
    drawn = np.random.RandomState(0).rand(rows or len(p), 1) * (sums[:, -1:] if renormalises else 1)
    ranks = np.minimum((sums < drawn).sum(1, keepdims=True), count - 1)
    return np.take_along_axis(order, ranks, 1)[:, 0]


def clipping_sampler(probabilities, p):
    order = np.argsort(-probabilities)
    sums = np.take_along_axis(probabilities, order, 1).cumsum(1)
    drawn = np.random.RandomState(0).rand(len(p)) * p
    return order[np.arange(len(p)), (sums >= drawn[:, None]).argmax(1)]


routing = partial(llm.routing, scoring="softmax", renormalize=False)
deepseek = partial(llm.routing, scoring="sigmoid", renormalize=True, bias=True, grouped=True, dtypes=[DType.BF16])
top_p = partial(llm.top_p_sampling, takes="probabilities")
RIGHT = {
    "router with near ties": routing(function=partial(softmax_router, dtype=DType.BF16), dtypes=[DType.BF16]),
    "router with buffers": routing(function=router_into, output_buffers=True),
    "grouped router with near ties": deepseek(function=grouped_router),
    "experts": llm.experts(function=dense_experts),
    "grouped product": llm.grouped_matmul(function=grouped),
    "sampler": top_p(function=sampler),
    "clipping sampler": top_p(function=clipping_sampler, last_token="clipped"),
}
FAULTY = {
    "softmax overflows": (routing(function=partial(softmax_router, shifts=False)), "exp_overflows"),
    "not renormalised": (routing(function=softmax_router, renormalize=True), "tokens"),
    "the chosen are masked with zero": (routing(function=router_that_masks_with_zero), "all_negative"),
    "the bias weighs": (deepseek(function=partial(grouped_router, weighs_bias=True)), "tokens"),
    "groups go by their best": (deepseek(function=partial(grouped_router, best=1)), "tokens"),
    "groups are ignored": (deepseek(function=lambda *given, k, **_: grouped_router(*given, k, 1, 1)), "tokens"),
    "a full expert drops tokens": (llm.experts(function=experts_with_one_block), "one_expert_has_all"),
    "idle experts shift the others": (llm.experts(function=experts_without_gaps), "one_token"),
    "a group takes the next one's row": (llm.grouped_matmul(function=partial(grouped, side="left")), "groups"),
    "the last token is cut off": (top_p(function=partial(sampler, keeps_last=False)), "many_draws"),
    "the last token is clipped": (top_p(function=clipping_sampler), "many_draws"),
    "the last token is whole": (top_p(function=sampler, last_token="clipped"), "many_draws"),
    "one token too many": (top_p(function=partial(sampler, extra=1)), "rows"),
    "the rest goes to the last token": (top_p(function=partial(sampler, renormalises=False)), "many_draws"),
    "only 1,024 tokens are sorted": (top_p(function=partial(sampler, at_most=1024)), "thousands_kept"),
    "rows share a random number": (top_p(function=partial(sampler, rows=1)), "many_draws"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(name):
    op = RIGHT[name]
    assert failures(op, op.dtypes[0], fuzz=3) == {}


@pytest.mark.parametrize("fault", FAULTY)
def test_a_fault_is_found_by_its_sample(fault):
    op, sample = FAULTY[fault]
    assert sample in faults(op, op.dtypes[0])


def test_a_router_is_tried_at_other_sizes():
    op = routing(function=lambda logits, k: softmax_router(logits[:, :64], k))
    assert "tokens+widths" in faults(op)


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_each_corruption_of_any_right_draws_is_noticed(corruption):
    op = RIGHT["sampler"]
    case = Case(op, op.samples_for(DType.BF16)[0], DType.BF16)
    for ids in (sampler(*case.values), case.values[0].argmax(1)):
        assert not reference_for(case, False).accepts([corrupted(Tensor(ids, DType.INT64), corruption)])
