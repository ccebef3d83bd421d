"""Finds a vendor's device errors in what a test raised or printed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from os import fstat, pread  # by name, since a fixture may mock the module's

from opgate.model.failure import Failure, FailureKind, without_values
from opgate.model.secrets import redact

MAX_LINE = 300
PIECE = 1 << 20
"""The bytes of an output that are searched at a time."""
LONGEST_LINE = 64 << 10
"""In bytes. A piece may end within a line that is longer."""


def find_device_error(patterns: Sequence[str], texts: Iterable[str]) -> str | None:
    """Return the first of the vendor's errors, up to the end of its line."""
    for text in texts:
        for pattern in patterns:
            found = re.search(pattern, text)
            if found:
                line = text[found.start() : found.start() + 10 * MAX_LINE].partition("\n")[0]
                return redact(line)[:MAX_LINE]
    return None


def output_in_pieces(descriptor: int) -> Iterator[str]:
    """Yield all the text of an open file. Each line is whole in some piece, unless the line is very long."""
    size = fstat(descriptor).st_size
    start = 0
    while size - start > PIECE:
        data = pread(descriptor, PIECE, start)
        lines_end = data.rfind(b"\n", PIECE - LONGEST_LINE) + 1
        yield data[: lines_end or PIECE].decode(errors="replace")
        start += lines_end or PIECE - LONGEST_LINE
    yield pread(descriptor, size - start, start).decode(errors="replace")


def device_failure(line: str) -> Failure:
    """Return the failure that a line with a device error stands for."""
    return Failure(FailureKind.ERROR, f"device error: {without_values(line)}")
