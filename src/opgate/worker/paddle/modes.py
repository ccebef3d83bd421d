"""The ways in which Paddle runs an op. Each may reach another kernel."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import paddle

from opgate.catalog import Case, Tensor
from opgate.model import DType

# oneDNN caches primitives, weights included, under the names of their variables. So no name is used twice.
_NAMES = (f"opgate_{n}" for n in itertools.count())


def _listed(outputs: Any) -> list[Any]:
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def _call(case: Case, inputs: Sequence[Any]) -> list[Any]:
    binding = case.op.paddle
    attrs = {key: value.long_name if isinstance(value, DType) else value for key, value in case.sample.attrs.items()}
    assert binding is not None
    if isinstance(binding, str):
        return _listed(attrgetter(binding)(paddle)(*inputs, **attrs))
    return _listed(binding(paddle, *inputs, **attrs))


def _to_host(value: Any) -> Tensor:
    if value is None:
        raise ValueError("the framework gave no value")
    array = np.array(value)
    return Tensor.from_storage(array, DType.BF16 if array.dtype == np.uint16 else DType.parse(array.dtype.name))


def dynamic(case: Case, gradient: bool, traced: Callable[[Any], Any] | None) -> list[Tensor]:
    inputs = [
        paddle.to_tensor(each.storage(), stop_gradient=not (gradient and n in case.differentiated))
        for n, each in enumerate(case.inputs)
    ]

    def function(tensors: list[Any]) -> list[Any]:
        outputs = _call(case, tensors)
        return [traced(each) for each in outputs] if traced else outputs

    if traced:
        # Traced as it is: rewriting its source, which is for Python control flow, takes 0.3 s and changes no op.
        function = paddle.jit.to_static(paddle.jit.not_to_static(function), full_graph=True, backend=None)
    outputs = function(inputs)
    if gradient:
        cotangents = [paddle.to_tensor(each.storage()) for each in case.cotangents]
        outputs = paddle.grad(outputs, [inputs[n] for n in case.differentiated], cotangents)
    return [_to_host(each) for each in outputs]


class _Graph:
    """A program under construction, and the values to feed it."""

    def __init__(self, case: Case, gradient: bool) -> None:
        self.case, self.gradient = case, gradient
        self.feed: dict[str, Any] = {}
        self.inputs = [self._data(each, gradient and n in case.differentiated) for n, each in enumerate(case.inputs)]

    def _data(self, tensor: Tensor, differentiated: bool = False) -> Any:
        name = next(_NAMES)
        self.feed[name] = tensor.storage()
        variable = paddle.static.data(name, list(tensor.values.shape), tensor.dtype.long_name)
        variable.stop_gradient = not differentiated
        return variable

    def execute(self, outputs: list[Any], place: Any) -> list[Tensor]:
        if self.gradient:
            cotangents = [self._data(each) for each in self.case.cotangents]
            outputs = paddle.static.gradients(outputs, [self.inputs[n] for n in self.case.differentiated], cotangents)
        program = paddle.static.default_main_program()
        return [_to_host(each) for each in paddle.static.Executor(place).run(program, self.feed, outputs)]


@contextmanager
def _graph(case: Case, gradient: bool) -> Iterator[_Graph]:
    static = paddle.static
    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
            yield _Graph(case, gradient)
    finally:
        paddle.disable_static()


def static(case: Case, gradient: bool, place: Any) -> list[Tensor]:
    with _graph(case, gradient) as graph:
        return graph.execute(_call(case, graph.inputs), place)


def inference(case: Case, place: Any, configure: Callable[[Any], None]) -> list[Tensor]:
    with TemporaryDirectory() as folder:
        with _graph(case, gradient=False) as graph:
            outputs, executor = _call(case, graph.inputs), paddle.static.Executor(place)
            paddle.static.save_inference_model(f"{folder}/model", graph.inputs, outputs, executor)
        config = paddle.inference.Config(f"{folder}/model.json", f"{folder}/model.pdiparams")
        config.disable_glog_info()
        configure(config)
        predictor = paddle.inference.create_predictor(config)
    inputs = [paddle.to_tensor(graph.feed[name]) for name in predictor.get_input_names()]
    return [_to_host(each) for each in predictor.run(inputs)]


def old_ir(case: Case, gradient: bool, place: Any, steering: dict[str, Any]) -> list[Tensor]:
    def add(kind: str, outputs: str = "Out", /, **slots: Any) -> Any:
        block = paddle.static.default_main_program().global_block()
        is_input = {
            key: isinstance(next(iter(_listed(value)), None), paddle.static.Variable) for key, value in slots.items()
        }
        made, checked = {}, []
        for slot in outputs.split():
            name, _, count = slot.lstrip("_").partition("*")
            made[name] = [
                block.create_var(name=next(_NAMES), dtype=case.dtype.long_name) for _ in range(int(count or 1))
            ]
            checked += [] if slot.startswith("_") else made[name]
        attrs = {key: _old_attribute(value) for key, value in slots.items() if not is_input[key]}
        inputs = {key: value for key, value in slots.items() if is_input[key]}
        block.append_op(type=kind, inputs=inputs, outputs=made, attrs={**steering, **attrs})
        return checked[0] if len(checked) == 1 else checked

    assert case.op.old_ir is not None
    with paddle.pir_utils.OldIrGuard(), _graph(case, gradient) as graph:
        return graph.execute(_listed(case.op.old_ir(add, *graph.inputs, **case.sample.attrs)), place)


def _old_attribute(value: Any) -> Any:
    return int(paddle.base.framework.convert_to_proto_type(value.long_name)) if isinstance(value, DType) else value
