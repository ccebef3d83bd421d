"""Which tests ended in which way: what a run is compared with, once it serves as a baseline."""

import re
import zlib
from collections import defaultdict

from opgate.model import Outcome, Result, UsageError, job

FOREIGN = ""
"""The session of the tests in other tools' reports."""
MAX_UNPACKED = 1 << 30

_FOREIGN_ROUND = re.compile(r"#\d$")


def without_round(test: str, session: str) -> str:
    """Return the id that a test has in its first round. In another tool's report, `#12` is part of a name."""
    return _FOREIGN_ROUND.sub("", test) if session == FOREIGN else job.without_round(test)


class PackedIds:
    """Test ids with NULs between, compressed as they come: a million of them do not fit in memory as strings."""

    def __init__(self) -> None:
        self._compressor = zlib.compressobj(1)
        self._data = bytearray()

    def add(self, *tests: str) -> None:
        """Add some ids."""
        self._data += self._compressor.compress("\0".join((*tests, "")).encode(errors="replace"))

    def packed(self) -> bytes:
        """Return the ids so far."""
        return bytes(self._data) + self._compressor.copy().flush()


def unpack(data: bytes) -> set[str]:
    """Return the ids that `PackedIds` holds."""
    try:
        text = zlib.decompressobj().decompress(data, MAX_UNPACKED).decode(errors="replace")
    except zlib.error:
        raise UsageError(
            "the baseline's `passed` is damaged; give --baseline the gate.json of a finished run"
        ) from None
    return set(text.split("\0")[:-1])


class Outcomes:
    """The tests of one run, by session."""

    def __init__(self) -> None:
        self.passed: dict[str, PackedIds] = defaultdict(PackedIds)
        self.skipped: dict[str, PackedIds] = defaultdict(PackedIds)
        self.flaky: dict[str, set[str]] = defaultdict(set)
        self.signatures: dict[str, dict[str, list[str]]] = defaultdict(dict)
        """The failures of each test. The list is empty where the result does not say how the test failed."""

    def add(self, result: Result, session: str) -> None:
        """Take one result."""
        if result.failed or result.fell_back:
            signatures = self.signatures[session].setdefault(without_round(result.test, session), [])
            if session == FOREIGN or not result.lacks_signature:
                signatures.append(str(result.fault))
        elif result.outcome is Outcome.SKIPPED:
            self.skipped[session].add(result.test)
        else:
            self.passed[session].add(result.test)
            if result.evidence.flaky:
                self.flaky[session].add(without_round(result.test, session))
