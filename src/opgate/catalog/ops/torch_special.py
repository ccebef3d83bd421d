"""torch's special functions. The references are series and integrals, and each domain is where those hold."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from statistics import NormalDist
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, NUMBERS, Array, Domain, DType, Op, sample, tensor
from opgate.catalog.aten import aten_op
from opgate.catalog.domain import Bounds
from opgate.catalog.ops.special_functions import bessel, digamma, lgamma
from opgate.catalog.samples import OFF_WIDTH

EVERYWHERE = (-math.inf, math.inf)
BESSEL_RANGE = (1e-5, 80)
erfc = np.vectorize(math.erfc, otypes=[np.float64])
normal_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[np.float64])


@cache
def gauss_legendre() -> tuple[Array, Array]:
    """The nodes and the weights for the range from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(120)
    return (nodes + 1) / 2, weights / 2


def integral(function: Callable[[Array, Array], Array], x: Array, end: Any) -> Array:
    """Integrate `function(x, t)` over t from 0 to `end`, for each element of x."""
    nodes, weights = gauss_legendre()
    return np.asarray(function(x[..., None], np.asarray(end)[..., None] * nodes) @ weights * end)


def bessel_j(order: int, x: Array) -> Array:
    return integral(lambda x, t: np.cos(x * np.sin(t) - order * t), x, np.pi) / np.pi


def bessel_y(order: int, x: Array) -> Array:
    growth = np.sinh if order else np.cosh
    waves = integral(lambda x, t: np.sin(x * np.sin(t) - order * t), x, np.pi)
    decay = integral(lambda x, t: 2 * growth(order * t) * np.exp(-x * np.sinh(t)), x, np.arcsinh(50 / x))
    return np.asarray((waves - decay) / np.pi)


def scaled_bessel_k(order: int, x: Array) -> Array:
    return integral(lambda x, t: np.exp(x - x * np.cosh(t)) * np.cosh(order * t), x, np.arccosh(1 + 50 / x))


def airy(x: Array) -> Array:
    terms = [math.gamma((n + 1) / 3) / math.factorial(n) * (1, -1, 0)[n % 3] for n in range(90)]
    return np.asarray(np.polyval(terms[::-1], 3 ** (1 / 3) * x) / (2 * np.pi * 3 ** (1 / 6)))


def zeta(s: Any, q: Array) -> Array:
    """The first 32 terms, and the Euler-Maclaurin formula for the others."""
    far = q + 32
    total = sum((q + n) ** -s for n in range(32)) + far ** (1 - s) / (s - 1) + far**-s / 2
    rising = s
    for n, weight in enumerate([1 / 12, -1 / 720, 1 / 30240, -1 / 1209600]):
        total = total + weight * rising * far ** (-s - 2 * n - 1)
        rising = rising * (s + 2 * n + 1) * (s + 2 * n + 2)
    return np.asarray(total)


def polygamma(x: Array, n: int) -> Array:
    return (-1) ** (n + 1) * math.factorial(n) * zeta(n + 1.0, x) if n else digamma(x)


def lower_gamma(a: Array, x: Array) -> Array:
    series = 1 + np.cumprod(x[..., None] / (a[..., None] + np.arange(1, 120)), -1).sum(-1)
    return np.asarray(series * np.exp(a * np.log(x) - x - lgamma(a + 1)))


def multivariate_lgamma(x: Array, p: int) -> Array:
    return np.asarray(p * (p - 1) / 4 * math.log(math.pi) + sum(lgamma(x - n / 2) for n in range(p)))


def times(function: Callable[[Array], Array], x: Array, y: Array) -> Array:
    """A factor of 0 wins over everything but NaN."""
    return np.where((x == 0) & ~np.isnan(y), 0, x * function(y))


def floating(
    name: str, function: Callable[..., Any], *ranges: Bounds, within: Any = None, call: Any = None, **attrs: Any
) -> Op:
    """An op that gives fp32 for integers. Its inputs are drawn from `ranges`, and may lie `within` wider bounds."""
    drawn = sample("matrix", *(tensor(2, OFF_WIDTH, low=low, high=high) for low, high in ranges), **attrs)
    has_integers = all(high - low > 1 for low, high in ranges)
    return aten_op(
        name,
        lambda *inputs, **attrs: function(*(x.astype(np.float64) for x in inputs), **attrs),
        [drawn, drawn.strided()],
        call,
        dtypes=NUMBERS if has_integers else FLOATS,
        pointwise=True,
        out=lambda dtype, **_: dtype if dtype.is_float else DType.FP32,
        domain=Domain(values=within or [EVERYWHERE] * len(ranges), special=not within),
    )


def bessels(order: int) -> list[Op]:
    functions = {
        "bessel_j": bessel_j,
        "bessel_y": bessel_y,
        "modified_bessel_i": bessel,
        "modified_bessel_k": lambda order, x: scaled_bessel_k(order, x) * np.exp(-x),
        "scaled_modified_bessel_k": scaled_bessel_k,
    }
    return [
        floating(f"special_{name}{order}", partial(function, order), (0.25, 10), within=[BESSEL_RANGE])
        for name, function in functions.items()
    ]


def polynomial(name: str, first: Callable[[Array], Array], following: Callable[..., Array], shift: int = 0) -> Op:
    """`first` has degree 1. `following` takes x, a degree, and the polynomials of that degree and of the one before."""

    def reference(x: Array, degree: Array) -> Array:
        x = 2 * x - 1 if shift else x
        by_degree = [np.ones_like(x), first(x)]
        for n in range(1, 9):
            by_degree.append(following(x, n, by_degree[n], by_degree[n - 1]))
        return np.asarray(np.choose(degree.astype(int), by_degree))

    x = tensor(2, OFF_WIDTH, low=-0.0625 if shift else -1.125, high=1.125)
    degrees = tensor(values=np.resize([7, 2, 9, 5, 0, 8, 3, 1, 6, 4], x.shape))
    op = floating(f"special_{name}", reference, within=[(-20, 20), None])
    return replace(op, samples=[sample("matrix", x, degrees)])


def chebyshev(x: Array, _: int, last: Array, before: Array) -> Array:
    return np.asarray(2 * x * last - before)


CHEBYSHEV: dict[str, Callable[[Array], Array]] = {
    "t": lambda x: x,
    "u": lambda x: 2 * x,
    "v": lambda x: 2 * x - 1,
    "w": lambda x: 2 * x + 1,
}
GAMMA_RANGES = [(1e-4, 20)] * 2

OPS = [
    floating("erfc", erfc, (-2, 2)),
    floating("exp2", np.exp2, (-4, 4)),
    floating("sinc", np.sinc, (-3, 3), within=[(-1e4, 1e4)]),
    floating("deg2rad", np.deg2rad, (-120, 120)),
    floating("rad2deg", np.rad2deg, (-4, 4)),
    floating("angle", lambda x: np.where(np.isnan(x), x, np.pi * (x < 0)), (-2, 2)),
    floating("xlogy", partial(times, np.log), (-2, 2), (0.25, 4)),
    floating("special_xlog1py", partial(times, np.log1p), (-2, 2), (-0.5, 4)),
    floating("special_entr", lambda x: np.where(x < 0, -np.inf, times(np.log, -x, x)), (0, 3)),
    floating("special_erfcx", lambda x: np.exp(x * x) * erfc(x), (-1, 4), within=[(-5, 20)]),
    floating("special_log_ndtr", lambda x: np.log(erfc(-x / math.sqrt(2)) / 2), (-4, 2), within=[(-30, 1e30)]),
    floating("special_ndtri", normal_quantile, (0.02, 0.98), within=[(1e-30, 0.99)]),
    floating("special_airy_ai", airy, (-4, 3), within=[(-5, 5)]),
    floating("special_spherical_bessel_j0", lambda x: np.sinc(x / np.pi), (-6, 6), within=[(-1e4, 1e4)]),
    floating("special_zeta", zeta, (1.5, 4), (0.5, 4), within=[(1.125, 20), (0.01, 1e4)]),
    floating("polygamma", polygamma, (0.75, 4), within=[(0.01, 1e4)], call=lambda t, x, n: t.polygamma(n, x), n=2),
    floating(
        "mvlgamma.out",
        multivariate_lgamma,
        (1.5, 6),
        within=[(1.25, 1e3)],
        call=lambda t, x, p: t.mvlgamma(x, p, out=t.empty_like(x, dtype=t.result_type(x, 1.0))),
        p=3,
    ),
    floating("igamma", lower_gamma, (0.5, 4), (0.25, 6), within=GAMMA_RANGES),
    floating("igammac", lambda a, x: 1 - lower_gamma(a, x), (0.5, 4), (0.25, 6), within=GAMMA_RANGES),
    *bessels(0),
    *bessels(1),
    *(polynomial(f"chebyshev_polynomial_{kind}", first, chebyshev) for kind, first in CHEBYSHEV.items()),
    *(polynomial(f"shifted_chebyshev_polynomial_{kind}", first, chebyshev, 1) for kind, first in CHEBYSHEV.items()),
    polynomial("hermite_polynomial_h", lambda x: 2 * x, lambda x, n, p, q: 2 * x * p - 2 * n * q),
    polynomial("hermite_polynomial_he", lambda x: x, lambda x, n, p, q: x * p - n * q),
    polynomial("laguerre_polynomial_l", lambda x: 1 - x, lambda x, n, p, q: ((2 * n + 1 - x) * p - n * q) / (n + 1)),
    polynomial("legendre_polynomial_p", lambda x: x, lambda x, n, p, q: ((2 * n + 1) * x * p - n * q) / (n + 1)),
]
