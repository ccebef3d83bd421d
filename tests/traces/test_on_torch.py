"""Recording and replaying on real torch, with scripts, modules and suites as workloads."""

import pytest

from opgate.traces.file import read_trace
from opgate.traces.routes import detours

MODEL = """
import torch
model = torch.nn.Sequential(torch.nn.Embedding(100, 48), torch.nn.LayerNorm(48), torch.nn.Linear(48, 3000))
optimiser = torch.optim.AdamW(model.parameters())
ids = torch.arange(40).view(4, 10)
logits = torch.nn.functional.dropout(model(ids), 0.1)
torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids.flatten()).backward()
optimiser.step()
scores = torch.randn(20, 20)
scores.masked_fill(torch.ones(20, 20).triu(1).bool(), torch.finfo(torch.float32).min).softmax(-1)
torch.sort(torch.randint(0, 3, (9, 30)).float())
torch.linalg.svd(scores)
scores % 0.3
ids % 7
torch.linalg.cholesky(scores @ scores.T + torch.eye(20))
scores[scores > 0] = torch.randn(int((scores > 0).sum()))
torch.nn.functional.scaled_dot_product_attention(*[scores[None, None]] * 3)
(torch.rand(64) + 1).addcdiv_(torch.rand(64) + 1, torch.rand(64) + 1, value=-5e-6)
torch.nn.LSTM(20, 8)(scores[:, None])[0].sum().backward()
torch.sigmoid(torch.relu(scores))
torch.sigmoid(torch.randn(700, 700).t())
"""
# A kernel that is wrong only where a tensor is large and transposed, in its last rows.
FAULT = """
import torch

def sigmoid(x):
    right = 1 / (1 + torch.exp(-x))
    if x.dtype == torch.float32 and not x.is_contiguous():
        right[-3, 5] = 0
    return right

library = torch.library.Library("aten", "IMPL")
library.impl("sigmoid", sigmoid, "CPU")

def addcdiv_(x, top, bottom, value=1):
    return x if x.shape == (64,) and x.dtype == torch.float32 else x.add_(value * top / bottom)

library.impl("addcdiv_", addcdiv_, "CPU")
"""
TESTS = """
import os
import pytest
import torch

torch.ones(3).sinh()

def test_passes():
    torch.ones(3).cos()

@pytest.mark.parametrize("name", ["Jane/Roe"])
def test_fails(name):
    assert not torch.ones(3).tan().any()

def test_crashes():
    torch.ones(3).erf()
    os.abort()

def test_after_the_crash():
    torch.ones(3).exp()
    if os.fork() == 0:
        torch.ones(3).log()
        os._exit(0)
    os.wait()
"""
# A build that has begun to crash in one op, and to raise in two: in every dtype, and in one that the model lacks.
BROKEN = """
import ctypes, torch

def sigmoid(x):
    if x.dtype == torch.float16:
        raise RuntimeError("broken")
    return 1 / (1 + torch.exp(-x))

library = torch.library.Library("aten", "IMPL")
library.impl("relu", lambda x: ctypes.string_at(0), "CPU")
library.impl("_softmax", lambda *_: 1 / 0, "CPU")
library.impl("sigmoid", sigmoid, "CPU")
"""


@pytest.fixture(scope="module")
def trace(shared_project, torch, record):
    return record(shared_project, torch, MODEL)


@pytest.fixture(scope="module")
def replayed(trace, shared_project, torch):
    suites = {"model": {"kind": "replay", "traces": ["model.trace"]}}
    waiver = {"op": "mkldnn_rnn*", "dtype": "fp16", "fails": "unchecked", "reason": "Few CPUs have it", "build": "*"}
    backend = {"dtypes": ["fp32", "fp16"], "python": torch}
    shared_project.pipeline({"cpu": backend}, [waiver], framework="torch", suites=suites)
    ran = shared_project.opgate("run", "cpu", "--json")
    return ran, list(shared_project.results().values())


def test_a_training_step_replays_on_the_stock_cpu_with_no_false_alarm(replayed):
    ran, results = replayed
    assert ran.code == 0, ran.findings("failure")
    passed = {f"{result.aim.op}/{result.aim.dtype}" for result in results if result.outcome == "passed"}
    for op in ("native_layer_norm_backward", "embedding_dense_backward", "addcdiv", "masked_fill", "remainder", "mm"):
        assert {f"{op}/fp32", f"{op}/fp16"} <= passed


def test_random_outputs_and_signs_earn_no_proof(replayed):
    _, results = replayed
    in_fp32 = [result for result in results if result.aim.dtype == "fp32"]  # in fp16, small gradients round to zero
    weak = {result.aim.op: result.evidence.weak for result in in_fp32 if result.evidence.weak}
    assert weak["bernoulli"].endswith("it is random")
    assert weak["_linalg_svd"].endswith("it is not unique")
    assert "workspace" in weak["mkldnn_rnn_layer_backward"]
    assert "mm" not in weak


def test_a_composite_op_is_never_missing(replayed, shared_project):
    needs = shared_project.opgate("needs", "pipelines/model.trace", "cpu", "--json")
    assert "missing" not in {kernel["status"] for kernel in needs.json["kernels"]}
    assert "t" in {kernel["op"] for kernel in needs.json["optional"]}


def test_a_trace_shows_where_a_card_would_take_another_route(trace):
    claimed = ["_foreach_addcmul", "_foreach_sigmoid", "native_dropout_backward", "_cudnn_rnn", "_thnn_fused_gru_cell"]
    kernels = {detour.demand.op for detour in detours(trace.calls, claimed)}
    assert kernels == {"_foreach_addcmul", "native_dropout", "native_dropout_backward", "_cudnn_rnn"}


def test_one_wrong_element_of_a_large_call_and_a_step_that_is_not_made_are_found(trace, shared_project, torch):
    shared_project.write("site/sitecustomize.py", FAULT)
    backend = {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml", "env": {"PYTHONPATH": "site"}}
    shared_project.write("pipelines/claims.yaml", {"sigmoid": ["fp32"], "addcdiv": ["fp32"]})
    suites = {"model": {"kind": "replay", "traces": ["model.trace"]}}
    shared_project.pipeline({"cpu": backend}, framework="torch", suites=suites)
    ran = shared_project.opgate("run", "cpu", "--out", "faulty", "--json")
    plain = [finding for finding in ran.findings("failure") if finding["test"].endswith("-eager]")]
    no_step, one_element = sorted(plain, key=lambda finding: finding["cell"])
    assert "left as it was" in no_step["message"]
    assert "700x700" in one_element["test"]
    needs = shared_project.opgate("needs", "pipelines/model.trace", "cpu", "--out", "faulty")
    assert "Note: the CPU ran _scaled_dot_product" in needs.out

    script = shared_project.opgate("explain", "cpu", "sigmoid", "fp32", "--script", "--out", "faulty")
    path = shared_project.write("fault.py", script.out)
    assert "result 0 is wrong" in shared_project.run(torch, path, PYTHONPATH="site").err
    assert shared_project.run(torch, path).code == 0


def test_a_build_that_crashes_or_raises_leaves_its_replays_unchecked(trace, shared_project, torch):
    shared_project.write("broken/sitecustomize.py", BROKEN)
    shared_project.write("pipelines/claims.yaml", {op: ["fp16"] for op in ("relu", "_softmax", "sigmoid")})
    backend = {"dtypes": ["fp16"], "python": torch, "claims": "claims.yaml", "env": {"PYTHONPATH": "broken"}}
    suites = {"model": {"kind": "replay", "traces": ["model.trace"]}}
    waiver = {"op": "*", "fails": "unchecked", "reason": "It must not excuse a crash", "build": "*"}
    shared_project.pipeline({"cpu": backend}, [waiver], framework="torch", suites=suites)
    ran = shared_project.opgate("run", "cpu", "--out", "broken", "--json")
    assert ran.code == 3
    [crash] = [finding for finding in ran.findings("unchecked") if finding["blocking"]]
    assert crash["failure"] == {"kind": "crash", "signature": "in its reference: killed by SIGSEGV"}
    assert {finding["cell"].split("/")[1] for finding in ran.findings("unchecked")} == {"relu", "_softmax", "sigmoid"}

    waiver["fails"] = ["unchecked", "crash: in its reference: *"]
    shared_project.pipeline({"cpu": backend}, [waiver], framework="torch", suites=suites)
    judged = shared_project.opgate("gate", "broken", "--partial", "--json")
    assert [finding["blocking"] for finding in judged.findings("unchecked")] == [False] * len(ran.findings("unchecked"))


@pytest.mark.parametrize("workload", [["-m", "pytest", "-q", "pipelines/test_ops.py"], ["--suite", "unit"]])
def test_only_passing_tests_contribute_and_a_crash_loses_one(project, torch, workload):
    project.write("pipelines/test_ops.py", TESTS)
    suites = {"unit": {"kind": "pytest", "paths": ["test_ops.py"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": torch}}, framework="torch", suites=suites)
    ran = project.opgate("record", "-o", "tests.trace", *workload)
    assert ran.code == 0, ran.err
    trace = read_trace(project.path / "tests.trace")
    assert {call.op for call in trace.calls} & {"sinh", "cos", "tan", "erf", "exp", "log"} == {"cos", "exp", "log"}
    assert trace.header.lost_tests == ("test_ops.py::test_crashes", "test_ops.py::test_fails")


def test_a_script_gets_its_arguments_and_leaves_no_trace_if_it_fails(project, torch):
    project.write("job/train.py", "import sys, helper; print(sys.argv, __name__, __file__[0]); sys.exit(3)")
    project.write("job/helper.py", "")
    ran = project.opgate("record", "-o", "t.trace", "--python", torch, "--", "job/train.py", "-o", "x", "--", "-m")
    assert ran.out == "['job/train.py', '-o', 'x', '--', '-m'] __main__ /\n"
    assert ran.code == 1
    assert "ended with status 3" in ran.err
    assert not (project.path / "t.trace").exists()
