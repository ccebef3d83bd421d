"""oneDNN under real CPU torch. The tests share three runs."""

import platform

import pytest

from harness import Project
from opgate.plugin import Host, loader

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="torch's use of oneDNN was measured on x86-64")

IN_FP32 = ["convolution", "convolution_backward", "gelu", "gelu_backward"]
PRODUCTS = ["mm", "addmm", "_addmm_activation", "bmm", "baddbmm", "addmv", "dot"]
GELU_OUT = {"op": "gelu", "test": "*-out_targets]", "error": "any", "reason": "It ignores strides", "build": "*"}
"""A fault of torch: gelu leaves an `out=` tensor unwritten unless it is contiguous."""
TESTS = """
from concurrent.futures import ThreadPoolExecutor
import torch
from torch.nn.functional import gelu

own = torch.library.Library("own", "DEF")
own.define("wrapper(Tensor x) -> Tensor")
own.impl("wrapper", lambda x: gelu(x) + 1, "CPU")
own.define("reorder(Tensor x) -> Tensor")
own.impl("reorder", lambda x: x.to_mkldnn().to_dense(), "CPU")
X = torch.ones(8)

def test_exact(capfd):
    gelu(X)
    assert capfd.readouterr() == ("", "")

def test_approximate(): gelu(X, approximate="tanh")
def test_wrapper(): torch.ops.own.wrapper(X)
def test_reorder(): torch.ops.own.reorder(X)

def test_thread():
    with ThreadPoolExecutor() as pool:
        pool.submit(gelu, X).result()
"""
SWITCHED_OFF = "import torch\ntorch.backends.mkldnn.enabled = False\n"
PLUGIN = """
from dataclasses import replace
from opgate.plugin import hookimpl
from opgate_onednn import plugin

@hookimpl
def opgate_runner(framework):
    return replace(plugin.opgate_runner(framework), options={"imports": ["setting"]})
"""


def write_pipeline(project, torch, ops=("*",), **suites):
    backend = {"dtypes": ["fp32", "bf16"], "python": torch, "ops": ops}
    suites["catalog"] = {"kind": "catalog"}
    project.pipeline({"onednn": backend}, [GELU_OUT], framework="torch", suites=suites)


def state_of(op):
    return "failed" if op == GELU_OUT["op"] else "proven"


def entered(project, test):
    return {cell.op for cell in project.results()[test].evidence.entered if cell.backend == "onednn"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory, torch):
    project = Project(tmp_path_factory.mktemp("onednn") / "project")
    project.write("tests/test_routes.py", TESTS)
    write_pipeline(project, torch, routes={"kind": "pytest", "paths": ["../tests"]})
    return project


@pytest.fixture(scope="module")
def ran(shared):
    return shared.opgate("run", "onednn", "--json")


def test_no_case_that_is_offered_stays_on_a_plain_kernel(ran):
    assert ran.code == 0, ran.err


@pytest.mark.parametrize("op", IN_FP32)
def test_fp32_kernels_are_proven(ran, op):
    assert ran.states[f"onednn/{op}/fp32"] == state_of(op)


@pytest.mark.parametrize("op", IN_FP32 + PRODUCTS)
def test_bf16_kernels_are_proven_where_the_cpu_has_bf16(ran, op):
    has_bf16 = "bf16" in loader.detect("onednn", Host()).devices[0].dtypes
    assert ran.states[f"onednn/{op}/bf16"] == (state_of(op) if has_bf16 else "unsupported")


@pytest.mark.parametrize(
    ("test", "ops"),
    [
        ("test_exact", {"gelu"}),
        ("test_thread", {"gelu"}),
        ("test_approximate", set()),
        ("test_wrapper", {"gelu"}),
        ("test_reorder", set()),
    ],
)
def test_only_the_kernel_for_which_onednn_computed_is_entered(shared, ran, test, ops):
    assert entered(shared, test) == ops


def test_with_onednn_switched_off_the_claims_stay_and_fall_back(project, torch):
    write_pipeline(project, torch, ["gelu", "convolution", "mm"])
    project.plugin(PLUGIN, "off", "opgate.backends.onednn")
    project.write("site/setting.py", SWITCHED_OFF)
    ran = project.opgate("run", "onednn", "--json")
    assert ran.code == 1
    assert ran.states["onednn/convolution/fp32"] == "fallback"
    assert set(ran.states.values()) <= {"fallback", "unsupported"}


def test_under_a_cap_fp32_is_proven_and_bf16_is_unsupported(project, torch):
    write_pipeline(project, torch)
    ran = project.opgate("run", "onednn", "--json", ONEDNN_MAX_CPU_ISA="AVX2")
    assert ran.code == 0
    assert ran.states["onednn/convolution/fp32"] == "proven"
    assert ran.states["onednn/mm/bf16"] == "unsupported"
