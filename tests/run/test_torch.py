"""Real CPU torch."""

import pytest
import yaml

MODULE = """
import numpy as np
from opgate.catalog import Aten, Op, sample, tensor
OPS = [Op("add", np.add, [sample("planted", tensor(8), tensor(8))], torch=Aten("add", lambda t, x, y: {}), grad=True)]
"""


@pytest.fixture
def plant(project, torch):
    def run(call, tests="*::add[*planted*"):
        project.write("pipelines/planted.py", MODULE.format(call))
        project.write("pipelines/claims.yaml", "add: [bf16]\nsilu_backward: [bf16]")
        backend = {"dtypes": ["bf16"], "python": torch, "claims": "claims.yaml"}
        suite = {"kind": "catalog", "modules": ["planted.py"]}
        project.pipeline({"cpu": backend}, framework="torch", suites={"catalog": suite})
        return project.opgate("run", "cpu", "--test", tests, "--json")

    return run


@pytest.mark.parametrize(
    ("call", "state"),
    [("x + y", "proven"), ("x + y + y", "failed"), ("(x + y.float()).bfloat16()", "fallback")],
)
def test_the_witness_sees_the_dtype_that_really_ran(plant, call, state):
    ran = plant(call)
    assert ran.states == {"cpu/add/bf16": state}
    assert "declared claims" in ran.err


def test_a_gradient_proves_its_own_kernel_and_never_the_forward_one(plant):
    assert plant("x + y", "*_grad[*").states == {"cpu/add/bf16": "reached", "cpu/silu_backward/bf16": "proven"}


LIBRARY = """
import torch
lib = torch.library.Library("aten", "IMPL")
def tanh(x):
    out = torch.zeros(x.shape, dtype=x.dtype)  # a stock kernel, which does none of the op's work
    __import__("numpy").tanh(x.detach().numpy(), out=out.numpy())
    return out

lib.impl("tanh", tanh, "CPU")
lib.impl("sin", lambda x: torch.sin(x, out=torch.empty_like(x)), "CPU")  # it only calls the stock kernel

@torch.library.custom_op("own::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    if x.dtype not in (torch.float32, torch.int64):
        raise RuntimeError("unsupported dtype" if x.dtype != torch.float64 else "illegal memory access")
    return x + x

@torch.library.custom_op("own::crashes", mutates_args=())
def crashes(x: torch.Tensor) -> torch.Tensor:
    __import__("os").abort()
"""
OVERRIDING = """
from opgate.plugin import Detection, Device, DType, RunnerRef, hookimpl

@hookimpl
def opgate_detect(host):
    return Detection.usable([Device(0, "Host", "any", None, (DType.FP32,))])

@hookimpl
def opgate_runner():
    options = {"imports": ["own_kernels"], "own_sources": ["own_kernels.py"]}
    return RunnerRef("opgate.worker.torch:TorchRunner", options, fork=True)
"""


@pytest.fixture
def overriding(project, torch):
    """Write a pipeline for a library that overrides two of the CPU's kernels, and has two ops of its own."""

    def write(**config):
        project.plugin(OVERRIDING, "own")
        project.write("library/own_kernels.py", LIBRARY)
        backend = {"dtypes": ["fp32"], "python": torch, "env": {"PYTHONPATH": project.path / "library"}, **config}
        project.pipeline({"own": backend}, framework="torch")
        return project

    return write


def test_claims_come_from_the_dispatcher_with_the_dtypes_that_are_not_refused(overriding):
    claims = yaml.safe_load(overriding().opgate("claims", "own").out)
    assert set(claims) == {"tanh", "sin", "own::twice", "own::crashes"}
    assert claims["own::twice"] == ["fp64", "fp32", "int64"]
    assert "bf16" in claims["own::crashes"]


def test_probed_dtypes_are_forgotten_when_the_library_changes(overriding):
    project = overriding()
    project.opgate("claims", "own")
    project.write("library/own_kernels.py", LIBRARY.replace("torch.int64", "torch.int32"))
    assert yaml.safe_load(project.opgate("claims", "own").out)["own::twice"] == ["fp64", "fp32", "int32"]


def test_a_stock_kernel_earns_an_overriding_library_nothing(overriding):
    project = overriding(claims="claims.yaml")
    project.write("pipelines/claims.yaml", "tanh: [fp32]\nsin: [fp32]\ncos: [fp32]\ncosine: [fp32]")
    ran = project.opgate("run", "own", "--test", "*-matrix-eager]", "--json")
    assert ran.states == {"own/tanh/fp32": "proven", "own/sin/fp32": "fallback", "own/cos/fp32": "fallback"}
    (lacking,) = ran.findings("unknown_claim")
    assert lacking["message"].endswith("lacks: cosine")


def test_a_form_that_an_overriding_library_leaves_to_the_stock_kernel_costs_no_proof(overriding):
    ran = overriding().opgate("run", "own", "--test", "*::tanh[*-matrix-*", "--json")
    assert ran.states == {"own/tanh/fp32": "proven"}
    assert ran.json["cells"][0]["unregistered"] == ["in_place", "out"]


def test_a_dtype_of_the_pipeline_that_a_kernel_refuses_is_in_the_verdict(overriding):
    ran = overriding(dtypes=["fp32", "int32"], ops=["own::tw*"]).opgate("run", "own", "--json")
    assert ran.json["backends"]["own"]["refused"] == {"own::twice": ["int32"]}


WRONG_CASES = ["neg[fp32-matrix-in_place]", "neg[fp32-4d-in_place]", "cos[fp32-matrix-out]", "cos[fp32-4d-out]"]
WRONG_FORMS = """
import torch
from opgate.catalog import Op, sample, tensor
lib = torch.library.Library("aten", "IMPL")
lib.impl("neg_", lambda x: torch.from_numpy(-x.numpy()), "CPU")  # right, and not in place
lib.impl("cos.out", lambda x, out: out, "CPU")
OPS = [Op("unused", abs, [sample("one", tensor(1))])]
"""


def test_a_wrong_in_place_or_out_form_fails_the_cell_and_its_script_shows_that(project, torch):
    project.write("pipelines/planted.py", WRONG_FORMS)
    project.write("pipelines/claims.yaml", "neg: [fp32]\ncos: [fp32]\nexp: [fp32]")
    backend = {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml"}
    suite = {"kind": "catalog", "samples": "ordinary", "modules": ["planted.py"]}
    project.pipeline({"cpu": backend}, framework="torch", suites={"catalog": suite})
    ran = project.opgate("run", "cpu", "--json")
    assert ran.named("failure") == {*WRONG_CASES}
    assert ran.states["cpu/exp/fp32"] == "proven"

    script = project.opgate("explain", "cpu", "cos", "fp32", "--script").out
    assert "result 0 is wrong" in project.run(torch, project.write("script.py", script)).err
    project.write("pipelines/planted.py", "")
    assert project.run(torch, "script.py").code == 0
