"""The statistical checks pass a correct generator under any seed, and catch the usual wrong ones."""

import numpy as np
import pytest

from opgate.catalog import DType, Tensor
from opgate.catalog.ops.distributions import DRAWS, is_exponential
from opgate.catalog.ops.sampling import MANY, UPSCALE, WEIGHTS, is_dropout, is_gaussian, is_multinomial, is_uniform

CHANCES = np.divide(WEIGHTS, sum(WEIGHTS))
ONES = np.ones(MANY)


def gaussian(values):
    return is_gaussian([Tensor.rounded(values, DType.BF16).values], mean=1.5, std=3.0)


def uniform(values):
    return is_uniform([Tensor.rounded(values, DType.BF16).values], low=-1.0, high=3.0)


def multinomial(draws):
    return is_multinomial([draws], np.array(WEIGHTS), len(draws), replacement=True)


def exponential(values, rate=0.75):
    return is_exponential([Tensor.rounded([values], DType.BF16).values], rate=rate)


def dropout(values):
    return is_dropout([values], ONES, 0.25, UPSCALE, DType.FP32)


@pytest.mark.parametrize("seed", range(10))
def test_a_correct_generator_passes(seed):
    random = np.random.default_rng(seed)
    assert gaussian(random.normal(1.5, 3, MANY)) is None
    assert uniform(random.uniform(-1, 3, MANY)) is None
    assert exponential(random.exponential(1 / 0.75, 8 * DRAWS)) is None
    assert multinomial(random.choice(5, 8191, p=CHANCES)) is None
    assert dropout((random.random(MANY) > 0.25) / 0.75) is None


@pytest.mark.parametrize(
    ("check", "draw", "fault"),
    [
        (gaussian, lambda r: 0 * ONES, "mean"),
        (gaussian, lambda r: r.normal(1.8, 3, MANY), "mean"),
        (gaussian, lambda r: r.normal(1.5, 3.2, MANY), "spread"),
        (gaussian, lambda r: 1.5 + r.uniform(-3, 3, MANY) * 3**0.5, "share"),
        (gaussian, lambda r: np.tile(r.normal(1.5, 3, 16000), 2), "autocorrelation"),
        (uniform, lambda r: r.uniform(-1, 3.1, MANY), "out of range"),
        (uniform, lambda r: r.uniform(-0.8, 2.8, MANY), "spread"),
        (exponential, lambda r: r.exponential(0.96 / 0.75, 8 * DRAWS), "mean"),
        (lambda values: exponential(values, np.inf), lambda r: [0, 1, 0], "out of range"),
        (multinomial, lambda r: r.choice([0, 2, 3, 4], 8191), "category"),
        (dropout, lambda r: (r.random(MANY) > 0.25) * 1.0, "scaled"),
        (dropout, lambda r: (r.random(MANY) > 0.3) / 0.75, "kept"),
    ],
)
def test_a_wrong_generator_is_caught(check, draw, fault):
    assert fault in check(draw(np.random.default_rng(0)))
