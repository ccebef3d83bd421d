"""torch's fused optimiser steps, and the kernels that scale a loss. Inputs come list by list, as in `foreach`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, Domain, DType, Input, Op, Sample, Traits, sample, tensor
from opgate.catalog.domain import Shape
from opgate.catalog.ops.foreach import BEYOND_A_CHUNK, SHAPES, WITH_EMPTY, in_lists
from opgate.catalog.ops.optimizer import BETA1, BETA2, EPSILON, MU, RATE
from opgate.catalog.samples import OFF_WIDTH

LENGTH = len(SHAPES)
STEPS = [tensor(values=step, dtype=DType.FP32) for step in (3, 1, 6)]
single = partial(tensor, 1, dtype=DType.FP32)


def adam(param: Array, grad: Array, *state: Array, decoupled: bool, lr: float, **settings: float) -> list[Array]:
    mean, squares, *largest, step = state
    beta1, beta2 = settings["beta1"], settings["beta2"]
    if decoupled:
        param = param * (1 - lr * settings["weight_decay"])
    else:
        grad = grad + settings["weight_decay"] * param
    mean = beta1 * mean + (1 - beta1) * grad
    squares = beta2 * squares + (1 - beta2) * grad * grad
    second_moments = [squares, *(np.maximum(before, squares) for before in largest)]
    divisor = np.sqrt(second_moments[-1] / (1 - beta2**step)) + settings["eps"]
    return [param - lr * mean / (1 - beta1**step) / divisor, mean, *second_moments, step]


def sgd(param: Array, grad: Array, *velocity: Array, lr: float, momentum: float, **settings: float) -> list[Array]:
    grad = grad + settings["weight_decay"] * param
    if not velocity:
        return [param - lr * grad]
    moved = grad if settings["is_first_step"] else momentum * velocity[0] + (1 - settings["dampening"]) * grad
    return [param - lr * (grad + momentum * moved if settings["nesterov"] else moved), moved]


def adagrad(param: Array, grad: Array, *state: Array, lr: float, lr_decay: float, **settings: float) -> list[Array]:
    grad = grad + settings["weight_decay"] * param
    squares, step = state[0] + grad * grad, state[1]
    return [param - lr / (1 + (step - 1) * lr_decay) * grad / (np.sqrt(squares) + settings["eps"]), squares, step]


def stepped(rule: Callable[..., list[Array]], *inputs: Array, states: int, maximize: bool, **settings: Any) -> Any:
    """Return every input as a step leaves it. A gradient is left unscaled."""
    if settings.pop("found_inf", 0):
        return inputs
    scale = settings.pop("grad_scale", 1)
    results = []
    for param, grad, *state in zip(*in_lists(inputs, LENGTH), strict=True):
        param, *state = rule(param, (-grad if maximize else grad) / scale, *state, **settings)
        results.append([param, grad / scale, *state])
    return [result for same_list in zip(*results, strict=True) for result in same_list]


def take_step(form: str, t: Any, *inputs: Any, states: int, **settings: Any) -> Any:
    name, _, overload = form.partition(".")
    lists = in_lists(inputs, LENGTH)
    if settings.get("amsgrad") is False or not states:  # a list of state that this step does without
        lists.insert(2 + states, [])
    for key in ("grad_scale", "found_inf", "lr" if overload == "tensor_lr" else ""):
        if key in settings:
            settings[key] = t.tensor(settings[key], dtype=t.float32).to(inputs[0].device)
    getattr(getattr(t.ops.aten, name), overload)(*lists, **settings)
    return list(inputs)


def optimiser(kernel: str, rule: Any, usual: dict[str, Any], **variants: dict[str, Any]) -> Iterator[Op]:
    """Yield an entry for each overload. `usual` are the kernel's settings, and `states` counts its lists of state."""
    steps = [] if rule is sgd else STEPS

    def step(name: str, shapes: list[Shape] = SHAPES, **changes: Any) -> Sample:
        settings = {"lr": RATE, "weight_decay": 0.25, "maximize": False, **usual, **changes}
        lowest = [None, None, *[0.25] * settings["states"]]
        return sample(name, *(tensor(*shape, low=low) for low in lowest for shape in shapes), *steps, **settings)

    def out(dtype: DType, states: int, **_: Any) -> list[DType]:
        return [dtype] * LENGTH * (2 + states) + [DType.FP32] * len(steps)

    for overload, prefix in (("default", ""), ("tensor_lr", "tensor_lr_")):
        samples = [step(f"{prefix}plain"), *(step(prefix + name, **changes) for name, changes in variants.items())]
        samples.append(step(f"{prefix}scaled", grad_scale=4.0, found_inf=0.0, maximize=True, weight_decay=0.0))
        samples.append(step(f"{prefix}skipped", grad_scale=4.0, found_inf=1.0).edge())
        if not prefix:
            samples += [step("empty", WITH_EMPTY).edge(), step("long", [(2,), (BEYOND_A_CHUNK,), (3,)]).edge()]
        form = f"{kernel}_.{overload}"
        yield Op(
            kernel,
            partial(stepped, rule),
            samples,
            torch=Aten(kernel, partial(take_step, form)),
            out=out,
            form=form,
            domain=None if prefix else Domain(values=[(-100, 100)] * 2 * LENGTH + [None] * 4 * LENGTH, special=False),
            traits=Traits(writes=range(6 * LENGTH)),  # each input is an output, and is checked as that
        )


def unscale(found: Array, inverse: Array, *grads: Array, only_flag: bool = False) -> list[Array]:
    flag = np.maximum(found, not all(np.isfinite(grad).all() for grad in grads))
    return [flag] if only_flag else [*(grad * inverse[0] for grad in grads), flag]


def torch_unscale(t: Any, found: Any, inverse: Any, *grads: Any, only_flag: bool = False) -> Any:
    t.ops.aten._amp_foreach_non_finite_check_and_unscale_(list(grads), found, inverse)
    return [found] if only_flag else [*grads, found]


def unscaling(name: str, last: Input, found: int = 0, **attrs: bool) -> Sample:
    return sample(name, single(values=found), single(values=0.375), tensor(3, 4), last, **attrs)


UNSCALE_SAMPLES = [
    unscaling("all_finite", tensor(OFF_WIDTH)),
    unscaling("infinite", tensor(values=[1, -np.inf, 2]), only_flag=True),
    unscaling("nan_in_tail", tensor(values=[*[1] * OFF_WIDTH, np.nan]), only_flag=True).edge(),
    unscaling("found_before", tensor(5), found=1, only_flag=True).edge(),
    unscaling("long", tensor(BEYOND_A_CHUNK)).edge(),
    unscaling("all_finite", tensor(5)).strided(),
]


def update_scale(scale: Array, good_steps: Array, found: Array, growth: float, backoff: float, interval: int) -> Any:
    if found[0]:
        return scale * backoff, good_steps * 0
    return (scale * growth, good_steps * 0) if good_steps[0] + 1 == interval else (scale, good_steps + 1)


def torch_update_scale(t: Any, scale: Any, good_steps: Any, found: Any, **settings: float) -> Any:
    return [t.ops.aten._amp_update_scale_(scale, good_steps, found, *settings.values()), good_steps]


def scaling(name: str, good_steps: int, found: int) -> Sample:
    inputs = single(values=96), tensor(1, values=good_steps, dtype=DType.INT32), single(values=found)
    return sample(name, *inputs, growth=3.0, backoff=0.25, interval=5)


ADAM = {"states": 2, "beta1": BETA1, "beta2": BETA2, "eps": EPSILON, "amsgrad": False}
AMSGRAD = {"states": 3, "amsgrad": True}
UNSCALE = "_amp_foreach_non_finite_check_and_unscale"
OPS = [
    *optimiser("_fused_adam", partial(adam, decoupled=False), ADAM, amsgrad=AMSGRAD),
    *optimiser("_fused_adamw", partial(adam, decoupled=True), ADAM, amsgrad=AMSGRAD),
    *optimiser("_fused_adagrad", adagrad, {"states": 1, "lr_decay": 0.25, "eps": EPSILON}),
    *optimiser(
        "_fused_sgd",
        sgd,
        {"states": 1, "momentum": MU, "dampening": 0.25, "nesterov": False, "is_first_step": False},
        nesterov={"nesterov": True, "dampening": 0.0},
        first_step={"is_first_step": True},
        no_momentum={"states": 0, "momentum": 0.0},
    ),
    Op(
        UNSCALE,
        unscale,
        UNSCALE_SAMPLES,
        torch=Aten(UNSCALE, torch_unscale),
        out=lambda dtype, only_flag=False: DType.FP32 if only_flag else [dtype, dtype, DType.FP32],
        domain=Domain(values=[None] * 4),
        traits=Traits(writes=[0, 2, 3]),
    ),
    Op(
        "_amp_update_scale",
        update_scale,
        [scaling("growth", 4, 0), scaling("counts", 2, 0), scaling("backoff", 4, 1)],
        dtypes=[DType.FP32],
        torch=Aten("_amp_update_scale", torch_update_scale),
        out=lambda *_, **__: [DType.FP32, DType.INT32],
        domain=None,
        skip_modes=["out", "in_place"],
        traits=Traits(writes=[0, 1]),
    ),
]
