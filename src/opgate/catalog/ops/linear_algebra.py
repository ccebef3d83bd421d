"""Decompositions, solvers, and products of more than two operands. The matrices are well conditioned."""

from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, Case, Domain, DType, Op, sample, tensor
from opgate.catalog.ops.matmul import SUMMABLE, addmm
from opgate.catalog.ranges import ANY_SIZES

SQUARES = tensor(
    values=np.array([[[2, -1, 0.5], [0.25, 3, 1], [-1, 0.5, -2.5]], [[0.5, 2, 1], [3, -1, 0.25], [1, 0.5, 2]]])
)
POSITIVE_DEFINITE = tensor(values=np.array([[4, 1, -0.5], [1, 3, 0.75], [-0.5, 0.75, 1.5]]))
TRIANGLE = tensor(values=np.array([[2.0, 0, 0], [0.5, 1.5, 0], [-1, 0.75, 3]]))
TALL = tensor(values=np.array([[3, -1, 0.5], [1, 2, -1], [-0.5, 1, 1.25], [2, 0.25, -0.75]]))


def is_well_conditioned(case: Case) -> bool:
    """The scale of a matrix may change a little. A zero or an offset may make it singular.

    A factorisation's error grows with the length of its columns, and is no longer relative to each element.
    """
    matrix = case.values[0]
    return max(matrix.shape) <= 1025 and bool(np.abs(matrix).max() > 1e-2 and np.linalg.cond(matrix).max() < 30)


SCALED = Domain(values=[(-1e4, 1e4)], special=False, where=is_well_conditioned)
solver = partial(Op, dtypes=(DType.FP64, DType.FP32), grad=True, domain=SCALED, slack=4)
"""A factorisation rounds at each of its steps."""


def symmetric(x: Any) -> Any:
    """Both triangles count alike, so that the gradient is the same whichever a kernel reads."""
    return (x + x.T) / 2


def qr(x: Array) -> tuple[Array, Array]:
    """The factors are unique once R's diagonal is positive."""
    q, r = np.linalg.qr(x)
    signs = np.sign(np.diagonal(r))
    return q * signs, r * signs[:, None]


def framework_qr(module: Any, x: Any) -> Any:
    factors = module.linalg.qr(x)
    signs = module.sign(module.diagonal(factors[1].detach()))
    return factors[0] * signs, factors[1] * signs.unsqueeze(1)


def svd(x: Array) -> tuple[Array, Array, Array]:
    """Squares, because the sign of each singular vector is free."""
    u, s, vh = np.linalg.svd(x, full_matrices=False)
    return u * u, s, vh * vh


def framework_svd(module: Any, x: Any) -> Any:
    factors = module.linalg.svd(x, full_matrices=False)
    return factors[0] * factors[0], factors[1], factors[2] * factors[2]


def eigh(x: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(symmetric(x))
    return values, vectors * vectors


def framework_eigh(module: Any, x: Any) -> Any:
    pair = module.linalg.eigh(symmetric(x))
    return pair[0], pair[1] * pair[1]


def cholesky_solve(factor: Array, right: Array) -> Array:
    lower = np.tril(factor)
    return np.asarray(np.linalg.solve(lower @ lower.T, right))


OPS = [
    solver(
        "determinant",
        np.linalg.det,
        [sample("batched", SQUARES)],
        paddle="linalg.det",
        torch=Aten("_linalg_det", "linalg.det"),
    ),
    solver(
        "inverse",
        np.linalg.inv,
        [sample("batched", SQUARES)],
        paddle="linalg.inv",
        torch=Aten("linalg_inv_ex", "linalg.inv"),
    ),
    solver("slogdet", lambda x: np.stack(np.linalg.slogdet(x)), [sample("batched", SQUARES)], paddle="linalg.slogdet"),
    solver(
        "solve",
        np.linalg.solve,
        [sample("batched", SQUARES, tensor(2, 3, 2))],
        paddle="linalg.solve",
        torch=Aten("_linalg_solve_ex", "linalg.solve"),
    ),
    solver(
        "triangular_solve",
        lambda x, right: np.linalg.solve(np.tril(x), right),
        [sample("lower", TRIANGLE, tensor(3, 2))],
        paddle=lambda p, x, right: p.linalg.triangular_solve(x, right, upper=False),
        torch=Aten("linalg_solve_triangular", lambda t, x, right: t.linalg.solve_triangular(x, right, upper=False)),
    ),
    solver(
        "cholesky",
        lambda x: np.linalg.cholesky(symmetric(x)),
        [sample("matrix", POSITIVE_DEFINITE)],
        paddle=lambda p, x: p.linalg.cholesky(symmetric(x)),
        torch=Aten("linalg_cholesky_ex", lambda t, x: t.linalg.cholesky(symmetric(x))),
    ),
    solver(
        "cholesky_solve",
        cholesky_solve,
        [sample("lower", TRIANGLE, tensor(3, 2))],
        paddle=lambda p, factor, right: p.linalg.cholesky_solve(right, p.tril(factor)),
    ),
    solver(
        "matrix_power",
        np.linalg.matrix_power,
        [sample("cubed", SQUARES, n=3), sample("inverted", SQUARES, n=-2)],
        paddle="linalg.matrix_power",
        domain=None,
    ),
    solver("qr", qr, [sample("tall", TALL)], paddle=framework_qr, torch=Aten("linalg_qr", framework_qr)),
    solver("svd", svd, [sample("tall", TALL)], paddle=framework_svd, torch=Aten("_linalg_svd", framework_svd)),
    solver("svdvals", lambda x: np.linalg.svd(x, compute_uv=False), [sample("tall", TALL)], paddle="linalg.svdvals"),
    solver(
        "eigh",
        eigh,
        [sample("matrix", POSITIVE_DEFINITE)],
        paddle=framework_eigh,
        torch=Aten("_linalg_eigh", framework_eigh),
    ),
    Op(
        "multi_dot",
        lambda *matrices: np.linalg.multi_dot(matrices),
        [sample("three", tensor(2, 4), tensor(4, 3), tensor(3, 5))],
        paddle=lambda p, *matrices: p.linalg.multi_dot(list(matrices)),
        grad=True,
        domain=Domain(special=False),
    ),
    Op("kron", np.kron, [sample("matrices", tensor(2, 3), tensor(3, 2))], dtypes=SUMMABLE, paddle="kron", grad=True),
    Op(
        "cross",
        lambda x, y, axis: np.cross(x, y, axis=axis),
        [sample("rows", tensor(4, 3), tensor(4, 3), axis=1), sample("columns", tensor(3, 2), tensor(3, 2), axis=0)],
        dtypes=SUMMABLE,
        paddle="cross",
        torch=Aten("linalg_cross", lambda t, x, y, axis: t.linalg.cross(x, y, dim=axis)),
        grad=True,
    ),
    Op(
        "baddbmm",
        addmm,
        [sample("batched", tensor(2, 3, 2), tensor(2, 3, 4), tensor(2, 4, 2), beta=0.75, alpha=-1.5)],
        paddle="baddbmm",
        grad=True,
        domain=ANY_SIZES,
    ),
    Op(
        "bilinear",
        lambda x, y, weight, bias: np.einsum("bi,oij,bj->bo", x, weight, y) + bias,
        [sample("matrix", tensor(2, 3), tensor(2, 4), tensor(5, 3, 4), tensor(1, 5))],
        paddle="nn.functional.bilinear",
        grad=True,
    ),
    Op(
        "einsum",
        lambda x, y, equation: np.einsum(equation, x, y),
        [sample("batched", tensor(2, 3, 4), tensor(5, 2, 4), equation="bik,jbk->jbi")],
        paddle=lambda p, x, y, equation: p.einsum(equation, x, y),
        grad=True,
        domain=ANY_SIZES,
    ),
]
