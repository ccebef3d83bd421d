"""What cases have given the arguments of a kernel, spelt as in `add.Tensor:alpha=1`."""

import zlib
from collections import defaultdict
from collections.abc import Iterable

MAX_VALUE = 24
OPERAND = "..."
"""The value of a tensor that may be a required one. Such an argument is never named."""


def spelt(name: str, value: object) -> str:
    """Return one word for an argument and its value. A long value is replaced by its checksum."""
    text = OPERAND if value is ... else "".join(str(value).split())
    if len(text) > MAX_VALUE:
        text = f"#{zlib.crc32(text.encode()):x}"
    return f"{name}={text}"


def unvaried(words: Iterable[str]) -> list[str]:
    """Return the words of the arguments that have had only one value."""
    values = defaultdict(set)
    for word in words:
        name, _, value = word.partition("=")
        values[name].add(value)
    return [f"{name}={min(seen)}" for name, seen in values.items() if len(seen) == 1 and OPERAND not in seen]
