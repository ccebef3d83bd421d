"""What `opgate record` and `opgate needs` print."""

import math
from collections.abc import Iterable
from pathlib import Path

from opgate.report.text import plural, say
from opgate.traces.file import Trace
from opgate.traces.privacy import is_kept

NAMED = 8


def show_trace(trace: Trace, path: Path) -> None:
    """Say what a new trace holds, and what it lacks."""
    calls = plural(sum(call.count for call in trace.calls), "call")
    kernels = plural(len({(call.op, call.dtype) for call in trace.calls}), "kernel")
    kilobytes = math.ceil(path.stat().st_size / 1000)
    say(f"{path}: {calls} of {kernels}, {len(trace.calls):,} of them distinct, in {kilobytes:,} kB")
    _show_kept(trace)
    for reason, counts in trace.unrecorded().items():
        say(f"  {plural(counts.total(), 'call')} cannot be replayed ({reason}): {_some(sorted(counts))}")
    lost = trace.header.lost_tests
    if lost:
        say(f"  the calls of {plural(len(lost), 'test')} that failed or crashed are left out: {_some(lost)}")
    for note in notes_on_compiling(trace):
        say(f"  {note}")
    for gap in trace.header.gaps:
        say(f"  the trace is incomplete: {gap}")
    if any(gap.startswith("a process") for gap in trace.header.gaps):
        say("  let each child keep PYTHONPATH and OPGATE_RECORDING, start it without -I, -E or -S, and wait for it")


def notes_on_compiling(trace: Trace) -> list[str]:
    """Return what a reader must know if the workload uses `torch.compile`."""
    if not trace.header.compiled_graphs:
        return []
    graphs = plural(trace.header.compiled_graphs, "graph")
    fix = "A compiler makes other kernels for them, which `opgate compare` checks."
    return [f"The trace has the eager ops of {graphs} of torch.compile. {fix}"]


def _show_kept(trace: Trace) -> None:
    """Say which of the workload's values are in a trace."""
    with_values = {call.op for call in trace.calls if any(tensor.values for tensor in call.tensors)}
    asked_for = {call.op for call in trace.calls if is_kept(call.op, trace.header.kept_ops)}
    say("  kept: shapes, settings and orders of magnitude; a replay draws the rest")
    by_default = sorted(with_values - asked_for)
    if by_default:
        say(f"  kept too, as they decide shapes: the sizes and lengths given to {_some(by_default)}")
    if asked_for:
        say(f"  kept for --keep-values, so the trace holds private data: all inputs of {_some(sorted(asked_for))}")
    elif trace.header.kept_ops:
        say(f"  no op matches --keep-values {' '.join(trace.header.kept_ops)}")


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    text = ", ".join(listed[:NAMED])
    return f"{text} and {len(listed) - NAMED:,} more" if len(listed) > NAMED else text
