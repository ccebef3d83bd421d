"""Runs an op's in-place form. Scripts get a copy, so this uses nothing of opgate's but `modes`."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import paddle

from opgate.worker.paddle.modes import Arrays, OpFunction, eager, to_device, to_host


def has_in_place_form(op: str) -> bool:
    """Return whether the build has both a plain and an in-place function for a kernel."""
    return hasattr(paddle._C_ops, op) and hasattr(paddle._C_ops, f"{op}_")


def in_place(call: OpFunction, op: str, **arguments: Any) -> Arrays:
    """Run the call as `eager` does, with `op` in its in-place form. Return nothing if the call never gets there."""
    with replacing(op) as replaced:
        outputs = eager(call, **arguments)
    return outputs if replaced else []


@contextlib.contextmanager
def replacing(op: str, place: Any = None) -> Iterator[list[Any]]:
    """Replace an op with its in-place form, and list those calls. `place` may put each target elsewhere."""
    replaced: list[Any] = []
    plain = getattr(paddle._C_ops, op)
    forms = {paddle._C_ops: getattr(paddle._C_ops, f"{op}_")}
    # Since 3.2 some public functions are the same object. Only the tensor's method takes their defaults and keywords.
    for module in (paddle, paddle.nn.functional):
        if getattr(module, op, None) is plain and hasattr(paddle.Tensor, f"{op}_"):
            forms[module] = getattr(paddle.Tensor, f"{op}_")

    def replacement(form: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not args or not isinstance(args[0], paddle.Tensor):
            return plain(*args, **kwargs)
        replaced.append(form)
        return written_by(form, list(args), kwargs, place)

    for module, form in forms.items():
        setattr(module, op, partial(replacement, form))
    try:
        yield replaced
    finally:
        for module in forms:
            setattr(module, op, plain)


def written_by(form: Callable[..., Any], args: list[Any], kwargs: dict[str, Any], place: Any) -> Any:
    """Return what an in-place form leaves in the memory of a copy of its first argument."""
    target = to_device(to_host(args[0]), place=args[0].place)
    memory = target
    if place:
        target = place(target, args)
        # Paddle may point the target itself at a dense copy, which would hide a result that never got back.
        memory = paddle.as_strided(target, target.shape, target.strides, target.offset)
    result = form(target, *args[1:], **kwargs)
    return memory if result is target else result
