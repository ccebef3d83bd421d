"""Random ops. No two generators share a stream, so the checks are statistical, and hold for any seed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, DType, Op, Sample, sample, tensor
from opgate.catalog.samples import OFF_WIDTH
from opgate.engine.tolerance import RELATIVE

SIGMAS = 7
"""A correct generator is this many standard errors off about once in 10**11 times."""
MANY = [127, 259]
"""Enough draws to show a mean that is off by 4% of the spread, or a spread that is off by 3%."""
ROUNDING = 2.0**-7
"""What bf16 may add to a statistic, relative to the spread or to a probability of 1."""
UPSCALE, DOWNSCALE = "upscale_in_train", "downgrade_in_infer"


def off(what: str, got: float, expected: float, allowed: float) -> str | None:
    if abs(got - expected) <= allowed:
        return None
    return f"{what} is {got:.4g}, expected {expected:.4g} within {allowed:.2g}"


def share(what: str, hits: Array, chance: float, rounding: float = 0) -> str | None:
    """Bernstein's bound, which unlike the normal approximation holds for few draws and rare events too."""
    if not hits.size:
        return None
    allowed = SIGMAS * math.sqrt(chance * (1 - chance) / hits.size) + SIGMAS**2 / 3 / hits.size + rounding
    return off(f"the share of {what}", float(hits.mean()), chance, allowed if 0 < chance < 1 else 0)


def first(*faults: str | None) -> str | None:
    return next(filter(None, faults), None)


def repetition(values: Array) -> str | None:
    """Whether draws follow earlier ones at any distance, as when threads or rows share a seed."""
    if values.size < 1000 or not values.std():
        return None
    spectrum = np.fft.rfft((values.ravel() - values.mean()) / values.std(), 1 << (2 * values.size).bit_length())
    correlations = np.fft.irfft(np.abs(spectrum) ** 2)[1 : values.size] / values.size
    # Two more standard errors pay for taking the worst of all distances.
    return off("the largest autocorrelation", np.abs(correlations).max(), 0, (SIGMAS + 2) / math.sqrt(values.size))


def distributed(values: Array, mean: float, std: float, below: Callable[[float], float]) -> str | None:
    """`below` gives the chance of a value under the mean plus that many standard deviations."""
    if not values.size:
        return None
    scores, error = (values - mean) / std, SIGMAS / math.sqrt(values.size)
    return first(
        off("the mean", values.mean(), mean, std * (error + ROUNDING)),
        off(
            "the spread",
            std * math.sqrt(np.mean(scores**2)),
            std,
            std * (error / math.sqrt(2) + ROUNDING + error**2 / 8),
        ),
        *(share(f"values below {mean + z * std:.3g}", scores < z, below(z), ROUNDING) for z in (-1.5, -0.7, 0.7, 1.5)),
        repetition(values),
    )


def is_gaussian(outputs: list[Array], mean: float, std: float, **_: Any) -> str | None:
    return distributed(outputs[0], mean, std, lambda z: (1 + math.erf(z / math.sqrt(2))) / 2)


def is_uniform(outputs: list[Array], low: float, high: float, **_: Any) -> str | None:
    # A narrow float may round up to `high`.
    outside = share("values out of range", ~((outputs[0] >= low) & (outputs[0] <= high)), 0)
    width = math.sqrt(12)
    return outside or distributed(outputs[0], (low + high) / 2, (high - low) / width, lambda z: 0.5 + z / width)


def follows(draws: Array, weights: Array) -> str | None:
    return first(
        share("draws out of range", (draws < 0) | (draws >= len(weights)), 0),
        *(share(f"category {n}", draws == n, weight / weights.sum()) for n, weight in enumerate(weights)),
    )


def is_multinomial(outputs: list[Array], weights: Array, count: int, replacement: bool) -> str | None:
    draws, rows = np.atleast_2d(outputs[0]), np.atleast_2d(weights)
    if replacement:
        return first(*map(follows, draws, rows), *map(repetition, draws))
    # These samples repeat one row, and a row's first draw follows the weights.
    return first(
        share("repeated draws", np.diff(np.sort(draws)) == 0, 0),
        share("draws without weight", ~np.isin(draws, np.flatnonzero(rows[0])), 0),
        follows(draws[:, 0], rows[0]),
    )


def is_dropout(outputs: list[Array], x: Array, rate: float, mode: str, dtype: DType) -> str | None:
    kept, expected = outputs[0] != 0, x / (1 - rate) if mode == UPSCALE and rate < 1 else x
    # The rate is a float32 attribute, but these rates are exact in it.
    wrong = kept & ~(np.abs(outputs[0] - expected) <= RELATIVE[dtype] * np.abs(expected))
    return (
        share("wrongly scaled elements", wrong, 0) or share("kept elements", kept, 1 - rate) or repetition(kept * 1.0)
    )


def draws(usual: dict[str, float], shifted: dict[str, float], far: dict[str, float]) -> Callable[[DType], list[Sample]]:
    """`far` are parameters under which even one draw cannot be 0."""
    samples = [sample("shifted", shape=MANY, **shifted), sample("standard", shape=MANY, **usual)]
    samples += [sample("scalar", shape=[], **far).edge(), sample("empty", shape=[2, 0], **far).edge()]
    return lambda dtype: [each.given(dtype=dtype) for each in samples]


def dropouts(dtype: DType) -> list[Sample]:
    x, few = tensor(*MANY, low=0.5), tensor(3, 5, low=0.5)
    samples = [
        sample("upscaled", x, rate=0.25, mode=UPSCALE),
        sample("all_dropped", few, rate=1.0, mode=UPSCALE).edge(),
        sample("none_dropped", few, rate=0.0, mode=UPSCALE).edge(),
        sample("empty", tensor(2, 0), rate=0.25, mode=UPSCALE).edge(),
    ]
    return [each.given(dtype=dtype) for each in samples]


def paddle_dropout(p: Any, x: Any, rate: float, mode: str, dtype: str | None = None, is_test: bool = False) -> Any:
    # `_C_ops`, because the public function skips the kernel for a rate of 0.
    return p._C_ops.dropout(x, None, rate, is_test, mode, 0, False)


def masked(name: str, *shape: int, mode: str = UPSCALE) -> Sample:
    mask = tensor(*shape, values=np.arange(math.prod(shape)) % 3 != 1, dtype=DType.UINT8)
    return sample(name, tensor(*shape), mask, dropout_prob=0.25, dropout_implementation=mode)


def dropout_grad(flowing: Array, mask: Array, dropout_prob: float, dropout_implementation: str) -> Array:
    return np.asarray(flowing * mask / (1 - dropout_prob if dropout_implementation == UPSCALE else 1))


def torch_dropout_grad(t: Any, flowing: Any, mask: Any, dropout_prob: float, **_: str) -> Any:
    return t.ops.aten.native_dropout_backward(flowing, mask.bool(), 1 / (1 - dropout_prob))


def any_values(shape: list[int], **_: Any) -> Array:
    return np.ones(shape)


WEIGHTS = [0.5, 0, 3, 1.5, 1]
CATEGORIES = [
    sample("replaced", tensor(values=[WEIGHTS, WEIGHTS[::-1]]), count=8191, replacement=True),
    sample("not_replaced", tensor(values=[WEIGHTS] * 2047), count=3, replacement=False),
    sample("vector", tensor(values=WEIGHTS), count=8191, replacement=True).edge(),
    sample("exhausted", tensor(values=[WEIGHTS] * 3), count=4, replacement=False).edge(),
    # Only here is every other answer wrong.
    sample("certain", tensor(values=[[0, 0, 3, 0]] * 3), count=1, replacement=False).edge(),
]

OPS = [
    Op(
        "gaussian",
        any_values,
        draws({"mean": 0.0, "std": 1.0}, {"mean": 1.5, "std": 3.0}, {"mean": 20.0, "std": 1.0}),
        paddle=lambda p, shape, mean, std, dtype: p.tensor.random.gaussian(shape, mean, std, dtype=dtype),
        torch=Aten("normal", lambda t, shape, mean, std, dtype: t.normal(mean, std, shape, dtype=dtype)),
        verify=is_gaussian,
    ),
    Op(
        "uniform",
        any_values,
        draws({"low": 0.0, "high": 1.0}, {"low": -1.0, "high": 3.0}, {"low": 2.0, "high": 4.0}),
        paddle=lambda p, shape, low, high, dtype: p.uniform(shape, dtype, low, high),
        torch=Aten("uniform", lambda t, shape, low, high, dtype: t.empty(shape, dtype=dtype).uniform_(low, high)),
        verify=is_uniform,
    ),
    Op(
        "multinomial",
        lambda weights, count, replacement: np.ones((*weights.shape[:-1], count), np.int64),
        CATEGORIES,
        paddle=lambda p, weights, count, replacement: p.multinomial(weights, count, replacement),
        torch="multinomial",
        verify=is_multinomial,
    ),
    # A predictor never drops elements.
    Op(
        "dropout",
        lambda x, rate, **_: x * (rate < 1),
        dropouts,
        paddle=paddle_dropout,
        torch=Aten("native_dropout", lambda t, x, rate, **_: t.native_dropout(x, rate, True)[0]),
        verify=is_dropout,
        skip_modes=["inference"],
    ),
    Op(
        "dropout",
        lambda x, rate, **_: x * (1 - rate),
        [sample("at_test_time", tensor(5, 16), rate=0.25, mode=DOWNSCALE, is_test=True)],
        paddle=paddle_dropout,
        skip_modes=["inference"],
    ),
    # With nothing dropped, the gradient does not depend on the generator.
    Op(
        "dropout",
        lambda x, **_: x,
        [sample("all_kept", tensor(5, 16), rate=0.0, mode=UPSCALE)],
        paddle=paddle_dropout,
        grad=True,
        pointwise=True,
        skip_modes=["inference"],
    ),
    Op(
        "dropout_grad",
        dropout_grad,
        [masked("upscaled", 5, 16), masked("off_width", OFF_WIDTH).edge(), masked("one", 1).edge()],
        torch=Aten("native_dropout_backward", torch_dropout_grad),
    ),
]
