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

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SHOWN = 300


class ToolError(Exception):
    """A vendor's tool is missing, hung, failed or printed rubbish. Out of a hook, it means unusable or unfit."""

    @classmethod
    def rubbish(cls, tool: str, output: str) -> "ToolError":
        """For output in which the plugin finds no device."""
        return cls(f"{tool} listed no device: {_own_words(output)}")


def _own_words(output: str) -> str:
    words = " ".join(re.sub(r"[-=+]{4,}", " ", output).split()) or "it printed nothing"
    return words if len(words) <= _SHOWN else f"{words[: _SHOWN // 2]} ... {words[-_SHOWN // 2 :]}"


@dataclass(frozen=True)
class PciFunction:
    address: str
    vendor: int
    device: int
    subsystem_vendor: int
    subsystem_device: int
    class_code: int
    driver: str

    @property
    def path(self) -> str:
        return f"/sys/bus/pci/devices/{self.address}"


@dataclass(frozen=True)
class Host:
    root: Path = field(default_factory=lambda: Path(os.environ.get("OPGATE_SYSROOT") or "/"))
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    machine: str = field(default_factory=platform.machine)
    tool_seconds: float = 20

    def path(self, path: str) -> Path:
        return self.root / path.lstrip("/")

    def read(self, path: str) -> str:
        """The file's text, stripped. Empty if it cannot be read."""
        try:
            return self.path(path).read_text(encoding="utf-8", errors="replace").strip()
        except OSError:
            return ""

    def field(self, path: str, key: str) -> str:
        """The value on the first `key: value` line of a file such as /proc/cpuinfo."""
        lines = (line.partition(":") for line in self.read(path).splitlines())
        return next((value.strip() for name, _, value in lines if name.strip() == key), "")

    def names(self, folder: str, pattern: str = "*") -> list[str]:
        """The names in a folder that match a glob."""
        return sorted(each.name for each in self.path(folder).glob(pattern))

    def can_open(self, path: str) -> bool:
        """Whether a device node opens read-write. Its mode does not tell: a container's cgroup may still refuse."""
        try:
            os.close(os.open(self.path(path), os.O_RDWR | os.O_NONBLOCK))
        except OSError:
            return False
        return True

    def pci(self) -> list[PciFunction]:
        """Every PCI function. In a container these are the host's, not only the ones that were granted."""

        def function(address: str) -> PciFunction:
            folder = f"/sys/bus/pci/devices/{address}"
            files = ("vendor", "device", "subsystem_vendor", "subsystem_device", "class")
            texts = (self.read(f"{folder}/{name}") for name in files)
            numbers = [int(text, 16) if re.fullmatch(r"(0x)?[0-9a-f]+", text, re.I) else 0 for text in texts]
            link = self.path(f"{folder}/driver")
            return PciFunction(address, *numbers, driver=link.readlink().name if link.is_symlink() else "")  # type: ignore[misc,arg-type]

        return [function(address) for address in self.names("/sys/bus/pci/devices")]

    def run(self, tools: Sequence[str], *arguments: str, folders: Sequence[str] = ()) -> str:
        """Run the first of `tools` that is on PATH or in `folders`, and give its output without colour codes."""
        path = os.pathsep.join([self.env.get("PATH", ""), *(str(self.path(each)) for each in folders)])
        found = next(filter(None, (shutil.which(tool, path=path) for tool in tools)), None)
        if found is None:
            raise ToolError(f"{' or '.join(tools)} is not on PATH" + "".join(f" or in {each}" for each in folders))
        name = Path(found).name
        try:
            process = subprocess.Popen(
                [found, *arguments],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            output, fault = process.communicate(timeout=self.tool_seconds)[0], f"exited with {process.returncode}"
        except OSError as error:
            raise ToolError(f"{name} does not start: {error.strerror}") from None
        except subprocess.TimeoutExpired as error:
            # Not waited for: a tool that is stuck in its driver outlives SIGKILL.
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            output, fault = error.output or b"", f"hung for {self.tool_seconds:g} s"
        text = _ESCAPES.sub("", output.decode(errors="replace"))
        if process.returncode != 0:
            raise ToolError(f"{name} {fault}: {_own_words(text)}")
        return text

    @property
    def cpu_model(self) -> str:
        return self.field("/proc/cpuinfo", "model name") or self.machine

    @property
    def memory_mib(self) -> int | None:
        kib = self.field("/proc/meminfo", "MemTotal").removesuffix(" kB")
        return int(kib) // 1024 if kib.isdigit() else None
