"""Follows a plain function's tensors through torch's ops, by what their memory holds.

A kernel that torch does not know leaves contents that no op has produced. If the results can be traced back to the
inputs without such contents, torch did all of the work. Copying a result through a kernel changes nothing in that.
"""

from __future__ import annotations

import re
import traceback
from enum import IntEnum
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from opgate.engine.mode import FrameworkWork, Steps
from opgate.engine.tensors import Array
from opgate.worker.torch.modes import unwatched
from opgate.worker.torch.names import op_of

COPIES = ("clone", "copy", "_to_copy")
TAKES_ONLY_A_SHAPE = re.compile(r"new_\w+|\w+_like")
FILLING = 3
"""For new memory, which might otherwise still hold the right result of an earlier call."""


class Origin(IntEnum):
    """Where some contents come from. Those of an op follow from the highest of its arguments'."""

    CONSTANT = 0
    INPUT = 1
    COMPUTED = 2
    FOREIGN = 3


def framework_work(steps: Steps, arrays: list[Array]) -> FrameworkWork:
    """Make a call, and return what torch's ops did in it."""
    tensors = [steps.upload(array) for array in arrays]
    tracer = _Tracer(tensors)
    with tracer:
        results = [result for result in steps.apply(tensors) if result.numel()]
    did_all = bool(results) and all(tracer.origin(result) is Origin.COMPUTED for result in results)
    is_on_device = any(not tensor.is_cpu for tensor in tensors)
    is_on_host = is_on_device and bool(results) and all(map(tracer.was_made_on_host, results))
    return FrameworkWork(tracer.called, did_all, is_on_host)


class _Tracer(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    _should_skip_dynamo = classmethod(lambda _: False)  # or it would import dynamo, for a second

    def __init__(self, inputs: list[Any]) -> None:
        super().__init__()
        self.called: set[str] = set()
        self._origins: dict[object, Origin] = {}
        self._blocks: dict[int, StorageWeakRef] = {}
        """A weak reference keeps a block's address from being used again."""
        for tensor in inputs:
            self._note(tensor, Origin.INPUT)
        self._uploaded: set[int] = set()
        self._has_downloaded_an_input = False

    def origin(self, tensor: Any) -> Origin:
        """Return where a tensor's contents come from."""
        if tensor.ndim == 0 and tensor.is_cpu and _block(tensor) not in self._blocks and tensor._base is None:
            return Origin.CONSTANT  # it is made of a Python number
        contents = _contents(tensor)
        return self._origins.get((_block(tensor), contents), self._origins.get(contents, Origin.FOREIGN))

    def _note(self, tensor: Any, origin: Origin) -> None:
        """Only computed contents count in another block too. A kernel's own result may well equal an input."""
        contents = _contents(tensor)
        self._blocks[_block(tensor)] = StorageWeakRef(tensor.untyped_storage())
        self._origins[_block(tensor), contents] = origin
        if origin is Origin.COMPUTED:
            self._origins[contents] = origin

    def was_made_on_host(self, result: Any) -> bool:
        """Return whether the inputs went to the host, and a result is still there or was only copied back."""
        return self._has_downloaded_an_input and (result.is_cpu or _contents(result) in self._uploaded)

    def __torch_dispatch__(self, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        op = op_of(overload._schema.name)
        if overload.is_view or op == "set":
            return overload(*args, **kwargs)
        read = _tensors((args, {name: value for name, value in kwargs.items() if name != "out"}))
        origin = self._origin_of_results(op, read)
        outputs = overload(*args, **kwargs)
        written = _tensors(outputs) or read  # an op that returns nothing writes to its arguments
        if overload.namespace != "aten":
            for tensor in _tensors(outputs):
                self._note(tensor, Origin.FOREIGN)
            return outputs
        if not _is_in_triton():
            self.called.add(op)
        for tensor in written:
            if "empty" in op and tensor.numel():
                with unwatched():
                    tensor.copy_(torch.full(tensor.shape, FILLING).to(tensor.dtype))
            self._note(tensor, origin)
            if op in COPIES:
                self._note_copy(read[-1], tensor)
        return outputs

    def _origin_of_results(self, op: str, read: list[Any]) -> Origin:
        if TAKES_ONLY_A_SHAPE.fullmatch(op):
            return Origin.CONSTANT
        origins = [self.origin(tensor) for tensor in read if tensor.numel()]
        origin = max(origins, default=Origin.CONSTANT)
        return Origin.COMPUTED if origin is Origin.INPUT and op not in COPIES else origin

    def _note_copy(self, source: Any, target: Any) -> None:
        if target.is_cpu and not source.is_cpu and source.is_floating_point():
            self._has_downloaded_an_input |= self.origin(source) in (Origin.INPUT, Origin.COMPUTED)
        if not target.is_cpu and (source.is_cpu or _contents(source) in self._uploaded):
            self._uploaded.add(_contents(target))


def _is_in_triton() -> bool:
    """Return whether Triton's interpreter makes a call, as it moves a kernel's arguments about."""
    return any(frame.f_globals.get("__name__", "").startswith("triton.") for frame, _ in traceback.walk_stack(None))


def _tensors(values: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _block(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def _contents(tensor: Any) -> int:
    """Return a hash of all the memory that a tensor is a view of."""
    with unwatched(), torch.no_grad():
        length = tensor.untyped_storage().nbytes() // tensor.element_size()
        whole = tensor.detach().as_strided([length], [1], 0).cpu()
        return hash(whole.view(torch.uint8).numpy().tobytes())
