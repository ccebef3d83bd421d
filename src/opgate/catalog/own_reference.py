"""A user's reference, which may be written for NumPy's arrays or for torch's tensors."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Op
from opgate.engine.tensors import Array
from opgate.engine.tolerance import finite_magnitude


class OwnReference:
    """Takes and gives arrays. A reference that refuses arrays, or is annotated with `Tensor`, gets torch's tensors."""

    def __init__(self, op: Op) -> None:
        self._op = op
        self.__wrapped__ = op.reference

    def __call__(self, *inputs: Array, **attrs: Any) -> Any:
        if self.takes_tensors:
            return _in_torch(self._op.reference, inputs, attrs)
        return self._op.reference(*inputs, **attrs)

    @cached_property
    def takes_tensors(self) -> bool:
        """Return whether the reference is written in torch. The entry's first sample decides."""
        op = self._op
        if "torch" not in sys.modules:
            return False
        if "Tensor" in repr(getattr(op.reference, "__annotations__", "")):
            return True
        first = _first_case(op)
        with_arrays = _error_of(lambda: first.reference(*first.values))
        if with_arrays is None:
            return False
        with_tensors = _error_of(lambda: _in_torch(op.reference, map(np.array, first.values), first.sample.attrs))
        # If both fail, the error to show is the one that is not about the kind of argument.
        return with_tensors is None or "ndarray" in str(with_arrays)

    @cached_property
    def usual_magnitudes(self) -> dict[int, float]:
        """Return the largest finite magnitude in each output of the first sample, by the output's position."""
        outputs = enumerate(_first_case(replace(self._op, reference=self)).expected)
        return {position: float(finite_magnitude(output.values).max(initial=0)) for position, output in outputs}

    @cached_property
    def torch_ops(self) -> set[str]:
        """Return the ops that the reference calls on the first sample, as cells name them."""
        if "torch" not in sys.modules:
            return set()
        names = set()

        class Listing(sys.modules["torch"].utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
            _should_skip_dynamo = classmethod(lambda _: False)  # or it would import dynamo, for a second

            def __torch_dispatch__(self, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                names.add(overload._schema.name.removeprefix("aten::").removesuffix("_"))
                return overload(*args, **(kwargs or {}))

        first = _first_case(self._op)
        _ = self.takes_tensors
        with Listing():
            _error_of(lambda: self(*map(np.array, first.values), **first.sample.attrs))
        return names


def runs_its_kernel(op: Op, kernel: str) -> bool:
    """Return whether the reference of a user's entry for a torch op calls that op, so that it proves nothing."""
    return bool(op.torch) and isinstance(op.reference, OwnReference) and kernel in op.reference.torch_ops


def _first_case(op: Op) -> Case:
    dtype = next(dtype for dtype in op.dtypes if op.samples_for(dtype))
    return Case(op, op.samples_for(dtype)[0], dtype)


def _error_of(call: Callable[[], object]) -> Exception | None:
    try:
        call()
    except Exception as error:
        return error
    return None


def _in_torch(reference: Callable[..., Any], inputs: Any, attrs: Any) -> Any:
    """Call a reference on the CPU in float64. What it writes to a tensor is written to the array."""
    torch = sys.modules["torch"]
    tensors = [torch.from_numpy(array) for array in map(np.asarray, inputs)]
    with _in_float64(torch):
        outputs = reference(*tensors, **attrs)

    def to_array(output: Any) -> Any:
        if not isinstance(output, torch.Tensor):
            return output
        return (output.double() if output.is_floating_point() else output).numpy(force=True)

    return [to_array(output) for output in outputs] if isinstance(outputs, tuple | list) else to_array(outputs)


@contextlib.contextmanager
def _in_float64(torch: Any) -> Iterator[None]:
    """Make `.float()` and its like mean float64. A gradient by differences needs all of its digits."""
    narrow = (torch.float32, torch.float16, torch.bfloat16)
    casts = (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16)

    def widened(value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.dtype in narrow:
            return value.double()
        return torch.float64 if isinstance(value, torch.dtype) and value in narrow else value

    class Widening(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if function in casts:
                function = torch.Tensor.double
            return function(*map(widened, args), **{name: widened(value) for name, value in (kwargs or {}).items()})

    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    torch.autograd._enable_record_function(False)  # the witness must not take these calls for the kernel's
    try:
        with torch.no_grad(), Widening():
            yield
    finally:
        torch.autograd._enable_record_function(True)
        torch.set_default_dtype(default)
