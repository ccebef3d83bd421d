"""Finds out what Paddle's own kernels do in a call of a plain function."""

from collections.abc import Callable, Collection
from typing import Any

import paddle

from opgate.engine.call import Call
from opgate.engine.mode import FrameworkWork, Prepared
from opgate.engine.witness import Witness
from opgate.worker.paddle import modes
from opgate.worker.paddle.custom_ops import is_custom

MOVE_DATA = ("data", "assign", "empty", "empty_like", "full", "full_like", "full_int_array", "reshape", "cast")


def framework_work(prepared: Prepared, call: Call, function: Callable[..., Any], witness: Witness) -> FrameworkWork:
    """Make a call, and return the kernels that it entered. `function` takes the input tensors."""
    witness.look()
    prepared.invoke()
    called = {cell.op for cell in witness.take() if not is_custom(cell.op)}
    computing = set(_ops_of_program(call, function, called)).difference(MOVE_DATA)
    # A function may take another way in a program, as one that catches its kernel's exception does.
    return FrameworkWork(called, bool(computing) and computing <= called)


def _ops_of_program(call: Call, function: Callable[..., Any], called: Collection[str]) -> Collection[str]:
    """Return the ops of a function's static program, if they are all Paddle's. A foreign kernel cannot be traced."""
    try:
        with modes.new_program() as feed:
            variables = [modes.data(feed, operand.storage()) for operand in call.operands]
            function(*variables)
            names = [op.name() for op in paddle.static.default_main_program().global_block().ops]
    except Exception:
        return ()
    if any(name.startswith("custom_op.") or "py_func" in name for name in names):
        return ()
    ops = [name.removeprefix("pd_op.").rstrip("_") for name in names if name.startswith("pd_op.")]
    return ["pow" if op == "elementwise_pow" and "pow" in called else op for op in ops]  # for `x ** 2`
