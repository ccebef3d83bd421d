"""Products of quantised matrices. Weights are (outputs, hidden), as in a linear layer."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opgate.catalog.domain import Domain
from opgate.catalog.entry import Input, Op, Sample, computed, sample, shape_of, tensor
from opgate.catalog.four_bit import INT4
from opgate.catalog.llm.quantising import check_granularity
from opgate.catalog.llm.shared import DTYPES, Output, buffer, check_choice, entry
from opgate.engine.tensors import Array
from opgate.model import DType, UsageError

Shape = tuple[int, ...]


def _shapes(multiple_of: int, group: int) -> Iterator[tuple[str, int, int, int]]:
    """Yield the name of each sample, with its tokens, outputs and hidden size."""
    for name, tokens, outputs, hidden in (
        ("matrices", 3, 48, 64),
        ("one_token", 1, 16, 128),
        ("below_a_tile", 62, 62, 126),
        ("beyond_a_tile", 66, 130, 258),
        ("width_769", 2, 16, 769),
        ("width_5125", 2, 16, 5125),
    ):
        step = int(np.lcm(multiple_of, group))
        yield name, tokens, -(-outputs // multiple_of) * multiple_of, max(-(-hidden // step), 2) * step


def _domain(multiple_of: int, group: int) -> Domain:
    def fits(case: Any) -> bool:
        outputs, hidden = shape_of(case.sample.inputs[1])
        return not (outputs % multiple_of or hidden % multiple_of or hidden % group)

    return Domain(shapes="sizes", special=False, where=fits)


def _drawn(shape: Callable[[Array, Array], Shape], low: float, high: float, dtype: DType | None = None) -> Input:
    """Describe an input whose shape follows from those of the two matrices."""
    return computed(lambda left, right, *_, random: random.uniform(low, high, shape(left, right)), dtype=dtype)


def _spread(scales: Array, matrix: Array, rows: int, columns: int) -> Array:
    """Return the scale of each element of a matrix. One scale serves so many rows and columns."""
    return np.repeat(np.repeat(scales, rows, 0), columns, 1)[: len(matrix), : matrix.shape[1]]


def _result(dtype: DType | None = None) -> list[Output]:
    return [Output(buffer(lambda left, right, *_: (len(left), len(right)), dtype))]


def scaled_matmul(
    *, per: str | int, out_dtype: DType = DType.BF16, bias: bool = False, multiple_of: int = 16, **keys: Any
) -> Op:
    """`kernel(a, b, a_scales, b_scales[, bias])` gives `(a * a_scales) @ (b * b_scales).T + bias` in `out_dtype`.

    `a` is (tokens, hidden) and `b` is (outputs, hidden), in the entry's dtype: e4m3fn, unless `dtypes` says int8 or
    e5m2. The scales are fp32. With `per="tensor"` each is (1,), and with `per="row"` they are (tokens, 1) and
    (outputs, 1). With `per=128`, `a` has one for 128 elements of a row, and `b` has one for a block of 128 by 128.
    `bias` is (outputs,). The outputs and the hidden size are a `multiple_of` that number.
    """
    check_granularity("per", per, "tensor", "row")
    check_choice("out_dtype", out_dtype, *DTYPES)
    out_dtype = DType(out_dtype)
    block = per if isinstance(per, int) else 1

    def scales_shape(matrix: Array, rows: int) -> Shape:
        if per == "tensor":
            return (1,)
        return (len(matrix), 1) if per == "row" else (-(-len(matrix) // rows), matrix.shape[1] // block)

    def reference(a: Array, b: Array, a_scales: Array, b_scales: Array, added: Any = 0) -> Array:
        if isinstance(per, int):
            a_scales, b_scales = _spread(a_scales, a, 1, block), _spread(b_scales, b, block, block)
        return np.asarray((a * a_scales) @ (b * b_scales).T + added)

    def product(name: str, a: Input, b: Input, scale: float) -> Sample:
        a_scales = _drawn(lambda a, _: scales_shape(a, 1), scale / 4, scale, DType.FP32)
        b_scales = _drawn(lambda _, b: scales_shape(b, block), scale / 4, scale, DType.FP32)
        added = [_drawn(lambda _, b: (len(b),), -2, 2, out_dtype)] if bias else []
        return sample(name, a, b, a_scales, b_scales, *added)

    def samples(dtype: DType) -> Iterator[Sample]:
        low, high = (-448, 448) if dtype.is_float else (-128, 127)
        for name, tokens, outputs, hidden in _shapes(multiple_of, block):
            a, b = (tensor(rows, hidden, low=low, high=high) for rows in (tokens, outputs))
            yield product(name, a, b, 1 / high) if name == "matrices" else product(name, a, b, 1 / high).edge()
            if name == "width_769":  # a sum that is kept in 16 bits overflows
                a, b = (tensor(rows, hidden, low=0.9 * high, high=high) for rows in (tokens, outputs))
                yield product("large_sums", a, b, 1 / high).edge()
            if name == "one_token" and dtype.is_float:
                tiny = 2.0**-6 if dtype is DType.FP8_E4M3 else 2.0**-14
                yield product("subnormal", tensor(2, hidden, low=-tiny, high=tiny), b, (tiny * high) ** -0.5).edge()

    return entry(
        keys,
        name="scaled_matmul",
        reference=reference,
        samples=samples,
        outputs=_result(out_dtype),
        dtypes=[DType.FP8_E4M3],
        out=lambda _: out_dtype,
        domain=_domain(multiple_of, block),
    )


def weight_only_matmul(
    *,
    bits: int,
    per: str | int,
    pack: Callable[[Array], ArrayLike] | None = None,
    packed_dtype: DType | None = None,
    table: ArrayLike = INT4,
    offsets: bool = False,
    scale_dtype: DType | None = None,
    multiple_of: int = 16,
    **keys: Any,
) -> Op:
    """`kernel(x, weights, scales[, offsets])` gives `x @ (values * scales + offsets).T`.

    `x` is (tokens, hidden), and the weights' codes are (outputs, hidden). With `bits=8` a code is an int8 and is its
    own value. With `bits=4` it is a uint8 below 16, and its value is in `table`: `INT4`, `NF4`, `FP4` or your own.
    `pack` is your packer. It takes the codes as an array, and gives the `weights`, which have `packed_dtype`.
    Without it the kernel gets the codes. With `per="row"` the scales and the offsets are (outputs,), and with the size
    of a group (outputs, hidden / size). They have the dtype of `x`, or `scale_dtype`.
    """
    check_choice("bits", bits, 4, 8)
    check_granularity("per", per, "row")
    values = np.asarray(table, np.float64)
    if values.shape != (16,):
        raise UsageError(f"`table` must hold the values of the 16 codes, and it has the shape {values.shape}")
    group = per if isinstance(per, int) else 1
    low, high, code_dtype = (-128, 127, DType.INT8) if bits == 8 else (0, 15, DType.UINT8)
    scale = 1 / (127 if bits == 8 else np.abs(values).max())

    def factors(outputs: int, low: float, high: float) -> Input:
        if per == "row":
            return tensor(outputs, low=low, high=high, dtype=scale_dtype, grad=False)
        return _drawn(lambda _, codes: (len(codes), codes.shape[1] // group), low, high, scale_dtype)

    def reference(x: Array, codes: Array, *others: Array) -> Array:
        given = others[len(packed) :]
        scales, *added = (each[:, None] if per == "row" else _spread(each, codes, 1, group) for each in given)
        weights = (codes if bits == 8 else values[codes]) * scales + sum(added)
        return np.asarray(x @ weights.T)

    packed = [computed(lambda _, codes, *__: pack(codes), dtype=packed_dtype or code_dtype)] if pack else []
    samples: list[Sample] = []
    for name, tokens, outputs, hidden in _shapes(multiple_of, group):
        codes = tensor(outputs, hidden, low=low, high=high, dtype=code_dtype, passed=pack is None)
        added = [factors(outputs, -0.5, 0.5)] if offsets else []
        product = sample(name, tensor(tokens, hidden), codes, *packed, factors(outputs, scale / 4, scale), *added)
        samples.append(product.edge().forward_only() if samples else product)
    return entry(
        keys,
        name="weight_only_matmul",
        reference=reference,
        samples=samples,
        outputs=_result(),
        slack=2,  # a kernel may round each weight to 16 bits, after its scale and again after its offset
        domain=_domain(multiple_of, group),
    )
