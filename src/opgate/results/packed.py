"""Test ids with NULs between, in zlib: a million of them do not fit in memory as strings."""

import zlib

from opgate.model import UsageError

MAX_UNPACKED = 1 << 30
MAX_PENDING = 1000


class PackedIds:
    """Compresses ids as they come."""

    def __init__(self) -> None:
        self._compressor = zlib.compressobj(1)
        self._data = bytearray()
        self._pending: list[str] = []

    def add(self, *tests: str) -> None:
        """Add some ids."""
        self._pending += tests
        if len(self._pending) >= MAX_PENDING:
            self._compress()

    def packed(self) -> bytes:
        """Return the ids so far."""
        self._compress()
        return bytes(self._data) + self._compressor.copy().flush()

    def _compress(self) -> None:
        self._data += self._compressor.compress("\0".join((*self._pending, "")).encode(errors="replace"))
        self._pending.clear()


def unpack(data: bytes) -> set[str]:
    """Return the ids that `PackedIds` holds."""
    try:
        text = zlib.decompressobj().decompress(data, MAX_UNPACKED).decode(errors="replace")
    except zlib.error:
        raise UsageError(
            "the baseline's `passed` is damaged; give --baseline the gate.json of a finished run"
        ) from None
    return set(text.split("\0")[:-1])
