"""Optimizer steps. The learning rates are large, so that a step that does nothing is caught in bf16 too.

oneDNN's `sgd_dense_param_sparse_grad` has no entry: it needs a sparse gradient, which a case cannot feed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, Domain, DType, Input, Op, Sample, Traits, sample, tensor
from opgate.catalog.samples import OFF_WIDTH

BETA1, BETA2, EPSILON, STEP = 0.75, 0.875, 2.0**-10, 3
RATE, MU = 0.5, 0.75
SHAPE = (4, 8)


def state_dtype(dtype: DType) -> DType:
    """Optimizers keep their state in fp32 when the parameter is narrower."""
    return DType.FP64 if dtype is DType.FP64 else DType.FP32


def any_shape(inputs: Callable[..., tuple[Input, ...]], **attrs: Any) -> list[Sample]:
    """Edge samples for a step whose `inputs` take the parameter's shape."""
    shapes = {"scalar": (), "off_width": (OFF_WIDTH,), "empty": (2, 0)}
    return [sample(name, *inputs(*shape), **attrs).edge() for name, shape in shapes.items()]


def sgd_inputs(*shape: int) -> tuple[Input, ...]:
    return tensor(*shape), tensor(values=[RATE]), tensor(*shape)


def momentum(
    param: Array,
    grad: Array,
    velocity: Array,
    rate: Array,
    nesterov: bool = False,
    decay: float = 0,
    rescale: float = 1,
) -> tuple[Array, ...]:
    grad = grad * rescale + decay * param
    velocity = MU * velocity + grad
    return param - rate[0] * (grad + MU * velocity if nesterov else velocity), velocity


def paddle_momentum(p: Any, *inputs: Any, nesterov: bool = False, decay: float = 0.0, rescale: float = 1.0) -> Any:
    outputs = p._C_ops.momentum_(*inputs, None, MU, nesterov, "l2_decay" if decay else "", decay, False, rescale)
    return [outputs[0], outputs[1]]


def momentum_samples(dtype: DType) -> list[Sample]:
    def inputs(*shape: int) -> tuple[Input, ...]:
        return tensor(*shape), tensor(*shape), tensor(*shape), tensor(values=[RATE], dtype=state_dtype(dtype))

    return [
        sample("plain", *inputs(*SHAPE)),
        sample("nesterov", *inputs(*SHAPE), nesterov=True),
        sample("decay", *inputs(*SHAPE), decay=0.25).edge(),
        sample("rescaled", *inputs(*SHAPE), rescale=0.25).edge(),
        *any_shape(inputs),
    ]


def adamw(
    param: Array,
    grad: Array,
    rate: Array,
    m: Array,
    v: Array,
    power1: Array,
    power2: Array,
    decay: float = 0,
    ratio: float = 1,
) -> tuple[Array, ...]:
    m, v = BETA1 * m + (1 - BETA1) * grad, BETA2 * v + (1 - BETA2) * grad * grad
    step = m / (1 - power1[0]) / (np.sqrt(v / (1 - power2[0])) + EPSILON)
    return param - rate[0] * ratio * (decay * param + step), m, v, power1 * BETA1, power2 * BETA2


def paddle_adam(kernel: str, p: Any, *inputs: Any, decay: float = 0.0, ratio: float = 1.0) -> Any:
    decaying = (ratio, decay, decay > 0) if kernel == "adamw_" else ()
    settings = (BETA1, BETA2, EPSILON, *decaying, False, 1000, False, False, False)
    outputs = getattr(p._C_ops, kernel)(*inputs[:5], None, *inputs[5:], None, None, *settings)
    return [outputs[n] for n in (0, 1, 2, 4, 5)]


def adam_inputs(dtype: DType, *shape: int) -> tuple[Input, ...]:
    state = partial(tensor, dtype=state_dtype(dtype))
    rate, *powers = (state(values=[value]) for value in (RATE, BETA1**STEP, BETA2**STEP))
    return tensor(*shape), tensor(*shape), rate, state(*shape), state(*shape, low=0.25), *powers


def adam_samples(dtype: DType) -> list[Sample]:
    return [sample("matrix", *adam_inputs(dtype, *SHAPE)), *any_shape(partial(adam_inputs, dtype))]


def adamw_samples(dtype: DType) -> list[Sample]:
    inputs = adam_inputs(dtype, *SHAPE)
    return [
        sample("decay", *inputs, decay=0.25),
        sample("no_decay", *inputs, decay=0.0),
        *any_shape(partial(adam_inputs, dtype), decay=0.25),
    ]


def adam_dtypes(dtype: DType, **_: float) -> list[DType]:
    return [dtype, *[state_dtype(dtype)] * 4]


def unscale(scale: Array, *grads: Array, only_flag: bool = False) -> tuple[Array, ...]:
    found = np.array([not all(np.isfinite(each).all() for each in grads)])
    return (found,) if only_flag else (*(each / scale[0] for each in grads), found)


def paddle_unscale(p: Any, scale: Any, *grads: Any, only_flag: bool = False) -> Any:
    outputs = p._C_ops.check_finite_and_unscale_(list(grads), scale)
    return outputs[1] if only_flag else [*(outputs[0][n] for n in range(len(grads))), outputs[1]]


def unscale_samples(dtype: DType) -> list[Sample]:
    """Once a value is not finite the step is skipped, and the op defines only its flag."""
    scale = tensor(values=[3.0], dtype=state_dtype(dtype))
    return [
        sample("finite", scale, tensor(*SHAPE), tensor(5)),
        sample("infinite", scale, tensor(*SHAPE), tensor(values=[1, -np.inf, 2]), only_flag=True),
        sample("nan_in_tail", scale, tensor(values=[*[1] * OFF_WIDTH, np.nan]), tensor(5), only_flag=True).edge(),
        *any_shape(lambda *shape: (scale, tensor(3), tensor(*shape))),
    ]


FINITE = Domain(special=False)
"""The references multiply by a decay of 0, and only the flag is defined once a gradient is not finite."""


def adam_op(name: str, samples: Callable[[DType], list[Sample]], **options: Any) -> Op:
    bind = partial(paddle_adam, f"{name}_")
    powers = Traits(writes=[5, 6])
    return Op(name, adamw, samples, paddle=bind, out=adam_dtypes, domain=FINITE, traits=powers, **options)


OPS = [
    Op(
        "sgd",
        lambda param, rate, grad: param - rate[0] * grad,
        [sample("matrix", *sgd_inputs(*SHAPE)), *any_shape(sgd_inputs)],
        paddle=lambda p, *inputs: p._C_ops.sgd_(*inputs, None, False)[0],
    ),
    Op("momentum", momentum, momentum_samples, paddle=paddle_momentum, domain=FINITE),
    adam_op("adam", adam_samples),
    adam_op("adamw", adamw_samples),
    adam_op(
        "adamw",
        lambda dtype: [sample("rate_ratio", *adam_inputs(dtype, *SHAPE), decay=0.25, ratio=0.5).edge()],
        skip_modes=["cpu:eager", "cpu:static", "cpu:to_static", "cpu:inference"],  # AdamW refuses a ratio on the CPU
    ),
    Op(
        "check_finite_and_unscale",
        unscale,
        unscale_samples,
        paddle=paddle_unscale,
        domain=FINITE,
        traits=Traits(writes=[1, 2]),
    ),
]
