"""Hosts and nvidia-smi output made in this file are synthetic; the tests that take `samples` read real captures."""

from types import SimpleNamespace

import pytest

from opgate.plugin import Cell, DType, hookimpl, loader
from opgate.plugin.kit import Conformance
from opgate_cuda import plugin, smi
from opgate_cuda.generations import Generation

UUIDS = ["GPU-aa11", "GPU-ab22", "GPU-cc33"]
MIG_LINES = "  MIG 1g.5gb Device 0: (UUID: MIG-one)\n  MIG 2g.10gb Device 1: (UUID: MIG-two)\n"


def table(uuids=UUIDS, capability="9.0", names=("Card",) * 3, mig="Disabled", ecc=0):
    """The columns are not in the order of the query."""
    header = "name, uuid, pci.bus_id, memory.total [MiB], mig.mode.current, ecc.errors.uncorrected.volatile.total"
    rows = [f"{names[n]}, {uuid}, 00000000:0{'ABC'[n]}:00.0, 1024 MiB, {mig}, {ecc}" for n, uuid in enumerate(uuids)]
    if capability:
        header = f"compute_cap, {header}"
        rows = [f"{capability}, {row}" for row in rows]
    return "\n".join(["WARNING: a line of noise", header, *rows])


def answer(host, uuids=UUIDS, instances="", **columns):
    cards = "".join(f"GPU {n}: Card (UUID: {uuid})\n" for n, uuid in enumerate(uuids))
    host.tool("nvidia-smi", {"--query-gpu": table(uuids, **columns), "-L": cards + instances})


def fit_cards(host):
    host.file("/dev/nvidiactl")
    for n, bus in enumerate("abc"):
        host.pci(f"0000:0{bus}:00.0", vendor=0x10DE, device=0x2330, class_code=0x030200)
        host.file(f"/proc/driver/nvidia/gpus/0000:0{bus}:00.0/information", f"Device Minor: \t {2 - n}\n")
        host.file(f"/dev/nvidia{n}")
    answer(host)


def ids(host, **env):
    return [device.id for device in host.detect("cuda", **env).devices]


@pytest.fixture
def machine(fake_host):
    fit_cards(fake_host)
    return fake_host


class TestCudaConformance(Conformance):
    backend = "cuda"
    tool = "nvidia-smi"

    def equip(self, host):
        fit_cards(host)


@pytest.mark.parametrize(
    ("capability", "arch", "lacks"),
    [
        ("5.2", "sm_52", {"fp16", "bf16", "fp8_e4m3", "fp8_e5m2"}),
        ("7.5", "sm_75", {"bf16", "fp8_e4m3", "fp8_e5m2"}),
        ("8.0", "sm_80", {"fp8_e4m3", "fp8_e5m2"}),
        ("8.9", "sm_89", set()),
        ("12.0", "sm_120", set()),
        ("[N/A]", "unknown", set()),
    ],
)
def test_dtypes_follow_the_compute_capability(machine, capability, arch, lacks):
    answer(machine, capability=capability)
    card = machine.detect("cuda").devices[0]
    assert card.arch == arch
    assert set(DType) - set(card.dtypes) == lacks
    assert card.capabilities["warp_size"] == 32


def test_an_old_driver_is_asked_again_and_a_site_can_name_its_card(machine):
    @hookimpl
    def opgate_cuda_generation(model):
        return Generation("sm_70", (DType.FP32,)) if model == "Card" else None

    # Any other query fails, and is quoted back.
    old = f"--query-gpu={','.join(smi.FIELDS)} "
    machine.tool("nvidia-smi", {old: table(capability=None), "-L": "GPU 0: Card (UUID: GPU-aa11)"})
    found = machine.detect("cuda")
    assert [card.arch for card in found.devices] == ["unknown"] * 3
    assert "unknown" in found.reason
    site = SimpleNamespace(opgate_cuda_generation=opgate_cuda_generation)
    assert loader.Backend("cuda", plugin, [site]).detect(machine.host()).devices[0].arch == "sm_70"


def test_a_tool_and_an_audio_function_are_no_card(fake_host):
    answer(fake_host)
    fake_host.pci("0000:01:00.1", vendor=0x10DE, class_code=0x040300)
    assert fake_host.detect("cuda").status == "absent"


@pytest.mark.parametrize("nodes", [["nvidiactl", "nvidia5"], ["dxg"]], ids=["gvisor", "wsl2"])
def test_a_sandbox_needs_no_pci_list(fake_host, nodes):
    for node in nodes:
        fake_host.file(f"/dev/{node}")
    # /dev/dxg alone may be any vendor's.
    assert fake_host.detect("cuda").status == ("absent" if nodes == ["dxg"] else "unusable")
    answer(fake_host, UUIDS[:1])
    assert ids(fake_host) == UUIDS[:1]


def test_a_container_gets_the_cards_whose_nodes_it_has(machine):
    (machine.root / "dev/nvidia2").unlink()
    assert ids(machine) == UUIDS[1:]
    assert ids(machine, CUDA_VISIBLE_DEVICES="0") == UUIDS[1:2]
    (machine.root / "dev/nvidiactl").unlink()
    found = machine.detect("cuda")
    assert found.status == "unusable"
    assert found.reason == "/dev/nvidiactl does not open read-write"


@pytest.mark.parametrize(
    ("value", "left"),
    [("2,0", [2, 0]), ("0,2,-1,1", [0, 2]), ("GPU-ab,GPU-c", [1, 2]), ("GPU-a", []), ("1,1", []), ("", []), ("3", [])],
)
def test_the_mask_is_read_as_cuda_reads_it(machine, value, left):
    found = machine.detect("cuda", CUDA_VISIBLE_DEVICES=value)
    assert [(card.index, card.id) for card in found.devices] == [(n, UUIDS[n]) for n in left]
    if not left:
        assert found.status == "unusable"
        assert "CUDA_VISIBLE_DEVICES" in found.reason


def test_numbers_among_unlike_cards_need_the_bus_order(machine):
    answer(machine, names=("Slow", "Fast", "Fast"))
    assert "PCI_BUS_ID" in machine.detect("cuda", CUDA_VISIBLE_DEVICES="0").reason
    assert ids(machine, CUDA_VISIBLE_DEVICES="0", CUDA_DEVICE_ORDER="PCI_BUS_ID") == UUIDS[:1]
    assert ids(machine, CUDA_VISIBLE_DEVICES=UUIDS[1]) == UUIDS[1:2]


def test_a_partitioned_card_is_its_instances_and_nothing_without_them(machine):
    answer(machine, UUIDS[:1], MIG_LINES, mig="Enabled")
    assert ids(machine) == ["MIG-one", "MIG-two"]
    assert ids(machine, CUDA_VISIBLE_DEVICES="0") == ["MIG-one"]
    (instance,) = machine.detect("cuda", CUDA_VISIBLE_DEVICES="MIG-two").devices
    assert loader.load("cuda").health(machine.host(), instance).fit
    answer(machine, UUIDS[:1], mig="Enabled")
    assert not loader.load("cuda").health(machine.host(), instance).fit
    assert machine.detect("cuda").status == "unusable"
    assert "no instance" in machine.detect("cuda").reason


@pytest.mark.parametrize(("after", "words"), [({"uuids": UUIDS[1:]}, "no longer lists"), ({"ecc": 2}, "ECC")])
def test_a_lost_or_damaged_card_is_unfit(machine, after, words):
    card = machine.detect("cuda").devices[0]
    answer(machine, **after)
    health = loader.load("cuda").health(machine.host(), card)
    assert not health.fit
    assert words in health.reason


def replay(machine, samples, name):
    folder = samples / "devices/nvidia"
    files = {"--query-gpu": folder / f"{name}_query_gpu_csv.txt", "-L": folder / f"{name}_L.txt"}
    machine.tool("nvidia-smi", {option: path.read_text() for option, path in files.items()})
    return machine.detect("cuda").devices


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("h100", ("NVIDIA H100 80GB HBM3", 81559, "sm_90", "590.48.01")),
        ("h200", ("NVIDIA H200", 143771, "sm_90", "590.48.01")),
        ("l40s", ("NVIDIA L40S", 46068, "sm_89", "595.80")),
        ("rtx2080s", ("NVIDIA GeForce RTX 2080 SUPER", 8192, "sm_75", "610.57.04")),
    ],
)
def test_a_captured_card_is_read(machine, samples, name, expected):
    (card,) = replay(machine, samples, name)
    model, memory_mib, arch, driver = expected
    assert card.model == model
    assert card.memory_mib == memory_mib
    assert card.arch == arch
    assert card.capabilities["driver"] == driver


def test_captured_mig_instances_are_read(machine, samples):
    profiles = [(card.model.split()[-1], card.arch) for card in replay(machine, samples, "h100_mig")]
    assert profiles == [(profile, "sm_90") for profile in ("3g.40gb", "2g.20gb", "1g.10gb", "1g.10gb")]


def test_captured_placeholders_are_unknown_values(samples):
    (gpu,) = smi.parse_query((samples / "devices/nvidia/a100_mig_insufficient_permissions.txt").read_text())
    assert gpu.name == "NVIDIA A100-SXM4-80GB"
    assert gpu.memory_mib is None
    assert gpu.driver == "535.161.08"


@pytest.mark.parametrize("status", [0, 9])
@pytest.mark.parametrize("name", ["version_mismatch", "driver_not_loaded", "no_devices"])
def test_a_captured_failure_is_the_reason(machine, samples, name, status):
    text = (samples / f"devices/nvidia/fail_{name}.txt").read_text()
    machine.tool("nvidia-smi", text, status)
    found = machine.detect("cuda")
    assert found.status == "unusable"
    assert text.splitlines()[0] in found.reason


@pytest.mark.parametrize(
    ("framework", "env", "widened"),
    [
        ("paddle", {}, ["conv2d"]),
        ("paddle", {"FLAGS_cublas_allow_tf32": "true"}, ["conv2d", "bmm", "legacy_matmul", "matmul_with_flatten"]),
        ("paddle", {"FLAGS_cudnn_allow_tf32": "0"}, []),
        ("paddle", {"FLAGS_cublas_allow_tf32": "1", "NVIDIA_TF32_OVERRIDE": "0"}, []),
        ("paddle", {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}, ["conv2d"]),
        ("torch", {"FLAGS_cublas_allow_tf32": "1"}, ["convolution"]),
        ("torch", {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}, ["convolution", "mm", "bmm"]),
        ("torch", {"NVIDIA_TF32_OVERRIDE": "0"}, []),
    ],
)
def test_a_kernel_has_the_tolerance_of_tf32_only_where_that_is_on(machine, framework, env, widened):
    ops = {"paddle": ["conv2d", "bmm", "legacy_matmul", "matmul_with_flatten"], "torch": ["convolution", "mm", "bmm"]}
    card = machine.detect("cuda", **env).devices[0]
    hooks = loader.load("cuda")
    assert [op for op in ops[framework] if hooks.tolerance(Cell("cuda", op, DType.FP32), card, framework)] == widened
