"""Domains, ranges of attributes, and the keys of entries, that op families share."""

from functools import partial

from opgate.catalog.domain import Domain, Shape
from opgate.catalog.entry import REALS, Op

FLAG = (False, True)
EXACT = Domain(accuracy="exact")
RELATIVE = Domain(accuracy="relative")
ANY_SIZES = Domain(shapes="sizes")
ANY_SHAPE = Domain(shapes="any")
moving = partial(Op, dtypes=REALS, grad=True, domain=EXACT)
"""Makes the entry of an op that only moves or selects elements, and so rounds nothing."""


def one_axis(shape: Shape) -> list[int]:
    """Return the first axis, one in the middle and the last, counted from either end."""
    rank = len(shape)
    return list(dict.fromkeys([0, rank // 2, -1, -rank])) if rank else []


def several_axes(shape: Shape) -> list[list[int]]:
    """Return lists of axes: apart, together, out of order, and all."""
    rank = len(shape)
    if rank < 3:
        return [[1, 0]] if rank == 2 else []
    lists = [[0, -1], [-2, -1], [1, 0], list(range(rank))]
    return [*lists, [1, 3], [0, 2, 4]] if rank > 4 else lists


def any_axes(shape: Shape) -> list[int | list[int] | None]:
    """Return single axes, lists of axes, and None for all."""
    return [*one_axis(shape), *several_axes(shape), None]


def permutations(shape: Shape) -> list[list[int]]:
    """Return the axes as they are, reversed, and rotated."""
    axes = list(range(len(shape)))
    return [axes, axes[::-1], axes[1:] + axes[:1]]
