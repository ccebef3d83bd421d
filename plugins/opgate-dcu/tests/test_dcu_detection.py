"""Every sysfs tree and tool output written here is synthetic. Published output comes from `samples`."""

import json
import shutil
from types import SimpleNamespace

import pytest

from opgate.plugin import DType, ToolError, hookimpl, loader
from opgate.plugin.kit import Conformance
from opgate_dcu import plugin, smi
from opgate_dcu.chips import Chip

NODES = "/sys/class/kfd/kfd/topology/nodes"
BUSES = (0x67, 0x19, 0x83)  # KFD's order is not the bus's
A, B, C = ADDRESSES = [f"0000:{bus:02x}:00.0" for bus in BUSES]


def kfd_node(host, number, **properties):
    host.file(f"{NODES}/{number}/properties", "".join(f"{key} {value}\n" for key, value in properties.items()))


def listing(addresses):
    rows = [{"Card Series": f"at {each}", "vram Total Memory (MiB)": "65520", "PCI Bus": each} for each in addresses]
    return json.dumps({f"card{n}": row for n, row in enumerate(rows)})


def equip(host, count=3, device=0x6210, version=90208, vendor=0x1D94, kfd=True):
    for node in ("/dev/kfd", "/opt/hyhal/lib/library"):
        host.file(node)
    kfd_node(host, 0, simd_count=0, vendor_id=0x1D94)
    for n, address in enumerate(ADDRESSES[:count]):
        host.pci(address, vendor=vendor, device=device, class_code=0x0B4000)
        host.file(f"/sys/bus/pci/devices/{address}/drm/renderD{128 + n}/dev")
        host.file(f"/dev/dri/renderD{128 + n}")
        if kfd:
            ids = {"vendor_id": vendor, "device_id": device, "gfx_target_version": version, "unique_id": 0xA0 + n}
            kfd_node(host, 9 + n, simd_count=480, location_id=BUSES[n] << 8, drm_render_minor=128 + n, **ids)
    host.tool("hy-smi", listing(sorted(ADDRESSES[:count])))


def seen(host, **env):
    return [(device.index, device.id) for device in host.detect("dcu", **env).devices]


class TestDcuConformance(Conformance):
    backend = "dcu"
    tool = "hy-smi"

    def equip(self, host):
        equip(host)


def test_cards_come_in_kfd_order_each_with_its_own_row(fake_host):
    equip(fake_host)
    devices = fake_host.detect("dcu").devices
    assert [(each.id, each.model) for each in devices] == [(address, f"at {address}") for address in ADDRESSES]
    assert devices[0].capabilities == {"wavefront_size": 64}


@pytest.mark.parametrize(
    ("device", "version", "arch", "fp8"),
    [
        (0x51B7, 90106, "gfx906", False),
        (0x6320, 90306, "gfx936", False),
        (0x6430, 90308, "gfx938", True),
        (0x55B7, None, "gfx906", False),
        (0x62B7, None, "gfx926", False),
        (0x6210, 0, "gfx928", False),
        (0x6320, None, "unknown", True),
        (0x6999, 90909, "unknown", True),
    ],
)
def test_the_arch_is_kfds_or_a_confirmed_device_ids_or_unknown(fake_host, device, version, arch, fp8):
    equip(fake_host, 1, device, version, kfd=version is not None)
    found = fake_host.detect("dcu")
    (card,) = found.devices
    assert card.arch == arch
    assert ("fp8_e4m3" in card.dtypes) == fp8
    assert (f"{device:x}" in found.reason) == (arch == "unknown")
    assert {"fp32", "fp16", "bf16", "int8", "int64", "bool"} <= set(card.dtypes)


def test_a_site_can_teach_it_a_card(fake_host):
    @hookimpl
    def opgate_dcu_chip(device_id):
        return Chip("gfx999", (DType.FP32,)) if device_id == 0x6999 else None

    equip(fake_host, 1, 0x6999, 90909)
    found = loader.Backend("dcu", plugin, [SimpleNamespace(opgate_dcu_chip=opgate_dcu_chip)]).detect(fake_host.host())
    assert found.devices[0].arch == "gfx999"
    assert found.devices[0].dtypes == ("fp32",)
    assert found.reason == ""


@pytest.mark.parametrize(("vendor", "device", "kfd"), [(0x1002, 0x66A1, True), (0x1D94, 0x1450, False)])
def test_an_amd_card_or_a_hygon_cpu_is_no_dcu_whatever_is_installed(fake_host, vendor, device, kfd):
    equip(fake_host, 1, device, 90006, vendor, kfd)
    assert fake_host.detect("dcu").status == "absent"


def test_another_vendors_card_keeps_its_number_so_no_pin_names_it(fake_host):
    equip(fake_host, 1)
    kfd_node(fake_host, 1, simd_count=240, vendor_id=0x1002, location_id=0x300, drm_render_minor=140)
    fake_host.file("/dev/dri/renderD140")
    assert seen(fake_host) == [(1, A)]
    assert seen(fake_host, HIP_VISIBLE_DEVICES="0") == []


@pytest.mark.parametrize("path", ["/dev/kfd", "/dev/dri", "/opt/hyhal", "/fake-tools/hy-smi"])
def test_a_missing_part_is_unusable_and_named(fake_host, path):
    equip(fake_host)
    fake_host.host().path(path).rename(fake_host.root / "elsewhere")
    found = fake_host.detect("dcu")
    assert found.status == "unusable"
    assert path.removeprefix("/fake-tools/") in found.reason


def test_without_a_pci_list_kfd_is_enough_and_a_bare_node_is_unusable(fake_host):
    equip(fake_host, 1)
    shutil.rmtree(fake_host.root / "sys/bus")
    assert seen(fake_host) == [(0, A)]
    shutil.rmtree(fake_host.root / "sys")
    fake_host.file("/dev/mkfd")
    assert fake_host.detect("dcu").status == "unusable"


def test_a_container_numbers_its_own_cards_from_zero(fake_host):
    equip(fake_host)
    (fake_host.root / "dev/dri/renderD128").unlink()
    assert seen(fake_host) == [(0, B), (1, C)]
    assert seen(fake_host, HIP_VISIBLE_DEVICES="1") == [(1, C)]


def test_nodes_that_sysfs_ties_to_no_card_count_only_if_there_are_enough(fake_host):
    equip(fake_host, 2, kfd=False)
    shutil.rmtree(fake_host.root / f"sys/bus/pci/devices/{A}/drm")
    assert seen(fake_host) == [(0, B), (1, A)]
    (fake_host.root / "dev/dri/renderD128").unlink()
    assert fake_host.detect("dcu").status == "unusable"


@pytest.mark.parametrize(
    ("masks", "left"),
    [
        ({"HIP": "2,0"}, [C, A]),
        ({"HIP": "0,7,1"}, [A]),
        ({"HIP": "1,1,0"}, [B, A]),
        ({"ROCR": "1,1,0"}, [B]),
        ({"ROCR": "2,1", "HIP": "1"}, [B]),
        ({"ROCR": "GPU-00000000000000a2"}, [C]),
        ({"CUDA": "1"}, [B]),
        ({"CUDA": "1", "HIP": "2"}, [C]),
        ({"ROCR": "2", "HIP": "2"}, []),
        ({"HIP": ""}, []),
    ],
)
def test_masks_compose_and_a_pin_under_them_keeps_its_card(fake_host, masks, left):
    equip(fake_host)
    env = {f"{name}_VISIBLE_DEVICES": value for name, value in masks.items()}
    found = fake_host.detect("dcu", **env)
    assert [device.id for device in found.devices] == left
    if not left:
        assert found.status == "unusable"
        for name in env:
            assert name in found.reason
    for device in found.devices:
        assert seen(fake_host, **env | loader.load("dcu").pin([device])) == [(device.index, device.id)]


def test_a_card_that_the_tool_lost_is_unfit_and_left_out(fake_host):
    equip(fake_host)
    devices = fake_host.detect("dcu").devices
    fake_host.tool("hy-smi", listing([A, C]))
    assert len(devices) == 3
    assert loader.load("dcu").health(fake_host.host(), devices[0]).fit
    assert not loader.load("dcu").health(fake_host.host(), devices[1]).fit
    assert loader.load("dcu").health(fake_host.host(), devices[2]).fit
    assert seen(fake_host) == [(0, A), (2, C)]
    assert B in fake_host.detect("dcu").reason


def test_a_card_that_leaves_the_topology_spoils_the_pins_after_it(fake_host):
    equip(fake_host)
    devices = fake_host.detect("dcu").devices
    shutil.rmtree(fake_host.host().path(f"{NODES}/10"))
    assert len(devices) == 3
    assert loader.load("dcu").health(fake_host.host(), devices[0]).fit
    assert not loader.load("dcu").health(fake_host.host(), devices[1]).fit
    assert not loader.load("dcu").health(fake_host.host(), devices[2]).fit


def test_rows_without_addresses_must_match_the_kernels_count(fake_host):
    equip(fake_host)
    fake_host.tool("hy-smi", listing(["", ""]))
    assert "2 card(s)" in fake_host.detect("dcu").reason


def test_noise_an_empty_model_and_ten_cards_do_not_upset_the_parse():
    cards = {f"card{n}": {"Card Series": "", "vram Total Memory (MiB)": str(n)} for n in (10, 2)}
    assert smi.parse(f"warning {{x}}\n{json.dumps(cards)}\n== End ==") == [smi.Row("unknown", n, "") for n in (2, 10)]


@pytest.mark.parametrize(
    ("name", "models"),
    [("haiguang_trimmed", ["K100_AI"] * 2), ("c3000_trimmed", ["K100_AI"]), ("dtk24.04", ["DCU xxxx"])],
)
def test_published_json_gives_its_cards(fake_host, samples, name, models):
    equip(fake_host, len(models), kfd=False)
    (fake_host.root / "fake-tools/hy-smi").unlink()
    fake_host.tool("rocm-smi", (samples / f"devices/hygon/k100ai_json_{name}.txt").read_text())
    cards = [(each.model, each.arch, each.memory_mib) for each in fake_host.detect("dcu").devices]
    assert cards == [(model, "gfx928", 65520) for model in models]


@pytest.mark.parametrize("status", [0, 1])
@pytest.mark.parametrize(("name", "words"), [("no_drm_devices", "No DRM devices"), ("mkfd_no_device", "mkfd")])
def test_published_failures_are_unusable_whatever_the_exit_status(fake_host, samples, name, words, status):
    equip(fake_host)
    fake_host.tool("hy-smi", (samples / f"devices/hygon/fail_{name}.txt").read_text(), status)
    found = fake_host.detect("dcu")
    assert found.status == "unusable"
    assert words in found.reason


@pytest.mark.parametrize(("name", "device"), [("mi50", 0x66A1), ("rx7800xt", 0x747E)])
def test_published_amd_output_yields_no_dcu(fake_host, samples, name, device):
    output = (samples / f"devices/amd/{name}_rocm_smi_json.txt").read_text()
    equip(fake_host, 1, device, 90006, vendor=0x1002)
    fake_host.tool("rocm-smi", output)
    fake_host.tool("rocminfo", (samples / "devices/amd/rx7800xt_rocminfo.txt").read_text())
    assert fake_host.detect("dcu").status == "absent"
    with pytest.raises(ToolError):
        smi.parse(output)
