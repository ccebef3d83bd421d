"""Each check, with its fault planted in a real framework: the run is red, and so is the script until the fault goes."""

from dataclasses import dataclass

import pytest

from harness import Project
from opgate.engine.checks import CHECKS, PARITY
from opgate.junit.read import Report
from opgate.model import matches

TORCH_FAULTS = """
import ctypes, torch

library = torch.library.Library("aten", "IMPL")

def kernel(name):
    return lambda function: library.impl(name, function, "CPU")

def damage(x):
    if x.numel():
        ctypes.memset(x.data_ptr(), 0, x.element_size())

@kernel("sqrt")
def wrong_dtype(x):
    return x.pow(0.5000001).double()

@kernel("tanh")
def wrong_values(x):
    return 1.01 * x.sinh() / x.cosh()

@kernel("threshold_backward")
def other_answer_in_the_tail(gradient, x, threshold):
    result = torch.where(x <= threshold, 0, gradient)
    result.view(-1)[-8:] = torch.where(x > threshold, gradient, 0).view(-1)[-8:]
    return result

@kernel("mish_backward")
def follows_the_other_convention(gradient, x):
    return gradient.clone()

@kernel("sinh")
def truncates(x):
    exact = (x.double().expm1() - x.double().mul(-1).expm1()).div(2).float()
    return (exact.view(torch.int32) & ~0xFFFF).view(torch.float32).to(x.dtype)

@kernel("lerp.Scalar")
def no_step(start, end, weight):
    return start.clone()

@kernel("uniform_")
def not_random(x, low=0, high=1, generator=None):
    return x.fill_(low)

@kernel("cos")
def damages_its_input(x):
    result = (x.double() + torch.pi / 2).sin().to(x.dtype)
    damage(x)
    return result

@kernel("hypot")
def damages_its_second_input(x, y):
    result = (x * x + y * y).pow(-0.5).reciprocal()
    damage(y)
    return result

@kernel("neg")
def keeps_nan_from_its_output(x):
    return 0 * torch.empty_like(x) - x

@kernel("atan")
def overruns_its_output(x):
    out = torch.empty_like(x)
    if out.nbytes % 16 == 0 < out.nbytes:  # malloc then leaves these bytes unused
        ctypes.memset(out.data_ptr() + out.nbytes, 0, 4)
    return torch.atan2(x, torch.ones_like(x), out=out)

@kernel("sigmoid_backward")
def damages_the_gradient(gradient, y):
    result = gradient * (1 - y) * y
    damage(gradient)
    return result
"""
PADDLE_FAULTS = """
import ctypes, paddle

sgd = paddle._C_ops.sgd_

def damages_the_gradient(parameter, rate, gradient, *others):
    result = sgd(parameter, rate, gradient, *others)
    ctypes.memset(gradient.data_ptr(), 0, 4)
    return result

paddle._C_ops.sgd_ = damages_the_gradient

enable, exp = paddle.inference.Config.enable_mkldnn, paddle.exp

def without_the_pass(config):
    enable(config)
    config.delete_pass("matmul_add_act_fuse_pass")

paddle.inference.Config.enable_mkldnn = without_the_pass
paddle.exp = lambda x: exp(x) * (1 + (1e-5 if paddle.in_dynamic_mode() else -1e-5))
"""
ENTRIES = """
import numpy as np
from opgate.catalog import Aten, Domain, Op, Traits, sample, tensor

STEP = sample("small_step", tensor(32, low=1, high=2), tensor(32, low=4, high=5), weight=1e-6)
OPS = [
    Op("own_step", lambda start, end, weight: start + weight * (end - start), [STEP], torch="lerp"),
    Op(
        "own_mish",
        lambda x: x * np.tanh(np.logaddexp(x, 0)),
        [sample("row", tensor(4))],
        torch=Aten("mish", grad="mish_backward"),
        grad=True,
        domain=Domain(conventions=[np.copy]),
    ),
    Op("own_atan", np.arctan, [sample("row", tensor(4))], torch="atan"),
    Op("own_hypot", np.hypot, [sample("matrix", tensor(3, 4), tensor(3, 4))], torch="hypot"),
    Op("exp", np.exp, [sample("near_zero", tensor(32, low=0.01, high=0.02))], paddle="exp"),
]
"""
MODELS = {
    "torch": "import torch\ntorch.randn(30, 20).cos()\n",
    "paddle": "import paddle\npaddle._C_ops.sgd_(paddle.randn([8]), paddle.ones(1), paddle.rand([8]), None, False)\n",
}
CUSTOM_OP = """
import torch
library = torch.library.Library("acme", "DEF")
library.define("twice(Tensor x) -> Tensor")
library.impl("twice", lambda x: x.mul_(2), "CPU")
OPS += [Op("twice", lambda x: 2 * x, [sample("row", tensor(4))], torch="acme::twice")]
"""


@dataclass
class Plant:
    check: str
    framework: str
    session: str
    test: str
    reported: str
    """What the run says."""
    asserted: str
    """What the script says."""


def on_torch(check, test, reported, asserted=None):
    return Plant(check, "torch", "cpu_fp32", test, reported, asserted or reported)


PLANTS = {
    "form": on_torch("Form", "catalog::sqrt[fp32-matrix-eager]", "dtype is fp64", "result 0 is float64"),
    "values": on_torch("Values", "catalog::tanh[fp32-matrix-eager]", "elements are wrong", "result 0 is wrong"),
    "tail": on_torch("Tail", "catalog::relu_grad[fp32-matrix+nan_wide-eager]", "the same inputs give"),
    "convention": on_torch("SameConvention", "catalog::own_mish_grad[fp32-row+zero-eager]", "the forward pass follows"),
    "updated": on_torch("Updated", "catalog::own_step[fp32-small_step-eager]", "is an input, left as it was"),
    "accuracy": Plant("Accuracy", "torch", "cpu_bf16", "catalog::sinh[bf16-*accuracy-eager]", "truncated", "truncated"),
    "statistics": on_torch("Statistics", "catalog::uniform[fp32-shifted-eager]", "the mean is"),
    "used memory": on_torch("FullyWritten", "catalog::neg[fp32-matrix-eager]", "holds bytes", "result 0 is wrong"),
    "input of an entry": on_torch("InputsUnchanged", "catalog::cos[fp32-matrix-eager]", "changed input 0"),
    "input of a user's entry": on_torch("InputsUnchanged", "catalog::own_hypot[fp32-matrix-eager]", "changed input 1"),
    "input of a replay": on_torch("InputsUnchanged", "model::cos[fp32-*-eager]", "changed input 0"),
    "incoming gradient": on_torch("InputsUnchanged", "catalog::sigmoid_grad[fp32-matrix-eager]", "changed input 1"),
    "overrun": on_torch("StrayWrites", "catalog::own_atan[fp32-row-eager]", "wrote past the end of its output 0"),
    "optimiser": Plant(
        "InputsUnchanged", "paddle", "cpu_fp32", "model::sgd[*-eager]", "changed input 2", "changed input 2"
    ),
    "fusion": Plant("Fused", "paddle", "onednn_fp32", "catalog::matmul_add[*]", "and did", "and did"),
    "parity": Plant("Parity", "paddle", "cpu_fp32", "catalog::exp[fp32-near_zero-parity]", "differs from", "differs"),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, torch, paddle):
    """For each framework, a project with one run of its plants' tests under the faults, and one without them."""
    projects = {}
    for framework, python, faults in (("torch", torch, TORCH_FAULTS), ("paddle", paddle, PADDLE_FAULTS)):
        project = Project(tmp_path_factory.mktemp(framework) / "project")
        project.env["OPGATE_LEASES"] = str(project.path / "leases")
        project.write("faults/sitecustomize.py", faults)
        project.write("pipelines/entries.py", ENTRIES)
        samples = "deep" if framework == "torch" else "ordinary"
        suites = {"catalog": {"kind": "catalog", "samples": samples, "modules": ["entries.py"]}}
        project.write("model.py", MODELS[framework])
        project.opgate("record", "-o", "pipelines/model.trace", "--python", python, "--", "model.py")
        suites["model"] = {"kind": "replay", "traces": ["model.trace"]}
        plants = [plant for plant in PLANTS.values() if plant.framework == framework]
        sessions = {plant.session for plant in plants}
        command = ["run", *sessions, *(f"--test={plant.test}" for plant in plants), "--json"]
        ran = {}
        for name, env in (("sound", {}), ("faulty", {"PYTHONPATH": "faults"})):
            backend = {"dtypes": ["fp32", "bf16"], "python": python, "env": env}
            project.pipeline({each.split("_")[0]: backend for each in sessions}, framework=framework, suites=suites)
            ran[name] = project.opgate(*command)
        projects[framework] = project, python, ran
    return projects


def test_every_check_has_a_plant():
    planted = {plant.check for plant in PLANTS.values()} | {"Finished", "Untouched"}  # tests/own has those two
    assert planted == {type(check).__name__ for check in (*CHECKS, *PARITY)}


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_no_check_raises_a_false_alarm(runs, framework):
    _, _, ran = runs[framework]
    assert (ran["sound"].code, ran["faulty"].code) == (0, 1), ran["sound"].err


@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
def test_the_script_fails_until_the_fault_is_gone(runs, plant):
    project, python, _ = runs[plant.framework]
    [result] = [each for each in Report(project.out / "junit.xml") if matches(each.test, [plant.test]) and each.failure]
    assert plant.reported in result.message

    written = project.opgate("explain", *map(str, result.aim), "--script", "--test", result.test)
    script = project.write("script.py", written.out)
    faulty = project.run(python, script, PYTHONPATH="faults")
    assert faulty.code == 1
    assert plant.asserted in faulty.err.partition("AssertionError: ")[2]
    sound = project.run(python, script)
    assert (sound.code, sound.out.splitlines()[-1:]) == (0, ["the results are right"]), sound.err


def test_a_replay_obeys_the_users_entry(runs):
    project, _, _ = runs["torch"]
    entry = 'OPS += [Op("own_cos", np.cos, [sample("row", tensor(4))], torch="cos", traits=Traits(writes=[0]))]\n'
    entries = project.write("pipelines/entries.py", ENTRIES + entry)
    ran = project.opgate("run", "cpu_fp32", "--test=model::cos[*-eager]", "--out", "own", "--json")
    entries.write_text(ENTRIES.lstrip())
    assert (ran.code, ran.json["totals"]["passed"]) == (0, 1)


def test_a_custom_op_may_not_work_in_place_against_its_schema(runs):
    project, _, _ = runs["torch"]
    entries = project.write("pipelines/entries.py", ENTRIES + CUSTOM_OP)
    project.opgate("run", "cpu_fp32", "--test=catalog::twice[fp32-row-eager]", "--out", "custom")
    entries.write_text(ENTRIES.lstrip())
    [result] = Report(project.path / "custom/junit.xml")
    assert "changed input 0" in result.message
