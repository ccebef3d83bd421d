"""Products, factorisations and transforms, as only torch has them. Factors are packed as LAPACK packs them."""

from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, Array, Domain, DType, Op, Traits, sample, tensor
from opgate.catalog.aten import aten_op, giving
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.linear_algebra import POSITIVE_DEFINITE, SCALED, SQUARES, TALL, TRIANGLE, cholesky_solve
from opgate.catalog.ops.matmul import SUMMABLE
from opgate.catalog.ops.special_functions import WIDE
from opgate.catalog.ranges import ANY_SIZES

product = partial(aten_op, dtypes=SUMMABLE, domain=ANY_SIZES)
solver = partial(aten_op, dtypes=WIDE, domain=SCALED, slack=4)
"""A factorisation rounds at each of its steps."""
fixed = partial(solver, domain=None)
"""The input is a packed factor, or has a form that generated values would spoil."""
eigen = partial(fixed, traits=Traits(indirect=True))


def lu_factor(x: Array) -> tuple[Array, Array]:
    """Each pivot is the largest of its column, and the rows count from 1."""
    packed = x.copy()
    pivots = []
    for n in range(len(x)):
        pivots.append(n + int(np.abs(packed[n:, n]).argmax()))
        packed[[n, pivots[n]]] = packed[[pivots[n], n]]
        packed[n + 1 :, n] /= packed[n, n]
        packed[n + 1 :, n + 1 :] -= np.outer(packed[n + 1 :, n], packed[n, n + 1 :])
    return packed, np.array(pivots) + 1


def lu_unpack(packed: Array, pivots: Array) -> tuple[Array, Array, Array]:
    rows = np.eye(len(packed))
    for n, pivot in enumerate(pivots - 1):
        rows[[n, pivot]] = rows[[pivot, n]]
    return rows.T, np.tril(packed, -1) + np.eye(len(packed)), np.triu(packed)


def ldl_factor(x: Array) -> tuple[Array, Array]:
    """The diagonal dominates, so no rows change places."""
    lower = np.linalg.cholesky(x)
    roots = np.diagonal(lower)
    return np.tril(lower / roots, -1) + np.diag(roots**2), np.arange(len(x)) + 1


def ldl_solve(packed: Array, _: Array, right: Array) -> Array:
    lower = np.tril(packed, -1) + np.eye(len(packed))
    return np.asarray(np.linalg.solve(lower * np.diagonal(packed) @ lower.T, right))


def reflections(packed: Array, factors: Array) -> Array:
    """The product of the Householder reflections whose vectors lie below the diagonal."""
    identity = np.eye(len(packed))
    vectors = (np.tril(packed, -1) + np.eye(*packed.shape)).T
    return np.asarray(
        np.linalg.multi_dot([identity - f * np.outer(v, v) for f, v in zip(factors, vectors, strict=True)])
    )


def matrix_exp(x: Array) -> Array:
    """The series at x / 16, squared four times."""
    total = identity = np.eye(x.shape[-1])
    for n in range(16, 0, -1):
        total = identity + x @ total / (16 * n)
    return np.asarray(np.linalg.matrix_power(total, 16))


def parts(x: Array) -> Array:
    return np.stack([x.real, x.imag], -1)


def eig(x: Array) -> tuple[Array, Array]:
    """The order of the eigenvalues and the phase of each vector are free, so the results are sorted or summed."""
    values, vectors = np.linalg.eig(x)
    return np.sort(parts(values), 0), (np.abs(vectors) ** 2).sum(1)


def sorted_parts(t: Any, values: Any) -> Any:
    return t.view_as_real(values).sort(0)[0]


def torch_eig(t: Any, x: Any) -> Any:
    pair = t.linalg.eig(x)
    return sorted_parts(t, pair[0]), t.view_as_real(pair[1]).square().sum((1, 2))


def first(count: int, name: str, **keywords: Any) -> Any:
    """Bind a function of `torch.linalg`, without the outputs after the first few."""
    return lambda t, *inputs: getattr(t.linalg, name)(*inputs, **keywords)[:count]


def scaled_sum(name: str) -> Any:
    return lambda t, *inputs: getattr(t, name)(*inputs, beta=3, alpha=2)


def spectrum(x: Array, axes: list[int]) -> Array:
    return parts(np.fft.rfftn(x, axes=axes, norm="ortho"))


GENERAL = sample("matrix", tensor(values=[[0.5, 2, 1], [3, -1, 0.25], [1, 2.5, -2]]))
ROTATING = sample("matrix", tensor(values=[[1, -2, 0.5], [2, 1.5, 0], [0.25, 1, -3]]))
PACKED = sample("packed", POSITIVE_DEFINITE, at([2, 3, 3], DType.INT32))
REFLECTORS = sample("tall", tensor(4, 3, low=-1, high=1), tensor(3, low=1, high=1.5))
RIGHT = tensor(3, 2)
BYTES = partial(tensor, low=-128, high=127)
WITH_PIVOTS = giving(None, DType.INT32)

OPS: list[Op] = [
    product("vdot", np.vdot, [vectors := sample("vectors", tensor(19, low=1), tensor(19, low=0)), vectors.strided()]),
    product(
        "addr",
        lambda addend, x, y: 3 * addend + 2 * np.outer(x, y),
        sample("matrix", tensor(3, 5), tensor(3), tensor(5)),
        scaled_sum("addr"),
    ),
    product(
        "addbmm",
        lambda addend, x, y: 3 * addend + 2 * (x @ y).sum(0),
        sample("batched", tensor(3, 5), tensor(2, 3, 4), tensor(2, 4, 5)),
        scaled_sum("addbmm"),
        domain=Domain(),
    ),
    product(
        "_compute_linear_combination",
        lambda x, weights: np.tensordot(weights, x, 1),
        sample("matrices", tensor(3, 2, 4), tensor(5, 3)),
        domain=Domain(),
        skip_modes=["out"],  # by design, that form adds to what its output holds
    ),
    product(
        "_int_mm",
        np.matmul,
        sample("matrices", BYTES(24, 16), BYTES(16, 8)),
        dtypes=[DType.INT8],
        out=giving(DType.INT32),
        domain=None,
    ),
    solver("_linalg_slogdet", lambda x: tuple(np.linalg.slogdet(x)), sample("batched", SQUARES), first(2, "slogdet")),
    solver("linalg_pinv", np.linalg.pinv, sample("tall", TALL), "linalg.pinv"),
    solver(
        "linalg_lstsq",
        lambda x, right: np.linalg.lstsq(x, right, None)[:2],
        sample("tall", TALL, tensor(values=[[1, -2], [3, 1], [-2, 1], [-1, 2]])),
        first(2, "lstsq", driver="gels"),
    ),
    solver(
        "triangular_solve",
        lambda x, right: (np.linalg.solve(np.tril(x).T, right), x),
        sample("transposed", TRIANGLE, RIGHT),
        lambda t, x, right: t.triangular_solve(right, x, upper=False, transpose=True),
    ),
    solver(
        "_cholesky_solve_helper",
        cholesky_solve,
        sample("lower", TRIANGLE, RIGHT),
        lambda t, factor, right: t.cholesky_solve(right, factor),
    ),
    solver("cholesky_inverse", lambda x: cholesky_solve(x, np.eye(3)), sample("lower", TRIANGLE)),
    fixed("cholesky", lambda x, upper: np.linalg.cholesky(x).T, sample("upper", POSITIVE_DEFINITE, upper=True)),
    fixed(
        "linalg_matrix_exp",
        matrix_exp,
        [sample("batched", SQUARES), sample("small", tensor(3, 3, low=0, high=0.2))],
        dtypes=FLOATS,
    ),
    fixed("linalg_lu_factor_ex", lu_factor, GENERAL, first(2, "lu_factor_ex"), out=WITH_PIVOTS),
    fixed("linalg_lu", lambda x: lu_unpack(*lu_factor(x)), GENERAL),
    fixed("lu_unpack", lu_unpack, PACKED, dtypes=SUMMABLE),
    fixed(
        "linalg_lu_solve",
        lambda packed, pivots, right: np.linalg.solve(np.linalg.multi_dot(lu_unpack(packed, pivots)), right),
        PACKED.given(RIGHT),
    ),
    fixed(
        "linalg_ldl_factor_ex",
        ldl_factor,
        sample("matrix", POSITIVE_DEFINITE),
        first(2, "ldl_factor_ex"),
        out=WITH_PIVOTS,
    ),
    fixed("linalg_ldl_solve", ldl_solve, sample("packed", TRIANGLE, at([1, 2, 3], DType.INT32), RIGHT)),
    fixed("geqrf", lambda x: [part.T for part in np.linalg.qr(x, "raw")], sample("tall", TALL)),
    fixed("linalg_householder_product", lambda *packed: reflections(*packed)[:, :3], REFLECTORS),
    fixed("ormqr", lambda packed, factors, x: reflections(packed, factors) @ x, REFLECTORS.given(tensor(4, 2))),
    eigen("linalg_eig", eig, ROTATING, torch_eig),
    eigen(
        "_linalg_eigvals", lambda x: eig(x)[0], ROTATING, lambda t, x: sorted_parts(t, t.ops.aten._linalg_eigvals(x))
    ),
    eigen(
        "linalg_eigvals.out",
        lambda x: eig(x)[0],
        ROTATING,
        lambda t, x: sorted_parts(t, t.linalg.eigvals(x, out=x.new_empty(3, dtype=t.result_type(x, 1j)))),
    ),
    aten_op(
        "_fft_r2c",
        spectrum,
        [sample("rows", tensor(3, 10), axes=[1]), sample("planes", tensor(2, 4, 7), axes=[1, 2])],
        lambda t, x, axes: t.view_as_real(t._fft_r2c(x, axes, 1, True)),
        dtypes=WIDE,
        domain=Domain(special=False),
    ),
]
