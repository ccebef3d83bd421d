"""The real commands, on a synthetic host with scripted frameworks."""

import json
import re

import pytest

from opgate.plugin import Device, loader
from scripted import CARD_KERNEL, Scripted

PADDLE = """
core.is_compiled_with_rocm = lambda: {rocm}
core.get_cuda_device_count = lambda: len(os.environ["HIP_VISIBLE_DEVICES"].split(","))
keys = dict(tril="GPU", conv2d="GPUDNN", add="KPS", eig="CPU")
core._get_registered_phi_kernels = lambda _: {{op: [f"({{key}}, NCHW, float32)"] for op, key in keys.items()}}
"""
TORCH = """
__version__, version.hip = {version!r}, {hip!r}
cuda = ns(device_count=lambda: len(os.environ["HIP_VISIBLE_DEVICES"].split(",")))
backends = ns(cuda=ns(matmul=ns()), cudnn=ns())
def from_numpy(values): return ns(to=lambda place: record(device=place))
"""
LOADS = """
import mmap
with open({path!r}) as library:
    loaded = mmap.mmap(library.fileno(), 0, access=mmap.ACCESS_READ)
"""
DTK = "/opt/dtk-25.04/hip/lib/libamdhip64.so.5"
ROCM = "/opt/rocm-6.2.4/lib/libamdhip64.so.6"


@pytest.fixture
def build(project, fake_host):
    for n in range(2):
        fake_host.pci(f"0000:0{n}:00.0", vendor=0x1D94, device=0x6210)
        fake_host.file(f"/dev/dri/renderD{128 + n}")
    fake_host.file("/dev/kfd")
    fake_host.file("/opt/hyhal/lib/library")
    fake_host.tool("hy-smi", json.dumps({f"card{n}": {"vram Total Memory (MiB)": "1"} for n in range(2)}))

    def scripted(framework, source, runtime=None):
        loads = LOADS.format(path=str(fake_host.file(runtime, "synthetic"))) if runtime else ""
        made = Scripted(project, fake_host, "dcu", CARD_KERNEL + source + loads, framework)
        project.env["OPGATE_LEASES"] = str(project.path / "leases")
        return made

    return scripted


def test_paddles_claims_are_its_three_gpu_keys(project, build):
    build("paddle", PADDLE.format(rocm=True), DTK)
    assert {cell["op"] for cell in project.opgate("claims", "dcu", "--json").json["cells"]} == {"tril", "conv2d", "add"}


@pytest.mark.parametrize(
    ("framework", "source", "place"),
    [("paddle", PADDLE.format(rocm=True), "gpu"), ("torch", TORCH.format(version="2.4.1+das.opt2", hip="6"), "cuda")],
    ids=["paddle", "torch"],
)
def test_a_job_runs_on_the_card_that_the_outer_masks_left(project, build, framework, source, place):
    scripted = build(framework, source)
    project.opgate("run", "dcu_fp32", "--op", "tril", ROCR_VISIBLE_DEVICES="1", HIP_VISIBLE_DEVICES="0")
    masks = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
    assert {(call["device"], *map(call["env"].get, masks)) for call in scripted.calls} == {(place, "1", None)}


@pytest.mark.parametrize(
    ("framework", "source", "runtime", "words"),
    [
        ("paddle", PADDLE.format(rocm=False), None, "no HIP build"),
        ("paddle", PADDLE.format(rocm=True), ROCM, "not DTK's"),
        ("paddle", PADDLE.format(rocm=True) + "core.get_cuda_device_count = lambda: 0\n", DTK, "sees 0"),
        ("torch", TORCH.format(version="2.9.0+cu129", hip=None), None, "no HIP build"),
        ("torch", TORCH.format(version="2.9.0+rocm6.4", hip="6.4"), ROCM, "AMD"),
    ],
    ids=["paddle-cpu-or-cuda", "paddle-amd", "paddle-blind", "torch-cuda", "torch-amd"],
)
def test_the_wrong_build_runs_nothing(project, build, framework, source, runtime, words):
    scripted = build(framework, source, runtime)
    ran = project.opgate("run", "dcu_fp32", "--op", "tril", "--json")
    assert ran.code == 3, ran.out
    assert scripted.calls == []
    assert words in ran.out


@pytest.mark.parametrize(("wheel", "runtime", "code"), [("+das.dtk2504", None, 0), ("", DTK, 0), ("", None, 3)])
def test_a_torch_with_a_plain_version_is_known_by_its_wheel_or_its_library(project, build, wheel, runtime, code):
    build("torch", TORCH.format(version="2.4.1", hip="6"), runtime)
    project.write("scripted/torch-2.4.1.dist-info/METADATA", f"Name: torch\nVersion: 2.4.1{wheel}\n")
    assert project.opgate("claims", "dcu").code == code


def test_only_paddle_has_a_default_build_and_only_faults_end_a_process():
    hooks = loader.load("dcu")
    card = Device(0, "", "gfx928", None, ())
    assert hooks.install("paddle", card).packages == ("paddlepaddle-dcu",)
    assert hooks.install("torch", card) is None
    runner = hooks.runner("torch", card)
    fault = re.compile("|".join(runner.device_errors))
    assert fault.search("Hip error(719), x")
    assert fault.search("HIP error: an illegal memory access was")
    assert not fault.search("Hip error(2), x")
    assert not fault.search("HIP out of memory")
    assert not runner.fork


BROKEN_KERNELS = {
    "invalid device function": "def add(*operands): raise RuntimeError('invalid device function')",
    "gave 0.0": "def add(*operands): return ns(item=lambda: 0)",
}
SOUND = {"paddle": PADDLE.format(rocm=True), "torch": TORCH.format(version="2.4.1+das", hip="6")}


@pytest.mark.parametrize("framework", ["paddle", "torch"])
@pytest.mark.parametrize("words", BROKEN_KERNELS)
def test_a_build_that_cannot_run_a_kernel_makes_the_backend_unusable(project, build, framework, words):
    build(framework, SOUND[framework] + BROKEN_KERNELS[words])
    ran = project.opgate("run", "dcu_fp32", "--op", "tril", "--json")
    assert ran.code == 3
    assert ran.json["totals"]["tests"] == 0
    assert words in ran.findings("unusable")[0]["message"]
