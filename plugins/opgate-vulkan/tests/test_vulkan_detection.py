"""The lists of devices here are synthetic. `nox -s vulkan` runs the real driver."""

import sys

import pytest

from opgate.plugin.kit import Conformance


class TestVulkan(Conformance):
    backend = "vulkan"

    @pytest.fixture(autouse=True)
    def fake_python(self, monkeypatch):
        monkeypatch.setattr(sys, "executable", "python")

    def equip(self, host):
        host.file("/usr/share/vulkan/icd.d/lvp_icd.x86_64.json")
        host.tool("python", "WARNING: a driver's own words\ndevice software llvmpipe (LLVM 21, 256 bits)\n")

    def test_a_gpu_is_leased_and_is_the_only_device(self, fake_host):
        fake_host.tool("python", "device discrete Rocket 2\ndevice software llvmpipe\n")
        (device,) = fake_host.detect("vulkan", VK_DRIVER_FILES="rocket.json").devices
        assert (device.model, device.arch, device.shared) == ("Rocket 2", "discrete", False)


def test_a_driver_file_that_does_not_load_is_no_device(fake_host):
    found = fake_host.detect("vulkan", VK_DRIVER_FILES=str(fake_host.file("/broken.json", "{}")))
    assert found.status == "unusable"
    assert "Vulkan" in found.reason
