import pytest
import yaml

from harness import ROOT
from opgate.plugin import Host, loader

OPS = ["fc", "swish", "swish_grad", "matmul_grad", "depthwise_conv2d"]
SITE = "import paddle\npaddle.base.core.is_compiled_with_mkldnn = lambda: False\n"


def backend(paddle, ops=OPS):
    return {"dtypes": ["fp32", "bf16", "int8", "uint8"], "ops": ops, "python": paddle}


def test_real_kernels_are_proven_and_the_wheels_faults_need_their_waivers(project, paddle):
    if "bf16" not in loader.detect("onednn", Host()).devices[0].dtypes:
        pytest.skip("this CPU has no bf16")
    project.pipeline({"onednn": backend(paddle)})
    ran = project.opgate("ci", "--json")
    proven = {cell.removeprefix("onednn/") for cell, state in ran.states.items() if state == "proven"}
    assert proven >= {"fc/fp32", "fc/bf16", "fc/int8", "fc/uint8"}
    assert proven >= {f"{op}/{dtype}" for op in ("swish", "swish_grad") for dtype in ("fp32", "bf16")}
    assert ran.code == 1
    assert ran.states["onednn/matmul_grad/fp32"] == "failed"
    assert ran.states["onednn/depthwise_conv2d/bf16"] == "failed"
    project.pipeline({"onednn": backend(paddle)}, yaml.safe_load((ROOT / "pipelines/waivers.yaml").read_text()))
    waived = project.opgate("gate", "--json")
    assert waived.code == 0
    assert waived.states == ran.states


def test_under_a_cap_bf16_is_unsupported(project, paddle):
    project.pipeline({"onednn": backend(paddle, ["fc"])})
    ran = project.opgate("ci", "--json", ONEDNN_MAX_CPU_ISA="AVX2")
    assert ran.code == 0
    assert ran.states["onednn/fc/bf16"] == "unsupported"
    assert ran.states["onednn/fc/uint8"] == "proven"


def test_the_claims_are_the_whole_registry(project, paddle):
    project.pipeline({"onednn": backend(paddle)})
    cells = project.opgate("claims", "onednn", "--json").json["cells"]
    assert len(cells) == 310
    assert len({cell["op"] for cell in cells}) == 130


def test_a_build_without_onednn_is_absent_and_cpu_still_runs(project, paddle):
    project.write("site/sitecustomize.py", SITE)
    onednn = {**backend(paddle), "env": {"PYTHONPATH": project.path / "site"}}
    project.pipeline({"cpu": {"dtypes": ["fp32"], "ops": ["tril"], "python": paddle}, "onednn": onednn})
    ran = project.opgate("ci", "--json")
    assert ran.code == 0
    assert ran.states == {"cpu/tril/fp32": "proven"}
    assert ran.json["backends"]["onednn"]["claimed"] is None
