"""Draws the inputs for which not any numbers will do: indices, labels, sorted sequences and regular matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from opgate.engine.tensors import Array, seeded
from opgate.model import DType
from opgate.model.trace import Argument, Call, Operand, Shape, marked


@dataclass(frozen=True)
class Wanted:
    """One tensor of a call, whose values are to be drawn from the call's shapes and settings alone."""

    call: Call
    number: int
    """Its position among the call's tensors."""
    random: np.random.RandomState

    @property
    def tensor(self) -> Operand:
        """Return what was recorded of the tensor."""
        return self.call.tensors[self.number]

    @property
    def shape(self) -> Shape:
        """Return the tensor's shape."""
        return self.tensor.shape

    def shape_of(self, argument: int) -> Shape:
        """Return the shape of another of the call's arguments. A single number has one axis."""
        [number] = marked(self.call.arguments[argument], "tensor")
        return self.call.tensors[number].shape or (1,)

    def setting(self, argument: int) -> Argument:
        """Return an argument that is no tensor."""
        return self.call.arguments[argument]

    def below(self, limit: int | Array) -> Array:
        """Return integers from 0 to just below a limit."""
        return np.asarray(self.random.uniform(size=self.shape) * limit).astype(np.int64)

    def distinct(self, limit: int) -> Array:
        """Return integers below a limit, of which none comes twice within `limit` places."""
        return np.resize(self.random.permutation(limit), self.shape)


def structured(call: Call, number: int, seed: int) -> Array | None:
    """Return the values of one of a call's tensors, or None if any values like the recorded ones will do."""
    tensor = call.tensors[number]
    if tensor.values is not None or not tensor.size:
        return None
    wanted = Wanted(call, number, seeded(seed))
    if tensor.trues is not None:
        return np.asarray(wanted.distinct(tensor.size) < tensor.trues)
    if has_structure(call, number) and tensor.dtype is not DType.BOOL:
        _, draw = DRAWS[call.framework][call.op]
        return draw(wanted)
    return None


def has_structure(call: Call, number: int) -> bool:
    """Return whether an op needs more of one of its tensors than numbers within a range."""
    position, _ = DRAWS[call.framework].get(call.op, (None, None))
    return position is not None and number in marked(call.arguments[position : position + 1], "tensor")


def _rows(wanted: Wanted, of: int) -> Array:
    return wanted.below(wanted.shape_of(of)[0])


def _labels(wanted: Wanted, scores: int, ignored: int, axis: int = 1) -> Array | None:
    """Return classes, and now and then the label that is to be ignored."""
    if wanted.tensor.dtype.is_float:
        return None  # soft labels
    shape = wanted.shape_of(scores)
    labels = wanted.below(shape[min(axis, len(shape) - 1)])
    labels.flat[2::7] = wanted.setting(ignored)
    return labels


def _distinct_along(wanted: Wanted, axis_argument: int) -> Array:
    """Return indices into the first argument that write no element twice. Which write would win is open."""
    axis = wanted.setting(axis_argument)
    limit = wanted.shape_of(0)[axis]
    if not wanted.shape:
        return wanted.below(limit)
    steps = np.indices(wanted.shape, sparse=True)[axis]
    starts = np.take(wanted.below(limit), [0], axis)
    return np.asarray(wanted.random.permutation(limit)[(starts + steps) % limit])


def _distinct_places(wanted: Wanted, sizes_argument: int | None = None) -> Array | None:
    """Return one of the index tensors of `index_put`, so that together they write no element twice."""
    shape = wanted.setting(sizes_argument) if sizes_argument else wanted.shape_of(0)
    limits = {}
    for axis, index in enumerate(wanted.setting(1)):
        for number in marked(index, "tensor"):
            if wanted.call.tensors[number].dtype in (DType.BOOL, DType.UINT8):
                return None
            limits[number] = shape[axis]
    together = [number for number in limits if wanted.call.tensors[number].shape == wanted.shape]
    sizes = [limits[number] for number in together]
    # One generator for all of the tensors, which are drawn one by one.
    places = np.random.default_rng(0).choice(math.prod(sizes), min(math.prod(sizes), wanted.tensor.size), False)
    return np.resize(np.unravel_index(places, sizes)[together.index(wanted.number)], wanted.shape)


def _coordinates(wanted: Wanted) -> Array:
    return wanted.below(np.array(wanted.shape_of(0)[: wanted.shape[-1]]))


def _in_windows(wanted: Wanted, axes: int, is_adaptive: bool = False) -> Array:
    """Return for each output of a pooling a place in its window. A card's gradient looks nowhere else."""
    sizes = wanted.shape_of(1)[-axes:]
    places = np.zeros(wanted.shape, np.int64)
    for axis, size in enumerate(sizes):
        outputs = np.indices(wanted.shape, sparse=True)[axis - axes]
        if is_adaptive:
            place = outputs * size // wanted.shape[axis - axes]
        else:
            settings = (wanted.setting(argument) or wanted.setting(2) for argument in (2, 3, 4, 5))
            kernel, stride, padding, dilation = (setting[axis % len(setting)] for setting in settings)
            place = outputs * stride - padding + dilation * wanted.below(kernel)
        places = places * size + np.clip(place, 0, size - 1)
    return places


def _in_planes(wanted: Wanted, axes: int) -> Array:
    return wanted.distinct(math.prod(wanted.call.results[0].shape[-axes:]))


def _segments(wanted: Wanted) -> Array:
    last = wanted.call.results[0].shape[0] - 1
    return np.linspace(last, 0, wanted.shape[0]).round().astype(np.int64)[::-1]


def _ascending(wanted: Wanted) -> Array:
    """Return rising values over the recorded range."""
    tensor = wanted.tensor
    low, high = (tensor.statistics.low, tensor.statistics.high) if tensor.statistics else (0, 9)
    values = np.broadcast_to(np.linspace(low, high, (tensor.shape or (1,))[-1]), tensor.shape or (1,))
    return (values if tensor.dtype.is_float else values.round()).reshape(tensor.shape)


def _regular(wanted: Wanted, is_symmetric: bool = False) -> Array | None:
    """Return matrices that are far from singular, as are their triangles. A symmetric one is positive definite."""
    if len(wanted.shape) < 2 or wanted.shape[-1] != wanted.shape[-2]:
        return None
    size = wanted.shape[-1]
    matrices = wanted.random.uniform(-1, 1, wanted.shape) / (4 * math.sqrt(size))
    if is_symmetric:
        matrices = (matrices + matrices.swapaxes(-1, -2)) / 2
    return np.asarray(matrices + np.diag(np.geomspace(0.7, 1 / 0.7, size)))  # their determinant stays near 1


Draws = dict[str, tuple[int, Callable[[Wanted], Array | None]]]
"""For each op, the position of an argument, and how its tensors are drawn."""

TORCH: Draws = {
    "embedding": (1, partial(_rows, of=0)),
    "embedding_dense_backward": (1, lambda wanted: wanted.below(wanted.setting(2))),
    **dict.fromkeys(["nll_loss_forward", "nll_loss2d_forward"], (1, partial(_labels, scores=0, ignored=4))),
    **dict.fromkeys(["nll_loss_backward", "nll_loss2d_backward"], (2, partial(_labels, scores=1, ignored=5))),
    "scatter": (2, partial(_distinct_along, axis_argument=1)),
    "index_copy": (2, lambda wanted: wanted.distinct(wanted.shape_of(0)[wanted.setting(1)])),
    "put": (1, lambda wanted: wanted.distinct(math.prod(wanted.shape_of(0)))),
    **dict.fromkeys(["index_put", "_index_put_impl"], (1, _distinct_places)),
    "max_pool2d_with_indices_backward": (7, partial(_in_windows, axes=2)),
    "max_pool3d_with_indices_backward": (7, partial(_in_windows, axes=3)),
    "adaptive_max_pool2d_backward": (2, partial(_in_windows, axes=2, is_adaptive=True)),
    "adaptive_max_pool3d_backward": (2, partial(_in_windows, axes=3, is_adaptive=True)),
    "max_unpool2d": (1, partial(_in_planes, axes=2)),
    "max_unpool3d": (1, partial(_in_planes, axes=3)),
    # The gradient grows with the exponential of the saved loss, unless that fits the other drawn inputs.
    "_ctc_loss_backward": (5, lambda wanted: wanted.random.uniform(0.5, 2, wanted.shape)),
    "searchsorted": (0, _ascending),
    **dict.fromkeys(["bucketize", "histogram", "_histogramdd_from_bin_tensors"], (1, _ascending)),
    **dict.fromkeys(["cholesky", "linalg_cholesky_ex", "_linalg_eigh"], (0, partial(_regular, is_symmetric=True))),
    **dict.fromkeys(["cholesky_inverse", "linalg_inv_ex", "_linalg_det", "_linalg_slogdet"], (0, _regular)),
    **dict.fromkeys(["_linalg_solve_ex", "linalg_solve_triangular", "linalg_lu_solve"], (0, _regular)),
    **dict.fromkeys(["cholesky_solve", "_cholesky_solve_helper", "triangular_solve"], (1, _regular)),
}
PADDLE: Draws = {
    "embedding": (0, partial(_rows, of=1)),
    "nll_loss": (1, partial(_labels, scores=0, ignored=3)),
    "cross_entropy_with_softmax": (1, lambda wanted: _labels(wanted, 0, 5, wanted.setting(6))),
    "scatter": (1, lambda wanted: wanted.distinct(wanted.shape_of(0)[0])),
    "put_along_axis": (1, partial(_distinct_along, axis_argument=3)),
    "index_put": (1, _distinct_places),
    "index_elementwise_put_with_tensor": (1, partial(_distinct_places, sizes_argument=5)),
    **dict.fromkeys(["gather_nd", "scatter_nd_add"], (1, _coordinates)),
    "unpool": (1, partial(_in_planes, axes=2)),
    "unpool3d": (1, partial(_in_planes, axes=3)),
    "segment_pool": (1, _segments),
    "searchsorted": (0, _ascending),
    **dict.fromkeys(["cholesky", "eigh", "eigvalsh"], (0, partial(_regular, is_symmetric=True))),
    **dict.fromkeys(["inverse", "solve", "triangular_solve", "matrix_power"], (0, _regular)),
    **dict.fromkeys(["determinant", "slogdet", "slogdet_v2"], (0, _regular)),
    **dict.fromkeys(["cholesky_solve", "lu_solve"], (1, _regular)),
}
DRAWS = {"torch": TORCH, "paddle": PADDLE}
