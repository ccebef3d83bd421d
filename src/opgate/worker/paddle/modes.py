"""The ways in which Paddle runs an op. Each may reach another kernel.

`opgate explain` copies these functions into stand-alone scripts, so they use nothing of opgate's. Each takes `call`,
which applies the op, and NumPy arrays, in which bf16 is uint16 bits. It gives the outputs, or if `wanted` lists some
inputs, their gradients when `cotangents` flow into the outputs at those positions.
"""

from __future__ import annotations

import contextlib
import tempfile
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle

Call = Callable[..., Any]
Arrays = list[Any]


def listed(outputs: Any) -> list[Any]:
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def eager(call: Call, inputs: Arrays, wanted: list[int], cotangents: dict[int, Any], strided: bool = False) -> Arrays:
    tensors = [paddle.to_tensor(each, stop_gradient=n not in wanted) for n, each in enumerate(inputs)]
    if strided:  # every other element of a buffer
        wide = [paddle.to_tensor(np.stack([each, np.ones_like(each)], -1)) for each in inputs]
        tensors = [paddle.as_strided(each, each.shape[:-1], each.strides[:-1]) for each in wide]
    outputs = listed(call(*tensors))
    if wanted:
        flowing = [paddle.to_tensor(each) for each in cotangents.values()]
        outputs = paddle.grad([outputs[n] for n in cotangents], [tensors[n] for n in wanted], flowing)
    return [np.array(each) for each in outputs]


def to_static(call: Call, inputs: Arrays, wanted: list[int], cotangents: dict[int, Any], copy: bool) -> Arrays:
    def function(tensors: list[Any]) -> list[Any]:
        return [paddle.assign(each) if copy else each for each in listed(call(*tensors))]

    # Traced as it is: rewriting its source, which is for Python control flow, takes 0.3 s and changes no op.
    traced = paddle.jit.to_static(paddle.jit.not_to_static(function), full_graph=True, backend=None)
    return eager(lambda *tensors: traced(list(tensors)), inputs, wanted, cotangents)


def unique_name() -> str:
    # oneDNN caches primitives, weights included, under the names of their variables.
    return f"v{uuid.uuid4().hex}"


@contextlib.contextmanager
def new_program() -> Iterator[dict[str, Any]]:
    """Gives the dictionary of what to feed it."""
    static = paddle.static
    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
            yield {}
    finally:
        paddle.disable_static()


def data(feed: dict[str, Any], array: Any, differentiated: bool = False, like: Any = None) -> Any:
    feed[name := unique_name()] = array
    shape = like.shape if like is not None and -1 in like.shape else array.shape
    variable = paddle.static.data(name, list(shape), "bfloat16" if array.dtype == np.uint16 else array.dtype.name)
    variable.stop_gradient = not differentiated
    return variable


def static(call: Call, inputs: Arrays, wanted: list[int], cotangents: dict[int, Any], passes: list[str]) -> Arrays:
    with new_program() as feed:
        variables = [data(feed, each, n in wanted) for n, each in enumerate(inputs)]
        outputs = listed(call(*variables))
        if wanted:
            flowing = [data(feed, each, like=outputs[n]) for n, each in cotangents.items()]
            outputs = paddle.static.gradients([outputs[n] for n in cotangents], [variables[n] for n in wanted], flowing)
        program = paddle.static.default_main_program()
        if passes:
            outputs = [paddle.assign(each) for each in outputs]  # a pass may replace the op that gives a result
            manager = paddle.pir.PassManager()
            for name in passes:
                manager.add_pass(name, {})
            manager.run(program)
        return [np.array(each) for each in paddle.static.Executor().run(program, feed, outputs)]


def inference(call: Call, inputs: Arrays, configure: Callable[[Any], None]) -> Arrays:
    with tempfile.TemporaryDirectory() as folder:
        with new_program() as feed:
            variables = [data(feed, each) for each in inputs]
            outputs = listed(call(*variables))
            # 3.0.0 cannot load a model without parameters.
            outputs.append(paddle.create_parameter([1], "float32", unique_name()))
            executor = paddle.static.Executor()
            executor.run(paddle.static.default_startup_program())
            paddle.static.save_inference_model(f"{folder}/model", variables, outputs, executor)
        config = paddle.inference.Config(f"{folder}/model.json", f"{folder}/model.pdiparams")
        config.disable_glog_info()
        configure(config)
        predictor = paddle.inference.create_predictor(config)
    tensors = [paddle.to_tensor(feed[name]) for name in predictor.get_input_names()]
    return [np.array(each) for each in predictor.run(tensors)[:-1]]


def old_ir(
    call: Call, inputs: Arrays, wanted: list[int], cotangents: dict[int, Any], dtype: str, steering: dict[str, Any]
) -> Arrays:
    def add(kind: str, outputs: str = "Out", /, **slots: Any) -> Any:
        block, made, checked = paddle.static.default_main_program().global_block(), {}, []
        for slot in outputs.split():
            name, _, count = slot.lstrip("_").partition("*")
            made[name] = [block.create_var(name=unique_name(), dtype=dtype) for _ in range(int(count or 1))]
            checked += [] if slot.startswith("_") else made[name]
        given = {key: each for key, each in slots.items() if isinstance([*listed(each), 0][0], paddle.static.Variable)}
        attrs = {key: each for key, each in slots.items() if key not in given}
        op = block.append_op(type=kind, inputs=given, outputs=made, attrs={**steering, **attrs})
        for key, value in steering.items():  # append_op drops the switches that only a graph pass would set
            if value is True and not op.has_attr(key):
                op.desc._set_bool_attr(key, True)
        return checked[0] if len(checked) == 1 else checked

    with paddle.pir_utils.OldIrGuard():
        return static(lambda *variables: call(add, *variables), inputs, wanted, cotangents, [])
