"""torch's ops on lists of tensors, which its optimisers call on a card. Most are made from a pointwise entry.

A sample's inputs are the tensors of the first list, then those of the second, and so on.

`_foreach_zero` passes its cases and stays `reached`, because zeros are its right output.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, Domain, DType, Input, Op, Sample, Traits, sample, tensor
from opgate.catalog.derived import entry_of
from opgate.catalog.domain import Shape
from opgate.catalog.generate.base import reshaped
from opgate.catalog.samples import OFF_WIDTH

SHAPES: list[Shape] = [(3, 4), (OFF_WIDTH,), ()]
WITH_EMPTY: list[Shape] = [(2, 0), (5,), (1, 1)]
BEYOND_A_CHUNK = 2**16 + OFF_WIDTH
MANY: list[Shape] = [*[(2,)] * 112, (BEYOND_A_CHUNK,)]
"""A card takes at most 110 tensors in one launch, and 65,536 elements in one block."""
SCALARS = (0.75, -1.5, 1.25)
ANY, POSITIVE = tensor(), tensor(low=0.5)


@dataclass(frozen=True)
class Rule:
    """What an op does to the tensors at one position of its lists."""

    function: Callable[..., Any]
    operands: Sequence[Input]
    """The values of each. The overloads other than `List` take numbers in place of the last."""
    overloads: str = "default"
    domain: Domain | None = None


def derived(family: str, name: str, overloads: str = "default") -> Rule:
    base = entry_of(family, name)
    domain = base.domain or Domain()
    bounds = [bound for bound in domain.values for _ in SHAPES]
    for_lists = Domain(values=bounds, special=domain.special and not domain.conventions, accuracy=domain.accuracy)
    return Rule(base.reference, base.samples_for(DType.FP32)[0].inputs, overloads, for_lists)


def in_lists(inputs: Sequence[Any], length: int) -> list[list[Any]]:
    return [list(inputs[start : start + length]) for start in range(0, len(inputs), length)]


def reference(rule: Rule, overload: str, length: int, *inputs: Array, numbers: Any = None, alpha: float = 1) -> Any:
    lists = in_lists(inputs, length)
    if numbers is not None:
        lists.insert(0 if overload == "ScalarAndTensor" else len(lists), list(np.broadcast_to(numbers, length)))
    return [rule.function(*first, last * alpha) for *first, last in zip(*lists, strict=True)]


def binding(form: str, length: int, t: Any, *inputs: Any, numbers: Any = None, **keywords: float) -> Any:
    name, _, overload = form.partition(".")
    arguments: list[Any] = in_lists(inputs, length)
    if overload == "Tensor":  # one number is on the device, and a list of them on the host
        device = "cpu" if isinstance(numbers, list) else inputs[0].device
        numbers = t.tensor(numbers, dtype=inputs[0].dtype).to(device)
    if numbers is not None:
        arguments.insert(0 if overload == "ScalarAndTensor" else len(arguments), numbers)
    outputs = getattr(getattr(t.ops.aten, name), overload)(*arguments, **keywords)
    return list(inputs[:length]) if name.endswith("_") else outputs


def list_sample(rule: Rule, form: str, label: str, shapes: list[Shape]) -> Sample:
    name, _, overload = form.removeprefix("_foreach_").partition(".")
    operands = rule.operands
    attrs: dict[str, Any] = {}
    if overload not in ("default", "List"):
        one_each = overload == "ScalarList" or (overload == "Tensor" and len(operands) > 2)
        attrs["numbers"] = np.resize(SCALARS, len(shapes)).tolist() if one_each else SCALARS[0]
        operands = operands[:-1]
    if name.rstrip("_") in ("add", "sub") and overload in ("List", "Tensor"):
        attrs["alpha"] = -0.5
    inputs = [reshaped(operand, shape) for operand in operands for shape in shapes]
    return sample(f"{overload}{'_in_place' * name.endswith('_')}_{label}", *inputs, **attrs)


def list_samples(rule: Rule, form: str, dtype: DType) -> list[Sample]:
    unequal = list_sample(rule, form, "unequal", SHAPES)
    return [unequal, unequal.strided(), list_sample(rule, form, "empty", WITH_EMPTY).edge()]


def entry(rule: Rule, form: str, length: int, samples: Any, domain: Domain | None = None) -> Op:
    name, _, overload = form.partition(".")
    kernel = name.removesuffix("_")
    return Op(
        kernel,
        partial(reference, rule, overload, length),
        samples,
        torch=Aten(kernel, partial(binding, form, length)),
        form=form,
        domain=domain,
        traits=Traits(writes=range(length) if name != kernel else ()),
    )


def entries(name: str, rule: Rule) -> Iterator[Op]:
    """Yield an entry for each overload. Only the first gets generated samples, since all share their arithmetic."""
    domain = rule.domain
    for overload in rule.overloads.split():
        for suffix in ("", "_"):
            form = f"_foreach_{name}{suffix}.{overload}"
            if form in LACKING:
                continue
            yield entry(rule, form, len(SHAPES), partial(list_samples, rule, form), domain)
            domain = None
            if form in AT_SCALE:
                many = partial(list_sample, rule, form, "many", MANY)
                yield entry(rule, form, len(MANY), lambda _, many=many: [many().edge()])


UNARY = "abs acos asin atan ceil cos cosh erf exp expm1 floor log log10 log1p log2 neg reciprocal round rsqrt sign"
UNARY += " sin sinh sqrt tan trunc"
BINARY = "List Scalar ScalarList"
FINITE = Domain(special=False)
SQUARES_FIT = Domain(values=[(-100, 100)] * len(SHAPES))
RULES = {
    **{name: derived("unary", name) for name in UNARY.split()},
    **{name: derived("activation", name) for name in ("sigmoid", "tanh")},
    "lgamma": derived("special_functions", "lgamma"),
    "erfc": Rule(np.vectorize(math.erfc, otypes=[float]), [ANY], domain=Domain()),
    "frac": Rule(lambda x: x - np.trunc(x), [tensor(low=-6, high=6)], domain=FINITE),
    "zero": Rule(np.zeros_like, [ANY]),
    "clone": Rule(np.copy, [ANY]),
    "copy": Rule(lambda _, source: source, [ANY, ANY]),
    "add": derived("binary", "add", f"{BINARY} Tensor"),
    "sub": derived("binary", "subtract", BINARY),
    "mul": derived("binary", "multiply", f"{BINARY} Tensor"),
    "div": derived("binary", "divide", f"{BINARY} Tensor"),
    "pow": derived("binary", "elementwise_pow", f"{BINARY} ScalarAndTensor"),
    **dict.fromkeys(["maximum", "clamp_min"], derived("binary", "maximum", BINARY)),
    **dict.fromkeys(["minimum", "clamp_max"], derived("binary", "minimum", BINARY)),
    "lerp": Rule(lambda x, y, weight: x + weight * (y - x), [ANY, ANY, tensor(low=0, high=1)], BINARY),
    "addcmul": Rule(lambda x, y, z, value: x + value * y * z, [ANY] * 4, "Scalar ScalarList Tensor"),
    "addcdiv": Rule(lambda x, y, z, value: x + value * y / z, [ANY, ANY, POSITIVE, ANY], "Scalar ScalarList Tensor"),
}
LACKING = ("_foreach_zero.default", "_foreach_copy.default", "_foreach_clone_.default", "_foreach_pow_.ScalarAndTensor")
"""The forms that torch lacks, or only makes up from another."""
AT_SCALE = ("_foreach_add_.List", "_foreach_mul_.ScalarList", "_foreach_addcdiv_.ScalarList", "_foreach_sqrt.default")


def reduction(name: str, function: Callable[..., Any], orders: dict[str, float | None], domain: Domain) -> Op:
    def attrs(order: float | None) -> dict[str, float]:
        return {} if order is None else {"ord": order}

    samples = [sample(label, *(tensor(*shape) for shape in SHAPES), **attrs(order)) for label, order in orders.items()]
    small = (tensor(*shape, low=-0.5, high=0.5) for shape in MANY)  # the sum must fit in fp16
    return Op(
        name,
        lambda *inputs, **order: [function(x, *order.values()) for x in inputs],
        [*samples, samples[0].strided(), sample("many", *small, **samples[0].attrs).edge()],
        torch=Aten(name, lambda t, *inputs, **order: getattr(t.ops.aten, name)(list(inputs), **order)),
        domain=domain,
    )


OPS = [
    *(op for name, rule in RULES.items() for op in entries(name, rule)),
    reduction("_foreach_max", np.max, {"unequal": None}, FINITE),
    reduction(
        "_foreach_norm",
        lambda x, order: np.linalg.norm(x.ravel(), order),
        {"euclidean": 2, "absolute": 1, "largest": math.inf},
        SQUARES_FIT,
    ),
    reduction(
        "_foreach_powsum", lambda x, order: (np.abs(x) ** order).sum(), {"squares": 2, "absolute": 1}, SQUARES_FIT
    ),
    Op(
        "_foreach_mm",
        lambda *inputs: [*map(np.matmul, *in_lists(inputs, 2))],
        [sample("unequal", tensor(8, 16), tensor(24, 8), tensor(16, 8), tensor(8, 16))],
        torch=Aten("_foreach_mm", lambda t, *inputs: t.ops.aten._foreach_mm(*in_lists(inputs, 2))),
    ),
]
