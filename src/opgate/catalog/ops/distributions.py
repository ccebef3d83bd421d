"""torch's other random ops. Each is held to its cumulative distribution, by bounds that hold for any seed.

An integer draw of `random` that is off by one is still a possible draw, so that kernel passes and stays `reached`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, REALS, Array, Aten, DType, Op, Sample, Traits, sample, tensor
from opgate.catalog.ops.sampling import ROUNDING, SIGMAS, first, off, repetition, share

DRAWS = 16411
TAIL = 1e-12
"""A draw is wrong if the chance to be so far out is less than this."""
SURE = 1 - 2.0**-24
"""The chance nearest to 1 that fp32 holds. `geometric_` refuses 1 itself."""
Cumulative = Callable[..., float]
"""Takes a value and the parameters, and gives the chance of a draw that is at most that value."""


def deviation(draws: Array, below: Callable[[float], float]) -> str | None:
    """Kolmogorov's test, with room for a narrow float's rounding."""
    if np.isnan(draws).any():
        return "a draw is NaN"
    draws = np.where(np.isinf(draws), np.sign(draws) * 6e4, draws)  # a heavy tail overflows fp16
    allowed = (SIGMAS + 0.3) / 2 / math.sqrt(draws.size) + ROUNDING
    for value in np.unique(np.sort(draws)[np.linspace(0, draws.size - 1, 17).astype(int)]).tolist():
        step = abs(value) * ROUNDING / 2 + 1e-6
        if below(value + step) < TAIL or below(value - step) > 1 - TAIL:
            return f"{value:.4g} was drawn, which is out of range"
        for point in (value - 2 * step, value + 2 * step):
            got = float(np.mean(draws <= point))
            expected = min(max(got, below(point - step)), below(point + step))
            if fault := off(f"the share of draws up to {point:.4g}", got, expected, allowed):
                return fault
    return None


def law(below: Cumulative, has_tensors: bool, has_spread: bool) -> Callable[..., str | None]:
    """Return a `verify` for rows of draws. Where the parameters are tensors, each row has its own."""

    def verify(outputs: list[Array], *inputs: Array, **attrs: float) -> str | None:
        for row, draws in enumerate(outputs[0].astype(float)):
            numbers = [float(parameter[row, 0]) for parameter in inputs] if has_tensors else []
            fault = deviation(draws, lambda x, numbers=numbers: below(x, *numbers, **attrs))  # type: ignore[misc]
            # Ranks stand in for draws with a heavy tail, in which two large ones would look like a repetition.
            if fault := fault or repetition(draws if has_spread else np.argsort(np.argsort(draws)) * 1.0):
                return fault
        return None

    return verify


def drawing(form: str, below: Cumulative, samples: list[Sample], call: Any = None, **options: Any) -> Op:
    """Return the entry of an overload. By default it is given the inputs, and then the attributes' values."""
    name, _, overload = form.partition(".")
    kernel = name.removesuffix("_")
    fills = name != kernel and call is None

    def plain(t: Any, *inputs: Any, **attrs: Any) -> Any:
        if fills:
            return getattr(inputs[0], name)(*attrs.values())
        return getattr(getattr(t.ops.aten, name), overload)(*inputs, *attrs.values())

    return Op(
        kernel,
        lambda x, *_, **__: np.ones_like(x),
        [replace(usual, name=f"{overload}_{usual.name}".removeprefix("default_")) for usual in samples],
        torch=Aten(kernel, call or plain),
        verify=law(below, has_tensors=not fills, has_spread=kernel not in ("cauchy", "log_normal")),
        form=form,
        skip_modes=["out", "in_place"] if name != kernel else [],
        traits=Traits(writes=[0] if fills else []),
        **options,
    )


def filled(usual: dict[str, float], *narrow: dict[str, float]) -> list[Sample]:
    """Return samples for an op that fills its input. Under `narrow` parameters, even one wrong draw shows."""
    many = sample("many", tensor(1, 2 * DRAWS), **usual)
    few = [sample(f"narrow{number}", tensor(1, 3), **attrs) for number, attrs in enumerate(narrow)]
    return [many, many.strided(), *few]


def by_row(usual: Sequence[Sequence[float]], narrow: Sequence[Sequence[float]], **attrs: float) -> list[Sample]:
    """Return samples for an op whose parameters are tensors. Each parameter lists its value in each row."""

    def rows(name: str, parameters: Sequence[Sequence[float]], count: int) -> Sample:
        inputs = [tensor(values=np.broadcast_to(np.c_[list(values)], (len(values), count))) for values in parameters]
        return sample(name, *inputs, **attrs)

    return [rows("rows", usual, DRAWS), rows("narrow", narrow, 3)]


def normal(x: float, mean: float, std: float) -> float:
    return math.erfc((mean - x) / std / math.sqrt(2)) / 2


def gamma(x: float, shape: float) -> float:
    return sum(math.exp((shape + n) * math.log(x) - x - math.lgamma(shape + n + 1)) for n in range(600)) if x > 0 else 0


def binomial(x: float, count: float, p: float) -> float:
    return sum(math.comb(int(count), k) * p**k * (1 - p) ** (count - k) for k in range(int(count) + 1) if k <= x)


def bernoulli(x: float, p: float) -> float:
    return binomial(x, 1, p)


def poisson(x: float, rate: float) -> float:
    return 1 - gamma(rate, math.floor(x) + 1) if x >= 0 else 0


def exponential(x: float, rate: float) -> float:
    return -math.expm1(-rate * x) if x > 0 else 0


def is_exponential(outputs: list[Array], *inputs: Array, rate: float) -> str | None:
    """The mean shows a wrong scale that the shares do not."""
    allowed = (SIGMAS / math.sqrt(outputs[0].size) + ROUNDING) / rate
    shares = law(exponential, has_tensors=False, has_spread=True)(outputs, *inputs, rate=rate)
    return shares or off("the mean", outputs[0].mean(), 1 / rate, allowed)


def geometric(x: float, p: float) -> float:
    """Under `SURE`, a second trial counts as impossible. A sound generator needs one once in 2**24 draws."""
    return 1 - (0.0 if p == SURE else 1 - p) ** max(math.floor(x), 0)


def whole_numbers(x: float, low: int = 0, high: int = 0) -> float:
    return min(max((math.floor(x) + 1 - low) / (high - low), 0), 1)


def is_dirichlet(outputs: list[Array], weights: Array) -> str | None:
    """Against a weight of 1, the other's share has a power as its cumulative distribution."""
    sums = share("rows whose sum is not 1", ~(np.abs(outputs[0].sum(1) - 1) < 2 * ROUNDING), 0)
    return sums or deviation(outputs[0][:, 0], lambda x: float(min(max(x, 0), 1) ** weights[0, 0]))


def is_permutation(outputs: list[Array], n: int, **_: Any) -> str | None:
    order = outputs[0].astype(float)
    misplaced = share("numbers that are missing", np.sort(order) != np.arange(n), 0)
    return misplaced or off("the share of rises", float(np.mean(np.diff(order) > 0)), 0.5, SIGMAS / math.sqrt(12 * n))


def is_rrelu(outputs: list[Array], x: Array, _: Array, lower: float, upper: float, training: bool) -> str | None:
    slopes = outputs[1]
    return first(
        share("outputs that are not input times noise", ~(np.abs(outputs[0] / x - slopes) <= 2 * ROUNDING * slopes), 0),
        share("positive inputs with noise", slopes[x > 0] != 1, 0),
        deviation(slopes[x < 0], lambda slope: min(max((slope - lower) / (upper - lower), 0), 1)),
    )


def default_range(dtype: DType) -> list[Sample]:
    """With no bounds, `random_` draws from the whole numbers that the dtype holds without a gap."""
    digits = {DType.FP64: 53, DType.FP32: 24, DType.FP16: 11, DType.BF16: 8}
    largest = 2 ** digits[dtype] if dtype.is_float else int(np.iinfo(dtype.value).max)
    return [sample("any", tensor(1, DRAWS), high=largest + 1)]


NARROW = 2.0**-10
RRELU = {"lower": 0.125, "upper": 0.5}
RRELU_INPUTS = tensor(values=np.resize([-1.5, 0.75, -0.5], DRAWS)), tensor(DRAWS)
SHIFTED, FAR = {"mean": 1.5, "std": 3.0}, {"mean": 20.0, "std": NARROW}
FOR_THE_MEAN = sample("more", tensor(1, 8 * DRAWS), rate=0.75)
CHANCES = by_row([[0.25, 0.875]], [[1, 0]])

OPS = [
    drawing("bernoulli_.float", bernoulli, filled({"p": 0.25}, {"p": 1.0}, {"p": 0.0}), dtypes=REALS),
    drawing("bernoulli_.Tensor", bernoulli, CHANCES, lambda t, p: t.empty_like(p).bernoulli_(p)),
    drawing("bernoulli.default", bernoulli, CHANCES),
    drawing("binomial.default", binomial, by_row([[5, 60], [0.25, 0.625]], [[7, 7], [1, 0]])),
    drawing("poisson.default", poisson, by_row([[1.5, 30]], [[0]])),
    drawing("_standard_gamma.default", gamma, by_row([[0.5, 3, 50]], [[200]])),
    replace(
        drawing("exponential_.default", exponential, [*filled({"rate": 2.5}, {"rate": math.inf}), FOR_THE_MEAN]),
        verify=is_exponential,
    ),
    drawing(
        "geometric_.default",
        geometric,
        [*filled({"p": 0.375}), sample("sure", tensor(1, 1), p=SURE)],
        dtypes=NUMBERS,
    ),
    drawing(
        "cauchy_.default",
        lambda x, median, sigma: 0.5 + math.atan((x - median) / sigma) / math.pi,
        filled({"median": 1.5, "sigma": 3.0}, {"median": 20.0, "sigma": 2.0**-60}),
    ),
    drawing(
        "log_normal_.default",
        lambda x, mean, std: normal(math.log(x), mean, std) if x > 0 else 0,
        filled({"mean": 0.5, "std": 0.75}, {"mean": 0.25, "std": NARROW}),
    ),
    drawing("normal_.default", normal, filled(SHIFTED, FAR)),
    drawing(
        "normal.Tensor_float",
        normal,
        [*by_row([[1.5, -4]], [[0]], std=0.5)[:1], sample("narrow", tensor(values=[[20] * 3]), std=NARROW)],
    ),
    drawing("normal.Tensor_Tensor", normal, by_row([[1.5, -4], [3, 0.5]], [[20], [NARROW]])),
    drawing(
        "normal.float_Tensor",
        lambda x, std, mean: normal(x, mean, std),
        by_row([[3, 6]], [[NARROW]], mean=20.0),
        lambda t, std, mean: t.normal(mean, std),
    ),
    drawing("random_.from", whole_numbers, filled({"low": 3, "high": 14}, {"low": 7, "high": 8}), dtypes=NUMBERS),
    drawing("random_.to", whole_numbers, filled({"high": 11}, {"high": 1}), dtypes=NUMBERS),
    replace(
        drawing("random_.default", whole_numbers, [], dtypes=NUMBERS),
        samples=default_range,
        torch=Aten("random", lambda t, x, high: x.random_()),
    ),
    Op(
        "randperm",
        lambda n, dtype: np.arange(n),
        lambda dtype: [sample("vector", n=120, dtype=dtype)],
        dtypes=NUMBERS,
        torch=Aten("randperm", lambda t, n, dtype: t.randperm(n, dtype=dtype)),
        out=lambda case_dtype, **_: case_dtype,
        verify=is_permutation,
    ),
    Op(
        "_sample_dirichlet",
        np.ones_like,
        [sample("pairs", tensor(values=np.broadcast_to([2.5, 1], (DRAWS, 2))))],
        torch="_sample_dirichlet",
        verify=is_dirichlet,
    ),
    Op(
        "rrelu_with_noise",
        lambda x, noise, **_: (x, noise),
        [sample("training", *RRELU_INPUTS, **RRELU, training=True)],
        torch=Aten(
            "rrelu_with_noise", lambda t, x, noise, **attrs: [t.ops.aten.rrelu_with_noise(x, noise, **attrs), noise]
        ),
        verify=is_rrelu,
        traits=Traits(writes=[1]),
    ),
    Op(
        "rrelu_with_noise",
        lambda x, noise, lower, upper: np.where(x > 0, x, x * (lower + upper) / 2),
        [sample("at_test_time", tensor(5, 16), tensor(5, 16), **RRELU)],
        torch="rrelu_with_noise",
    ),
]
