"""Notices the kernels that a compiler made and that run past the framework's dispatcher, so that no hook sees them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from opgate.worker.recording.dynamo import Function, is_hidden, untraced, wrap_after_import

ENTRIES = {
    "torch": {
        "a precompiled Inductor graph": [
            ("torch._inductor.output_code", "CompiledFxGraph.__call__"),
            ("torch._inductor.codecache", "CompiledFxGraph.__call__"),  # before torch 2.6
        ],
        "a Triton kernel": [
            ("triton.runtime.jit", "JITFunction.run"),
            ("triton.runtime.interpreter", "InterpretedFunction.run"),
        ],
    },
    "paddle": {
        "a program that CINN compiled": [
            ("paddle", "base.libpaddle.pir.apply_cinn_pass"),
            ("paddle", "base.executor.apply_cinn_pass"),
        ],
        "a Triton kernel": [("triton.runtime.jit", "JITFunction.run")],
    },
}
"""For each kind of generated code, the modules and the functions through which it runs."""


def follow_generated_code(framework: str, notice: Callable[[str], None]) -> None:
    """Call a function with the kind of any generated code that runs, unless it is part of a registered op."""

    def noticing(kind: str, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            if not is_hidden() and not _is_in_registered_op():
                notice(kind)
            return function(*args, **kwargs)

        return untraced(call) if framework == "torch" else call

    packages = {"an AOTInductor package": _package_runners()} if framework == "torch" else {}
    for kind, entries in {**ENTRIES[framework], **packages}.items():
        for module, path in entries:
            wrap_after_import(module, path, partial(noticing, kind))


def _package_runners() -> list[tuple[str, str]]:
    """Return the entries of AOTInductor, which has a class for each device of the build."""
    classes = [name for name in dir(getattr(sys.modules["torch"]._C, "_aoti", None)) if name.startswith("AOTIModel")]
    return [("torch", f"_C._aoti.{name}.{method}") for name in classes for method in ("run", "boxed_run")]


def _is_in_registered_op() -> bool:
    """Return whether the caller is the kernel of one of torch's custom ops, whose own call is seen."""
    ops = sys.modules.get("torch._ops")
    frame: FrameType | None = sys._getframe()
    while ops and frame:
        if frame.f_globals is vars(ops):
            op = frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None
            if isinstance(op, ops.OpOverload | ops.OpOverloadPacket):
                return True
        frame = frame.f_back
    return False
