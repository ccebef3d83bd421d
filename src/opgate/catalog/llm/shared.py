"""Makes an `Op` of an op's reference and samples, and of the keys that a user gave."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any

import numpy as np

from opgate.catalog.entry import Input, Op, Sample, computed
from opgate.engine.tensors import Array
from opgate.model import DType, UsageError

DTYPES = (DType.FP32, DType.FP16, DType.BF16)
BINDINGS = ("function", "torch", "paddle")
STALE = -113
"""What an output buffer holds before the call."""


@dataclass(frozen=True)
class Output:
    """Where a kernel may leave one of its op's outputs, if it does not return that."""

    buffer: Input
    """The tensor that `output_buffers=True` passes for the output."""
    overwrites: int | None = None
    """The position of the input that holds the output, if `writes` names that input."""


def buffer(shape: Callable[..., Sequence[int]], dtype: DType | None = None) -> Input:
    """Describe an output buffer. `shape` takes what the function of a `computed` input takes."""

    @wraps(shape)  # its signature says which attributes it gets
    def stale(*inputs: Array, **attrs: Any) -> Array:
        return np.full(shape(*inputs, **attrs), STALE)

    return computed(stale, dtype=dtype)


def in_place_of(position: int) -> Output:
    """Describe an output that has the shape of an input, and may overwrite it. No computed input may come before."""
    return Output(buffer(lambda *inputs: inputs[position].shape), position)


def check_choice(option: str, value: object, *valid: object) -> None:
    """Raise an error that lists the valid values of an option, unless it has one of them."""
    if value not in valid:
        raise UsageError(f"`{option}` must be {' or '.join(map(repr, valid))}, not {value!r}")


def entry(keys: Mapping[str, Any], /, outputs: Sequence[Output] = (), **defaults: Any) -> Op:
    """Return an op's entry. The `defaults` are keys of `Op`, and the user's `keys` take their place.

    With `outputs`, the reference only returns its results, and the user's `writes` and `output_buffers` say where the
    kernel leaves them. A `verify` or a `where` then gets the buffers too, after the other inputs.
    """
    function = f"llm.{defaults['name']}"
    valid = [field.name for field in fields(Op)] + (["output_buffers"] if outputs else [])
    for key in keys:
        if key not in valid:
            raise UsageError(
                f"{function} has no option `{key}`; `help({function})` lists those that are no key of `Op`"
            )
    if not any(keys.get(binding) for binding in BINDINGS):
        raise UsageError(f"{function} has no kernel; give it `function=`, `torch=` or `paddle=`")
    settings = {"dtypes": DTYPES, **defaults, **keys}
    has_buffers = settings.pop("output_buffers", False)
    op = Op(**settings)
    return _writing(op, outputs, has_buffers) if outputs and (has_buffers or op.writes) else op


def _writing(op: Op, outputs: Sequence[Output], has_buffers: bool) -> Op:
    """Return the entry of a kernel that leaves results in its arguments."""
    by_input = {output.overwrites: number for number, output in enumerate(outputs) if output.overwrites is not None}
    if not set(op.writes) <= set(by_input):
        fix = f"only {list(by_input)} can hold a result" if by_input else "no input can hold a result"
        raise UsageError(f"{op.name} has `writes={list(op.writes)}`, but {fix}; for others use `output_buffers=True`")
    written = [by_input[position] for position in op.writes]
    others = [number for number in range(len(outputs)) if number not in written]
    buffers = [outputs[number].buffer for number in others] if has_buffers else []
    order = [*written, *others] if has_buffers else [*others, *written]
    count = len(op.samples_for(op.dtypes[0])[0].inputs) if buffers else 0

    def reference(*inputs: Array, **attrs: Any) -> list[Array]:
        results = op.reference(*inputs[: len(inputs) - len(buffers)], **attrs)
        return [results[number] for number in order] if isinstance(results, tuple) else [results]

    def samples(dtype: DType) -> Iterable[Sample]:
        return [sample.given(*buffers) for sample in (op.samples(dtype) if callable(op.samples) else op.samples)]

    return replace(op, reference=reference, samples=samples, writes=[*op.writes, *range(count, count + len(buffers))])
