"""A user's reference, which may be written for NumPy's arrays or for torch's tensors."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Op
from opgate.engine.tensors import Array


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
        dtype = next(dtype for dtype in op.dtypes if op.samples_for(dtype))
        first = Case(op, op.samples_for(dtype)[0], dtype)
        with_arrays = _error_of(lambda: first.reference(*first.values))
        if with_arrays is None:
            return False
        with_tensors = _error_of(lambda: _in_torch(op.reference, map(np.array, first.values), first.sample.attrs))
        # If both fail, the error to show is the one that is not about the kind of argument.
        return with_tensors is None or "ndarray" in str(with_arrays)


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
