"""A plugin's view of the machine, so that detection can be tested without the hardware."""

import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Host:
    root: Path = Path("/")
    env: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    machine: str = field(default_factory=platform.machine)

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

    @property
    def cpu_model(self) -> str:
        return self.field("/proc/cpuinfo", "model name") or self.machine

    @property
    def memory_mib(self) -> int | None:
        kib = self.field("/proc/meminfo", "MemTotal").removesuffix(" kB")
        return int(kib) // 1024 if kib.isdigit() else None
