"""Broken and missing helpers on real torch and Paddle. Each framework has one run, with all of its plants."""

import pytest

from harness import Project

TORCH_PLANTS = """
import os
import numpy as np
import torch
from opgate.catalog import Op, sample, tensor

def broken(*_):
    raise RuntimeError("this kernel is broken")

torch.kept = aten, own = torch.library.Library("aten", "IMPL"), torch.library.Library("own", "DEF")
own.define("absent(Tensor x) -> Tensor")
aten.impl("flip", broken, "CPU")  # for the gradient of cumsum
aten.impl("sgn", lambda x: os.abort(), "CPU")  # for that of abs
aten.impl("cos", lambda x: torch.ones(x.shape), "CPU")  # for that of sin
aten.impl("tanh", broken, "CPU")  # it runs before tanh_backward
aten.impl("sigmoid", lambda x: torch.ones(x.shape), "CPU")  # sigmoid_backward reads its output
aten.impl("silu", lambda x: torch.ones(x.shape), "CPU")  # silu_backward does not, and is wrong by itself
aten.impl("silu_backward", lambda grad_output, x: torch.ones(x.shape), "CPU")
aten.impl("erf", lambda x: torch.ops.own.absent(x), "CPU")
aten.impl("floor", lambda x: torch.mm(x.flatten(), x.flatten()), "CPU")  # mm is right to refuse vectors
OPS = [Op("neg", np.negative, [sample("mine", tensor(3))], torch="neg")]
"""
PADDLE_PLANTS = """
import numpy as np
from opgate.catalog import Op, sample, tensor

def entry(name, call):
    return Op(name, getattr(np, name), [sample("mine", tensor(3))], paddle=call)

OPS = [
    entry("tanh", "tanh"),
    entry("sin", lambda paddle, x: paddle.sin(x + paddle.linalg.cholesky(paddle.zeros([1, 1])))),
    entry("exp", lambda paddle, x: paddle.exp(paddle._C_ops.softmax(x.astype("int32"), 0).astype("float32"))),
]
"""


def new_project(tmp_path_factory, framework, plants, **backend):
    project = Project(tmp_path_factory.mktemp("blame") / "project")
    project.write("pipelines/planted.py", plants)
    suite = {"kind": "catalog", "modules": ["planted.py"], "samples": "ordinary"}
    project.pipeline({"cpu": {"dtypes": ["fp32"], **backend}}, framework=framework, suites={"catalog": suite})
    return project


@pytest.fixture(scope="module")
def on_torch(tmp_path_factory, torch):
    project = new_project(tmp_path_factory, "torch", TORCH_PLANTS, python=torch, claims="claims.yaml", modes=["eager"])
    ops = ("cumsum", "abs", "sin", "cos", "tanh", "tanh_backward", "erf", "floor", "mm")
    ops += ("sigmoid", "sigmoid_backward", "silu", "silu_backward", "neg")
    project.write("pipelines/claims.yaml", {op: ["fp32"] for op in ops})
    return project.opgate("run", "cpu", "--json")


@pytest.fixture(scope="module")
def paddle_project(tmp_path_factory, paddle):
    backend = {"python": paddle, "modes": ["eager", "static", "inference"], "gradients": False}
    return new_project(tmp_path_factory, "paddle", PADDLE_PLANTS, ops=["tanh*", "sin", "exp"], **backend)


@pytest.fixture(scope="module")
def on_paddle(paddle_project):
    return paddle_project.opgate("run", "cpu", "--test", "*-mine-*", "--test", "*tanh*", "--json")


def held_up(ran, key):
    """Return the ops that each op at fault holds up."""
    pairs = [(finding["cell"], cell) for finding in ran.json["findings"] for cell in finding.get(key, ())]
    return {(holder.split("/")[1], cell.split("/")[1]) for holder, cell in pairs}


def test_a_helper_that_raises_crashes_or_is_wrong_holds_up_a_gradient(on_torch):
    assert held_up(on_torch, "holds_up_gradients") >= {("flip", "cumsum"), ("sgn", "abs"), ("cos", "sin")}
    assert {on_torch.states[f"cpu/{op}/fp32"] for op in ("cumsum", "abs", "sin")} == {"proven"}


def test_a_missing_helper_or_a_broken_forward_kernel_holds_up_a_cell(on_torch):
    pairs = {("own::absent", "erf"), ("tanh", "tanh_backward"), ("sigmoid", "sigmoid_backward")}
    assert held_up(on_torch, "holds_up") == pairs
    assert {on_torch.states[f"cpu/{op}/fp32"] for _, op in pairs} == {"held_up"}


def test_a_wrong_forward_kernel_does_not_hide_a_wrong_gradient_that_never_reads_it(on_torch):
    assert on_torch.states["cpu/silu_backward/fp32"] == "failed"


def test_only_the_kernels_at_fault_block(on_torch):
    blamed = {finding["cell"].split("/")[1] for finding in on_torch.json["findings"] if finding["blocking"]}
    assert blamed == {"flip", "sgn", "cos", "tanh", "own::absent", "floor", "sigmoid", "silu", "silu_backward"}


def test_a_kernel_that_passes_bad_arguments_is_itself_at_fault(on_torch):
    assert on_torch.states["cpu/floor/fp32"] == "failed"
    assert on_torch.states["cpu/mm/fp32"] == "proven"


def test_a_paddle_kernel_that_raises_or_is_missing_holds_up_a_cell(on_paddle):
    assert held_up(on_paddle, "holds_up") >= {("cholesky", "sin"), ("softmax", "exp")}
    assert on_paddle.states["cpu/exp/fp32"] == "held_up"


def test_a_paddle_kernel_that_is_missing_is_named_with_the_dtype_that_it_lacks(on_paddle):
    assert "cpu/softmax/int32" in {finding["cell"] for finding in on_paddle.findings("failure")}


def test_a_predictor_runs_no_kernel_for_its_own_set_up(on_paddle, paddle_project):
    entered = paddle_project.results()["tanh[fp32-mine-inference]"].evidence.entered
    assert {cell.op for cell in entered} <= {"tanh", "scale"}  # Paddle scales the outputs of every saved model


def test_modes_and_gradients_narrow_the_cases_and_not_the_claims(on_paddle, paddle_project):
    results = paddle_project.results()
    assert {name.rpartition("-")[2] for name in results} == {"eager]", "static]", "inference]", "parity]"}
    assert not [name for name in results if "_grad[" in name]
    assert on_paddle.states["cpu/tanh/fp32"] == "proven"
    count = on_paddle.json["backends"]["cpu"]["left_out"]
    assert f"{count} cases left out by `modes` or `gradients`" in on_paddle.err


def test_an_unknown_mode_is_refused_with_the_valid_names(tmp_path_factory, paddle):
    project = new_project(tmp_path_factory, "paddle", PADDLE_PLANTS, python=paddle, modes=["eagre"])
    assert "'eagre'; use any of eager, static, to_static, inference, old_ir" in project.opgate("run", "cpu").error


def test_explain_says_that_a_narrowing_may_have_left_a_kernel_untested(paddle_project):
    paddle_project.opgate("run", "cpu", "--op", "tanh*", "--out", "narrowed")
    explained = paddle_project.opgate("explain", "cpu", "tanh_grad", "fp32", "--out", "narrowed")
    assert "`gradients` leave out" in explained.out
