"""A set of tests as the bits of one integer, so that a year of outcomes is small and quick to compare."""

import re
import zlib
from collections.abc import Collection, Iterator

from opgate.model import UsageError

DAMAGED = "the history is damaged; restore it, or name another file"


def bits_of(numbers: Collection[int]) -> int:
    """Return the set of the tests with these numbers."""
    data = bytearray(max(numbers, default=0) // 8 + 1)
    for number in numbers:
        data[number // 8] |= 1 << number % 8
    return int.from_bytes(data, "little")


def numbers_in(bits: int) -> Iterator[int]:
    """Yield the numbers of a set's tests."""
    if bits:
        for one in re.finditer("1", f"{bits:b}"[::-1]):
            yield one.start()


def packed(bits: int) -> bytes:
    """Return a set as the history stores it."""
    return zlib.compress(bits.to_bytes(bits.bit_length() // 8 + 1, "little"))


def unpacked(data: bytes) -> int:
    """Return the set that `packed` has stored."""
    try:
        return int.from_bytes(zlib.decompress(data), "little")
    except zlib.error:
        raise UsageError(DAMAGED) from None
