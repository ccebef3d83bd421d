"""The attention, batch norm and dropout kernels that torch picks on a card, and never on the CPU.

The attention samples have heads of 64 features, and no dropout. No entry here has run on a card. The tests register a
stand-in for each kernel on the CPU under the real schema, once right and once with a planted fault.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from opgate.catalog import FLOATS, Array, Aten, Domain, DType, Op, Sample, sample, tensor
from opgate.catalog.llm.attention import attend
from opgate.catalog.ops import normalisation as norms
from opgate.catalog.ops.attention import attending
from opgate.catalog.ops.optimizer import state_dtype
from opgate.catalog.ops.sampling import MANY, UPSCALE, is_dropout, masked, share

SDP = "_scaled_dot_product_"
HALVES = (DType.FP16, DType.BF16)


def attention(q: Array, k: Array, v: Array, bias: Any = 0, causal: bool = False, scale: float | None = None) -> Array:
    """Tensors have the shape (batch, positions, heads, features), and the bias (batch, heads, queries, keys)."""
    return attend(q, k, v, bias=bias, causal=causal, scale=scale)


def call_attention(kernel: str, middle: Callable[..., Sequence[Any]], t: Any, *inputs: Any, **attrs: Any) -> Any:
    """`middle` gives the arguments that follow the queries, keys and values."""
    q, k, v, *bias = inputs
    arguments = middle(bias[0] if bias else None, attrs.get("causal", False), q.shape[1], k.shape[1])
    function = partial(getattr(t.ops.aten, kernel), scale=attrs.get("scale"))
    if not kernel.startswith(SDP):
        return function(q, k, v, *arguments)[0]
    return function(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), *arguments)[0].transpose(1, 2)


# Kernels align a causal mask in different ways where there are more keys than queries, so no sample asks for that.
ATTENTION_SAMPLES = [
    attending("full", (1, 3, 2), (1, 3, 2)),
    attending("causal", (2, 3, 1), (2, 3, 1), causal=True),
    attending("scaled", (1, 2, 1), (1, 5, 1), scale=0.0625).edge(),
    attending("beyond_a_tile", (1, 131, 2), (1, 131, 2), causal=True).edge().forward_only(),
]
BIASED = attending("biased", (1, 2, 2), (1, 16, 2)).given(tensor(1, 2, 2, 16)).edge()
"""The rows of a bias must be aligned to 16 elements."""


def attention_op(kernel: str, middle: Callable[..., Sequence[Any]], dtypes: Sequence[DType], *more: Sample) -> Op:
    grad = f"{kernel.removesuffix('_forward')}_backward"
    return Op(
        kernel,
        attention,
        [*ATTENTION_SAMPLES, *more],
        dtypes=dtypes,
        torch=Aten(
            kernel, partial(call_attention, kernel, middle), grad=grad, since="2.5" if "cudnn" in kernel else "2.4"
        ),
        grad=True,
        slack=3,  # as for `flash_attn`
        domain=Domain(values=[(-4, 4)] * 3, special=False),
    )


def batch_norm_ops(kernel: str, dtypes: Sequence[DType], *more_layouts: str) -> Iterator[Op]:
    """These libraries need a scale and a bias, and a dense input. Only training has a gradient kernel."""

    def call(t: Any, x: Any, *inputs: Any, training: bool = False, layout: str = "NCHW") -> Any:
        mean, variance, scale, bias = inputs
        channel = 1 if layout == "NCHW" else -1
        settings = training, 1 - norms.MOMENTUM, norms.EPSILON
        outputs = getattr(t.ops.aten, kernel)(x.movedim(channel, 1), scale, bias, mean, variance, *settings)
        return outputs[0].movedim(1, channel)

    def samples(dtype: DType) -> list[Sample]:
        taken = ("training", "frozen", "3d", "5d", "one_channel", "off_width", *more_layouts)
        return [usual for usual in norms.batch_norm_samples(dtype) if usual.name in taken]

    entry = partial(Op, kernel, dtypes=dtypes, domain=Domain(special=False), traits=norms.UPDATES_STATISTICS)
    yield entry(norms.batch_norm, samples, torch=Aten(kernel, call, grad=f"{kernel}_backward"), grad=True)
    yield entry(
        partial(norms.running_statistics, ddof=1),
        lambda dtype: [sample("statistics", *norms.batch_inputs(dtype, 2, 3, 2, 3))],
        torch=Aten(kernel, norms.updated_by(call)),
        out=state_dtype,
    )


def is_masked_dropout(outputs: list[Array], x: Array, rate: float, dtype: DType) -> str | None:
    """The gradient is computed from the mask alone."""
    disagrees = (outputs[0] != 0) != (outputs[1] != 0)
    return is_dropout(outputs, x, rate, UPSCALE, dtype) or share("elements that the mask has wrong", disagrees, 0)


def dropout_op(name: str, binding: Aten, mask: DType) -> Op:
    def samples(dtype: DType) -> list[Sample]:
        many = sample("with_mask", tensor(*MANY, low=0.5), rate=0.25, dtype=dtype)
        return [many, many.strided(), sample("all_masked_in", tensor(3, 5, low=0.5), rate=0.0, dtype=dtype).edge()]

    return Op(
        name,
        lambda x, **_: (x, x != 0),
        samples,
        torch=binding,
        out=lambda case_dtype, **_: [case_dtype, mask],
        verify=is_masked_dropout,
    )


NOT_FP64 = (DType.FP32, *HALVES)
OPS = [
    attention_op(f"{SDP}flash_attention", lambda _, causal, *__: (0.0, causal), NOT_FP64),
    attention_op(f"{SDP}efficient_attention", lambda bias, causal, *_: (bias, True, 0.0, causal), NOT_FP64, BIASED),
    attention_op(
        f"{SDP}cudnn_attention", lambda bias, causal, *_: (bias, True, 0.0, causal), HALVES, BIASED.forward_only()
    ),
    attention_op(
        f"{SDP}fused_attention_overrideable",
        lambda bias, causal, *_: (bias, 0.0, causal),
        FLOATS,
        BIASED.forward_only(),
    ),
    attention_op(
        "_flash_attention_forward", lambda _, causal, *lengths: (None, None, *lengths, 0.0, causal, False), NOT_FP64
    ),
    attention_op(
        "_efficient_attention_forward",
        lambda bias, causal, *_: (bias, None, None, None, None, 0.0, int(causal), True),
        NOT_FP64,
        BIASED,
    ),
    *batch_norm_ops("cudnn_batch_norm", (DType.FP32, DType.FP64, DType.FP16), "channels_last"),
    *batch_norm_ops("miopen_batch_norm", NOT_FP64),
    dropout_op("dropout", Aten("native_dropout", lambda t, x, rate, **_: t.native_dropout(x, rate, True)), DType.BOOL),
    # It takes the chance to keep an element.
    dropout_op(
        "_fused_dropout", Aten("_fused_dropout", lambda t, x, rate, **_: t._fused_dropout(x, 1 - rate)), DType.UINT8
    ),
    Op(
        "_masked_scale",
        lambda x, mask, scale: x * mask * scale,
        [sample("matrix", *masked("matrix", 5, 16).inputs, scale=1.5)],
        torch="_masked_scale",
        domain=Domain(special=False),
    ),
]
