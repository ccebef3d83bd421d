"""The accelerator path, end to end, on real torch. The tests share three runs."""

import pytest

from harness import ROOT, Project
from opgate.catalog import Aten, DType
from opgate.catalog.load import built_in

NATIVE = {"add", "relu", "threshold_backward", "silu", "masked_select", "tanh"}
VIEWS_AND_COPIES = {
    *("view", "as_strided", "expand", "permute", "transpose", "t", "squeeze", "unsqueeze", "slice", "select"),
    *("split", "split_with_sizes", "unbind", "diagonal", "clone", "copy", "_to_copy"),
    *("_copy_from", "_copy_from_and_resize", "_reshape_alias", "empty", "empty_strided", "resize"),
}

# A second extension of the vendor's, with two forms that are wrong.
FAULTS = """
import torch

def doubled_out(x, *, out):
    return torch.add(torch.ops.aten.silu(x), torch.ops.aten.silu(x), out=out)

aten = torch.library.Library("aten", "IMPL")
aten.impl("relu_", lambda x: x, "PrivateUse1")
aten.impl("silu.out", doubled_out, "PrivateUse1")
"""
PLUGIN = """
from dataclasses import replace
from opgate.plugin import hookimpl
from opgate_example import plugin

@hookimpl
def opgate_runner(framework):
    runner = plugin.opgate_runner(framework)
    return replace(runner, options={**runner.options, "imports": ["torch_example", "faults"]})
"""


@pytest.fixture(scope="module")
def new_project(tmp_path_factory, torch):
    def make(claims=None, samples="ordinary"):
        folder = tmp_path_factory.mktemp("example")
        project = Project(folder / "project")
        project.env["OPGATE_LEASES"] = str(folder / "leases")
        backend = {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml", "env": {"OPGATE_EXAMPLE_CARDS": "1"}}
        if claims:
            project.write("pipelines/claims.yaml", {op: ["fp32"] for op in claims})
            suite = {"kind": "catalog", "samples": samples}
            project.pipeline({"example": backend}, framework="torch", suites={"catalog": suite})
        return project

    return make


@pytest.fixture(scope="module")
def shipped(new_project):
    """A project whose pipeline is the one that comes with opgate, which has no claims file."""
    project = new_project()
    project.env["OPGATE_PIPELINE"] = str(ROOT / "pipelines/example-torch.yaml")
    return project


@pytest.fixture(scope="module")
def ran(shipped, torch):
    return shipped.opgate("run", "example", "--python", torch, "--json")


@pytest.fixture(scope="module")
def faulty(new_project):
    project = new_project(["relu", "silu", "add"])
    project.plugin(PLUGIN, "faulty", "opgate.backends.example")
    project.write("site/faults.py", FAULTS)
    return project


@pytest.fixture(scope="module")
def ran_faulty(faulty):
    return faulty.opgate("run", "example", "--json")


@pytest.fixture(scope="module")
def ran_claiming_all(new_project):
    kernels = set()
    for op in built_in():
        if op.torch and DType.FP32 in op.dtypes:
            aten = Aten(op.torch) if isinstance(op.torch, str) else op.torch
            kernels.update({aten.kernel, aten.grad or aten.kernel})
    alike = {kernel for kernel in kernels if kernel.startswith("_foreach_")} - {"_foreach_add"}
    return new_project(kernels - alike).opgate("run", "example", "--json")


def ops_in(ran, state):
    return {cell["op"] for cell in ran.json["cells"] if cell["state"] == state}


def cell_of(ran, op):
    (cell,) = [cell for cell in ran.json["cells"] if cell["op"] == op and cell["dtype"] == "fp32"]
    return cell


@pytest.mark.parametrize("op", ["add", "relu", "threshold_backward", "example::squared_relu"])
@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_a_native_kernel_is_proven(ran, op, dtype):
    assert ran.states[f"example/{op}/{dtype}"] == "proven"


def test_a_kernel_that_reads_a_size_back_stays_native(ran):
    assert ran.states["example/masked_select/fp32"] == "proven"


def test_a_kernel_falls_back_only_in_the_dtype_that_it_sends_to_the_cpu(ran):
    assert ran.states["example/tanh/fp32"] == "proven"
    assert ran.states["example/tanh/bf16"] == "fallback"


def test_a_fallback_by_hand_is_a_fallback(ran):
    assert ran.states["example/sigmoid/fp32"] == "fallback"


def test_only_the_fallbacks_block_the_shipped_pipeline(ran):
    assert ran.code == 1
    assert ran.blocking == {"fallback"}
    assert ops_in(ran, "fallback") == {"tanh", "sigmoid"}


def test_default_claims_are_what_the_device_registered(ran):
    runtime = {"empty", "empty_strided", "resize", "_copy_from", "_copy_from_and_resize"}
    views = {"view", "as_strided", "_reshape_alias"}
    claims = ran.json["backends"]["example"]["claims"]
    assert set(claims) == {*NATIVE, "sigmoid", "example::squared_relu", *runtime, *views}


@pytest.mark.parametrize("op", ["add", "relu", "threshold_backward", "masked_select", "example::squared_relu"])
def test_probing_leaves_out_the_dtypes_that_a_kernel_refuses(ran, op):
    assert set(ran.json["backends"]["example"]["claims"][op]) == {"fp32", "bf16"}


def test_a_dtype_that_a_kernel_sends_to_the_cpu_stays_claimed(ran):
    assert "fp64" in ran.json["backends"]["example"]["claims"]["tanh"]


def test_an_unregistered_form_is_reported_and_costs_no_proof(ran):
    assert cell_of(ran, "silu")["unregistered"] == ["in_place", "out"]
    assert cell_of(ran, "silu")["state"] == "proven"


def test_explain_lists_the_overloads_that_nothing_entered(shipped, ran):
    explained = shipped.opgate("explain", "example", "relu", "fp32")
    assert "nothing entered" not in explained.out
    explained = shipped.opgate("explain", "example", "example::squared_relu", "fp32")
    assert "nothing entered: example::squared_relu.scaled" in explained.out


def test_claiming_the_whole_catalog_proves_only_own_kernels_views_and_copies(ran_claiming_all):
    assert ops_in(ran_claiming_all, "proven") - VIEWS_AND_COPIES == NATIVE


def test_the_general_fallback_is_a_fallback(ran_claiming_all):
    assert ops_in(ran_claiming_all, "fallback") >= {"mm", "exp", "mul", "gelu_backward"}


def test_a_wrong_form_fails_its_cell_and_no_other(ran_faulty):
    assert ran_faulty.code == 1
    assert ran_faulty.states == {
        "example/relu/fp32": "failed",
        "example/silu/fp32": "failed",
        "example/add/fp32": "proven",
    }


def test_only_the_cases_of_the_wrong_forms_fail(ran_faulty):
    assert ran_faulty.named("failure") == {
        "relu[fp32-matrix-in_place]",
        "relu[fp32-4d-in_place]",
        "silu[fp32-matrix-out]",
        "silu[fp32-4d-out]",
        "silu[fp32-matrix-in_place]",  # torch makes this form of the `out` form
        "silu[fp32-4d-in_place]",
    }


def test_a_script_imports_the_extensions_and_reproduces_the_fault(faulty, ran_faulty, torch):
    faulty.write("script.py", faulty.opgate("explain", "example", "relu", "fp32", "--script").out)
    assert "result 0 is wrong" in faulty.run(torch, "script.py").err

    faulty.write("mended/faults.py", "")
    assert faulty.run(torch, "script.py", PYTHONPATH="mended").out == "the results are right\n"
