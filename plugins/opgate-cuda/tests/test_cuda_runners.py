"""Scripted builds under the real commands. The host and its two cards are synthetic."""

import pytest

from scripted import CARD_KERNEL, Scripted

COUNT = 'def count(): return len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))\n'
BUILDS = {
    "paddle": """
core.is_compiled_with_cuda = lambda: True
core.is_compiled_with_rocm = core.is_compiled_with_xpu = lambda: False
core.get_cuda_device_count = lambda: count()
core.set_cublas_switch = core.set_cudnn_switch = lambda allowed: None
core.globals = dict
core._get_registered_phi_kernels = lambda _: {
    "tril": ["(GPU, NCHW, float32)", "(CPU, NCHW, float64)"],
    "softmax": ["(GPUDNN, NCHW, float16)"],
    "abs": ["(KPS, NCHW, bfloat16)"],
}
""",
    "torch": """
version.cuda, importer = "12.8", os.getpid()
backends = ns(cuda=ns(matmul=ns()), cudnn=ns())
def from_numpy(array): return ns(to=lambda where: record(device=where, forked=os.getpid() != importer))
def __getattr__(name):
    if name != "cuda":
        raise AttributeError(name)
    if os.getpid() == importer:
        record(device="CUDA was touched before the fork")
    return ns(device_count=count)
""",
}


def script(project, host, framework, change="", instances=""):
    for node in ("nvidiactl", "nvidia0", "nvidia1"):
        host.file(f"/dev/{node}")
    query = "uuid, name, compute_cap\nGPU-a, Card, 9.0\nGPU-b, Card, 9.0\n"
    listed = f"GPU 0: Card (UUID: GPU-a)\nGPU 1: Card (UUID: GPU-b)\n{instances}"
    host.tool("nvidia-smi", {"--query-gpu": query, "-L": listed})
    host.env["OPGATE_LEASES"] = str(host.root / "leases")
    return Scripted(project, host, "cuda", CARD_KERNEL + COUNT + BUILDS[framework] + change, framework)


def test_paddle_claims_its_gpu_kernels_and_not_the_cpus(project, fake_host):
    script(project, fake_host, "paddle")
    assert sorted(project.opgate("claims", "cuda").out.splitlines()) == [
        "abs: [bf16]",
        "softmax: [fp16]",
        "tril: [fp32]",
    ]


@pytest.mark.parametrize(("framework", "place", "forked"), [("paddle", "gpu", None), ("torch", "cuda", True)])
def test_a_job_is_pinned_by_uuid_inside_the_mask(project, fake_host, framework, place, forked):
    scripted = script(project, fake_host, framework)
    project.opgate("run", "cuda_fp32", "--op", "tril", CUDA_VISIBLE_DEVICES="1", FLAGS_selected_gpus="1")
    calls = {(call["device"], call.get("forked"), call["env"]["CUDA_VISIBLE_DEVICES"]) for call in scripted.calls}
    assert calls == {(place, forked, "GPU-b")}
    assert "FLAGS_selected_gpus" not in scripted.calls[0]["env"]


@pytest.mark.parametrize(
    ("framework", "change", "words"),
    [
        ("paddle", "core.is_compiled_with_rocm = lambda: True", "ROCm"),
        ("paddle", "core.is_compiled_with_xpu = lambda: True", "Kunlunxin"),
        ("paddle", "core.is_compiled_with_cuda = lambda: False", "without CUDA"),
        ("paddle", "count = lambda: 1", "sees 1"),
        ("paddle", "def count(): raise OSError('driver version is insufficient')", "driver version is insufficient"),
        ("torch", "version.hip = '6.3'", "ROCm"),
        ("torch", "version.cuda = None", "without CUDA"),
        ("torch", "", "Kunlunxin"),
    ],
)
def test_a_build_that_is_not_nvidias_leaves_the_run_incomplete(project, fake_host, framework, change, words):
    scripted = script(project, fake_host, framework, change)
    if not change:
        project.write("scripted/torch_xmlir/__init__.py", "")
    ran = project.opgate("run", "cuda_fp32", "--op", "tril", "--json")
    assert ran.json["verdict"] == "incomplete"
    assert scripted.calls == []
    assert any(words in finding["message"] for finding in ran.json["findings"])


DRIVER = """
static int started;
extern "C" int cuInit(unsigned) { started = 1; return 0; }
extern "C" int cuDeviceGetCount(int*) { return started ? 0 : 3; }
"""


@pytest.mark.parametrize(("use", "forked"), [("", True), (".cuInit(0)", False)])
def test_torch_is_not_forked_once_a_library_has_started_the_driver(project, fake_host, use, forked):
    driver = project.path / "libcuda.so.1"
    project.run("c++", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", driver, project.write("fake.cc", DRIVER))
    # The open file stands for NVML's, which does a fork no harm.
    imports = f"import ctypes\nnvml = open('/dev/full')\nctypes.CDLL({str(driver)!r}){use}\n"
    scripted = script(project, fake_host, "torch", imports)
    project.opgate("run", "cuda_fp32", "--op", "tril")
    assert {call["forked"] for call in scripted.calls if "forked" in call} == {forked}


@pytest.mark.parametrize(("seen", "code"), [(1, 0), (0, 3)])
def test_one_mig_instance_in_sight_is_enough_and_none_is_not(project, fake_host, seen, code):
    instances = "".join(f"  MIG 1g.5gb Device {n}: (UUID: MIG-{n})\n" for n in range(2))
    script(project, fake_host, "paddle", f"count = lambda: {seen}", instances)
    assert project.opgate("claims", "cuda").code == code


BROKEN_KERNELS = {
    "no kernel image is available": "def add(*operands): raise RuntimeError('no kernel image is available')",
    "gave 0.0": "def add(*operands): return ns(item=lambda: 0)",
    "AttributeError": "def add(*operands): return ns(itme=lambda: 3.75)",
}


@pytest.mark.parametrize("framework", ["paddle", "torch"])
@pytest.mark.parametrize("words", BROKEN_KERNELS)
def test_a_build_that_cannot_run_a_kernel_makes_the_backend_unusable(project, fake_host, framework, words):
    script(project, fake_host, framework, BROKEN_KERNELS[words])
    ran = project.opgate("run", "cuda_fp32", "--op", "tril", "--json")
    assert ran.code == 3
    assert ran.json["totals"]["tests"] == 0
    assert words in ran.findings("unusable")[0]["message"]


def test_a_paddle_that_has_tf32_flags_gets_them_set(project, fake_host):
    flags = """
core.globals = lambda: {"FLAGS_cublas_allow_tf32": True, "FLAGS_cudnn_allow_tf32": False}
def set_flags(flags): record(flags=flags)
"""
    scripted = script(project, fake_host, "paddle", flags)
    project.opgate("run", "cuda_fp32", "--op", "tril")
    flags = next(call["flags"] for call in scripted.calls if "flags" in call)
    assert flags["FLAGS_cublas_allow_tf32"] is False
    assert flags["FLAGS_cudnn_allow_tf32"] is True
