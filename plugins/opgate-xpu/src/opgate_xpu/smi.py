"""Reads `xpu-smi -m`: one line per device, without a header."""

import re
import shlex
from dataclasses import dataclass, replace

from opgate.plugin import Host, ToolError
from opgate_xpu.visibility import SELECTORS

_ADDRESS = re.compile(r"([0-9a-f]{4,8})(:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])\s", re.IGNORECASE)
_NUMBER_COLUMN = 2
_MEMORY_COLUMN = 18
_MODEL_COLUMN = 21


@dataclass(frozen=True)
class Row:
    """What xpu-smi says about a device."""

    number: int
    address: str
    """As sysfs spells it."""
    part: int
    """Counts the devices at one address: a K200 board has two, which also share their serial."""
    model: str
    memory_mib: int | None

    @property
    def id(self) -> str:
        """Return an id for the device that stays the same however the devices are numbered."""
        return f"{self.address}-{self.part}"


def parse(tool: str, output: str) -> list[Row]:
    """Return the devices in the output of `tool`, in the order of their numbers."""
    rows: list[Row] = []
    for raw_line in output.splitlines():
        line = raw_line.strip()
        match = _ADDRESS.match(line)
        if not match:
            continue
        domain = int(match[1], 16)
        address = f"{domain:04x}{match[2].lower()}"
        try:
            fields = shlex.split(line)
            number = int(fields[_NUMBER_COLUMN])
            memory = fields[_MEMORY_COLUMN]
            model = fields[_MODEL_COLUMN]
        except (ValueError, IndexError):
            raise ToolError(f"{tool} printed a row that cannot be read: {line[:200]}") from None
        part = sum(row.address == address for row in rows)
        memory_mib = int(memory) if memory.isdecimal() else None
        rows.append(Row(number, address, part, model, memory_mib))
    if not rows:
        raise ToolError.rubbish(tool, output)
    return sorted(rows, key=lambda row: row.number)


def inventory(host: Host) -> list[Row]:
    """Return every device that xpu-smi knows, whatever mask is set."""
    unmasked_env = {name: value for name, value in host.env.items() if name not in SELECTORS}
    unmasked = replace(host, env=unmasked_env)
    folders = ["/usr/local/bin", "/usr/local/xpu/bin"]
    for versioned in host.names("/usr/local", "xpu-*"):
        folders.append(f"/usr/local/{versioned}/bin")
    faults = []
    # The second name is tried after any fault, because the first may be Intel's unrelated tool.
    for tool in ("xpu-smi", "xpu_smi"):
        try:
            return parse(tool, unmasked.run([tool], "-m", folders=folders))
        except ToolError as error:
            faults.append(str(error))
    raise ToolError("; ".join(faults))
