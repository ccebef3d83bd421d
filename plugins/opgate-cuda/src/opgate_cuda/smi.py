"""Reads what nvidia-smi prints."""

import csv
import re
from dataclasses import dataclass

from opgate.plugin import Host, ToolError

TOOL = "nvidia-smi"
WSL_FOLDER = "/usr/lib/wsl/lib"
ECC_ERRORS = "ecc.errors.uncorrected.volatile.total"
FIELDS = ("index", "uuid", "name", "memory.total", "driver_version", "pci.bus_id", "mig.mode.current", ECC_ERRORS)


@dataclass(frozen=True)
class Gpu:
    """One row of the query. What the tool could not tell is empty, or None."""

    uuid: str
    name: str
    address: str
    memory_mib: int | None
    compute_capability: tuple[int, int] | None
    driver: str
    mig_enabled: bool
    ecc_errors: int | None


@dataclass(frozen=True)
class MigInstance:
    uuid: str
    profile: str


def query(host: Host, *selection: str) -> list[Gpu]:
    def ask(*fields: str) -> list[Gpu]:
        return parse_query(_run(host, f"--query-gpu={','.join(fields)}", "--format=csv", *selection))

    try:
        return ask(*FIELDS, "compute_cap")
    except ToolError as error:
        # Driver 470 refuses the whole query over this one field, and names it.
        if "compute_cap" not in str(error):
            raise
    return ask(*FIELDS)


def mig_instances(host: Host) -> dict[str, list[MigInstance]]:
    """By the UUID of their card. The query shows only whole cards."""
    return parse_list(_run(host, "-L"))


def parse_query(output: str) -> list[Gpu]:
    header: list[str] = []
    gpus = []
    for cells in csv.reader(output.splitlines(), skipinitialspace=True, quoting=csv.QUOTE_NONE):
        if "name" in cells:
            header = [cell.partition(" [")[0].strip() for cell in cells]
        elif header and len(cells) == len(header):  # warnings come on lines of their own
            known = {key: cell.strip() for key, cell in zip(header, cells, strict=True) if not _is_placeholder(cell)}
            gpus.append(_gpu(known))
    if not gpus:
        raise ToolError.rubbish(TOOL, output)
    return gpus


def parse_list(output: str) -> dict[str, list[MigInstance]]:
    cards: dict[str, list[MigInstance]] = {}
    for line in output.splitlines():
        if card := re.match(r"GPU \d+: .*\(UUID: (\S+)\)", line):
            cards[card[1]] = []
        elif cards and (instance := re.match(r"\s+MIG (\S+) .*\(UUID: (MIG-\S+)\)", line)):
            cards[next(reversed(cards))].append(MigInstance(instance[2], instance[1]))
    if not cards:
        raise ToolError.rubbish(TOOL, output)
    return cards


def _run(host: Host, *arguments: str) -> str:
    return host.run([TOOL], *arguments, folders=[WSL_FOLDER])


def _is_placeholder(cell: str) -> bool:
    return cell.startswith("[") or cell.strip() in ("", "N/A")


def _count(cell: str) -> int | None:
    return int(digits[0]) if (digits := re.match(r"\d+", cell)) else None


def _gpu(row: dict[str, str]) -> Gpu:
    capability = re.fullmatch(r"(\d+)\.(\d+)", row.get("compute_cap", ""))
    return Gpu(
        uuid=row.get("uuid", ""),
        name=row.get("name", "unknown"),
        address=row.get("pci.bus_id", "").lower()[-12:],  # the kernel writes the domain in 4 digits, the tool in 8
        memory_mib=_count(row.get("memory.total", "")),
        compute_capability=(int(capability[1]), int(capability[2])) if capability else None,
        driver=row.get("driver_version", ""),
        mig_enabled=row.get("mig.mode.current") == "Enabled",
        ecc_errors=_count(row.get(ECC_ERRORS, "")),
    )
