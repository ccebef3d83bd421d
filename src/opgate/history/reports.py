"""Tells one night's reports from another's. Other tools' reports have no manifest that would.

Reports are dated by their `timestamp`, or else by the time of their files. Their `hostname` stands for the card.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from lxml import etree

from opgate.gate.verdict import ReportsOrigin
from opgate.model.secrets import redact
from opgate.results import files
from opgate.results.plan import Origin

EARLIEST_YEAR = 2000
"""An earlier timestamp is a tool's placeholder."""


def reports_origin(reports: Sequence[Path], checkout: Origin) -> ReportsOrigin:
    """Return when and where some reports were made, as far as they say."""
    times = []
    hosts = set()
    for report in reports:
        header = _header(report)
        times.append(_time_in(header.get("timestamp", "")) or time_written(report))
        hosts.add(header.get("hostname", ""))
    checksums = " ".join(sorted(map(files.checksum, reports)))
    host = hosts.pop() if len(hosts) == 1 else ""
    return ReportsOrigin(hashlib.sha256(checksums.encode()).hexdigest(), min(times), redact(host), checkout)


def time_written(path: Path) -> str:
    """Return when a file was last written."""
    return datetime.fromtimestamp(path.stat().st_mtime, timezone.utc).isoformat(timespec="milliseconds")


def _header(report: Path) -> dict[str, str]:
    """Return the attributes of a report's first case and of the elements before it. The outermost ones win."""
    attributes: dict[str, str] = {}
    with report.open("rb") as file, suppress(etree.XMLSyntaxError):
        for _, element in etree.iterparse(file, events=("start",), resolve_entities=False, no_network=True):
            attributes = {**element.attrib, **attributes}
            if element.tag == "testcase":
                break
    return attributes


def _time_in(timestamp: str) -> str:
    """Return a timestamp in UTC, or nothing if it is none. One without a zone is taken as UTC."""
    try:
        time = datetime.fromisoformat(timestamp.replace("Z", "+00:00"))
        time = time.astimezone(timezone.utc) if time.tzinfo else time.replace(tzinfo=timezone.utc)
    except (ValueError, OverflowError):
        return ""
    return time.isoformat(timespec="milliseconds") if time.year >= EARLIEST_YEAR else ""
