"""The normalisations that take their statistics from one sample."""

from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, Case, Domain, Op, sample, tensor
from opgate.catalog.ops.normalisation import EPSILON, layer_norm


def group_norm(x: Array, scale: Array, bias: Array, groups: int) -> Array:
    by_channel = (-1, *[1] * (x.ndim - 2))
    normalised = layer_norm(x.reshape(len(x), groups, -1)).reshape(x.shape)
    return np.asarray(normalised * scale.reshape(by_channel) + bias.reshape(by_channel))


def paddle_instance_norm(p: Any, x: Any, scale: Any, bias: Any) -> Any:
    return p.nn.functional.instance_norm(x, weight=scale, bias=bias, eps=EPSILON)


def has_whole_groups(case: Case) -> bool:
    x = case.values[0]
    groups = case.sample.attrs.get("groups", x.shape[1])
    return bool(x.shape[1] % groups == 0 and x[0].size > groups)


INPUTS = tensor(2, 4, 3, 2), tensor(4), tensor(4)

OPS = [
    Op(
        "group_norm",
        group_norm,
        [sample("two_groups", *INPUTS, groups=2)],
        paddle=lambda p, x, scale, bias, groups: p.nn.functional.group_norm(
            x, groups, weight=scale, bias=bias, epsilon=EPSILON
        ),
        torch=Aten(
            "native_group_norm",
            lambda t, x, scale, bias, groups: t.group_norm(x, groups, scale, bias, EPSILON),
            grad="native_group_norm_backward",
        ),
        grad=True,
        domain=Domain(shapes="sizes", attrs={"groups": (1, 4)}, where=has_whole_groups),
    ),
    Op(
        "instance_norm",
        lambda x, scale, bias: group_norm(x, scale, bias, x.shape[1]),
        [sample("images", *INPUTS)],
        paddle=paddle_instance_norm,
        grad=True,
        domain=Domain(shapes="sizes", where=has_whole_groups),
    ),
]
