"""Optimizer steps. The learning rates are large, so that a step that does nothing is caught in bf16 too."""

from typing import Any

import numpy as np

from opgate.catalog import Array, DType, Op, Sample, sample, tensor

BETA1, BETA2, EPSILON = 0.75, 0.875, 2.0**-10


def state_dtype(dtype: DType) -> DType:
    """Optimizers keep their state in fp32 when the parameter is narrower."""
    return DType.FP64 if dtype is DType.FP64 else DType.FP32


def adamw(
    param: Array, grad: Array, rate: Array, m: Array, v: Array, power1: Array, power2: Array, decay: float
) -> tuple[Array, ...]:
    m, v = BETA1 * m + (1 - BETA1) * grad, BETA2 * v + (1 - BETA2) * grad * grad
    step = m / (1 - power1) / (np.sqrt(v / (1 - power2)) + EPSILON)
    return param * (1 - rate * decay) - rate * step, m, v, power1 * BETA1, power2 * BETA2


def paddle_adamw(p: Any, param: Any, grad: Any, rate: Any, m: Any, v: Any, *powers: Any, decay: float) -> Any:
    settings = (BETA1, BETA2, EPSILON, 1.0, decay, decay > 0, False, 1000, False, False, False)
    outputs = p._C_ops.adamw_(param, grad, rate, m, v, None, *powers, None, None, *settings)
    return [outputs[n] for n in (0, 1, 2, 4, 5)]


def adamw_samples(dtype: DType) -> list[Sample]:
    state = state_dtype(dtype)
    moments = tensor(4, 8, dtype=state), tensor(4, 8, low=0.25, dtype=state)
    rate, *powers = (tensor(values=[value], dtype=state) for value in (0.5, BETA1**3, BETA2**3))
    inputs = tensor(4, 8), tensor(4, 8), rate, *moments, *powers
    return [sample("decay", *inputs, decay=0.25), sample("no_decay", *inputs, decay=0.0)]


OPS = [
    Op("adamw", adamw, adamw_samples, paddle=paddle_adamw, out=lambda dtype, **_: [dtype, *[state_dtype(dtype)] * 4]),
]
