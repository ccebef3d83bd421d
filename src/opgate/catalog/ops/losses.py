"""Losses, for each element. The reduction that follows is another kernel's."""

import math
from functools import partial

import numpy as np

from opgate.catalog import Array, Aten, Domain, Op, sample, tensor
from opgate.catalog.ops.indexing import at
from opgate.catalog.samples import off_kinks

SHAPE = (3, 8)
probability = partial(tensor, *SHAPE, low=0.1, high=0.9)
TARGET = tensor(*SHAPE, values=np.resize([0, 1, 0.25, 1, 0.5], SHAPE), grad=False)
OF_LOGITS = Domain(values=[(-math.inf, math.inf), None], special=False)
OF_PROBABILITIES = Domain(values=[(1e-5, 0.99), None], special=False)
NO_REDUCTION = 0
loss = partial(Op, grad=True, pointwise=True)


def binary_cross_entropy(x: Array, target: Array, epsilon: float = 0) -> Array:
    return np.asarray(-target * np.log(x + epsilon) - (1 - target) * np.log(1 - x + epsilon))


def huber(x: Array, target: Array, delta: float) -> Array:
    distance = np.abs(x - target)
    return np.asarray(np.where(distance <= delta, distance**2 / 2, delta * (distance - delta / 2)))


def negative_log_likelihood(x: Array, label: Array, weight: Array) -> Array:
    """The weighted mean over the rows."""
    return np.asarray(-(x[np.arange(len(x)), label] * weight[label]).sum() / weight[label].sum())


REGRESSIONS = off_kinks(lambda _: [sample("matrix", tensor(*SHAPE, low=-4, high=4), TARGET)])
LABELLED = sample("weighted", tensor(4, 5, low=-4, high=-0.25), at([4, 0, 4, 2]), tensor(5, low=0.5, grad=False))
COLUMNS = sample("column", tensor(6, 1, low=0.1, high=0.9), tensor(6, 1, values=[0, 1, 1, 0, 1, 0], grad=False))

OPS = [
    loss(
        "bce_loss",
        binary_cross_entropy,
        [sample("matrix", probability(), TARGET)],
        paddle=lambda p, x, target: p.nn.functional.binary_cross_entropy(x, target, reduction="none"),
        torch=Aten(
            "binary_cross_entropy",
            lambda t, x, target: t.nn.functional.binary_cross_entropy(x, target, reduction="none"),
            grad="binary_cross_entropy_backward",
        ),
        slack=2,  # torch rounds both logarithms and both products to the narrow float
        domain=OF_PROBABILITIES,
    ),
    loss(
        "sigmoid_cross_entropy_with_logits",
        lambda x, target: np.logaddexp(0, -x) * target + np.logaddexp(0, x) * (1 - target),
        [sample("matrix", tensor(*SHAPE, low=-4, high=4), TARGET)],
        paddle=lambda p, x, target: p._C_ops.sigmoid_cross_entropy_with_logits(x, target, None, False, -100),
        domain=OF_LOGITS,
    ),
    loss(
        "huber_loss",
        partial(huber, delta=1.5),
        REGRESSIONS,
        paddle=lambda p, x, target: p._C_ops.huber_loss(x, target, 1.5),
        torch=Aten(
            "huber_loss",
            lambda t, x, target: t.ops.aten.huber_loss(x, target, NO_REDUCTION, 1.5),
            grad="huber_loss_backward",
        ),
        domain=OF_LOGITS,
    ),
    loss(
        "smooth_l1_loss",
        lambda x, target: huber(x, target, 1.5) / 1.5,
        REGRESSIONS,
        torch=Aten(
            "smooth_l1_loss",
            lambda t, x, target: t.ops.aten.smooth_l1_loss(x, target, NO_REDUCTION, 1.5),
            grad="smooth_l1_loss_backward",
        ),
        domain=OF_LOGITS,
    ),
    loss(
        "mse_loss",
        lambda x, target: (x - target) ** 2,
        REGRESSIONS,
        torch=Aten(
            "mse_loss", lambda t, x, target: t.ops.aten.mse_loss(x, target, NO_REDUCTION), grad="mse_loss_backward"
        ),
        domain=OF_LOGITS,
    ),
    loss(
        "kldiv_loss",
        lambda x, target: target * (np.log(target) - x),
        [sample("matrix", tensor(*SHAPE, low=-6, high=-3), probability(grad=False))],
        paddle=lambda p, x, target: p.nn.functional.kl_div(x, target, reduction="none"),
        domain=OF_LOGITS,
    ),
    Op(
        "log_loss",
        partial(binary_cross_entropy, epsilon=2.0**-6),
        [COLUMNS],
        paddle=lambda p, x, target: p.nn.functional.log_loss(x, target, 2.0**-6),
        grad=True,
        domain=OF_PROBABILITIES,
    ),
    Op(
        "nll_loss",
        negative_log_likelihood,
        [LABELLED],
        paddle="nn.functional.nll_loss",
        torch=Aten("nll_loss_forward", "nn.functional.nll_loss", grad="nll_loss_backward"),
        grad=True,
        domain=Domain(values=[(-math.inf, math.inf), None, None]),
    ),
    Op(
        "label_smooth",
        lambda x, epsilon: (1 - epsilon) * x + epsilon / x.shape[-1],
        [sample("matrix", probability(), epsilon=0.25)],
        paddle="nn.functional.label_smooth",
        grad=True,
        domain=Domain(shapes="sizes", attrs={"epsilon": (0.0, 1.0)}),
    ),
]
