"""Reads each of a pipeline's traces once, however many sessions and jobs ask for it."""

from functools import lru_cache
from pathlib import Path

from opgate.model import UsageError
from opgate.traces.file import Trace, read_trace

Stamped = tuple[Path, int]
"""A file, and the time of its last change."""


def stamped(path: Path) -> Stamped:
    """Return a trace's path with what tells that it has been recorded again."""
    return path, path.stat().st_mtime_ns if path.exists() else 0


@lru_cache(maxsize=16)
def trace_at(file: Stamped, framework: str) -> Trace:
    """Return a trace, which must be of the pipeline's framework."""
    path, _ = file
    trace = read_trace(path)
    if trace.header.framework != framework:
        raise UsageError(f"{path} was recorded on {trace.header.framework}; replay it in a pipeline of that framework")
    return trace
