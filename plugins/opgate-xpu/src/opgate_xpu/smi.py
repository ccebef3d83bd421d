"""Reads `xpu-smi -m`: one line per device, without a header."""

import re
import shlex
from dataclasses import dataclass, replace

from opgate.plugin import Host, ToolError
from opgate_xpu.visibility import SELECTORS

_ADDRESS = re.compile(r"([0-9a-f]{4,8})(:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])\s", re.IGNORECASE)
_NUMBER, _MEMORY, _MODEL = 2, 18, 21


@dataclass(frozen=True)
class Row:
    number: int
    address: str
    """As sysfs spells it."""
    part: int
    """Counts the devices at one address: a K200 board has two, which also share their serial."""
    model: str
    memory_mib: int | None

    @property
    def id(self) -> str:
        return f"{self.address}-{self.part}"


def parse(tool: str, output: str) -> list[Row]:
    rows: list[Row] = []
    for line in map(str.strip, output.splitlines()):
        if not (match := _ADDRESS.match(line)):
            continue
        address = f"{int(match[1], 16):04x}{match[2].lower()}"
        try:
            fields = shlex.split(line)
            number, memory, model = int(fields[_NUMBER]), fields[_MEMORY], fields[_MODEL]
        except (ValueError, IndexError):
            raise ToolError(f"{tool} printed a row that cannot be read: {line[:200]}") from None
        part = sum(row.address == address for row in rows)
        rows.append(Row(number, address, part, model, int(memory) if memory.isdecimal() else None))
    if not rows:
        raise ToolError.rubbish(tool, output)
    return sorted(rows, key=lambda row: row.number)


def inventory(host: Host) -> list[Row]:
    """Every device that the tool knows, whatever mask is set."""
    unmasked = replace(host, env={name: value for name, value in host.env.items() if name not in SELECTORS})
    roots = ["xpu", *host.names("/usr/local", "xpu-*")]
    folders = ["/usr/local/bin", *(f"/usr/local/{root}/bin" for root in roots)]
    faults = []
    # The second name is tried after any fault, because the first may be Intel's unrelated tool.
    for tool in ("xpu-smi", "xpu_smi"):
        try:
            return parse(tool, unmasked.run([tool], "-m", folders=folders))
        except ToolError as error:
            faults.append(str(error))
    raise ToolError("; ".join(faults))
