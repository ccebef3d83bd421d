"""The ways in which Paddle runs an op. Each may reach another kernel.

A mode takes `call`, which applies the op, and NumPy arrays, in which bf16 and fp8 are bits. It returns the outputs,
or if `wanted` lists some inputs, their gradients when `cotangents` flow into the outputs at those positions.

`opgate explain` copies these functions into stand-alone scripts, so they use nothing of opgate's but `bits`.
"""

from __future__ import annotations

import contextlib
import gc
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle

from opgate.engine.bits import dtype_name, stored_as

OpFunction = Callable[..., Any]
Arrays = list[Any]
Program = Callable[[list[Any]], Arrays]
"""Runs one program or predictor, as often as it is called. It takes the inputs, and then the cotangents."""


def listed(outputs: Any) -> list[Any]:
    """Return a single value, or a tuple or list of values, as a list."""
    if isinstance(outputs, tuple | list):
        return list(outputs)
    return [outputs]


def to_device(array: Any, stop_gradient: bool = True, place: Any = None) -> Any:
    """Return an array as a tensor on the current device."""
    if not array.dtype.names:
        return paddle.to_tensor(array, place=place, stop_gradient=stop_gradient)
    tensor = paddle.to_tensor(array.view(np.uint8), place=place).view(dtype_name(array))
    tensor.stop_gradient = stop_gradient
    return tensor


def to_host(tensor: Any) -> Any:
    """Return a tensor as a NumPy array. Paddle gives fp8 as int8."""
    array = np.array(tensor)
    name = str(getattr(tensor, "dtype", "")).rpartition(".")[2].lower()
    return array.view(stored_as(name)) if name.startswith("float8") else array


def is_plain(tensor: Any) -> bool:
    """Return whether a tensor is dense, and begins where its buffer does."""
    return bool(tensor.is_contiguous() and not tensor.offset)


def twin(tensor: Any) -> Any:
    """Return a copy of a tensor that has the same strides and offset."""
    if is_plain(tensor):
        return to_device(to_host(tensor))
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.strides, strict=True))
    buffer = paddle.as_strided(tensor, [tensor.offset // tensor.element_size() + last + 1], [1], 0)
    return paddle.as_strided(to_device(to_host(buffer)), tensor.shape, tensor.strides, tensor.offset)


def keep_apart(output: Any, gradient: Any) -> Any:
    """Have an output's gradient kernel read `gradient` as it lies, and write elsewhere. Return the hook that does it.

    `paddle.grad` hands the kernel a dense copy, and many kernels then get that copy as their output too.
    """
    held = twin(gradient)
    bits = np.array(gradient).tobytes()
    # More flows in if another output is made of this one.
    return output.register_hook(lambda flowing: held if np.array(flowing).tobytes() == bits else flowing)


def applied(
    call: OpFunction, tensors: list[Any], wanted: list[int], gradients: dict[int, Any], apart: bool = False
) -> list[Any]:
    """Return the op's outputs, or the `wanted` inputs' gradients when `gradients` flow into the outputs."""
    outputs = listed(call(*tensors))
    if not wanted:
        return outputs
    targets = [outputs[position] for position in gradients]
    if [target.shape for target in targets] != [gradient.shape for gradient in gradients.values()]:
        raise ValueError("an output has another shape than its gradient")  # Paddle would read out of bounds
    with contextlib.ExitStack() as hooks:
        for target, gradient in zip(targets, gradients.values(), strict=True):
            if (apart or not is_plain(gradient)) and not target.stop_gradient and 0 not in target.shape:
                hooks.callback(keep_apart(target, gradient).remove)
        return list(paddle.grad(targets, [tensors[position] for position in wanted], list(gradients.values())))


def eager(
    call: OpFunction,
    inputs: Arrays,
    wanted: list[int],
    cotangents: dict[int, Any],
    strided: bool = False,
    after: list[Any] | None = None,
    apart: bool = False,
) -> Arrays:
    """Run the op in dynamic graph mode. With `strided`, each input is every other element of a buffer.

    `after` gets each input as the call has left it, with whether an in-place op was applied to it, and each cotangent.
    With `apart`, no gradient is computed in the memory of a cotangent.
    """
    tensors = [to_device(array, stop_gradient=position not in wanted) for position, array in enumerate(inputs)]
    buffers = tensors
    if strided:
        buffers = [to_device(np.stack([array, np.ones_like(array)], -1)) for array in inputs]
        tensors = [paddle.as_strided(buffer, buffer.shape[:-1], buffer.strides[:-1]) for buffer in buffers]
    output_gradients = [to_device(array) for array in cotangents.values()]
    outputs = applied(call, tensors, wanted, dict(zip(cotangents, output_gradients, strict=True)), apart)
    results = [to_host(output) for output in outputs]
    if after is not None:
        for tensor, buffer in zip(tensors, buffers, strict=True):
            # An optimiser's kernel returns its inputs, and leaves their versions as they were.
            is_in_place = tensor.inplace_version > 0 or any(output is tensor for output in outputs)
            after.append((to_host(buffer)[..., 0] if strided else to_host(buffer), is_in_place))
        after += [(to_host(gradient), False) for gradient in output_gradients]
    return results


def to_static(call: OpFunction, inputs: Arrays, wanted: list[int], cotangents: dict[int, Any], copy: bool) -> Arrays:
    """Run the op through `paddle.jit.to_static`. With `copy`, the traced function returns copies of the outputs."""

    def function(tensors: list[Any]) -> list[Any]:
        outputs = listed(call(*tensors))
        if copy:
            return [paddle.assign(output) for output in outputs]
        return outputs

    # An earlier trace leaves Python objects for ops that are gone. Paddle crashes if a new op gets such an address.
    gc.collect()
    # Traced as it is: rewriting its source, which is for Python control flow, takes 0.3 s and changes no op.
    traced = paddle.jit.to_static(paddle.jit.not_to_static(function), full_graph=True, backend=None)
    return eager(lambda *tensors: traced(list(tensors)), inputs, wanted, cotangents)


def unique_name() -> str:
    """Return a variable name that no other program has used."""
    # oneDNN caches primitives, weights included, under the names of their variables.
    return f"v{uuid.uuid4().hex}"


@contextlib.contextmanager
def static_mode() -> Iterator[None]:
    """Leave dynamic graph mode for a while."""
    paddle.enable_static()
    # Paddle stores the source lines of the whole Python stack with each op, which is a third of a program's cost.
    limit = getattr(sys, "tracebacklimit", sys.maxsize)
    sys.tracebacklimit = 1  # without a frame, some messages are worded otherwise
    try:
        yield
    finally:
        sys.tracebacklimit = limit
        paddle.disable_static()


@contextlib.contextmanager
def new_program() -> Iterator[dict[str, Any]]:
    """Enter a fresh static program and scope, and yield the dictionary of arrays to feed to the program."""
    static = paddle.static
    with static_mode(), static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        yield {}


def data(feed: dict[str, Any], array: Any, differentiated: bool = False, like: Any = None) -> Any:
    """Add `array` to `feed`, and return an input variable with its shape, or with the dynamic shape of `like`."""
    name = unique_name()
    feed[name] = array
    shape = array.shape
    if like is not None and -1 in like.shape:
        shape = like.shape
    variable = paddle.static.data(name, list(shape), dtype_name(array))
    variable.stop_gradient = not differentiated
    return variable


def static(
    call: OpFunction, inputs: Arrays, wanted: list[int], cotangents: dict[int, Any], passes: list[str]
) -> Arrays:
    """Run the op in a static program, after applying the graph `passes`."""
    return static_program(call, inputs, wanted, cotangents, passes)([*inputs, *cotangents.values()])


def static_program(
    call: OpFunction, inputs: Arrays, wanted: list[int], cotangents: dict[int, Any], passes: list[str]
) -> Program:
    """Build a static program for arrays like these."""
    with new_program() as feed:
        variables = [data(feed, array, position in wanted) for position, array in enumerate(inputs)]
        outputs = listed(call(*variables))
        if wanted:
            output_gradients = [data(feed, array, like=outputs[position]) for position, array in cotangents.items()]
            targets = [outputs[position] for position in cotangents]
            sources = [variables[position] for position in wanted]
            outputs = paddle.static.gradients(targets, sources, output_gradients)
        program = paddle.static.default_main_program()
        if passes:
            outputs = [paddle.assign(output) for output in outputs]  # a pass may replace the op that gives a result
            manager = paddle.pir.PassManager()
            for name in passes:
                manager.add_pass(name, {})
            manager.run(program)
        executor = paddle.static.Executor()
        scope = paddle.static.global_scope()

    def run(given: list[Any]) -> Arrays:
        values = [value.get_tensor() if isinstance(value, paddle.Tensor) else value for value in given]
        with static_mode(), paddle.static.scope_guard(scope):
            results = executor.run(program, dict(zip(feed, values, strict=True)), outputs)
            return [np.array(result) for result in results]

    return run


def inference(call: OpFunction, inputs: Arrays, configure: Callable[[Any], None]) -> Arrays:
    """Run the op in a predictor whose config `configure` has adjusted."""
    return predictor_program(call, inputs, configure)([to_device(array) for array in inputs])


def predictor_program(call: OpFunction, inputs: Arrays, configure: Callable[[Any], None]) -> Program:
    """Save the op as a model, and load the model into a predictor."""
    with tempfile.TemporaryDirectory() as folder:
        with new_program() as feed:
            variables = [data(feed, array) for array in inputs]
            outputs = listed(call(*variables))
            # 3.0.0 cannot load a model without parameters. This one is filled from the host, so no kernel runs for it.
            name = unique_name()
            never_run = paddle.nn.initializer.Constant()
            outputs.append(paddle.create_parameter([1], "float32", name, default_initializer=never_run))
            paddle.static.global_scope().var(name).get_tensor().set(np.zeros(1, "float32"), paddle.CPUPlace())
            paddle.static.save_inference_model(f"{folder}/model", variables, outputs, paddle.static.Executor())
        config = paddle.inference.Config(f"{folder}/model.json", f"{folder}/model.pdiparams")
        config.disable_glog_info()
        configure(config)
        predictor = paddle.inference.create_predictor(config)

    def run(given: list[Any]) -> Arrays:
        by_name = dict(zip(feed, given, strict=True))
        results = predictor.run([by_name[name] for name in predictor.get_input_names()])
        return [to_host(result) for result in results[:-1]]  # the last is the parameter that was added above

    return run


def _holds_variables(value: Any) -> bool:
    """Return whether an old op's argument is an input, and not an attribute."""
    items = listed(value)
    return bool(items) and isinstance(items[0], paddle.static.Variable)


def _create_outputs(block: Any, outputs: str, dtype: str) -> tuple[dict[str, list[Any]], list[Any]]:
    """Create the variables of an old op's output slots. Return all of them by slot, and a list of those to check."""
    by_slot = {}
    checked = []
    for slot in outputs.split():
        name, _, count = slot.lstrip("_").partition("*")
        by_slot[name] = [block.create_var(name=unique_name(), dtype=dtype) for _ in range(int(count or 1))]
        if not slot.startswith("_"):
            checked.extend(by_slot[name])
    return by_slot, checked


def old_ir(
    call: OpFunction,
    inputs: Arrays,
    wanted: list[int],
    cotangents: dict[int, Any],
    dtype: str,
    steering: dict[str, Any],
) -> Arrays:
    """Run the op in a static program of the old IR. `steering` holds the attributes that select the backend."""

    def add(kind: str, outputs: str = "Out", /, **slots: Any) -> Any:
        block = paddle.static.default_main_program().global_block()
        output_slots, checked = _create_outputs(block, outputs, dtype)
        input_slots = {}
        attrs = dict(steering)
        for key, value in slots.items():
            if _holds_variables(value):
                input_slots[key] = value
            else:
                attrs[key] = value
        op = block.append_op(type=kind, inputs=input_slots, outputs=output_slots, attrs=attrs)
        for key, value in steering.items():  # append_op drops the switches that only a graph pass would set
            if value is True and not op.has_attr(key):
                op.desc._set_bool_attr(key, True)
        if len(checked) == 1:
            return checked[0]
        return checked

    with paddle.pir_utils.OldIrGuard():
        return static(lambda *variables: call(add, *variables), inputs, wanted, cotangents, [])
