"""The kernels that a card runs in place of the CPU's. The traces, claims and results are synthetic."""

from dataclasses import replace

import pytest

from opgate.model import Build, DType
from opgate.model.trace import Call
from opgate.traces.file import write_trace
from opgate.traces.routes import detours
from synthetic import Results, result
from traces.test_file import TRACE

CLAIMED = """
native_batch_norm cudnn_batch_norm cudnn_batch_norm_backward native_dropout native_dropout_backward _foreach_add
cudnn_convolution cudnn_convolution_transpose _conv_depthwise2d convolution_overrideable _foreach_norm _fused_rms_norm
convolution_backward_overrideable _scaled_dot_product_efficient_attention _cudnn_ctc_loss _use_cudnn_ctc_loss
_scaled_dot_product_fused_attention_overrideable _scaled_dot_product_fused_attention_overrideable_backward
""".split()  # noqa: SIM905


def call(op, *arguments, **fields):
    return Call(op=op, dtype=DType.FP32, overload=f"aten::{op}", arguments=arguments, **fields)


def convolution(transposed, groups):
    return call("convolution", *[None] * 6, transposed, None, groups)


BACKWARD = call("threshold_backward")
ATTENTION = "_scaled_dot_product_efficient_attention _scaled_dot_product_fused_attention_overrideable"


@pytest.mark.parametrize(
    ("calls", "kernels"),
    [
        ([call("native_batch_norm")], "cudnn_batch_norm"),
        ([call("native_batch_norm"), BACKWARD], "cudnn_batch_norm cudnn_batch_norm_backward"),
        ([call("dropout", None, 0.1, True)], "native_dropout"),
        ([call("dropout", None, 0.1, False), call("dropout", None, 0.0, True), call("bernoulli")], ""),
        ([call("add", only_for_cpu=True)], "_foreach_add"),
        ([call("add")], ""),
        ([call("_foreach_norm", optional=True)], "_foreach_norm"),
        ([call("rms_norm"), call("_ctc_loss")], "_fused_rms_norm _cudnn_ctc_loss"),
        ([convolution(True, 1)], "convolution_overrideable cudnn_convolution_transpose"),
        (
            [convolution(False, 8), BACKWARD],
            "convolution_overrideable convolution_backward_overrideable cudnn_convolution _conv_depthwise2d",
        ),
        ([call("scaled_dot_product_attention")], ATTENTION),
        ([replace(call("dropout"), overload="")], ""),  # Paddle's
    ],
)
def test_a_route_is_named_only_for_the_calls_that_take_it(calls, kernels):
    assert {detour.demand.op for detour in detours(calls, CLAIMED)} == set(kernels.split())


@pytest.mark.parametrize(
    ("backend", "claimed", "state", "status"),
    [
        ("cuda", "native_dropout", "proven", 0),
        ("cuda", "native_dropout", "untested", 3),
        ("cuda", "native_dropout", "failed", 1),
        ("cuda", "relu", "proven", 1),
        ("cpu", "native_dropout", "untested", 0),
    ],
)
def test_a_workload_is_covered_only_if_the_cards_own_route_is(project, backend, claimed, state, status):
    calls = [call("dropout", None, 0.1, True, optional=True)]
    write_trace(project.path / "m.trace", replace(TRACE, header=replace(TRACE.header, framework="torch"), calls=calls))
    results = Results(project, {backend: {"dtypes": ["fp32"]}}, framework="torch")
    platform = {"claims": {claimed: (DType.FP32,)}, "build": Build("torch", "2.13.0", "a" * 64)}
    results.session(f"{backend}_fp32", result(state, f"{backend}/{claimed}/fp32"), **platform)
    ran = project.opgate("needs", "m.trace", backend)
    assert ran.code == status, ran.out + ran.err
