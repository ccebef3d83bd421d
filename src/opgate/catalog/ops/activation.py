"""Activations."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, Array, Aten, Domain, DType, Op, Sample, old_op, sample, tensor
from opgate.catalog.llm.gated import Gate
from opgate.catalog.ops.unary import erf, real
from opgate.catalog.ranges import ANY_SIZES
from opgate.catalog.samples import OFF_WIDTH, Samples, extended, off_kinks, sizes, unary

LARGE = sample("large", tensor(values=[-100, -30, -12, 0.625, 12, 30, 100])).edge()
"""Where an exponential inside the formula overflows fp16 or fp32, though the result does not."""
NAN = sample("nan", tensor(values=[np.nan, 1.25, -1.25])).edge().forward_only()
ATTRIBUTES: dict[str, dict[str, tuple[float, ...]]] = {
    "leaky_relu": {"negative_slope": (0.0, 1.0, -0.5, 3.0)},
    "elu": {"alpha": (0.0, 0.125, 2.0)},
    "celu": {"alpha": (0.125, 2.0)},
    "selu": {"scale": (1.5, 4.0), "alpha": (0.0, 0.125)},
    "hardtanh": {"min": (0.0, -1.0), "max": (0.0, 6.0)},
    "softplus": {"beta": (0.125, 1.0, 32.0), "threshold": (20.0, 50.0)},
    "softshrink": {"threshold": (0.0, 8.0)},
    "hard_shrink": {"threshold": (0.0, 8.0)},
}


def curve(*more: Sample, reach: float = 4, **attrs: Any) -> Samples:
    """An activation's samples, all with `attrs`, and then `more`."""
    return off_kinks(extended(unary(-reach, reach, **attrs), LARGE.given(**attrs), NAN.given(**attrs), *more))


def variant(name: str, **attrs: Any) -> Sample:
    return sample(name, tensor(3, 16, low=-4, high=4), **attrs)


def activation(name: str, reference: Callable[..., Any], samples: Samples, **options: Any) -> Op:
    """By default it is `nn.functional.NAME` in Paddle, and the kernels `NAME` and `NAME_backward` in torch."""
    defaults = {"paddle": f"nn.functional.{name}", "torch": Aten(name, grad=f"{name}_backward"), "pointwise": True}
    domain = Domain(attrs=ATTRIBUTES.get(name, {}))
    return Op(name, reference, samples, grad=True, domain=domain, **{**defaults, **options})


def saturating(name: str, function: Callable[[Array], Any], reach: float) -> Op:
    """Its gradient comes from its rounded output, which in the tails holds too few digits for a check of its own."""
    op = real(name, function, -reach, reach, grad=f"{name}_backward")
    tails = sample("tails", tensor(5, 16, low=-8, high=8)).forward_only()
    samples = extended(op.samples_for, tails, LARGE)
    return replace(op, samples=samples, paddle=f"nn.functional.{name}", domain=Domain())


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def silu(x: Array) -> Array:
    return np.asarray(x * sigmoid(x))


def elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x))


def gelu(x: Array, approximate: bool) -> Array:
    inner = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)) if approximate else erf(x / np.sqrt(2))
    return np.asarray(x * (1 + inner) / 2)


def torch_gelu(t: Any, x: Any, approximate: bool) -> Any:
    return t.nn.functional.gelu(x, approximate="tanh" if approximate else "none")


def hardsigmoid(x: Array, slope: float = 1 / 6, offset: float = 0.5) -> Array:
    return np.asarray(np.clip(x * slope + offset, 0, 1))


def softplus(x: Array, beta: float = 1, threshold: float = 20) -> Array:
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def fused_softplus(x: Array, beta: float, fuse_activation: str, fuse_alpha: float = 0, fuse_beta: float = 0) -> Array:
    after: dict[str, Callable[[Array], Any]] = {"": np.copy, "tanh": np.tanh, "sigmoid": sigmoid}
    after["clip"] = lambda y: np.clip(y, fuse_alpha, fuse_beta)
    return np.asarray(after[fuse_activation](softplus(x, beta)))


def leaky_relu(x: Array, negative_slope: Array | float) -> Array:
    return np.where(x > 0, x, x * negative_slope)


def prelu(x: Array, weight: Array, data_format: str = "NCHW") -> Array:
    trailing = max(x.ndim - 2, 0) if data_format == "NCHW" else 0
    return leaky_relu(x, weight.reshape(()) if weight.size == 1 else weight.reshape(-1, *[1] * trailing))


def torch_prelu(t: Any, x: Any, weight: Any, data_format: str = "NCHW") -> Any:
    return t.prelu(x, weight) if data_format == "NCHW" else t.prelu(x.movedim(-1, 1), weight).movedim(1, -1)


def prelu_samples(dtype: DType) -> list[Sample]:
    channels = sample("channels", tensor(2, 3, 2, 4), tensor(3))
    edges = [
        sample("channels_last", tensor(2, 2, 4, 3), tensor(3), data_format="NHWC"),
        sample("matrix", tensor(4, 3), tensor(3)),
        sample("scalar", tensor(), tensor(1)),
        sample("off_width", tensor(OFF_WIDTH), tensor(1)),
        sample("empty", tensor(0, 3, 2), tensor(3)),
        sample("ones", tensor(1, 3, 1, 1), tensor(3)),
    ]
    shared = sample("shared", tensor(2, 3, 4), tensor(1))
    return [channels, shared, *(each.edge() for each in edges), channels.strided()]


def glu(x: Array, dim: int) -> Array:
    value, gate = np.split(x, 2, dim)
    return np.asarray(value * sigmoid(gate))


gate = partial(tensor, low=-4, high=4)
SWIGLU_SAMPLES = [
    sample("pair", gate(3, 8), tensor(3, 8)),
    sample("halves", gate(2, 2, 8)),
    sample("off_width", gate(OFF_WIDTH), tensor(OFF_WIDTH)).edge(),
    sample("large", *LARGE.inputs, tensor(7)).edge(),
    sample("pair", gate(3, 8), tensor(3, 8)).strided(),
    *sizes(lambda rows, columns: sample("", gate(rows, columns), tensor(rows, columns)), 2, 3),
    *(edge for edge in Gate().samples() if edge.is_edge),
]
GLU_SAMPLES = [sample("last_axis", gate(3, 8), dim=-1), sample("first_axis", gate(4, 3), dim=0)]
SOFTPLUS_SAMPLES = curve(
    variant("beta", beta=2.5, threshold=20.0),
    variant("low_threshold", beta=2.0, threshold=2.0).edge(),
    beta=1.0,
    threshold=20.0,
)
FUSED_SOFTPLUS_SAMPLES = curve(
    variant("plain", beta=1.0, fuse_activation=""),
    variant("sigmoid", beta=2.5, fuse_activation="sigmoid"),
    variant("clip", beta=1.0, fuse_activation="clip", fuse_alpha=0.5, fuse_beta=2.0),
    beta=1.5,
    fuse_activation="tanh",
)

OPS = [
    saturating("sigmoid", sigmoid, 2),
    saturating("tanh", np.tanh, 1.25),
    activation("silu", silu, extended(unary(-4, 4), LARGE, NAN)),
    activation("swish", silu, extended(unary(-4, 4), LARGE, NAN), torch=None),
    activation(
        "relu", lambda x: np.maximum(x, 0), curve(), dtypes=NUMBERS, torch=Aten("relu", grad="threshold_backward")
    ),
    activation("relu6", lambda x: np.clip(x, 0, 6), curve(reach=8), torch=None),
    activation("hardtanh", lambda x, min, max: np.clip(x, min, max), curve(min=-1.0, max=2.0), dtypes=NUMBERS),
    activation(
        "leaky_relu",
        leaky_relu,
        curve(
            variant("steep", negative_slope=1.5).edge(),
            variant("no_float32", negative_slope=0.3).edge(),
            negative_slope=0.25,
        ),
    ),
    activation(
        "prelu",
        prelu,
        off_kinks(prelu_samples),
        torch=Aten("_prelu_kernel", torch_prelu, grad="_prelu_kernel_backward"),
        pointwise=False,
    ),
    activation("elu", elu, curve(variant("negative_alpha", alpha=-0.5).edge(), alpha=1.5)),
    activation("celu", lambda x, alpha: alpha * elu(x / alpha, 1), curve(alpha=1.5), torch="celu"),
    activation("selu", lambda x, scale, alpha: scale * elu(x, alpha), curve(scale=1.25, alpha=1.5), torch=None),
    activation(
        "gelu",
        gelu,
        curve(variant("tanh", approximate=True), approximate=False),
        torch=Aten("gelu", torch_gelu, grad="gelu_backward"),
    ),
    activation("hardswish", lambda x: x * hardsigmoid(x), curve()),
    activation("hardsigmoid", hardsigmoid, curve(slope=0.25, offset=0.5), torch=None),
    # torch fixes the slope at a sixth.
    activation(
        "hardsigmoid",
        hardsigmoid,
        lambda dtype: [replace(each, name=f"sixth_{each.name}") for each in curve()(dtype)],
        paddle=None,
    ),
    activation("mish", lambda x: x * np.tanh(softplus(x)), curve()),
    activation("softplus", softplus, SOFTPLUS_SAMPLES),
    Op("fused_softplus", fused_softplus, FUSED_SOFTPLUS_SAMPLES, old_ir=old_op("fused_softplus", "X")),
    # In the new IR, only a predictor's pass makes this kernel.
    Op(
        "fused_softplus",
        lambda x, beta: np.tanh(softplus(x, beta)),
        [variant("by_pass", beta=1.5)],
        dtypes=[DType.FP32],
        paddle=lambda p, x, beta: p.tanh(p.nn.functional.softplus(x, beta)),
        skip_modes=["eager", "static", "to_static"],
    ),
    activation("softsign", lambda x: x / (1 + np.abs(x)), curve(), torch=None),
    activation(
        "logsigmoid",
        lambda x: -np.logaddexp(0, -x),
        curve(),
        paddle="nn.functional.log_sigmoid",
        torch=Aten("log_sigmoid_forward", "nn.functional.logsigmoid", grad="log_sigmoid_backward"),
    ),
    activation("softshrink", lambda x, threshold: x - np.clip(x, -threshold, threshold), curve(threshold=0.75)),
    activation(
        "hard_shrink",
        lambda x, threshold: np.where(np.abs(x) <= threshold, 0, x),
        curve(threshold=0.75),
        paddle="nn.functional.hardshrink",
        torch=Aten("hardshrink", grad="hardshrink_backward"),
    ),
    activation("tanh_shrink", lambda x: x - np.tanh(x), curve(), paddle="nn.functional.tanhshrink", torch=None),
    Op("swiglu", Gate(), SWIGLU_SAMPLES, paddle="incubate.nn.functional.swiglu", grad=True, domain=ANY_SIZES),
    Op("glu", glu, GLU_SAMPLES, torch=Aten("glu", grad="glu_backward"), grad=True, domain=ANY_SIZES),
]
