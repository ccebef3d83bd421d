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
    """A partition of a card in MIG mode."""

    uuid: str
    profile: str


def query(host: Host, *selection: str) -> list[Gpu]:
    """Return the cards that nvidia-smi lists. `selection` holds more options, such as `--id=UUID`."""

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
    """Return the MIG instances by the UUID of their card. `query` shows only whole cards."""
    return parse_list(_run(host, "-L"))


def parse_query(output: str) -> list[Gpu]:
    """Return the cards in the CSV output of `nvidia-smi --query-gpu`."""
    header: list[str] = []
    gpus = []
    for cells in csv.reader(output.splitlines(), skipinitialspace=True, quoting=csv.QUOTE_NONE):
        if "name" in cells:
            header = [_without_unit(cell) for cell in cells]
        elif header and len(cells) == len(header):  # warnings come on lines of their own
            gpus.append(_gpu(_known_values(header, cells)))
    if not gpus:
        raise ToolError.rubbish(TOOL, output)
    return gpus


def parse_list(output: str) -> dict[str, list[MigInstance]]:
    """Return the MIG instances in the output of `nvidia-smi -L`, by the UUID of their card."""
    cards: dict[str, list[MigInstance]] = {}
    for line in output.splitlines():
        card = re.match(r"GPU \d+: .*\(UUID: (?P<uuid>\S+)\)", line)
        instance = re.match(r"\s+MIG (?P<profile>\S+) .*\(UUID: (?P<uuid>MIG-\S+)\)", line)
        if card:
            cards[card["uuid"]] = []
        elif instance and cards:
            last_card = list(cards)[-1]
            cards[last_card].append(MigInstance(instance["uuid"], instance["profile"]))
    if not cards:
        raise ToolError.rubbish(TOOL, output)
    return cards


def _run(host: Host, *arguments: str) -> str:
    return host.run([TOOL], *arguments, folders=[WSL_FOLDER])


def _is_placeholder(cell: str) -> bool:
    return cell.startswith("[") or cell.strip() in ("", "N/A")


def _without_unit(heading: str) -> str:
    name, _, _ = heading.partition(" [")
    return name.strip()


def _known_values(header: list[str], cells: list[str]) -> dict[str, str]:
    known = {}
    for key, cell in zip(header, cells, strict=True):
        if not _is_placeholder(cell):
            known[key] = cell.strip()
    return known


def _leading_number(cell: str) -> int | None:
    digits = re.match(r"\d+", cell)
    return int(digits[0]) if digits else None


def _compute_capability(cell: str) -> tuple[int, int] | None:
    version = re.fullmatch(r"(\d+)\.(\d+)", cell)
    if version is None:
        return None
    return int(version[1]), int(version[2])


def _gpu(row: dict[str, str]) -> Gpu:
    return Gpu(
        uuid=row.get("uuid", ""),
        name=row.get("name", "unknown"),
        address=row.get("pci.bus_id", "").lower()[-12:],  # the kernel writes the domain in 4 digits, the tool in 8
        memory_mib=_leading_number(row.get("memory.total", "")),
        compute_capability=_compute_capability(row.get("compute_cap", "")),
        driver=row.get("driver_version", ""),
        mig_enabled=row.get("mig.mode.current") == "Enabled",
        ecc_errors=_leading_number(row.get(ECC_ERRORS, "")),
    )
