"""The vendor kit, a pytest plugin: the `fake_host` fixture, and the tests that every backend must pass."""

import importlib.util
import itertools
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

_FRAMEWORKS = ("paddle", "torch")


class FakeHost:
    """A machine in a folder. It starts empty, and its tools are real programs that print what they are told."""

    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.env = {"PATH": str(root / "fake-tools"), "OPGATE_SYSROOT": str(root)}
        self.tool_seconds = 20.0

    def file(self, path: str, text: str = "") -> Path:
        """Write a file or a device node, and return its real path."""
        real_path = self.root / path.lstrip("/")
        real_path.parent.mkdir(parents=True, exist_ok=True)
        real_path.write_text(text, encoding="utf-8")
        return real_path

    def pci(self, address: str, driver: str = "", class_code: int = 0, **ids: int) -> None:
        """Add a PCI function. `ids` are `vendor`, `device`, `subsystem_vendor` and `subsystem_device`."""
        for name, value in {"class": class_code, **ids}.items():
            id_file = self.file(f"/sys/bus/pci/devices/{address}/{name}", f"{value:#06x}\n")
        if driver:
            id_file.with_name("driver").symlink_to(f"../../drivers/{driver}")

    def tool(self, name: str, output: str | Mapping[str, str], status: int = 0, hang: bool = False) -> None:
        """Put a tool on PATH. A mapping picks the output by a piece of the arguments, and other arguments fail."""
        answers = {"": output} if isinstance(output, str) else output
        ending = "exec sleep 600" if hang else f"exit {status}"
        lines = ["#!/bin/sh", f"PATH={os.defpath}", 'case "$*" in']
        for piece, text in answers.items():
            lines.append(f"*{shlex.quote(piece)}*) printf %s {shlex.quote(text)}; {ending};;")
        lines += ["esac", 'echo "unknown option: $*"', "exit 2\n"]
        self.file(f"fake-tools/{name}", "\n".join(lines)).chmod(0o755)

    def host(self, **env: str | None) -> Host:
        """Return the machine as a plugin sees it, with more variables set, or unset by None."""
        merged = {**self.env, **env}
        variables = {name: value for name, value in merged.items() if value is not None}
        return Host(self.root, variables, tool_seconds=self.tool_seconds)

    def detect(self, backend: str, **env: str | None) -> Detection:
        """Run a backend's detection on this machine, with more variables set, or unset by None."""
        return loader.detect(backend, self.host(**env))


@pytest.fixture
def fake_host(tmp_path: Path) -> FakeHost:
    """Return an empty fake machine in the test's temporary folder."""
    return FakeHost(tmp_path / "host")


class Conformance:
    """The tests that every backend must pass. Subclass as `TestSomething`, set `backend`, and write `equip`."""

    backend: str
    tool: str | None = None
    """The vendor's tool, if detection depends on one."""

    def equip(self, host: FakeHost) -> None:
        """Make the empty `host` a working machine, with two cards or more if it can have several."""
        raise NotImplementedError

    @pytest.fixture
    def devices(self, fake_host: FakeHost) -> tuple[Device, ...]:
        """Equip the fake host, and return the devices that the backend detects there."""
        self.equip(fake_host)
        found = fake_host.detect(self.backend)
        assert found.status is Status.USABLE, found.reason
        return found.devices

    def test_an_empty_host_has_none_and_says_what_was_looked_for(self, fake_host: FakeHost) -> None:
        found = fake_host.detect(self.backend)
        assert found.status == Status.ABSENT, found.reason
        assert found.devices == (), found.reason
        assert found.reason

    def test_each_device_is_described(self, devices: tuple[Device, ...]) -> None:
        assert len({device.index for device in devices}) == len(devices)
        for device in devices:
            assert device.model
            assert device.arch
            assert device.dtypes

    @pytest.mark.parametrize("fault", ["hangs", "fails", "prints rubbish"])
    def test_a_broken_tool_is_unusable_in_its_own_words(
        self, fake_host: FakeHost, devices: tuple[Device, ...], fault: str
    ) -> None:
        if self.tool is None:
            pytest.skip("detection runs no tool")
        status = 1 if fault == "fails" else 0
        fake_host.tool(self.tool, "driver on fire", status=status, hang=fault == "hangs")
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
            outer_pin = hooks.pin([device])
            under_outer_pin = fake_host.detect(self.backend, **outer_pin).devices
            assert [card.identity for card in under_outer_pin] == [device.identity]

            both_pins = {**outer_pin, **hooks.pin(under_outer_pin)}
            under_both_pins = fake_host.detect(self.backend, **both_pins).devices
            assert [card.identity for card in under_both_pins] == [device.identity]

    def test_a_working_card_is_fit(self, fake_host: FakeHost, devices: tuple[Device, ...]) -> None:
        hooks = loader.load(self.backend)
        for device in devices:
            assert hooks.health(fake_host.host(), device).fit

    def test_there_is_a_runner_that_can_be_lent(self, devices: tuple[Device, ...]) -> None:
        runners = self._runners(devices[0])
        assert runners
        for runner in runners:
            module, _, name = runner.path.partition(":")
            assert name.isidentifier(), "write module:Class"
            assert importlib.util.find_spec(module), f"there is no module {module}"
            json.dumps(runner.options)
            assert not any(re.search(pattern, "AssertionError") for pattern in runner.device_errors)

    def test_a_tolerance_has_a_reason_and_rejects_zeros(self, devices: tuple[Device, ...]) -> None:
        device = devices[0]
        hooks = loader.load(self.backend)
        for op, dtype, framework in itertools.product(("add", "matmul", "conv2d"), device.dtypes, _FRAMEWORKS):
            tolerance = hooks.tolerance(Cell(self.backend, op, dtype), device, framework)
            if tolerance is None:
                continue
            assert tolerance.reason.strip()
            assert 0 < tolerance.relative < 0.5

    def _runners(self, device: Device) -> list[RunnerRef]:
        runners = []
        for framework in _FRAMEWORKS:
            try:
                runners.append(loader.load(self.backend).runner(framework, device))
            except loader.PluginError:
                raise
            except UsageError:
                continue  # a backend need not serve every framework
        return runners
