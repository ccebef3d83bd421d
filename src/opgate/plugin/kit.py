"""The vendor kit, a pytest plugin: the `fake_host` fixture, and the tests that every backend must pass."""

import importlib.util
import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

import pytest

from opgate.model import Cell, Detection, Device, Status, UsageError
from opgate.plugin import Host, RunnerRef, loader

__all__ = ["Conformance", "FakeHost"]


class FakeHost:
    """A machine in a folder. It starts empty, and its tools are real programs that print what they are told."""

    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.env = {"PATH": str(root / "fake-tools"), "OPGATE_SYSROOT": str(root)}
        self.tool_seconds = 20.0

    def file(self, path: str, text: str = "") -> Path:
        """Write a file or a device node."""
        made = self.root / path.lstrip("/")
        made.parent.mkdir(parents=True, exist_ok=True)
        made.write_text(text, encoding="utf-8")
        return made

    def pci(self, address: str, driver: str = "", class_code: int = 0, **ids: int) -> None:
        """Add a PCI function. `ids` are `vendor`, `device`, `subsystem_vendor` and `subsystem_device`."""
        for name, value in {"class": class_code, **ids}.items():
            made = self.file(f"/sys/bus/pci/devices/{address}/{name}", f"{value:#06x}\n")
        if driver:
            made.with_name("driver").symlink_to(f"../../drivers/{driver}")

    def tool(self, name: str, output: str | Mapping[str, str], status: int = 0, hang: bool = False) -> None:
        """Put a tool on PATH. A mapping gives its output by a piece of its arguments; it fails on any others."""
        answers = {"": output} if isinstance(output, str) else output
        ending = "exec sleep 600" if hang else f"exit {status}"
        lines = ["#!/bin/sh", f"PATH={os.defpath}", 'case "$*" in']
        for piece, text in answers.items():
            lines.append(f"*{shlex.quote(piece)}*) printf %s {shlex.quote(text)}; {ending};;")
        lines += ["esac", 'echo "unknown option: $*"', "exit 2\n"]
        self.file(f"fake-tools/{name}", "\n".join(lines)).chmod(0o755)

    def host(self, **env: str | None) -> Host:
        """The machine as a plugin sees it, with more variables set, or unset by None."""
        merged = {name: value for name, value in {**self.env, **env}.items() if value is not None}
        return Host(self.root, merged, tool_seconds=self.tool_seconds)

    def detect(self, backend: str, **env: str | None) -> Detection:
        return loader.detect(backend, self.host(**env))


@pytest.fixture
def fake_host(tmp_path: Path) -> FakeHost:
    return FakeHost(tmp_path / "host")


class Conformance:
    """Subclass it as `TestSomething`, name the backend, and say what a working machine looks like."""

    backend: str
    tool: str | None = None
    """The vendor's tool, if detection depends on one."""

    def equip(self, host: FakeHost) -> None:
        """Make the empty `host` a working machine, with two cards or more if it can have several."""
        raise NotImplementedError

    @pytest.fixture
    def devices(self, fake_host: FakeHost) -> tuple[Device, ...]:
        self.equip(fake_host)
        found = fake_host.detect(self.backend)
        assert found.status is Status.USABLE, found.reason
        return found.devices

    def test_an_empty_host_has_none_and_says_what_was_looked_for(self, fake_host: FakeHost) -> None:
        found = fake_host.detect(self.backend)
        assert (found.status, found.devices) == (Status.ABSENT, ()), found.reason
        assert found.reason

    def test_each_device_is_described(self, devices: tuple[Device, ...]) -> None:
        assert len({device.index for device in devices}) == len(devices)
        assert all(device.model and device.arch and device.dtypes for device in devices)

    @pytest.mark.parametrize("fault", ["hangs", "fails", "prints rubbish"])
    def test_a_broken_tool_is_unusable_in_its_own_words(
        self, fake_host: FakeHost, devices: tuple[Device, ...], fault: str
    ) -> None:
        if self.tool is None:
            pytest.skip("detection runs no tool")
        fake_host.tool(self.tool, "driver on fire", status=int(fault == "fails"), hang=fault == "hangs")
        fake_host.tool_seconds = 1
        found = fake_host.detect(self.backend)
        assert found.status is Status.UNUSABLE
        assert "driver on fire" in found.reason
        assert not loader.load(self.backend).health(fake_host.host(), devices[0]).fit

    def test_a_pin_confines_to_its_card_also_under_an_earlier_pin(
        self, fake_host: FakeHost, devices: tuple[Device, ...]
    ) -> None:
        if devices[0].shared:
            pytest.skip("a shared device is not pinned")
        hooks = loader.load(self.backend)
        for device in devices:
            outer = hooks.pin([device])
            seen = fake_host.detect(self.backend, **outer).devices
            assert [each.identity for each in seen] == [device.identity]
            inner = fake_host.detect(self.backend, **{**outer, **hooks.pin(seen)}).devices
            assert [each.identity for each in inner] == [device.identity]

    def test_a_working_card_is_fit(self, fake_host: FakeHost, devices: tuple[Device, ...]) -> None:
        assert all(loader.load(self.backend).health(fake_host.host(), device).fit for device in devices)

    def test_there_is_a_runner_that_can_be_lent(self, devices: tuple[Device, ...]) -> None:
        runners = list(filter(None, (self._runner(framework, devices[0]) for framework in ("paddle", "torch"))))
        assert runners
        for runner in runners:
            module, _, name = runner.path.partition(":")
            assert name.isidentifier(), "write module:Class"
            assert importlib.util.find_spec(module), f"there is no module {module}"
            json.dumps(runner.options)
            assert not any(re.search(pattern, "AssertionError") for pattern in runner.device_errors)

    def test_a_tolerance_has_a_reason_and_rejects_zeros(self, devices: tuple[Device, ...]) -> None:
        cells = [Cell(self.backend, op, dtype) for op in ("add", "matmul", "conv2d") for dtype in devices[0].dtypes]
        hooks = loader.load(self.backend)
        given = (hooks.tolerance(cell, devices[0], framework) for cell in cells for framework in ("paddle", "torch"))
        for tolerance in filter(None, given):
            assert tolerance.reason.strip()
            assert 0 < tolerance.relative < 0.5

    def _runner(self, framework: str, device: Device) -> RunnerRef | None:
        try:
            return loader.load(self.backend).runner(framework, device)
        except loader.PluginError:
            raise
        except UsageError:
            return None
