"""Hosts are synthetic, except in the tests that take `samples`."""

import re
from dataclasses import replace
from functools import partial

import pytest

from opgate.plugin import Cell, Device, DType, hookimpl, loader
from opgate.plugin.kit import Conformance
from opgate.run.cards.leases import Cards, NoCardError
from opgate_xpu import generations, plugin

from .xpu_hosts import address, equip, grant, row

EXACT = {"int64", "int32", "int16", "int8", "uint8", "bool"}
XPU = loader.load("xpu")


def cards(found):
    return [(device.index, device.id) for device in found.devices]


def card(number):
    return f"{address(number)}-0"


class TestXpu(Conformance):
    backend = "xpu"
    tool = "xpu-smi"

    def equip(self, host):
        equip(host)


@pytest.mark.parametrize(
    ("model", "arch", "floats", "max_ptr_size"),
    [
        ("K100", "kl1", {"fp32"}, 4),
        ("R300", "kl2", {"fp32", "fp16"}, 6),
        ("R200-VF-8G", "kl2", {"fp32", "fp16"}, 6),
        ("P800 PCIe", "kl3", {"fp32", "fp16", "bf16"}, 12),
    ],
)
def test_capabilities_follow_the_generation(fake_host, model, arch, floats, max_ptr_size):
    equip(fake_host, [model])
    (device,) = fake_host.detect("xpu").devices
    assert device.model == model
    assert device.arch == arch
    assert device.memory_mib == 4096
    assert set(device.dtypes) == floats | EXACT
    assert device.capabilities["max_ptr_size"] == max_ptr_size


def test_a_kl2_card_is_known_by_its_pci_ids_too(fake_host):
    equip(fake_host, ["N/A"], ids={"vendor": 0x1D22, "device": 0x3684, "subsystem_vendor": 2, "subsystem_device": 3})
    assert [device.arch for device in fake_host.detect("xpu").devices] == ["kl2"]


@pytest.mark.parametrize("model", ["M300", "P8000", "R2000"])
def test_an_unknown_model_is_not_guessed(fake_host, model):
    equip(fake_host, [model])
    found = fake_host.detect("xpu")
    assert found.status == "unusable"
    assert f"{model!r} is unknown" in found.reason


def test_a_site_can_teach_it_a_card(fake_host):
    class Site:
        @hookimpl
        def opgate_xpu_generation(self, model):
            return replace(generations.KL3, arch="kl4") if model == "M300" else None

    equip(fake_host, ["M300", "P800 OAM"])
    assert cards(fake_host.detect("xpu")) == [(1, card(1))]
    taught = loader.Backend("xpu", plugin, [Site()]).detect(fake_host.host())
    assert [device.arch for device in taught.devices] == ["kl4", "kl3"]


@pytest.mark.parametrize(
    ("vendor", "device"),
    [(0x8086, 0x0BD5), (0x1002, 0x66A1), (0x1D94, 0x1450), (0x1D22, 0x1380)],
    ids=["intel-gpu", "amd-gpu", "hygon-cpu", "baidu-storage"],
)
def test_other_hardware_is_absent_even_with_the_driver_and_a_tool(fake_host, vendor, device):
    equip(fake_host, nodes=[], ids={"vendor": vendor, "device": device})
    assert fake_host.detect("xpu").status == "absent"


@pytest.mark.parametrize("ids", [{"vendor": 0x2057}, {"vendor": 0x1D22, "device": 0x3685}, {"driver": "kunlun"}])
def test_a_card_without_its_nodes_is_unusable(fake_host, ids):
    fake_host.pci(address(0), **ids)
    assert "/dev/xpuctrl does not open" in fake_host.detect("xpu").reason
    grant(fake_host, [])
    (fake_host.root / "dev/xpu0").mkdir()  # exists, and does not open, even for root
    found = fake_host.detect("xpu")
    assert found.status == "unusable"
    assert "no /dev/xpuN opens" in found.reason


@pytest.mark.parametrize("folder", ["usr/local/bin", "usr/local/xpu/bin", "usr/local/xpu-4.0/bin"])
def test_the_tool_is_found_off_path_and_behind_a_namesake(fake_host, folder):
    equip(fake_host)
    (fake_host.root / "fake-tools/xpu-smi").rename(fake_host.file(f"{folder}/xpu_smi"))
    fake_host.tool("xpu-smi", "Intel(R) usage")
    assert len(fake_host.detect("xpu").devices) == 2


@pytest.mark.parametrize("broken", [row(1)[:40], row(1).replace('OAM"', "OAM")])
def test_a_broken_row_is_not_passed_over(fake_host, broken):
    equip(fake_host)
    fake_host.tool("xpu-smi", row(0) + broken)
    found = fake_host.detect("xpu")
    assert found.status == "unusable"
    assert "cannot be read" in found.reason


def test_the_halves_of_a_k200_are_two_devices(fake_host):
    grant(fake_host, [0, 1])
    fake_host.tool("xpu_smi", row(0, "K200", board=0) + row(1, "K200", board=0))
    assert cards(fake_host.detect("xpu")) == [(0, card(0)), (1, f"{address(0)}-1")]


@pytest.mark.parametrize("listed", [range(12), [2, 10]], ids=["all", "granted"])
def test_a_container_counts_its_own_cards_from_zero(fake_host, listed):
    grant(fake_host, [2, 10])
    fake_host.tool("xpu-smi", "".join(map(row, listed)))
    assert cards(fake_host.detect("xpu")) == [(0, card(2)), (1, card(10))]


def test_among_mixed_cards_only_sysfs_can_say_which_was_granted(fake_host):
    equip(fake_host, ["R200", "K100"], nodes=[0])
    assert "cannot tell which" in fake_host.detect("xpu").reason
    for number, node in enumerate([1, 0]):
        fake_host.file(f"/sys/bus/pci/devices/{address(number)}/kunlun/xpu{node}/dev")
    assert cards(fake_host.detect("xpu")) == [(0, card(1))]


@pytest.mark.parametrize(
    ("env", "indices"),
    [
        ({"XPU_VISIBLE_DEVICES": "2, 0"}, [2, 0]),
        ({"CUDA_VISIBLE_DEVICES": "1"}, [1]),
        ({"XPU_VISIBLE_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "0"}, [2]),
    ],
)
def test_a_mask_hides_cards_and_changes_no_id(fake_host, env, indices):
    equip(fake_host, ["P800 OAM"] * 3)
    assert cards(fake_host.detect("xpu", **env)) == [(index, card(index)) for index in indices]


@pytest.mark.parametrize("mask", ["", " ", "-1", "2", "0,0", "GPU-1234"])
def test_a_mask_that_names_no_card_for_certain_is_unusable(fake_host, mask):
    equip(fake_host)
    found = fake_host.detect("xpu", XPU_VISIBLE_DEVICES=mask)
    assert found.status == "unusable"
    assert found.reason.split()[0] == "XPU_VISIBLE_DEVICES"


@pytest.mark.parametrize("loss", ["row", "node"])
def test_only_the_card_that_is_lost_is_unfit(fake_host, loss):
    equip(fake_host)
    devices = fake_host.detect("xpu").devices
    if loss == "row":
        fake_host.tool("xpu-smi", row(1))
    else:
        (fake_host.root / "dev/xpu0").unlink()
    assert len(devices) == 2
    assert not XPU.health(fake_host.host(), devices[0]).fit
    assert XPU.health(fake_host.host(), devices[1]).fit


def test_the_default_build_follows_the_generation():
    kl1, kl2, kl3 = (Device(0, "", arch, None, ()) for arch in ("kl1", "kl2", "kl3"))
    assert XPU.install("paddle", kl1) is None
    assert XPU.install("torch", kl3) is None
    assert [XPU.install("paddle", each).index.split("/")[-2] for each in (kl2, kl3)] == ["xpu", "xpu-p800"]


def test_only_paddles_fp32_products_get_a_wider_tolerance():
    ops = ("matmul", "conv2d_grad", "add", "mm")
    device = Device(0, "", "kl3", None, ())
    widened = {(op, dtype) for op in ops for dtype in DType if XPU.tolerance(Cell("xpu", op, dtype), device, "paddle")}
    assert XPU.tolerance(Cell("xpu", "bmm", DType.FP32), device, "torch") is None
    assert widened == {("matmul", "fp32"), ("conv2d_grad", "fp32")}


@pytest.mark.parametrize(
    ("message", "is_the_cards"),
    [
        ("XPU Error <299>, Exception in kernel execution", True),
        ("XPU Error <-7>, Uncorrectable ECC", True),
        ("add XDNN Error, XDNN_RUNTIME_ERROR", True),
        ("XPU Error <1>, Invalid parameter", False),
        ("XPU Error <2>, Device memory not enough", False),
        ("add XDNN Error, XDNN_INVALID_PARAM", False),
    ],
)
def test_a_cards_fault_is_told_from_a_tests(fake_host, message, is_the_cards):
    equip(fake_host)
    runner = XPU.runner("paddle", fake_host.detect("xpu").devices[0])
    assert any(re.search(pattern, message) for pattern in runner.device_errors) == is_the_cards


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [("k200_m.txt", 4, ("K200", "kl1", 8064)), ("p800_oam_m.txt", 2, ("P800 OAM", "kl3", 98304))],
)
def test_published_output_gives_its_cards(fake_host, samples, name, count, expected):
    grant(fake_host, range(count))
    fake_host.tool("xpu_smi", {"-m": (samples / "devices/kunlunxin" / name).read_text()})
    found = [(each.index, each.model, each.arch, each.memory_mib) for each in fake_host.detect("xpu").devices]
    assert found == [(index, *expected) for index in range(count)]


def test_published_sysfs_ties_each_node_to_its_card(fake_host, samples):
    for line in (samples / "devices/kunlunxin/p800_pcie_sysfs.txt").read_text().splitlines():
        fake_host.file(*re.fullmatch(r"(.*/\w+):(.*)", line).groups())
    functions = fake_host.host().pci()
    assert len(functions) == 8
    assert fake_host.detect("xpu").status == "unusable"
    grant(fake_host, [2])
    rows = (f"{each.address} {row(n).split(maxsplit=1)[1]}" for n, each in enumerate(reversed(functions)))
    fake_host.tool("xpu-smi", "".join(rows))
    assert cards(fake_host.detect("xpu")) == [(0, f"{functions[2].address}-0")]


def test_intels_tool_gives_no_device(fake_host, samples):
    fake_host.tool("xpu-smi", (samples / "devices/intel/xpu_smi_discovery.txt").read_text())
    assert fake_host.detect("xpu").status == "absent"
    grant(fake_host, [0])
    found = fake_host.detect("xpu")
    assert found.status == "unusable"
    assert "xpu-smi listed no device" in found.reason


@pytest.fixture
def eight_cards(fake_host, monkeypatch, tmp_path):
    """Give the leases of a run on eight P800s, under some variables."""
    equip(fake_host, ["P800 OAM"] * 8)
    monkeypatch.setenv("OPGATE_LEASES", str(tmp_path / "leases"))

    def cards(**env):
        devices = fake_host.detect("xpu", **env).devices
        return Cards("xpu", devices, 1, partial(XPU.groups, devices))

    return cards


def indices(lease):
    return [device.index for device in lease.devices]


def test_four_cards_are_one_half_of_the_host_and_the_rest_stay_free(eight_cards):
    with eight_cards().lease(1), eight_cards().lease(4) as four, eight_cards().lease(3) as three:
        assert indices(four) == [4, 5, 6, 7]
        assert indices(three) == [1, 2, 3]


def test_four_cards_that_do_not_work_together_are_not_leased(eight_cards):
    cards = eight_cards(XPU_VISIBLE_DEVICES="2,3,4,5")
    with pytest.raises(NoCardError, match="work together"), cards.lease(4):
        pass


@pytest.mark.parametrize(("mask", "wanted"), [("3,4", 2), ("2,3,4,5", "all"), ("0,1,2,3,4,5,6,7", 8)])
def test_other_sets_may_span_both_halves(eight_cards, mask, wanted):
    with eight_cards(XPU_VISIBLE_DEVICES=mask).lease(wanted) as lease:
        assert ",".join(map(str, indices(lease))) == mask
