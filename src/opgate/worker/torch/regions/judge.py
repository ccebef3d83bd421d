"""Holds a region's results against those of its eager form, on the CPU in a wide type.

A region is many ops, so its rounding errors follow from the whole graph. They are found by running the eager form in
its own dtypes, on inputs that are moved by a rounding error. The compiled results play no part in that.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from opgate.engine.case import Mismatch
from opgate.engine.checks.form import wrong_forms
from opgate.engine.checks.values import wrong_values
from opgate.engine.errors import NoReferenceError
from opgate.engine.reference import Expected, Reference
from opgate.engine.tensors import LARGEST, PARTS, Array, Tensor, as_real
from opgate.engine.tolerance import NUDGE, RELATIVE, Allowance, ToleranceModel, finite_magnitude
from opgate.model import DType
from opgate.worker.live.capture import Captured, Held
from opgate.worker.torch.modes import to_device, to_host
from opgate.worker.torch.regions.call import RegionCall
from opgate.worker.torch.regions.eager_form import FLOATS, widened

MAX_ELEMENTS = 1 << 29
"""Of a call's inputs and results together."""
MAX_IN_FP64 = 1 << 25
"""The reference of a larger call is in fp32, to spare memory."""
SAMPLES = (0, 1, 4, 16)
"""More runs only widen the allowance, so they are made only while some result is beyond it."""
HUGE = 1e30
"""A mask's values say nothing of the errors of the other elements."""


@dataclass(frozen=True)
class WrongResult:
    """One of a call's results that is beyond its allowance."""

    position: int
    mismatch: Mismatch
    reference: Reference
    """Of this result alone."""


class RegionJudge:
    """Judges one call. `floor` is the least relative tolerance, and `library` is watcher.cc."""

    def __init__(self, call: RegionCall, captured: Captured, floor: float, library: ctypes.CDLL) -> None:
        if captured.size > MAX_ELEMENTS:
            raise NoReferenceError(f"its tensors have over {MAX_ELEMENTS:,} elements")
        self._call = call
        self._captured = captured
        self._library = library
        self._got = captured.tensors[len(captured.inputs) :]
        self._precision = DType.parse(str(call.form.least_precise).removeprefix("torch."))
        self._relative = max(RELATIVE[self._precision], floor)
        self._shift = 2 * max(NUDGE[self._precision], floor / 4)
        self._spreads: dict[int, Any] = {}
        self.inputs = [_on_host(held) for held in captured.inputs]
        self.is_conclusive = False
        """Whether zeros would not have passed for every result."""

    def wrong_results(self) -> list[WrongResult]:
        """Return the results that are wrong. Raise `NoReferenceError` if no call like this can be judged."""
        if len(self._right) != len(self._got):
            raise NoReferenceError("its eager form gives another number of tensors")
        suspects = list(range(len(self._got)))
        wrong: list[WrongResult] = []
        made = 0
        for count in SAMPLES:
            for number in range(made, count):
                self._sample(number, suspects)
            made = count
            wrong = []
            for position in list(suspects):
                result = self._judged(position)
                if result is None:
                    suspects.remove(position)
                elif count == SAMPLES[-1]:
                    wrong.append(result)
            if not suspects:
                break
        return wrong

    @cached_property
    def _right(self) -> list[Any]:
        widths = [torch.float64, torch.float32] if self._captured.size <= MAX_IN_FP64 else [torch.float32]
        for wide in widths if self._call.form.may_widen else ():
            try:
                return self._run([tensor.to(widened(tensor.dtype, wide)) for tensor in self.inputs], wide)
            except NoReferenceError:
                raise
            except Exception:  # the CPU may have a kernel in the next dtype
                continue
        return self._in_own_dtypes(self.inputs)

    def _in_own_dtypes(self, inputs: Sequence[Any]) -> list[Any]:
        try:
            return self._run(inputs, None)
        except NoReferenceError:
            raise
        except Exception as error:
            reason = f"the CPU refuses its eager form: {type(error).__name__}: {error}"
            raise NoReferenceError(reason.partition("\n")[0]) from None

    def _run(self, inputs: Sequence[Any], wide: Any) -> list[Any]:
        with _refusing_random(), _stock_kernels(self._library) if self._has_overrides else nullcontext():
            results = [result.detach().resolve_conj() for result in self._call.eager_results(inputs, wide)]
        return [torch.view_as_real(result) if result.is_complex() else result for result in results]

    @cached_property
    def _has_overrides(self) -> bool:
        overloads = (name.partition(".") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
        return any(self._library.opgate_is_overridden(op.encode(), name.encode()) for op, _, name in overloads)

    def _sample(self, number: int, positions: Sequence[int]) -> None:
        """Raise the spread of some results to their error in one more run. The runs after the first come in pairs."""
        generator = torch.Generator().manual_seed((number + 1) // 2)
        shift = self._shift * (-1) ** number
        inputs = [_nudged(tensor, shift, generator) for tensor in self.inputs] if number else self.inputs
        try:
            results = self._in_own_dtypes(inputs)
        except NoReferenceError:
            if number:  # an op may refuse the moved values
                return
            raise
        for position in positions:
            right, result = self._right[position], results[position]
            if result.shape == right.shape:
                error = torch.where(result == right, 0, (result.double() - right.double()).abs()).float()
                # Where the eager form overflows on the very same inputs, no value is the right one.
                error = error.nan_to_num(0, 0) if number else error.nan_to_num(torch.inf, torch.inf)
                self._spreads[position] = torch.maximum(error, self._spreads.get(position, error))

    def _judged(self, position: int) -> WrongResult | None:
        got = as_real(self._got[position].tensor())
        reference = self._reference(position, got.dtype)
        mismatch = next(wrong_forms(reference, [got]), None) or wrong_values(reference, 0, got.values)
        if mismatch:
            return WrongResult(position, mismatch, reference)
        self.is_conclusive = self.is_conclusive or not reference.outputs[0].values.any() or reference.rejects_zeros()
        return None

    @np.errstate(all="ignore")
    def _reference(self, position: int, dtype: DType) -> Reference:
        right = Tensor.from_framework(to_host(self._right[position]))
        values = right.values
        spread = to_host(self._spreads[position]) if position in self._spreads else np.zeros(values.shape, np.float32)
        dtype = PARTS.get(dtype, dtype) if dtype.is_float and right.dtype.is_float else right.dtype
        if dtype.is_float:
            magnitude = finite_magnitude(values)
            mean = np.where(magnitude < HUGE, magnitude, 0).sum() / max(values.size, 1)
            free = np.isnan(values) | np.isinf(spread) | (magnitude > LARGEST[dtype])
            allowance = Allowance(np.asarray(magnitude + mean), _with_neighbours(spread), np.asarray(free))
        else:  # an index that moves with the slightest change of the inputs marks a tie
            allowance = Allowance(np.zeros(values.shape), free=np.asarray(spread > 0))
        # A compiled sum may add its terms one by one, where the CPU's own kernel adds them in pairs.
        terms = max((tensor.numel() for tensor in self.inputs), default=1) / max(values.size, 1)
        sum_error = 4 * math.sqrt(terms) * (2.0**-53 if self._precision is DType.FP64 else 2.0**-24)
        label = self._call.labels(len(self._got))[position]
        expected = Expected(label, values, dtype, None, allowance.of_part)
        return Reference([expected], ToleranceModel(floor=self._relative + sum_error))


def _on_host(held: Held) -> Any:
    """Return a copy whose dimensions lie in the same order in memory, since the graph may take views of it."""
    is_expanded = 0 in held.array.strides
    return to_device(np.array(held.array, order="C" if is_expanded else "K"), "cpu")


def _nudged(tensor: Any, shift: float, generator: Any) -> Any:
    """Return a tensor with its floats moved. Whole numbers may be masks or positions, and one fp64 is a setting."""
    if tensor.dtype not in FLOATS or (tensor.dtype is torch.float64 and not tensor.dim()):
        return tensor
    factor = torch.empty_like(tensor, dtype=widened(tensor.dtype, torch.float32)).uniform_(-1, 1, generator=generator)
    moved = factor.mul_(shift).add_(1).mul_(tensor).to(tensor.dtype)
    return torch.where(tensor == tensor.round(), tensor, moved)


def _with_neighbours(spread: Array) -> Array:
    """Return the allowance for errors. A few runs may all be lucky for one element, but not for its row or column."""
    squares = np.square(np.where(spread < HUGE, spread, 0), dtype=np.float64)
    if not squares.size:
        return spread
    usual = squares.mean()
    if squares.ndim > 1:
        usual = np.maximum(usual, squares.mean(-1, keepdims=True))
        usual = np.maximum(usual, squares.mean(-2, keepdims=True))
    return np.asarray(2 * (spread + np.sqrt(usual)))


@contextmanager
def _refusing_random() -> Iterator[None]:
    """Raise `NoReferenceError` if the CPU's generator is drawn from, and leave it to the workload as it was."""
    before = torch.default_generator.get_state()
    try:
        yield
    finally:
        if not np.array_equal(before.numpy(), torch.default_generator.get_state().numpy()):
            torch.default_generator.set_state(before)
            raise NoReferenceError("it is random")


def _stock_kernels(library: ctypes.CDLL) -> Any:
    """Return a context in which torch's own CPU kernels run. It acts below autograd and autocast, which they skip."""

    class StockKernels(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
        supports_higher_order_operators = True

        def __torch_dispatch__(self, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            library.opgate_use_stock_kernels(True)
            try:
                return overload(*args, **(kwargs or {}))
            finally:
                library.opgate_use_stock_kernels(False)

    return StockKernels()
