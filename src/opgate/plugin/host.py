"""A plugin's view of the machine, so that detection can be tested without the hardware."""

import contextlib
import os
import platform
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

_ANSI_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_MAX_EXCERPT_LENGTH = 300


class ToolError(Exception):
    """A vendor's tool is missing, hung, failed or printed rubbish. Out of a hook, it means unusable or unfit."""

    @classmethod
    def rubbish(cls, tool: str, output: str) -> "ToolError":
        """Return the error for a tool's output in which the plugin finds no device."""
        return cls(f"{tool} listed no device: {_excerpt(output)}")


def _excerpt(output: str) -> str:
    """Return a tool's output on one line, without table rules, and cut in the middle if too long."""
    words = re.sub(r"[-=+]{4,}", " ", output).split()
    text = " ".join(words) or "it printed nothing"
    if len(text) <= _MAX_EXCERPT_LENGTH:
        return text
    half = _MAX_EXCERPT_LENGTH // 2
    return f"{text[:half]} ... {text[-half:]}"


@dataclass(frozen=True)
class PciFunction:
    """A function on the PCI bus, as sysfs describes it."""

    address: str
    vendor: int
    device: int
    subsystem_vendor: int
    subsystem_device: int
    class_code: int
    driver: str

    @property
    def path(self) -> str:
        """Return the function's folder in sysfs."""
        return f"/sys/bus/pci/devices/{self.address}"


@dataclass(frozen=True)
class Host:
    """The files, environment and tools of a machine. Absolute paths are looked up under `root`."""

    root: Path = field(default_factory=lambda: Path(os.environ.get("OPGATE_SYSROOT") or "/"))
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    machine: str = field(default_factory=platform.machine)
    tool_seconds: float = 20

    def path(self, path: str) -> Path:
        """Return the real location of an absolute path on this host."""
        return self.root / path.lstrip("/")

    def read(self, path: str) -> str:
        """Return a file's text, stripped, or an empty string if the file cannot be read."""
        try:
            return self.path(path).read_text(encoding="utf-8", errors="replace").strip()
        except OSError:
            return ""

    def field(self, path: str, key: str) -> str:
        """Return the value on the first `key: value` line of a file such as /proc/cpuinfo, or an empty string."""
        for line in self.read(path).splitlines():
            name, _, value = line.partition(":")
            if name.strip() == key:
                return value.strip()
        return ""

    def names(self, folder: str, pattern: str = "*") -> list[str]:
        """Return the names in a folder that match a glob, sorted."""
        return sorted(entry.name for entry in self.path(folder).glob(pattern))

    def can_open(self, path: str) -> bool:
        """Return whether a device node opens read-write. File modes do not tell: a cgroup may still refuse."""
        try:
            os.close(os.open(self.path(path), os.O_RDWR | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    def pci(self) -> list[PciFunction]:
        """Return every PCI function. A container sees all of the host's, also those that were not granted."""
        return [self._pci_function(address) for address in self.names("/sys/bus/pci/devices")]

    def _pci_function(self, address: str) -> PciFunction:
        folder = f"/sys/bus/pci/devices/{address}"
        driver_link = self.path(f"{folder}/driver")
        return PciFunction(
            address=address,
            vendor=self._read_hex(f"{folder}/vendor"),
            device=self._read_hex(f"{folder}/device"),
            subsystem_vendor=self._read_hex(f"{folder}/subsystem_vendor"),
            subsystem_device=self._read_hex(f"{folder}/subsystem_device"),
            class_code=self._read_hex(f"{folder}/class"),
            driver=driver_link.readlink().name if driver_link.is_symlink() else "",
        )

    def _read_hex(self, path: str) -> int:
        text = self.read(path)
        if re.fullmatch(r"(0x)?[0-9a-f]+", text, re.IGNORECASE):
            return int(text, 16)
        return 0

    def run(self, tools: Sequence[str], *arguments: str, folders: Sequence[str] = ()) -> str:
        """Run the first of `tools` that is on PATH or in `folders`, and return the output without colour codes."""
        executable = self._find_tool(tools, folders)
        name = Path(executable).name
        try:
            process = subprocess.Popen(
                [executable, *arguments],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            output, _ = process.communicate(timeout=self.tool_seconds)
            fault = f"exited with {process.returncode}"
        except OSError as error:
            raise ToolError(f"{name} does not start: {error.strerror}") from None
        except subprocess.TimeoutExpired as error:
            # Not waited for: a tool that is stuck in its driver outlives SIGKILL.
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            output = error.output or b""
            fault = f"hung for {self.tool_seconds:g} s"
        text = _ANSI_ESCAPES.sub("", output.decode(errors="replace"))
        if process.returncode != 0:
            raise ToolError(f"{name} {fault}: {_excerpt(text)}")
        return text

    def _find_tool(self, tools: Sequence[str], folders: Sequence[str]) -> str:
        real_folders = [str(self.path(folder)) for folder in folders]
        search_path = os.pathsep.join([self.env.get("PATH", ""), *real_folders])
        for tool in tools:
            executable = shutil.which(tool, path=search_path)
            if executable:
                return executable
        other_places = "".join(f" or in {folder}" for folder in folders)
        raise ToolError(f"{' or '.join(tools)} is not on PATH{other_places}")

    @property
    def cpu_model(self) -> str:
        """Return the CPU's model name, or the machine's architecture if the kernel gives no name."""
        return self.field("/proc/cpuinfo", "model name") or self.machine

    @property
    def memory_mib(self) -> int | None:
        """Return the host's total memory in MiB, or None if the kernel does not say."""
        kib = self.field("/proc/meminfo", "MemTotal").removesuffix(" kB")
        return int(kib) // 1024 if kib.isdigit() else None
