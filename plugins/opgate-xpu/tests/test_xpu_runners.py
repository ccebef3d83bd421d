"""The real commands, on synthetic hosts and scripted frameworks."""

import json

import pytest

from scripted import CARD_KERNEL, Scripted

from .xpu_hosts import equip

PADDLE = """
import enum
core.XPUVersion = enum.Enum("XPUVersion", "XPU1 XPU2 XPU3")
VarType = enum.Enum("VarType", "FP32 FP16 BF16")
core.is_compiled_with_xpu = lambda: True
core.get_xpu_device_count = lambda: len(os.environ["XPU_VISIBLE_DEVICES"].split(","))
core.get_xpu_device_version = lambda index: core.XPUVersion.XPU3
core._get_phi_kernel_name = lambda name: {"elementwise_mul": "multiply", "mean": "mean_all"}.get(name, name)
def keys(*dtypes, owner="XPU", layout="Undefined(AnyLayout)"): return [f"({owner}, {layout}, {d})" for d in dtypes]
core._get_registered_phi_kernels = lambda kind: {
    "multiply": keys("float32", "float16", "bfloat16"),
    "mean": keys("float32"),
    "mean_all": keys("float32"),
    "unlisted": keys("float32"),
    "triu": keys("float32", owner="CPU"),
    "tril": keys("float32", "bfloat16") + keys("float32", "bfloat16", layout="STRIDED"),
}
FP32 = [VarType.FP32]
core.get_xpu_device_op_list = lambda version: {
    "XPU2": {"elementwise_mul": [VarType.FP16]},
    "XPU3": {"elementwise_mul": [VarType.FP32, VarType.BF16], "mean": FP32, "triu": FP32, "tril": FP32},
}[version.name]
"""
PADDLE += CARD_KERNEL
PREDICTOR = """
from unittest.mock import MagicMock
static = MagicMock()
enable_static = disable_static = create_parameter = multiply = nn = CPUPlace = _C_ops = MagicMock()
config = MagicMock()
def create_predictor(config):
    record(predictor=[str(call) for call in config.method_calls])
    raise NotImplementedError
inference = ns(Config=lambda *files: config, create_predictor=create_predictor)
"""
TORCH = """
cuda = ns(device_count=lambda: len(os.environ["XPU_VISIBLE_DEVICES"].split(",")))
def from_numpy(values): return ns(to=lambda device: record(device=device))
"""
TORCH += CARD_KERNEL
STRIDED = {"tril/fp32", "tril/bf16"}
SELECTED = {"CUDA_VISIBLE_DEVICES": "1", "XPULINK_VISIBLE_DEVICES": "0", "FLAGS_selected_xpus": "1"}


@pytest.fixture(autouse=True)
def two_cards(fake_host, monkeypatch):
    equip(fake_host)
    for name in ("XPU_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


def claims(project):
    return {f"{cell['op']}/{cell['dtype']}" for cell in project.opgate("claims", "xpu", "--json").json["cells"]}


def selectors(call):
    return {name: value for name, value in call["env"].items() if name in {"XPU_VISIBLE_DEVICES", *SELECTED}}


def refusal(project, **env):
    ran = project.opgate("run", "xpu_fp32", "--json", "--test", "*::tril[*", **env)
    assert ran.code == 3, ran.err
    assert ran.json["totals"]["passed"] == 0
    return " ".join(finding["message"] for finding in ran.json["findings"])


def test_paddle_claims_what_is_registered_and_listed_or_strided(project, fake_host):
    Scripted(project, fake_host, "xpu", PADDLE)
    assert claims(project) == {"multiply/fp32", "multiply/bf16", "mean/fp32", "mean_all/fp32", *STRIDED}


def test_paddle_claims_from_the_list_of_the_cards_generation(project, fake_host):
    equip(fake_host, ["R200", "R200"])
    Scripted(project, fake_host, "xpu", PADDLE + "core.get_xpu_device_version = lambda index: core.XPUVersion.XPU2")
    assert claims(project) == {"multiply/fp16", *STRIDED}


def test_paddle_and_its_predictor_run_on_the_one_card_that_the_mask_leaves(project, fake_host):
    build = Scripted(project, fake_host, "xpu", PADDLE + PREDICTOR)
    project.opgate("run", "xpu_fp32", "--op", "multiply", "--test", "*-inference]", **SELECTED)
    place = build.calls[0]
    predictor = next(call for call in build.calls if "predictor" in call)  # the device is set more than once
    assert place["device"] == "xpu:0"
    assert selectors(place) == {"XPU_VISIBLE_DEVICES": "1"}
    assert predictor["predictor"][-2:] == ["call.enable_xpu()", "call.set_xpu_device_id(0)"]


def test_a_kernel_that_is_only_strided_is_planned_in_eager_mode_alone(project, fake_host):
    Scripted(project, fake_host, "xpu", PADDLE)
    project.opgate("run", "xpu", "--op", "tril")
    fp32, bf16 = ((project.out / f"xpu_{dtype}/junit.xml").read_text() for dtype in ("fp32", "bf16"))
    assert "-static]" in fp32
    assert "-eager]" in bf16
    assert "-static]" not in bf16


@pytest.mark.parametrize(
    ("change", "env", "words"),
    [
        ("core.is_compiled_with_xpu = lambda: False", {}, "built without XPU"),
        ("core.get_xpu_device_count = lambda: 0", {}, "sees 0 xpu device(s)"),
        ("def fail(): raise OSError('no driver')\ncore.get_xpu_device_count = fail", {}, "start: no driver"),
        ("core.get_xpu_device_version = lambda index: core.XPUVersion(3 - index)", {}, "for an XPU2"),
        ("", {"XPUSIM_SKIP_RUN": "1"}, "unset XPUSIM_SKIP_RUN"),
        ("", {"XPU_BLACK_LIST": "tril"}, "XPU_BLACK_LIST sends tril"),
    ],
    ids=["cpu-build", "no-card", "no-runtime", "other-generation", "simulator", "black-list"],
)
def test_paddle_is_refused_where_its_results_would_not_be_the_cards(project, fake_host, change, env, words):
    build = Scripted(project, fake_host, "xpu", PADDLE + change)
    assert words in refusal(project, **env)
    assert not build.calls


def test_torch_runs_on_cuda_under_the_xpu_mask(project, fake_host):
    build = Scripted(project, fake_host, "xpu", TORCH, "torch")
    project.write("scripted/torch_xmlir/__init__.py", "")
    project.opgate("run", "xpu_fp32", "--test", "*::tril[*", **SELECTED)
    assert {call["device"] for call in build.calls} == {"cuda"}
    assert selectors(build.calls[0]) == {"XPU_VISIBLE_DEVICES": "1"}


def test_a_torch_that_counts_cards_by_cudas_variable_is_pinned_with_that(project, fake_host):
    stock = 'cuda = ns(device_count=lambda: len(os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")))'
    build = Scripted(project, fake_host, "xpu", TORCH + stock, "torch")
    project.write("scripted/torch_xmlir/__init__.py", "")
    project.opgate("run", "xpu_fp32", "--test", "*::tril[*", XPU_VISIBLE_DEVICES="1")
    assert selectors(build.calls[0]) == {"CUDA_VISIBLE_DEVICES": "1"}


def test_another_torch_xmlir_is_another_build(project, fake_host):
    Scripted(project, fake_host, "xpu", TORCH, "torch")
    project.write("scripted/torch_xmlir/__init__.py", "")
    for dtype, library in (("fp32", "old"), ("bf16", "rebuilt")):
        project.write("scripted/torch_xmlir/kernels.so", library)
        project.opgate("run", f"xpu_{dtype}", "--test", "*::tril[*")
    builds = [json.loads(each.read_text())["build"] for each in project.out.glob("*/manifest.json")]
    assert builds[0] != builds[1]


def test_torch_is_refused_without_torch_xmlir_or_on_a_simulator(project, fake_host):
    Scripted(project, fake_host, "xpu", TORCH, "torch")
    assert "not Kunlunxin's build" in refusal(project)
    project.write("scripted/torch_xmlir/__init__.py", "")
    assert "unset XPU_SIMULATOR_MODE" in refusal(project, XPU_SIMULATOR_MODE="1")


BROKEN_KERNELS = {
    "XDNN_NOT_IMPLEMENT": "def add(*operands): raise RuntimeError('XDNN_NOT_IMPLEMENT')",
    "gave 0.0": "def add(*operands): return ns(item=lambda: 0)",
}


def sound_but_for(project, fake_host, framework, change):
    Scripted(project, fake_host, "xpu", {"paddle": PADDLE, "torch": TORCH}[framework] + change, framework)
    project.write("scripted/torch_xmlir/__init__.py", "")


@pytest.mark.parametrize("framework", ["paddle", "torch"])
@pytest.mark.parametrize("words", BROKEN_KERNELS)
def test_a_build_that_cannot_run_a_kernel_makes_the_backend_unusable(project, fake_host, framework, words):
    sound_but_for(project, fake_host, framework, BROKEN_KERNELS[words])
    ran = project.opgate("run", "xpu_fp32", "--op", "tril", "--json")
    assert ran.code == 3
    assert ran.json["totals"]["tests"] == 0
    assert words in ran.findings("unusable")[0]["message"]
