"""torch's modes. `opgate explain` copies these into stand-alone scripts, with what they use of `bits`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from opgate.engine.bits import FORMATS, dtype_name, stored_as


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """Hide calls from the witness, so that moving data about does not look like the op."""
    torch.autograd._enable_record_function(False)
    try:
        yield
    finally:
        torch.autograd._enable_record_function(True)


@functools.cache
def device_positions(function: Any) -> list[int]:
    """Return the position of the argument `device` in each overload of a function's op that has one."""
    if hasattr(function, "_schema"):
        schemas = [function._schema]
    else:
        name = getattr(function, "_qualified_op_name", None) or f"aten::{getattr(function, '__name__', '')}"
        schemas = torch._C._jit_get_schemas_for_operator(name)
    names = [[argument.name for argument in schema.arguments] for schema in schemas]
    return [arguments.index("device") for arguments in names if "device" in arguments]


@contextlib.contextmanager
def creating_on(device: str) -> Iterator[None]:
    """Send every op that takes a device and no tensor to `device`.

    `torch.device` alone knows only a list of functions, without `torch.normal` or anything in `torch.ops`.
    """

    class Placing(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            kwargs = kwargs or {}
            has_tensor = any(isinstance(value, torch.Tensor) for value in (*args, *kwargs.values()))
            if not has_tensor and kwargs.get("device") is None and device_positions(function):
                position = max(device_positions(function))
                if position >= len(args) or isinstance(args[position], int):  # as in `zeros(2, 3, 4, 5)`
                    kwargs = {**kwargs, "device": torch.device(device)}
                elif args[position] is None:
                    args = (*args[:position], torch.device(device), *args[position + 1 :])
            return function(*args, **kwargs)

    with torch.device(device), Placing():
        yield


def to_device(array: Any, device: str) -> Any:
    """Return an array as a tensor on `device`."""
    name = dtype_name(array)
    if name in FORMATS:
        tensor = torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, name))
    else:
        tensor = torch.from_numpy(array)
    if not array.size:  # NumPy gives it strides of 0, which a kernel may refuse
        tensor = tensor.clone(memory_format=torch.contiguous_format)
    return tensor.to(device)


def to_host(tensor: Any) -> Any:
    """Return a tensor as a NumPy array. A float that NumPy lacks comes as bits."""
    host = tensor.detach().cpu()
    name = str(host.dtype).removeprefix("torch.")
    if name in FORMATS:
        return host.view(torch.int16 if name == "bfloat16" else torch.int8).numpy().view(stored_as(name))
    return host.numpy()


def buffer_of(tensor: Any) -> Any:
    """Return a tensor's memory as a dense vector, from its start to the tensor's last element."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.detach().as_strided([tensor.storage_offset() + last + 1 if tensor.numel() else 0], [1], 0)


def to_host_by_buffer(tensor: Any) -> Any:
    """Do as `to_host` does with only a dense download: that of the tensor's buffer, which the host then indexes."""
    return to_host(buffer_of(tensor).cpu().as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()))


def applied(
    call: Callable[..., Any], tensors: list[Any], wanted: list[int], gradients: dict[int, Any], device: str
) -> list[Any]:
    """Return the op's outputs, or the `wanted` inputs' gradients when `gradients` flow into the outputs."""
    if tensors:
        outputs = call(torch, *tensors)
    else:
        with creating_on(device):  # only an op without inputs must be told where to run
            outputs = call(torch)
    if not isinstance(outputs, tuple | list):
        outputs = [outputs]
    if wanted:
        targets = [outputs[position] for position in gradients]
        sources = [tensors[position] for position in wanted]
        outputs = torch.autograd.grad(targets, sources, list(gradients.values()))
    return list(outputs)


def eager(
    call: Callable[..., Any],
    inputs: list[Any],
    wanted: list[int],
    cotangents: dict[int, Any],
    device: str,
    strided: bool,
    after: list[Any] | None = None,
    on_device: list[Any] | None = None,
    one_thread: bool = False,
) -> list[Any]:
    """Run the op, and return its outputs, or the gradients of the inputs at the positions `wanted`.

    With `strided`, each input is every other element of a buffer. `after` gets each input as the call has left it,
    with whether an in-place op was applied to it, and then each cotangent. `on_device` gets the results before their
    download. With `one_thread`, autograd does not hand a gradient to the device's own thread.
    """
    with unwatched():
        buffers = [
            to_device(np.stack([array, np.ones_like(array)], -1) if strided else array, device) for array in inputs
        ]
        tensors = [buffer[..., 0] if strided else buffer for buffer in buffers]
        versions = [tensor.requires_grad_(position in wanted)._version for position, tensor in enumerate(tensors)]
        output_gradients = [to_device(array, device) for array in cotangents.values()]
    with torch.autograd.set_multithreading_enabled(not one_thread):
        outputs = applied(call, tensors, wanted, dict(zip(cotangents, output_gradients, strict=True)), device)
    if on_device is not None:
        on_device += outputs
    with unwatched():
        if after is not None:
            for tensor, buffer, version in zip(tensors, buffers, versions, strict=True):
                after.append((to_host(buffer)[..., 0] if strided else to_host(buffer), tensor._version > version))
            after += [(to_host(gradient), False) for gradient in output_gradients]
        return [to_host(output) for output in outputs]


def compiled(call: Callable[..., Any], compiler: str, **arguments: Any) -> list[Any]:
    """Run the op as `eager` does, as one graph of `torch.compile`."""
    torch.compiler.reset()
    # Inductor's cache of graphs would outlast a change of a vendor's lowering.
    options = {"fx_graph_cache": False, "compile_threads": 1} if compiler == "inductor" else None
    return eager(torch.compile(call, backend=compiler, options=options, fullgraph=True, dynamic=False), **arguments)


def in_form(call: Callable[..., Any], forms: dict[str, str], device: str, **arguments: Any) -> list[Any]:
    """Run the op as `eager` does, with some overloads replaced by others that work in place or take `out`."""
    with replacing(forms, device) as replaced:
        outputs = eager(call, device=device, **arguments)
    return outputs if replaced else []


@contextlib.contextmanager
def replacing(forms: dict[str, str], device: str, place: Any = None) -> Iterator[list[Any]]:
    """Replace some overloads with their forms, and list those calls. `place` may put each target elsewhere."""
    replaced: list[Any] = []

    class Replacing(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
        _should_skip_dynamo = classmethod(lambda _: False)  # or it would import dynamo, for a second

        def __torch_dispatch__(self, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if str(overload) not in forms:
                return overload(*args, **(kwargs or {}))
            replaced.append(overload)
            namespace, packet, name = forms[str(overload)].split(".")
            form = getattr(getattr(getattr(torch.ops, namespace), packet), name)
            return written_by(form, overload, device, args, kwargs or {}, place)

    with Replacing():
        yield replaced


def written_by(form: Any, overload: Any, device: str, args: Any, kwargs: dict[str, Any], place: Any) -> Any:
    """Return the tensors that a form of an overload was to write to, whatever it returns."""
    names = [argument.name for argument in form._schema.arguments if argument.is_out]
    with unwatched():
        copies = [each.cpu().clone().to(each.device) if isinstance(each, torch.Tensor) else each for each in args]
        if names:
            plain = overload(*copies, **kwargs)  # for the outputs' shapes; it may update running statistics
            like = plain if isinstance(plain, tuple) else (plain,)
            targets = [torch.full(each.shape, 77, dtype=each.dtype, device="cpu").to(device) for each in like]
        else:
            targets = copies[:1]
    if place:
        args = list(args)
        for position, target in enumerate(targets):
            is_scratch = names[position : position + 1] == ["buffer"]  # its layout is the kernel's choice
            targets[position] = target if is_scratch else place(target, args)
    if names:
        taken = {argument.name for argument in form._schema.arguments}
        options = {name: value for name, value in kwargs.items() if name in taken}
        form(*args, **options, **dict(zip(names, targets, strict=True)))
    else:
        form(targets[0], *args[1:], **kwargs)
    return tuple(targets) if len(targets) > 1 else targets[0]
