"""Finds a vendor's device errors in what a test raised or printed."""

import re
from collections.abc import Iterable, Sequence

from opgate.model.failure import Failure, FailureKind, without_values
from opgate.model.secrets import redact

MAX_LINE = 300


def find_device_error(patterns: Sequence[str], texts: Iterable[str]) -> str | None:
    """Return the first of the vendor's errors, up to the end of its line."""
    for text in texts:
        for pattern in patterns:
            found = re.search(pattern, text)
            if found:
                line = text[found.start() : found.start() + 10 * MAX_LINE].partition("\n")[0]
                return redact(line)[:MAX_LINE]
    return None


def device_failure(line: str) -> Failure:
    """Return the failure that a line with a device error stands for."""
    return Failure(FailureKind.ERROR, f"device error: {without_values(line)}")
