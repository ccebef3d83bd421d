"""Compiled Paddle custom ops are claimed, proven, blamed and recorded as other kernels are."""

import os
from pathlib import Path

import pytest

import opgate_example
from harness import ROOT, Project
from planted_runs import result_of

CACHE = Path(os.environ["OPGATE_HOME"], "witness")
COMPILE = """
import sys
from pathlib import Path
from opgate.worker import compile_for_paddle
print(compile_for_paddle(Path(sys.argv[1]), Path(sys.argv[2])))
"""
PACKAGE = """
import paddle

paddle.utils.cpp_extension.load_op_meta_info_and_register_op("{library}")

def run(op, *arguments):
    return paddle._C_ops._run_custom_op(op, *arguments)
"""
RIGHT = """
from vendor import run
from opgate.catalog import DType, Op, sample, tensor

FP32 = [DType.FP32]
one, three = [sample("m", tensor(2, 3))], [sample("m", tensor(2, 3), tensor(2, 3), tensor(2, 3), factor=3.0)]
OPS = [
    Op("twice", lambda x: 2 * x, one, dtypes=FP32, grad=True, pointwise=True, paddle=lambda _, x: run("twice", x)),
    Op(
        "mix", lambda x, y, bias, factor: (x + y + bias, factor * x), three, dtypes=FP32, domain=None,
        paddle=lambda _, x, y, bias, factor: run("mix", [x, y], bias, factor),
    ),
    Op(
        "double_in_place", lambda x: 2 * x, one, dtypes=FP32, domain=None, writes=[0],
        paddle=lambda _, x: run("double_in_place", x),
    ),
]
"""
PLANTED = """
from opgate.catalog import DType, Op, sample, tensor

def entry(name, **keys):
    call = lambda paddle, x: paddle._C_ops._run_custom_op(name, x)
    keys |= {"dtypes": [DType.FP32], "skip_modes": ["static", "to_static", "inference"], "paddle": call}
    return Op(name, lambda x: 2 * x, [sample("m", tensor(5))], **keys)

OPS = [entry("wrong_value"), entry("wrong_slope", grad=True), entry("overrun"), entry("spoil_input"), entry("crash")]
"""
TESTS = """
import numpy as np
import paddle

X = np.array([[1, 2], [3, 4]], "float32")

def test_pick():
    from vendor import run

    [picked] = run("pick", paddle.to_tensor([1, 0]), paddle.to_tensor(X))
    np.testing.assert_allclose(picked.numpy(), X[::-1])

def test_only_the_shape():
    from vendor import run

    assert run("rescale", paddle.to_tensor(X), paddle.to_tensor([2.0]))[0].shape == [2, 2]
"""
WORKLOAD = """
import paddle
from vendor import run

x = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
run("twice", x)[0].backward()
run("mix", [x.detach(), x.detach()], None, 3.0)
run("left_on_host", x.detach())
run("double_in_place", x.detach())
"""
OPS = ["twice*", "mix", "*_in_place", "pick", "rescale", "left_on_host", "wrong_*", "overrun", "spoil_input", "crash"]


@pytest.fixture(scope="module")
def library(tmp_path_factory, paddle_with_pytest):
    project = Project(tmp_path_factory.mktemp("library") / "project")
    source = Path(__file__).with_name("ops.cc")
    ran = project.run(paddle_with_pytest, "-c", COMPILE, source, CACHE, PYTHONPATH=ROOT / "src")
    assert ran.code == 0, ran.err
    return ran.out.strip()


@pytest.fixture(scope="module")
def vendor(tmp_path_factory, paddle_with_pytest, library):
    """A project with no claims file, whose library is loaded by an op module, by `preload` and by a running test."""
    project = Project(tmp_path_factory.mktemp("vendor") / "project")
    project.env["OPGATE_LEASES"] = str(project.path / "leases")
    project.write("site/vendor.py", PACKAGE.format(library=library))
    project.write("site/workload.py", WORKLOAD)
    project.write("pipelines/right.py", RIGHT)
    project.write("pipelines/planted.py", PLANTED)
    project.write("pipelines/test_ops.py", TESTS)
    recorded = project.opgate("record", "--python", paddle_with_pytest, "-o", "pipelines/w.trace", "site/workload.py")
    assert recorded.code == 0, recorded.err
    backend = {"python": paddle_with_pytest, "dtypes": ["fp32"], "ops": OPS, "env": {"PYTHONPATH": "site"}}
    suites = {
        "right": {"kind": "catalog", "modules": ["right.py"]},
        "planted": {"kind": "catalog", "modules": ["planted.py"], "samples": "ordinary", "preload": ["vendor"]},
        "unit": {"kind": "pytest", "paths": ["test_ops.py"]},
        "replay": {"kind": "replay", "traces": ["w.trace"], "preload": ["vendor"]},
    }
    project.pipeline({"cpu": backend}, suites=suites)
    return project


@pytest.fixture(scope="module")
def ran(vendor):
    return vendor.opgate("run", "cpu", "-j", "1", "--json")


@pytest.mark.parametrize("op", ["twice", "twice_grad", "mix", "double_in_place", "wrong_slope"])
def test_an_entry_proves_a_right_op(ran, op):
    assert ran.states[f"cpu/{op}/fp32"] == "proven"


@pytest.mark.parametrize("mode", ["eager", "static", "to_static", "inference"])
def test_the_op_is_seen_in_every_mode(vendor, ran, mode):
    result = result_of(vendor, f"right::twice[fp32-m-{mode}]")
    assert "cpu/twice/fp32" in map(str, result.evidence.entered)


def test_an_existing_test_proves_an_op_that_it_loads_as_it_runs(ran):
    assert ran.states["cpu/pick/fp32"] == "proven"


def test_a_test_that_reads_no_value_proves_nothing(ran):
    assert ran.states["cpu/rescale/fp32"] == "reached"


@pytest.mark.parametrize(
    ("op", "said"),
    [
        ("wrong_value", "wrong value"),
        ("wrong_slope_grad", "wrong value"),
        ("overrun", "overrun wrote past the end of its output 0"),
        ("spoil_input", "input 0"),
        ("crash", "crash (CPU, custom, float32)"),
    ],
)
def test_a_planted_fault_is_named(vendor, ran, op, said):
    result = result_of(vendor, f"planted::{op}[fp32-m-eager]")
    assert ran.states[f"cpu/{op}/fp32"] == "failed"
    assert said in f"{result.failure} {result.message}"


@pytest.mark.parametrize("op", ["twice", "twice_grad", "mix", "double_in_place", "left_on_host"])
def test_a_recorded_call_is_replayed(vendor, ran, op):
    assert result_of(vendor, f"replay::custom::{op}[*-eager]").outcome == "passed"


def test_a_replay_against_the_same_kernel_proves_nothing(ran):
    assert ran.states["cpu/left_on_host/fp32"] == "reached"


def test_needs_gives_the_state_of_a_recorded_op(vendor, ran):
    kernels = vendor.opgate("needs", "pipelines/w.trace", "cpu", "--json").json["kernels"]
    assert {kernel["op"]: kernel["status"] for kernel in kernels}["twice_grad"] == "proven"


def test_a_script_loads_the_op_and_shows_a_fault_from_any_folder(vendor, ran, project, paddle_with_pytest):
    script = project.write("script.py", vendor.opgate("explain", "cpu", "overrun", "fp32", "--script").out)
    assert "AssertionError: the kernel cpu/overrun/fp32 wrote" in project.run(paddle_with_pytest, "-I", script).err


def test_the_ops_that_a_claims_file_leaves_out_are_named(vendor, project, paddle_with_pytest):
    project.write("pipelines/claims.yaml", "rescale: [fp32]")
    project.write("pipelines/test_nothing.py", "def test_nothing(): pass")
    backend = {"python": paddle_with_pytest, "dtypes": ["fp32"], "ops": ["*e"], "claims": "claims.yaml"}
    suite = {"kind": "pytest", "paths": ["test_nothing.py"], "pythonpath": [vendor.path / "site"]}
    project.pipeline({"cpu": backend}, suites={"unit": {**suite, "preload": ["vendor"]}})
    ran = project.opgate("run", "cpu", "-j", "1", "--json")
    [note] = ran.findings("unclaimed_op")
    assert ": double_in_place, twice, wrong_slope, wrong_value;" in note["message"]
    assert ran.findings("unknown_claim") == []


ON_DEVICE = """
import json, sys
from pathlib import Path
from opgate_example.runner import prepare

prepare(Path(sys.argv[1]))
import paddle
from vendor import run
from opgate.model import Cell
from opgate.model.proof import Corruption, Output
from opgate.worker.paddle import PaddleRunner

witness = PaddleRunner("example", {"device": "example"}).witness(Path(sys.argv[1]))
paddle.set_device("example")
x, factor = paddle.to_tensor([1.0, 2.0, 3.0]), paddle.to_tensor([2.0])
report = {}
for op, *inputs in [("twice", x), ("rescale", x, factor), ("by_host", x), ("left_on_host", x), ("overrun", x.cpu())]:
    witness.look()
    run(op, *inputs)
    report[op] = [f"{call.cell.backend} {call.route.name}" for call in witness.look() if call.cell.op == op]
witness.corrupt_output(Cell.parse("example/twice/fp32"), Output(), Corruption.ZEROS)
print(json.dumps({**report, "corrupted": run("twice", x)[0].tolist()}))
"""


@pytest.fixture(scope="module")
def on_device(vendor, paddle_with_pytest):
    """Who did the work of some calls. The library is loaded before the witness starts."""
    paths = os.pathsep.join(map(str, [ROOT / "src", Path(opgate_example.__file__).parents[1], "site"]))
    return vendor.run(paddle_with_pytest, "-c", ON_DEVICE, CACHE, PYTHONPATH=paths, EXAMPLE_VISIBLE_DEVICES=0).json


@pytest.mark.parametrize(
    ("op", "route"),
    [
        ("twice", "example NATIVE"),
        ("rescale", "example NATIVE"),
        ("by_host", "example FALLBACK"),
        ("left_on_host", "example FALLBACK"),
        ("overrun", "cpu NATIVE"),
    ],
)
def test_a_device_earns_only_the_work_that_it_does(on_device, op, route):
    assert on_device[op] == [route]


def test_an_output_is_corrupted_on_the_device(on_device):
    assert on_device["corrupted"] == [0, 0, 0]
