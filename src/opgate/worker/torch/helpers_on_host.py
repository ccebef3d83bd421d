"""Has the CPU do the work of some ops that a device's kernels call. A result that stays wrong is not their fault."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from opgate.worker.torch.modes import buffer_of
from opgate.worker.torch.names import op_of

RAW_COPIES = ("_copy_from", "_copy_from_and_resize")
"""They take a source and then a target, and the CPU has no kernel for them."""
COPIES = ("copy", *RAW_COPIES)


class HelpersOnHost(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    """Follows each call into the device's kernel, and moves the calls of `ops` to the CPU with dense copies."""

    _should_skip_dynamo = classmethod(lambda _: False)  # or it would import dynamo, for a second

    def __init__(self, ops: Collection[str], device: str) -> None:
        super().__init__()
        self._ops = ops
        self._device = torch.device(device).type
        key = getattr(torch._C.DispatchKey, torch._C._dispatch_key_for_device(self._device))
        self._keys = torch._C.DispatchKeySet(key)
        self._moved: set[str] = set()
        self._stayed: set[str] = set()

    def replaced(self) -> set[str]:
        """Return the ops that were called, and never on the device."""
        return self._moved - self._stayed

    def __torch_dispatch__(self, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        op = op_of(overload._schema.name)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if self._is_on_device(leaf)]
        if tensors and op in self._ops and _only_computes(overload):
            self._moved.update(COPIES if op == "copy" else [op])
            return self._on_host(overload, args, kwargs, tensors)
        self._stayed.add(op)
        # `detach` asks the active mode to do it, which would never end.
        if not tensors or op == "detach" or any(tensor.layout is not torch.strided for tensor in tensors):
            return overload(*args, **kwargs)
        # A mode is given numbers for the tensors that torch made of them, and `redispatch` takes only tensors.
        pairs = zip(overload._schema.arguments, args, strict=False)
        args = [_as_tensor(value) if str(argument.type) == "Tensor" else value for argument, value in pairs]
        with self:
            return overload.redispatch(self._keys, *args, **kwargs)

    def _is_on_device(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.device.type == self._device

    def _on_host(self, overload: Any, args: Any, kwargs: dict[str, Any], tensors: list[Any]) -> Any:
        buffers = {id(tensor): buffer_of(tensor).cpu() for tensor in tensors}
        before = {key: buffer.clone() for key, buffer in buffers.items()}
        views = {id(tensor): _view_like(buffers[id(tensor)], tensor) for tensor in tensors}
        args, kwargs = tree_map_only(torch.Tensor, lambda tensor: views.get(id(tensor), tensor), (args, kwargs))
        op = op_of(overload._schema.name)
        if op == "_copy_from_and_resize":
            args[1].resize_(args[0].shape)
        results = args[1].copy_(args[0]) if op in RAW_COPIES else overload(*args, **kwargs)

        for tensor in tensors:
            view, buffer = views[id(tensor)], buffers[id(tensor)]
            if view.shape != tensor.shape:
                _upload(view.contiguous(), tensor.resize_(view.shape))
            elif not _has_same_bits(buffer, before[id(tensor)]):
                _upload(buffer, buffer_of(tensor))
        originals = {id(views[id(tensor)]): tensor for tensor in tensors}

        def on_device(result: Any) -> Any:
            if id(result) in originals or op in COPIES:  # the target of a copy may be on the host
                return originals.get(id(result), result)
            return _upload(result.contiguous(), torch.empty(result.shape, dtype=result.dtype, device=tensors[0].device))

        return tree_map_only(torch.Tensor, on_device, results)


def _only_computes(overload: Any) -> bool:
    """Return whether the CPU has a kernel that can stand in. One that makes views or allocates cannot."""
    schema = overload._schema
    if op_of(schema.name) in COPIES:
        return True
    is_about_memory = overload.is_view or torch.Tag.inplace_view in overload.tags or "empty" in schema.name
    takes_device = any(argument.name == "device" for argument in schema.arguments)
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(overload.name(), "CPU")
    return bool(has_kernel and not is_about_memory and not takes_device)


def _as_tensor(value: Any) -> Any:
    if not isinstance(value, bool | int | float):
        return value
    return torch.tensor(value, device="cpu")


def _view_like(buffer: Any, tensor: Any) -> Any:
    return buffer.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _upload(source: Any, target: Any) -> Any:
    if not _has_same_bits(target.copy_(source).cpu(), source):
        raise RuntimeError("the copies are wrong, so the CPU cannot stand in")
    return target


def _has_same_bits(left: Any, right: Any) -> bool:
    return not left.numel() or torch.equal(left.reshape(-1).view(torch.uint8), right.reshape(-1).view(torch.uint8))
