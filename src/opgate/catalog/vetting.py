"""Finds what is wrong with a user's entry before any kernel runs, so that no kernel is blamed for it."""

import inspect
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Op, Sample
from opgate.engine.errors import NoReferenceError
from opgate.engine.tensors import Array
from opgate.model import DType, UsageError

T = TypeVar("T")


def described_error(error: BaseException, path: str) -> str:
    """Return an exception in one line, with the last line that it passed in a user's file or beside it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent == Path(path).parent]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def vet(op: Op, dtype: DType) -> None:
    """Raise `UsageError` unless each of an entry's own samples can be drawn, and the reference answers it."""
    assert op.source
    step = "its samples cannot be made"
    try:
        for position, sample in enumerate(op.samples_for(dtype)):
            if not isinstance(sample, Sample):
                raise UsageError(f"a sample is a {type(sample).__name__}; write `sample('NAME', tensor(4, 8))`")
            _vet_arguments(op, sample)
            case = Case(op, sample, dtype)
            step = f"the inputs of its sample {sample.name} cannot be made in {dtype}"
            values = case.values
            step = f"its reference fails on the sample {sample.name} in {dtype}"
            nonsense = _nonsense(case.reference(*values), position == 0 and not sample.is_edge and not op.verify)
            if nonsense:
                raise UsageError(f"its reference gives {nonsense} for the sample {sample.name} in {dtype}")
            step = f"its `out` does not fit what the reference gives for the sample {sample.name} in {dtype}"
            _ = case.expected
    except UsageError as error:
        problem = str(error)
    except (Exception, SystemExit) as error:
        problem = f"{step}: {described_error(error, op.source.path)}"
    else:
        return
    raise UsageError(f"correct the entry {op.name} in {op.source.path}: {problem}")


def _vet_arguments(op: Op, sample: Sample) -> None:
    if not set(op.writes) <= set(range(len(sample.inputs))):
        raise UsageError(f"`writes={list(op.writes)}` names an input that its sample {sample.name} lacks; count from 0")
    if inspect.isfunction(op.function):
        try:
            inspect.signature(op.function, follow_wrapped=False).bind(
                *(spec for spec in sample.inputs if spec.passed), **sample.attrs
            )
        except TypeError as error:
            raise UsageError(f"its function does not take the arguments of its sample {sample.name}: {error}") from None


def _nonsense(outputs: list[Array], must_have_numbers: bool) -> str:
    if not outputs:
        return "no output"
    for output in outputs:
        if output.dtype.kind not in "biuf":
            held = output.flat[0] if output.size else None
            return "None" if held is None else f"a {type(held).__name__} in place of real numbers"
    if must_have_numbers and all(output.size and np.isnan(output).all() for output in outputs):
        return "only NaN"
    return ""


def blaming_no_kernel(op: Op, reference: Callable[..., T]) -> Callable[..., T]:
    """Return a function that leaves its case unchecked if a user's reference raises, as on a generated sample."""
    source = op.source
    if source is None:
        return reference

    def guarded(**options: object) -> T:
        try:
            return reference(**options)
        except (NoReferenceError, MemoryError):
            raise
        except Exception as error:
            raise NoReferenceError(f"the entry's reference raised {described_error(error, source.path)}") from None

    return guarded
