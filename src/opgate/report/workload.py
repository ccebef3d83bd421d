"""What `opgate record` and `opgate needs` print."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from opgate.report.text import Printer, say
from opgate.traces.file import Trace
from opgate.traces.needs import BLOCKING, Need

NAMED = 8


def show_trace(trace: Trace, path: Path) -> None:
    """Say what a new trace holds, and what it lacks."""
    calls = sum(call.count for call in trace.calls)
    kernels = len({(call.op, call.dtype) for call in trace.calls})
    size = path.stat().st_size / 1000
    say(f"{path}: {calls:,} calls of {kernels:,} kernels, {len(trace.calls):,} of them distinct, in {size:,.0f} kB")
    for reason, counts in trace.unrecorded().items():
        say(f"  {counts.total():,} calls are counted and cannot be replayed ({reason}): {_some(sorted(counts))}")
    lost = trace.header.lost_tests
    if lost:
        say(f"  {len(lost):,} tests failed or crashed, and their calls are left out: {_some(lost)}")


def show_needs(needs: Sequence[Need], workload: str, backend: str, basis: str) -> None:
    """Print a line for each kernel that a workload needs, and then the answer."""
    out = Printer(sys.stdout)
    width = max((len(need.op) for need in needs), default=0)
    for need in needs:
        colour = "red" if need.status in BLOCKING else ""
        out.line(
            (f"{need.status:<11}", colour), f" {need.op:<{width}}  {need.dtype:<6} {need.calls:>8,} calls  {need.note}"
        )
    counts = Counter(need.status for need in needs)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    out.line((f"{workload} needs {len(needs)} kernels on {backend}: {summary}", "bold"))
    out.line(basis)


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    text = ", ".join(listed[:NAMED])
    return f"{text} and {len(listed) - NAMED:,} more" if len(listed) > NAMED else text
