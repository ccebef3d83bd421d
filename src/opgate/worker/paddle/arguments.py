"""Finds what a call gives each attribute of its op. The wheel has no YAML, so a program is built, and never run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle

from opgate.engine.call import MAIN, Call
from opgate.worker.paddle import modes

BOOKKEEPING = ("op_", "stop_gradient", "struct_name", "origin_id", "persistable", "place", "with_quant_attr")
STEERING = ("use_mkldnn", "use_onednn", "use_cudnn", "mkldnn_data_type", "onednn_data_type")
"""These choose the backend."""


class _BuiltError(Exception):
    """Ends a mode before it runs its program."""


def passed_by(call: Call) -> list[tuple[str, Any]]:
    """Return the attributes and the optional inputs of a call's op, each named as in `scale:bias`."""
    passed: list[tuple[str, Any]] = []
    is_old = MAIN not in call.bindings

    def build(*arguments: Any) -> None:
        call.bindings["old_ir" if is_old else MAIN](*arguments)
        ops = paddle.static.default_main_program().global_block().ops
        if is_old:
            for op in ops:
                if op.type == call.op or len(ops) == 1:
                    passed.extend(_of_old_op(op))
        else:
            for op in ops:
                if op.name().removeprefix("pd_op.").removesuffix("_") == call.op:
                    passed.extend(_of_op(op))
        raise _BuiltError

    inputs = [operand.storage() for operand in call.operands]
    try:
        if is_old:
            modes.old_ir(build, inputs, [], {}, call.dtype.long_name, {})
        else:
            modes.static(lambda *variables: build(paddle, *variables), inputs, [], {}, [])
    except _BuiltError:
        pass
    return [(f"{call.op}:{name}", value) for name, value in passed if not name.startswith(BOOKKEEPING + STEERING)]


def _of_op(op: Any) -> Iterator[tuple[str, Any]]:
    yield from op.attrs().items()
    for name, operand in zip(op.get_input_names(), op.operands_source(), strict=True):
        source = operand.get_defining_op() if operand.initialized() else None
        if source is None:
            yield name, None
        elif source.name() in ("pd_op.full", "pd_op.full_int_array"):  # an attribute that may also be a tensor
            yield name, source.attrs()["value"]
        else:
            yield name, ...


def _of_old_op(op: Any) -> Iterator[tuple[str, Any]]:
    for attribute in paddle.base.framework.OpProtoHolder.instance().get_op_proto(op.type).attrs:
        yield attribute.name, op.attr(attribute.name) if op.has_attr(attribute.name) else None
