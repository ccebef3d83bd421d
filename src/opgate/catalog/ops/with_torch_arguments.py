"""Other values for the arguments in torch's schemas, and ties. A `shared` entry also runs on Paddle."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, Array, Aten, DType, Op, tensor
from opgate.catalog.aten import giving
from opgate.catalog.derived import entry_of
from opgate.catalog.ops import convolution, torch_indexing, torch_layers
from opgate.catalog.ops.activation import elu, gelu, leaky_relu
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.linear_algebra import POSITIVE_DEFINITE, TALL, TRIANGLE, cholesky_solve
from opgate.catalog.ops.losses import TARGET, huber
from opgate.catalog.ops.scatter import put_along_axis, written
from opgate.catalog.ops.sorting import REPEATING, with_indices
from opgate.catalog.ops.torch_linear_algebra import PACKED, REFLECTORS, lu_unpack, parts, reflections
from opgate.catalog.ops.with_other_layer_options import HEADS, PREDICTIONS, attention, torch_attention
from opgate.catalog.ops.with_other_orders import PUT, ROWS, SOUGHT, STEPS, TIED
from opgate.catalog.varied import by_schema, changed, forward_only, only_deep, settings, varied
from opgate.engine.traits import Traits

HALVES = (DType.FP16, DType.BF16)
WIDE = (DType.FP64, DType.FP32)
BAGS = tensor(5, 4, low=0.5), at([4, 0, 4, 2, 1, 0]), at([0, 3, 6])
LONG_ROW = tensor(1, 300, values=np.arange(300) * 7 % 250 - 125)
"""Exact in each float."""


def one(
    kernel: str,
    label: str,
    reference: Callable[..., Any],
    call: Callable[..., Any],
    *inputs: Any,
    entry: str = "",
    grad: str | None = None,
    **options: Any,
) -> Op:
    """An entry with one sample, whose binding holds the arguments. `entry` is the main entry's name."""
    samples = settings(*inputs, **{label: {}})
    return varied(entry or kernel, reference, samples, torch=Aten(kernel, call, grad), grad=bool(grad), **options)


def shared(
    kernel: str, label: str, reference: Callable[..., Any], call: Callable[..., Any], *inputs: Any, **options: Any
) -> Op:
    """Both frameworks take these arguments."""
    return one(kernel, label, reference, call, *inputs, paddle=call, **options)


solver = partial(one, dtypes=WIDE, slack=4)  # as in the main entries
index = partial(one, dtypes=NUMBERS, out=giving(DType.INT32))


def in_place(kernel: str, reference: Callable[..., Any]) -> Op:
    """The gradient's kernel then gets the result, and not the input."""
    x = tensor(values=[-1.5, -0.625, -0.125, 0.375, 2])
    return by_schema(
        kernel,
        lambda x, factor: reference(x, factor),
        settings(x, saved_result={"factor": 0.25}, saved_result_and_large_factor={"factor": 16.0}),
        lambda t, x, factor: getattr(t.nn.functional, f"{kernel}_")(x.clone(), factor),
        grad=f"{kernel}_backward",
        pointwise=True,
    )


def tied_windows(rank: int) -> list[Op]:
    """All elements of a window are equal. Only one of them gets the gradient, and the index is the first one's."""
    kernel = f"max_pool{rank}d_with_indices"
    pool = f"max_pool{rank}d"

    def call(module: Any, x: Any) -> Any:
        return getattr(module.nn.functional, pool)(module.stack([x, x], -1), [1] * (rank - 1) + [2])[..., 0]

    image = tensor(*(1, 2, 3, 2)[: rank + 1])
    ties = tensor(1, 1, *[2] * rank, values=np.resize([1, 3, 3, 2], 2**rank))
    return [
        shared(kernel, "tied_windows", np.copy, call, image, entry=f"pool{rank}d", grad=f"{kernel}_backward"),
        changed(entry_of("pooling", kernel), ties, ties={"kernel": [2] * rank, "padding": [0] * rank}),
    ]


def own_generator(kernel: str, method: str, *arguments: Any) -> Op:
    """Two generators with one seed give the same numbers."""

    def call(t: Any, x: Any) -> Any:
        generators = [t.Generator(x.device).manual_seed(7) for _ in range(2)]
        first, second = (getattr(x.clone(), method)(*arguments, generator=generator) for generator in generators)
        return (first.cpu() == second.cpu()).all()

    weights = tensor(64, low=0.25, high=0.75)
    return one(kernel, f"generator_of_{method}", lambda _: True, call, weights, traits=Traits(indirect=True))


def unbiased_convolution(name: str, rank: int, *keys: str) -> Op:
    """One of the kernels behind `convolution`. `keys` are the arguments that it takes after its padding."""
    is_transposed = "extra" in keys
    given = {"stride": [3, 2, 2][:rank], "dilation": [2 if "dilation" in keys else 1] * rank, "extra": [1] * rank}
    plain = partial(convolution.conv_transpose, extra=1) if is_transposed else convolution.conv
    reference = partial(
        plain, stride=given["stride"], padding=[1] * 2 * rank, dilation=given["dilation"], groups=1, last=False
    )

    def call(t: Any, x: Any, weight: Any) -> Any:
        return getattr(t.ops.aten, name)(
            x, weight, [2] * rank, None, given["stride"], [1] * rank, *map(given.get, keys)
        )

    grad = "_slow_conv2d_backward" if name == "_slow_conv2d_forward" else None
    return one(
        name, "no_bias", reference, call, tensor(1, 2, *[3] * rank), tensor(2, 2, *[2] * rank), grad=grad, slack=2
    )


def robust_loss(kernel: str, label: str, reference: Callable[..., Any], width: float, x: Any) -> Op:
    return one(
        kernel,
        label,
        reference,
        lambda t, x, target: getattr(t.ops.aten, kernel)(x, target, 0, width),
        x,
        TARGET,
        grad=f"{kernel}_backward",
        pointwise=True,
    )


def weighted_bags(table: Array, ids: Array, offsets: Array, weights: Array) -> Array:
    return torch_indexing.embedding_bag(table, ids, offsets[:-1], weights, how="sum", padding=4)


def bag_options(kernel: str, grad: str | None = None) -> Op:
    def call(t: Any, table: Any, ids: Any, offsets: Any, weights: Any) -> Any:
        return getattr(t, kernel)(table, ids, offsets, False, 0, False, weights, True, 4)[0]

    return one(kernel, "weights_and_padding", weighted_bags, call, *BAGS, tensor(6, low=0.5, grad=False), grad=grad)


FAR_PREDICTIONS = tensor(3, 8, values=np.arange(24) * 8 - 92)
ON_THE_BOUNDS = tensor(values=[2, -2, 3, 1])

OPS = [
    in_place("elu", elu),
    in_place("leaky_relu", leaky_relu),
    *tied_windows(2),
    *tied_windows(3),
    *(forward_only(changed(entry_of("statistics", name), TIED, ties={})) for name in ("cummax", "cummin")),
    one(
        "hardshrink", "ties", lambda x: x * (x > 2), lambda t, x: t.hardshrink(x, 2), ON_THE_BOUNDS, entry="hard_shrink"
    ),
    forward_only(changed(entry_of("special_functions", "thresholded_relu"), ON_THE_BOUNDS, ties={"threshold": 2.0})),
    shared("topk", "large_k", lambda x: np.sort(x)[:, :-258:-1], lambda module, x: module.topk(x, 257)[0], LONG_ROW),
    shared("kthvalue", "large_k", lambda x: np.sort(x)[:, 256], lambda module, x: module.kthvalue(x, 257)[0], LONG_ROW),
    one(
        "topk",
        "unsorted_ties",
        lambda x: np.flatnonzero(x > 1),
        lambda t, x: t.topk(x, 6, sorted=False)[1].cpu().sort()[0],
        tensor(values=[3, 7, 1, 7, 3, 7, 0, 3]),
    ),
    robust_loss("huber_loss", "huge_delta", partial(huber, delta=64), 64.0, FAR_PREDICTIONS),
    robust_loss("smooth_l1_loss", "huge_beta", lambda x, target: huber(x, target, 64) / 64, 64.0, FAR_PREDICTIONS),
    robust_loss("smooth_l1_loss", "zero_beta", lambda x, target: np.abs(x - target), 0.0, PREDICTIONS),
    one(
        "nll_loss_forward",
        "ignored_255",
        lambda x, _: -(x[0, 2] + x[2, 3]) / 2,
        lambda t, x, label: t.nn.functional.nll_loss(x, label, ignore_index=255),
        tensor(3, 4, high=-1),
        at([2, 255, 3]),
        entry="nll_loss",
        grad="nll_loss_backward",
    ),
    one(
        "_fused_rms_norm",
        "large_eps",
        lambda x: x / np.sqrt((x * x).mean((1, 2), keepdims=True) + 4),
        lambda t, x: t.ops.aten._fused_rms_norm(x, x.shape[1:], None, 4.0)[0],
        tensor(2, 3, 8),
        grad="_fused_rms_norm_backward",
    ),
    one(
        "_native_batch_norm_legit",
        "frozen_statistics",
        lambda x, mean, variance: (x - mean) / np.sqrt(variance + 4),
        lambda t, x, *running: t.ops.aten._native_batch_norm_legit(x, None, None, *running, False, 0.5, 4.0)[0],
        tensor(4, 3),
        tensor(3),
        tensor(3, low=0.25),
    ),
    one(
        "embedding",
        "padding_and_frequencies",
        lambda ids, table: table[ids],
        lambda t, ids, table: t.embedding(table, ids, 1, True),
        at([3, 1, 3]),
        tensor(4, 3),
    ),
    bag_options("_embedding_bag", "_embedding_bag_backward"),
    bag_options("_embedding_bag_forward_only"),
    one(
        "_scaled_dot_product_flash_attention_for_cpu",
        "large_scale",
        partial(attention, scale=4.0),
        partial(torch_attention, scale=4.0),
        *[tensor(1, 1, 3, 64, low=-0.25, high=0.25)] * 2,
        HEADS[2],
        entry="flash_attn",
        grad="_scaled_dot_product_flash_attention_for_cpu_backward",
        slack=3,  # as in the main entry
    ),
    one(
        "_addmm_activation",
        "gelu",
        lambda addend, x, y: gelu(addend + x @ y, False),
        lambda t, *inputs: t._addmm_activation(*inputs, use_gelu=True),
        tensor(5),
        tensor(3, 2),
        tensor(2, 5),
        dtypes=HALVES,  # a card approximates it, which fp32 would show
    ),
    one(
        "linalg_vector_norm",
        "order_zero",
        lambda x: (x != 1).sum(1) * 1.0,
        lambda t, x: t.linalg.vector_norm(x - 1, 0, 1),
        TIED,
        entry="p_norm",
    ),
    *(
        changed(entry_of("torch_reductions", name), large_correction={"ddof": 3, "keepdim": True})
        for name in ("var_mean", "std_mean")
    ),
    *(
        one(
            name,
            "kept_axes",
            lambda x, name=name: getattr(x, name)((0, 2), keepdims=True),
            lambda t, x, name=name: getattr(t, name)(x, [0, 2], True),
            tensor(1, 3, 2, values=[0, 0, 0, 1, 1, 1]),
        )
        for name in ("all", "any")
    ),
    one(
        "sort",
        "stable_first_axis",
        lambda x: (np.sort(x, 0), np.argsort(x, 0, kind="stable")),
        lambda t, x: t.sort(x, dim=0, stable=True),
        tensor(21, 2, values=TIED.values),
        entry="argsort",
        out=with_indices,
    ),
    one(
        "scatter",
        "product",
        partial(put_along_axis, axis=0, reduce="mul"),
        lambda t, x, places, values: t.scatter(x, 0, places, values, reduce="multiply"),
        tensor(3, 3),
        *PUT[1:],
        entry="scatter_reduce",
    ),
    one(
        "scatter_reduce",
        "first_axis",
        partial(put_along_axis, axis=0, reduce="amin"),
        lambda t, x, places, values: t.scatter_reduce(x, 0, places, values, "amin"),
        tensor(3, 3, low=3, high=9),
        *PUT[1:],
        entry="put_along_axis",
    ),
    one(
        "index_reduce",
        "mean_of_new",
        lambda x, _, values: np.stack([values[:, 1], x[:, 1], (values[:, 0] + values[:, 2]) / 2], 1),
        lambda t, x, places, values: t.index_reduce(x, 1, places, values, "mean", include_self=False),
        tensor(2, 3),
        at([2, 0, 2]),
        tensor(2, 3, low=1),
    ),
    one(
        "index_fill",
        "tensor_on_first_axis",
        written,
        lambda t, x, places, value: t.index_fill(x, 0, places, value),
        tensor(3, 4),
        at([2, 0]),
        tensor(values=5),
    ),
    index(
        "searchsorted",
        "sorter",
        lambda steps, values, order: np.searchsorted(steps, values, "right", order),
        lambda t, steps, values, order: t.searchsorted(steps, values, side="right", sorter=order, out_int32=True),
        tensor(values=[5, 3, 9, 1, 3]),
        SOUGHT,
        at([3, 1, 4, 0, 2]),
    ),
    index(
        "bucketize",
        "int32_output",
        lambda x, steps: np.searchsorted(steps, x),
        lambda t, x, steps: t.bucketize(x, steps, out_int32=True),
        SOUGHT,
        STEPS,
    ),
    one(
        "native_dropout", "evaluation", np.copy, lambda t, x: t.native_dropout(x, 0.5, False)[0], ROWS, entry="dropout"
    ),
    changed(entry_of("sampling", "dropout_grad"), high_rate={"dropout_prob": 0.9375}),
    *only_deep(
        *(
            own_generator(method[:-1], method)
            for method in ("uniform_", "normal_", "exponential_", "cauchy_", "log_normal_")
        ),
        own_generator("bernoulli", "bernoulli"),
        own_generator("bernoulli", "bernoulli_", 0.5),
        own_generator("geometric", "geometric_", 0.25),
        own_generator("random", "random_", 3, 99),
        own_generator("multinomial", "multinomial", 32),
        unbiased_convolution("_slow_conv2d_forward", 2),
        unbiased_convolution("slow_conv3d_forward", 3),
        *(unbiased_convolution(f"slow_conv_dilated{rank}d", rank, "dilation") for rank in (2, 3)),
        *(unbiased_convolution(f"slow_conv_transpose{rank}d", rank, "extra", "dilation") for rank in (2, 3)),
        *(
            one(
                f"_upsample_nearest_exact{rank}d",
                "scale",
                lambda x: x[(..., *np.ix_(*[[0, 0, 1, 1, 2]] * (x.ndim - 2)))],
                lambda t, x, rank=rank: getattr(t.ops.aten, f"_upsample_nearest_exact{rank}d")(
                    x, [5] * rank, *[1.96875] * rank
                ),
                tensor(1, 1, *[3] * rank),
                grad=f"_upsample_nearest_exact{rank}d_backward",
            )
            for rank in (1, 2, 3)
        ),
        one(
            "_ctc_loss",
            "last_blank",
            lambda x, targets: torch_layers.ctc(x[..., ::-1], 2 - targets),
            lambda t, x, targets: t._ctc_loss(x.log_softmax(2), targets, *torch_layers.CTC_LENGTHS, 2, True)[0],
            tensor(4, 2, 3),
            at([[0, 0], [1, 0]]),
            grad="_ctc_loss_backward",
        ),
        one(
            "col2im",
            "dilation",
            lambda x: written(np.zeros((1, 1, 3, 4)), (0, 0, [0, 0, 2, 2], [0, 3, 0, 3]), x.ravel()),
            lambda t, x: t.nn.functional.fold(x, [3, 4], 2, [2, 3]),
            tensor(1, 4, 1),
            entry="fold",
        ),
        shared(
            "diagonal",
            "other_axes",
            lambda x: np.diagonal(x, -1, 2, 0),
            lambda module, x: module.diagonal(x, -1, 2, 0),
            tensor(3, 2, 4),
            grad="diagonal_backward",
        ),
        one(
            "mode",
            "first_axis",
            lambda x: np.median(x, 0),
            lambda t, x: t.mode(x, 0)[0],
            tensor(values=[[3, 1], [3, 7], [5, 7]]),
        ),
        one(
            "unique_dim",
            "last_axis",
            lambda x: np.unique(x, axis=1),
            lambda t, x: t.unique(x, dim=1),
            tensor(values=[[3, 1, 3], [2, 5, 2]]),
        ),
        one(
            "_unique2",
            "only_values",
            np.unique,
            lambda t, x: t.unique(x, sorted=False).cpu().sort()[0],
            *REPEATING.inputs,
        ),
        one(
            "isin",
            "unique_elements",
            np.isin,
            lambda t, x, y: t.isin(x, y, assume_unique=True),
            SOUGHT,
            tensor(40, values=np.arange(40) * 3),
        ),
        one(
            "isin",
            "inverted_number",
            lambda x: x != 6,
            lambda t, x: t.isin(x, 6, invert=True),
            SOUGHT,
            form="isin.Tensor_Scalar",
        ),
        index(
            "searchsorted",
            "number_on_the_right",
            lambda _: np.int64(3),
            lambda t, steps: t.searchsorted(steps, 3, right=True, out_int32=True),
            STEPS,
            form="searchsorted.Scalar",
        ),
        index(
            "bucketize",
            "number_on_the_right",
            lambda _: np.int64(3),
            lambda t, steps: t.bucketize(3, steps, right=True, out_int32=True),
            STEPS,
            form="bucketize.Scalar",
        ),
        one(
            "segment_reduce",
            "offsets_and_initial",
            lambda x, _: np.stack([x[:, :2].sum(1), x[:, 2:].sum(1)], 1) + 8,
            lambda t, x, offsets: t.segment_reduce(x, "sum", offsets=offsets, axis=1, initial=8),
            ROWS,
            at([[0, 2, 5]] * 3),
            grad="_segment_reduce_backward",
        ),
        one(
            "_fft_r2c",
            "both_sides",
            lambda x: parts(np.fft.fft(x) / 5),
            lambda t, x: t.view_as_real(t._fft_r2c(x, [1], 2, False)),
            ROWS,
            dtypes=WIDE,
        ),
        solver(
            "linalg_cholesky_ex",
            "upper",
            lambda x: np.linalg.cholesky(x).T,
            lambda t, x: t.linalg.cholesky_ex(x, upper=True, check_errors=True)[0],
            POSITIVE_DEFINITE,
            entry="cholesky",
        ),
        solver(
            "cholesky_inverse",
            "upper",
            lambda x: cholesky_solve(x, np.eye(3)),
            lambda t, x: t.cholesky_inverse(x.T, True),
            TRIANGLE,
        ),
        solver(
            "_linalg_eigh",
            "upper_values",
            lambda x: np.linalg.eigvalsh(x, "U"),
            lambda t, x: t.linalg.eigvalsh(x, "U"),
            tensor(3, 3),
            entry="eigh",
        ),
        solver(
            "_linalg_svd",
            "only_values",
            lambda x: np.linalg.svd(x)[1],
            lambda t, x: t.linalg.svdvals(x),
            TALL,
            entry="svd",
        ),
        solver(
            "linalg_qr",
            "complete_factors",
            lambda x: np.abs(np.linalg.qr(x, "complete")[0]),
            lambda t, x: t.linalg.qr(x, "complete")[0].abs(),
            TALL,
            entry="qr",
        ),
        solver(
            "_linalg_solve_ex",
            "right_side",
            lambda x, y: y @ np.linalg.inv(x),
            lambda t, x, y: t.linalg.solve(x, y, left=False),
            TRIANGLE,
            tensor(2, 3),
            entry="solve",
        ),
        solver(
            "linalg_lu_solve",
            "adjoint_on_the_right",
            lambda packed, pivots, y: y @ np.linalg.inv(np.linalg.multi_dot(lu_unpack(packed, pivots)).T),
            lambda t, *inputs: t.linalg.lu_solve(*inputs, left=False, adjoint=True),
            *PACKED.inputs,
            tensor(2, 3),
        ),
        solver(
            "ormqr",
            "transposed_on_the_right",
            lambda packed, factors, x: x @ reflections(packed, factors).T,
            lambda t, *inputs: t.ormqr(*inputs, False, True),
            *REFLECTORS.inputs,
            tensor(2, 4),
        ),
    ),
]
