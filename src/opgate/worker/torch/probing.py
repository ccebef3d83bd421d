"""Finds the dtypes of a kernel by calling it. torch's dispatcher does not list them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from opgate.catalog import Case, Op
from opgate.engine.call import MAIN, Call, Operand
from opgate.engine.declared import STORAGE
from opgate.engine.tensors import FP8
from opgate.model import DType
from opgate.worker.runner import MakeCall, Runner
from opgate.worker.torch.modes import to_device

COMPLEX = (DType.COMPLEX64, DType.COMPLEX128)
DTYPES = (
    *(DType.FP64, DType.FP32, DType.FP16, DType.BF16),
    *(DType.INT64, DType.INT32, DType.INT16, DType.INT8, DType.UINT8),
    *(DType.BOOL, *COMPLEX),
)
MAX_ENTRIES = 3

Attempt = dict[DType, Callable[[], object]]
"""One call of a kernel, in each dtype for which there are arguments."""

_NOT_IMPLEMENTED = re.compile(r"not implemented for '")
_STUB = re.compile(
    r"\b(not|n't) (been )?(compiled|built) with\b|\b(compiled|built) without\b|requires compiling"
    r"|not (enabled|found|available) (for|in) (this )?(build|compilation)",
    re.IGNORECASE,
)
_ABOUT_TYPES = re.compile(
    r"implemented|support|type|float|double|half|integ|\bint|long|byte|complex|bool|\b(fp?|bf)(16|32|64)", re.IGNORECASE
)


def accepted_dtypes(attempts: Iterable[Attempt], make_call: MakeCall) -> list[DType]:
    """Return the dtypes that a kernel was not seen to refuse. One in which it fails for another reason stays."""
    refused: set[DType] = set()
    settled: set[DType] = set()
    tried = set(DTYPES)
    is_stub = False
    for attempt in attempts:
        if settled.issuperset(attempt):
            continue
        errors = {dtype: make_call(dtype, call) for dtype, call in attempt.items()}
        tried.update(errors)
        has_worked = None in errors.values()
        for dtype in errors.keys() - settled:
            error = errors[dtype]
            if error is None:
                refused.discard(dtype)
            elif _is_refusal(error, has_worked):
                refused.add(dtype)
                is_stub = is_stub or bool(_STUB.search(_first_line(error)))
        if has_worked:
            settled.update(errors)
        if settled.issuperset(DTYPES):
            break
    if is_stub and not settled:
        return []
    # Once valid arguments are known, a dtype for which there are none, such as int8 for a gradient, is left out.
    candidates = [dtype for dtype in (*DTYPES, *FP8) if dtype in tried]
    accepted = [dtype for dtype in candidates if dtype not in refused and (dtype in settled or not settled)]
    return accepted or candidates  # a kernel that seems to refuse everything has refused the arguments


def of_own_kind(dtypes: Sequence[DType], entries: Sequence[Op]) -> list[DType]:
    """Return those of a kernel's dtypes that its cells can have.

    A quantised op is known by its storage dtypes or by its float ones, as the user's entries declare. The others would
    be second names for the same calls.
    """
    cases = [Case(op, first, dtype) for op in entries for dtype in op.dtypes for first in op.samples_for(dtype)[:1]]
    if not cases or not all(case.op.source and _is_quantised(case) for case in cases):
        return list(dtypes)
    declared = {case.dtype for case in cases}
    floats = {dtype for dtype in DTYPES if dtype.is_float}
    follows_dtype = any(spec.dtype is None and spec.passed for case in cases for spec in case.sample.inputs)
    if follows_dtype and declared & floats:  # otherwise, a trial in another float shows nothing
        declared |= floats
    return [dtype for dtype in dtypes if dtype in declared]


def _is_quantised(case: Case) -> bool:
    dtypes = case.stated_dtypes
    return not dtypes.isdisjoint(STORAGE) and any(dtype.is_float for dtype in dtypes.difference(STORAGE))


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _is_refusal(error: Exception, works_in_another_dtype: bool) -> bool:
    first_line = _first_line(error)
    if _NOT_IMPLEMENTED.search(first_line) or _STUB.search(first_line):
        return True
    if not works_in_another_dtype:
        return False
    return isinstance(error, NotImplementedError | TypeError | AssertionError) or bool(_ABOUT_TYPES.search(first_line))


def attempts_by_catalog(runner: Runner, kernel: str, entries: Sequence[Op], device: str) -> Iterator[Attempt]:
    """Yield the first sample of some of the `entries`, which all have the kernel."""
    for op in sorted(entries, key=lambda op: bool(op.form))[:MAX_ENTRIES]:
        gradient = kernel != runner.kernel(op, False)
        dtypes = [dtype for dtype in DTYPES if not gradient or dtype.is_float or dtype in COMPLEX]
        dtypes += [dtype for dtype in op.dtypes if dtype in FP8]  # few ops are meant for it
        yield {dtype: partial(_run_first_sample, runner, op, gradient, device, dtype) for dtype in dtypes}


def _run_first_sample(runner: Runner, op: Op, gradient: bool, device: str, dtype: DType) -> None:
    drawn_in = {DType.COMPLEX64: DType.FP32, DType.COMPLEX128: DType.FP64}.get(dtype, dtype)
    samples = op.samples_for(drawn_in) or op.samples_for(op.dtypes[0])
    call = runner.call(Case(op, samples[0], drawn_in), gradient)
    if dtype in COMPLEX and call.operands:
        _run_as_complex(call, device, dtype)
    else:
        runner.mode("eager").prepare(call).invoke()


def _run_as_complex(call: Call, device: str, dtype: DType) -> None:
    """Make a call with the same values as complex numbers, which the catalog does not draw."""

    def tensor(operand: Operand) -> Any:
        array = operand.storage()
        return to_device(array.astype(dtype.long_name) if operand.dtype is call.dtype else array, device)

    inputs = [tensor(operand).requires_grad_(position in call.wanted) for position, operand in enumerate(call.operands)]
    outputs = call.bindings[MAIN](torch, *inputs)
    if call.wanted:
        outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
        targets = [outputs[position] for position in call.grad_outputs]
        ones = [torch.ones(target.shape, dtype=target.dtype).to(device) for target in targets]
        torch.autograd.grad(targets, [inputs[position] for position in call.wanted], ones)
