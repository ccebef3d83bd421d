"""Large values for the arguments of the main entries: beyond a kernel's fast path, its table or its 8-bit field."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import DType, Op, tensor
from opgate.catalog.derived import entry_of
from opgate.catalog.ops import foreach, fused_optimizer, interpolation, pooling, slicing, torch_images
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.with_other_factors import SHAPE, SPREAD
from opgate.catalog.varied import changed, forward_only, only_deep

FAR_APART = replace(SPREAD, values=np.asarray(SPREAD.values) * 64)
NEAR_ZERO = replace(SPREAD, values=np.asarray(SPREAD.values) / 256)
NEAR_ONE = tensor(*SHAPE, low=0.9, high=1.1)
BEYOND_FLOAT64 = 2**53 + 1


def main(name: str, *inputs: Any, **changes: dict[str, Any]) -> Op:
    """`name` is the family and the entry, as in `activation.elu`."""
    return changed(entry_of(*name.split(".")), *inputs, **changes)


def only_in(dtype: DType, entry: Op) -> Op:
    return replace(entry, dtypes=[dtype])


only_int64 = partial(only_in, DType.INT64)


def each_axis(value: int, rank: int) -> Iterator[tuple[int, list[int]]]:
    """Yield each axis, with a list that has the value there and 1 elsewhere."""
    for axis in range(rank):
        yield axis, [value if other == axis else 1 for other in range(rank)]


def far_convolutions(name: str, rank: int, far: int) -> Iterator[Op]:
    """Along each axis in turn, the stride, the dilation and the padding are all about `far`."""
    is_transposed = "transpose" in name
    channels = (2, 1) if name == "depthwise_conv2d" else (1, 1)
    for axis, steps in each_axis(far, rank):
        sizes = [2] * rank if is_transposed else [step + 1 for step in steps]
        padding = np.repeat(np.subtract(steps, 1) if is_transposed else steps, 2).tolist()
        attrs = {"stride": steps, "dilation": steps, "padding": padding, "groups": channels[0]}
        # Most gradients are 0 and add nothing to the tolerance, so the others' terms must not cancel.
        inputs = tensor(1, channels[0], *sizes, low=0.25), tensor(*channels, *[2] * rank, low=0.25)
        yield main(f"convolution.{name}", *inputs, **{f"steps_of_{far}_on_axis{axis}": attrs})


def far_pools(far: int) -> Iterator[Op]:
    """Along each axis in turn, the window and the stride are about `far`."""
    for entry in pooling.OPS:
        attrs = entry.samples_for(entry.dtypes[0])[0].attrs
        if attrs["adaptive"] or entry.old_ir or not entry.name.startswith(("pool", "max_pool")):
            continue
        for axis, steps in each_axis(far, len(attrs["kernel"])):
            # Few values, since bf16 cannot hold many that are distinct. Each window has one largest.
            values = np.resize([1, 2, 3], far + 2) / 4
            values[[far // 3, -2]] = 2, 3
            image = tensor(1, 1, *(step + 2 * (step > 1) for step in steps), values=values)
            window = {"kernel": steps, "stride": steps, "padding": [step // 2 for step in steps]}
            yield changed(entry, image, **{f"{attrs['kind']}_window_of_{far}_on_axis{axis}": window})


def far_resizes() -> Iterator[Op]:
    for entry in interpolation.OPS:
        rank = len(entry.samples_for(entry.dtypes[0])[0].attrs["size"])
        if entry.torch:
            image = tensor(1, 1, *[2] * rank)
            yield changed(entry, image, **{f"scale_in_{rank}d": {"scale": 2.0}})
            enlarged = changed(entry, image, **{f"large_scale_in_{rank}d": {"scale": 16.0}})
            shrunk = changed(
                entry, tensor(1, 1, *[2] * (rank - 1), 32), **{f"far_fewer_in_{rank}d": {"size": [2] * rank}}
            )
            yield from only_deep(forward_only(enlarged), shrunk)


def far_pads() -> Iterator[Op]:
    for entry in torch_images.OPS:
        if "_pad" in entry.name:
            rank = int(entry.name[-2])
            yield changed(entry, tensor(1, 1, *(2, 20)[-rank:]), wide_padding={"widths": [17, 19, 1, 0][: 2 * rank]})
    for entry in slicing.OPS:
        if entry.name == "pad3d":
            mode = entry.samples_for(DType.FP32)[0].attrs["mode"]
            widths = {"widths": [17, 19, 0, 0, 0, 0], "value": -512.0}
            yield changed(entry, tensor(1, 1, 1, 1, 20), **{f"wide_{mode}_padding": widths})


def large_numbers_for_lists() -> Iterator[Op]:
    for entry in foreach.OPS:
        first = entry.samples_for(DType.FP32)[0]
        changes: dict[str, Any] = {
            key: np.multiply(first.attrs[key], -64).tolist() for key in ("numbers", "alpha") if key in first.attrs
        }
        if changes and not first.is_edge and entry.name != "_foreach_pow":
            yield changed(entry, **{f"large_{first.name}": changes})


def other_rates() -> Iterator[Op]:
    rates = {"lr": 4.0, "beta1": 0.25, "beta2": 0.5, "eps": 2.0, "lr_decay": 8.0, "weight_decay": 3.0, "momentum": 2.0}
    for entry in fused_optimizer.OPS:
        first = entry.samples_for(DType.FP32)[0]
        if "lr" in first.attrs:
            yield changed(
                entry, **{f"large_rates_{first.name}": {key: rates[key] for key in rates if key in first.attrs}}
            )


CONVOLUTIONS = {"conv2d": 2, "depthwise_conv2d": 2, "conv2d_transpose": 2, "conv3d": 3, "conv3d_transpose": 3}
UNPADDED = {"padding": [0] * 4}

OPS = [
    main("activation.elu", SPREAD, large_alpha={"alpha": 64.0}),
    main("activation.celu", SPREAD, large_alpha={"alpha": 64.0}),
    main("activation.selu", SPREAD, large_factors={"scale": 32.0, "alpha": 16.0}),
    main("activation.softplus", NEAR_ZERO, large_beta={"beta": 128.0}),
    main("activation.softplus", FAR_APART, small_beta={"beta": 2.0**-7, "threshold": 64.0}),
    main("activation.hardtanh", FAR_APART, far_bounds={"min": -512.0, "max": 384.0}),
    main("activation.softshrink", FAR_APART, large_threshold={"threshold": 384.0}),
    main("activation.hard_shrink", FAR_APART, large_threshold={"threshold": 384.0}),
    main("activation.hardsigmoid", SPREAD, shallow_slope={"slope": 0.0625, "offset": 0.25}),
    main("special_functions.thresholded_relu", FAR_APART, large_threshold={"threshold": 384.0, "value": 0.0}),
    main("special_functions.stanh", NEAR_ZERO, large_factors={"scale_a": 16.0, "scale_b": 64.0}),
    main("unary.pow", NEAR_ONE, large_exponent={"y": 33.0}),
    main("unary.scale", SPREAD, large_factors={"scale": 1024.0, "bias": -512.0}),
    main("unary.clip", FAR_APART, far_bounds={"min": -512.0, "max": 384.0}),
    main("normalisation.cross_entropy_with_softmax", tensor(3, 4), at([[1], [255], [3]]), ignored_255={"ignore": 255}),
    main("statistics.p_norm", tensor(3, 6, low=0.5), first_order={"order": 1.0}),
    only_in(DType.FP32, main("statistics.p_norm", tensor(3, 6, low=0.5), high_order={"order": 8.0})),
    main("indexing.roll", far_shift={"shifts": [2**16 + 2]}),
    main("slicing.pad", tensor(2, 3), wide_padding={"widths": [17, 0, 1, 33], "value": -512.0}),
    main("sampling.dropout", high_rate={"rate": 0.9375}),
    forward_only(main("group_norms.group_norm", tensor(1, 66, 2, 2), tensor(66), tensor(66), groups33={"groups": 33})),
    forward_only(main("convolution.conv2d", tensor(1, 1, 12, 13), tensor(1, 1, 11, 12), large_filter=UNPADDED)),
    *(op for name in CONVOLUTIONS if CONVOLUTIONS[name] == 2 for op in far_convolutions(name, 2, 9)),
    *far_pools(17),
    *far_resizes(),
    *far_pads(),
    *other_rates(),
    only_int64(main("unary.clip", tensor(values=[3, 2**62]), huge_bounds={"min": 2**40 + 1, "max": BEYOND_FLOAT64})),
    only_int64(main("torch_indexing.index_fill__int_Scalar", huge_value={"value": BEYOND_FLOAT64})),
    only_int64(main("with_other_overloads.masked_fill__Scalar", huge_value={"value": BEYOND_FLOAT64})),
    only_int64(main("with_other_overloads.scatter_value", huge_value={"value": BEYOND_FLOAT64})),
    *only_deep(
        *(op for name, rank in CONVOLUTIONS.items() for op in far_convolutions(name, rank, 257 if rank == 2 else 9)),
        *far_pools(257),
        *large_numbers_for_lists(),
        main("convolution.conv2d", tensor(1, 1, 1, 35), tensor(1, 1, 1, 33), wide_filter=UNPADDED),
        main("convolution.conv2d", tensor(1, 66, 1, 1), tensor(33, 2, 1, 1), groups33={"groups": 33, **UNPADDED}),
        main("convolution.conv2d_transpose", large_output_padding={"stride": [9, 9], "extra": 8}),
        main("windows.unfold", tensor(1, 1, 10, 10), far_steps={"stride": 9, "padding": 9, "dilation": 9}),
        main("windows.fold", tensor(1, 9, 4), far_steps={"size": [4, 5], "kernel": 3, "stride": 9, "padding": 4}),
        main("windows.tensor_unfold", tensor(1, 70), far_steps={"size": 33, "step": 17}),
        main("windows.pixel_shuffle", tensor(1, 81, 1, 2), factor9={"factor": 9}),
        main("windows.pixel_unshuffle", tensor(1, 1, 9, 18), factor9={"factor": 9}),
        main("windows.channel_shuffle", tensor(1, 66, 1, 1), factor33={"factor": 33}),
        main("windows.maxout", tensor(1, 18, 1, 2, distinct=True), groups9={"groups": 9}),
        main("windows.temporal_shift", two_frames={"frames": 2}),
        main("indexing.repeat_interleave", tensor(2, 2), many_repeats={"repeats": 257}),
        main("joining.tile", tensor(1, 2), many_times={"times": [2, 257]}),
        main("diagonals.diagonal", tensor(2, 70), far_offset={"offset": 67}),
        main("diagonals.crop", other_window={"shape": [3, 1], "offsets": [0, 4]}),
        main("statistics.renorm", other_norm={"order": 1.0, "axis": 1, "limit": 3.75}),
        main("torch_indexing.renorm", other_norm={"order": 1.0, "limit": 8.25}),
        main("torch_indexing.embedding_renorm", other_norm={"order": 1.0, "limit": 6.0}),
        main("torch_reductions._cdist_forward", NEAR_ONE, tensor(3, 19, low=0, high=1), high_order={"p": 9.0}),
        main("torch_reductions._pdist_forward", tensor(4, 5, low=-1, high=1), high_order={"p": 9.0}),
        only_in(DType.FP32, main("torch_reductions.histc", many_bins={"bins": 257, "low": -2, "high": 9})),
        main("torch_elementwise.clamp_min_default", FAR_APART, far_bound={"other": -512.0}),
        main("torch_elementwise.clamp_max_default", FAR_APART, far_bound={"other": 384.0}),
        main("torch_elementwise.nan_to_num", large_values={"nan": -512.0, "posinf": 1024.0, "neginf": 256.0}),
        main("torch_special.polygamma", high_order={"n": 5}),
        only_in(DType.FP32, main("torch_special.polygamma", first_order={"n": 1})),
        main("torch_images.native_channel_shuffle", three_groups={"groups": 3}),
        main("torch_images.fractional_max_pool2d", other_window={"kernel": [3, 1], "size": [2, 3]}),
        main("torch_images.fractional_max_pool3d", other_window={"kernel": [3, 1, 1], "size": [2, 3, 2]}),
        main("torch_images.max_unpool2d", other_size={"size": [3, 6]}),
        main(
            "torch_layers.fake_quantize_per_tensor_affine_cachemask",
            bytes={"scale": 2.0**-7, "zero": 100, "low": 0, "high": 255},
        ),
        main("with_other_overloads.round_decimals", tensor(values=[0.0078125, -0.0234375]), digits3={"decimals": 3}),
        main("with_other_overloads.pow_Scalar", large_base={"base": 33}),
        main("with_other_overloads.mul_Scalar", NEAR_ZERO, number_beyond_fp16={"other": 2.0**17}),
        main("with_other_overloads.div_Scalar", FAR_APART, number_beyond_fp16={"other": 2.0**17}),
        main("with_other_overloads.remainder_Scalar_Tensor", negative_number={"dividend": -100}),
    ),
]
