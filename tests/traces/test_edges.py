"""A replay meets the extremes that its inputs had over all calls."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from numpy_cases import mismatches
from opgate.catalog import Tensor, Traits
from opgate.engine.call import MAIN
from opgate.engine.mode import Observation
from opgate.engine.script import operand_literal
from opgate.model import DType
from opgate.model.trace import Call, Edge, Extremes, Operand, Statistics
from opgate.traces.selection import calls_for
from opgate.worker.replay.call import Replay
from opgate.worker.replay.edge_expectations import reference_at_edge
from opgate.worker.replay.edges import EdgeReplay, edge_replays
from opgate.worker.replay.operands import drawn
from opgate.worker.replay.reference import outputs_on_host, run_on_host
from opgate.worker.replayer import Replayer

USUAL = Statistics(0, 0.25, -1, 1)
WIDE = Extremes(-1024, 32768)
EVERY_EDGE = Extremes(-1024, 32768, 2.0**-8, -(2.0**128), has_nan=True, has_minus_infinity=True)
TORCH_MODEL = """
import os, signal, torch
from torch.nn.functional import silu

torch.manual_seed(0)
torch.nn.Linear(3, 3)(torch.ones(3))
for scale in (1, 30, 1e-6):
    silu(torch.randn(40, 50) * scale)
spiked = torch.zeros(300, 300)
for number, spike in enumerate([0, 0, 0, 0, 0, 28638, float("nan"), 0]):
    spiked[299, 7] = spike
    torch.add(spiked, 1.5 + number)
for hidden in (0, -torch.inf, torch.finfo().min):
    (torch.randn(4, 9, 9) + torch.full((9, 9), hidden).triu(1)).softmax(-1)
torch.tanh(torch.ones(50) / 2)
if os.fork() == 0:
    torch.tanh(torch.ones(50) / 2), torch.tanh(torch.ones(50) * -100)
    os.kill(os.getpid(), signal.SIGKILL)
os.wait()
"""
TORCH_FAULTS = """
import torch

def silu(x):
    right = x * torch.sigmoid(x)
    return right.clamp(max=20) if x.dtype == torch.float32 else right

def softmax(x, axis, _):
    shift = x.amax(axis, True) if x.dtype == torch.float64 else x[..., :1]
    powers = (x - shift).exp()
    return powers / powers.sum(axis, True)

library = torch.library.Library("aten", "IMPL")
library.impl("silu", silu, "CPU")
library.impl("_softmax", softmax, "CPU")
"""
PADDLE_MODEL = """
import paddle

paddle.seed(0)
for scale in (1, 30):
    x = paddle.randn([40, 50]) * scale
    x.stop_gradient = False
    paddle.grad(paddle.nn.functional.silu(x), x, paddle.full([40, 50], 100.0 * scale))
"""


def recorded(dtype, extremes, shape=(40, 50), strides=None):
    operand = Operand(dtype, shape, strides, statistics=USUAL, extremes=extremes)
    outputs = ((Operand(dtype, shape),),)
    return Call(op="own", dtype=dtype, arguments=({"tensor": 0},), tensors=(operand,), outputs=outputs)


def plain_replay(call, function=np.negative, dtype=None, **traits):
    class OfNumPy(Replayer):
        traits = why_not = device = None
        has_strides = True

        def apply(self, module, call, arguments, dtype):
            return function(*arguments)

    return Replay(OfNumPy(), call, "name", dtype or call.dtype, Traits(**traits))


def is_wrong(right, kernel, dtype=DType.FP32, extremes=WIDE, edge=Edge.EXTREMES, **traits):
    """Return whether the replay of `right` at an edge rejects a kernel."""

    def prepare(call):
        [values] = call.bindings[MAIN](np, *(operand.values() for operand in call.operands))
        return SimpleNamespace(invoke=lambda: Observation([Tensor(values, call.dtype)]))

    plain = plain_replay(recorded(dtype, extremes), right, **traits)
    host = SimpleNamespace(replayer=lambda: plain.replayer, mode=lambda _: SimpleNamespace(prepare=prepare))
    replay = EdgeReplay(plain, edge)
    usual = outputs_on_host(plain, host, DType.FP64)
    reference = reference_at_edge(replay, run_on_host(replay, host, None), usual, 0)
    return bool(mismatches(reference, [Tensor.rounded(kernel(replay.inputs[0].values()), dtype)]))


def product(x):
    return x @ np.random.RandomState(0).normal(size=(50, 50))


@pytest.mark.parametrize("dtype", [DType.FP32, DType.FP16, DType.BF16])
def test_a_few_outliers_reach_both_ends_among_usual_values(dtype):
    [operand] = EdgeReplay(plain_replay(recorded(DType.FP32, WIDE), dtype=dtype), Edge.EXTREMES).inputs
    values = operand.values()
    assert (values.min(), values.max()) == (-1024, 32768)
    assert (np.abs(values) <= 1).mean() > 0.99


def test_a_dtype_gets_only_the_outliers_that_it_can_hold():
    call = recorded(DType.FP32, Extremes(-1, 2.0**30))
    [operand] = EdgeReplay(plain_replay(call, dtype=DType.FP16), Edge.EXTREMES).inputs
    assert 1 < operand.values().max() <= 65504


def test_the_outliers_of_a_view_are_among_its_own_elements():
    [operand] = EdgeReplay(plain_replay(recorded(DType.FP32, WIDE, (9, 8), (64, 1))), Edge.EXTREMES).inputs
    assert np.resize(operand.values(), (9, 64))[:, :8].max() == 32768


def test_a_call_that_stays_in_its_first_range_has_no_other_case():
    assert not list(edge_replays(plain_replay(recorded(DType.FP32, Extremes(-1, 1, 1)))))
    assert not list(edge_replays(plain_replay(recorded(DType.FP32, None))))


@pytest.mark.parametrize("dtype", [DType.FP32, DType.FP16, DType.BF16])
def test_a_script_makes_the_very_values_of_each_edge(dtype):
    replays = list(edge_replays(plain_replay(recorded(dtype, EVERY_EDGE))))
    assert {replay.edge for replay in replays} == set(Edge) - {Edge.INFINITE}
    for replay in replays:
        [operand] = replay.inputs
        values = eval(operand_literal(operand), {"np": np, "drawn": drawn, "inf": np.inf, "nan": np.nan})
        assert np.array_equal(Tensor.rounded(values, dtype).values, operand.values(), equal_nan=True), replay.edge


@pytest.mark.parametrize(("edge", "hidden"), [(Edge.MASKED, -65504), (Edge.MINUS_INFINITE, -np.inf)])
def test_a_mask_hides_part_of_each_row(edge, hidden):
    [operand] = EdgeReplay(plain_replay(recorded(DType.FP32, EVERY_EDGE), dtype=DType.FP16), edge).inputs
    is_hidden = operand.values() == hidden
    assert 0.3 < is_hidden.mean() < 0.7
    assert not is_hidden.all(-1).any()


@pytest.mark.parametrize("dtype", [DType.FP32, DType.BF16])
@pytest.mark.parametrize(("right", "pointwise"), [(np.square, True), (product, False)])
def test_outliers_raise_no_false_alarm_and_hide_no_small_error(right, pointwise, dtype):
    def with_small_error(x):
        return right(x) * np.where(np.abs(x).max(-1, keepdims=True) > 1, 1, 1.3)

    assert not is_wrong(right, lambda x: right(x.astype(np.float32)), dtype, pointwise=pointwise)
    assert is_wrong(right, with_small_error, dtype, pointwise=pointwise)


@pytest.mark.parametrize("dtype", [DType.FP32, DType.BF16])
def test_a_fault_at_the_lesser_end_is_found(dtype):
    assert is_wrong(np.square, lambda x: np.square(np.maximum(x, -256)), dtype, pointwise=True)


def test_a_pointwise_kernel_must_pass_nan_on():
    keys = {"extremes": EVERY_EDGE, "edge": Edge.NAN, "pointwise": True}
    assert not is_wrong(np.abs, np.abs, **keys)
    assert is_wrong(np.abs, lambda x: np.nan_to_num(np.abs(x)), **keys)


def test_calls_that_are_one_in_a_sessions_dtype_join_their_extremes():
    calls = [recorded(DType.FP32, Extremes(-1, 1)), recorded(DType.BF16, replace(WIDE, has_nan=True))]
    [call] = calls_for(calls, DType.FP32, None)["own"]
    assert call.tensors[0].extremes == replace(WIDE, has_nan=True)


@pytest.fixture(scope="module")
def torch_trace(shared_project, torch, record):
    return record(shared_project, torch, TORCH_MODEL)


def first_inputs(trace, op):
    return [call.tensors[0] for call in trace.calls if call.op == op]


def test_one_element_of_a_late_call_with_a_fifth_float_is_kept(torch_trace):
    added = [tensor.extremes for tensor in first_inputs(torch_trace, "add") if tensor.shape == (300, 300)]
    assert [extremes.high for extremes in added if extremes.has_nan] == [32768]


def test_a_killed_process_keeps_its_extremes(torch_trace):
    [tensor] = first_inputs(torch_trace, "tanh")
    assert (tensor.extremes.low, tensor.extremes.high) == (-128, 1)


def test_a_mask_is_kept_apart_from_the_scores(torch_trace):
    [tensor] = first_inputs(torch_trace, "_softmax")
    assert tensor.extremes == Extremes(-4, 4, 4, -(2.0**128), has_minus_infinity=True)


def test_only_what_precedes_the_first_layer_is_setup(torch_trace):
    assert {call.op for call in torch_trace.calls if call.is_setup} & {"uniform", "silu", "tanh"} == {"uniform"}


def test_kernels_that_are_wrong_only_in_later_layers_fail(torch_trace, shared_project, torch):
    shared_project.write("site/sitecustomize.py", TORCH_FAULTS)
    shared_project.write("pipelines/claims.yaml", {op: ["fp32"] for op in ("silu", "_softmax", "tanh")})
    backend = {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml", "env": {"PYTHONPATH": "site"}}
    suites = {"model": {"kind": "replay", "traces": ["model.trace"]}}
    shared_project.pipeline({"cpu": backend}, framework="torch", suites=suites)
    failures = shared_project.opgate("run", "cpu", "--json").findings("failure")
    assert {(finding["cell"], finding["test"].rpartition("-")[2]) for finding in failures} == {
        ("cpu/silu/fp32", "extremes]"),
        ("cpu/_softmax/fp32", "masked]"),
        ("cpu/_softmax/fp32", "minus_infinite]"),
    }
    assert "on this trace's own calls (extremes)" in shared_project.opgate("needs", "pipelines/model.trace", "cpu").out


def test_paddles_gradient_meets_what_went_in_and_what_flowed_back(project, paddle, record):
    [gradient] = [call for call in record(project, paddle, PADDLE_MODEL).calls if call.op == "silu_grad"]
    replay = EdgeReplay(plain_replay(gradient), Edge.EXTREMES)
    assert replay.inputs[0].values().max() == 128
    assert replay.grad_outputs[0].values().max() == 4096
