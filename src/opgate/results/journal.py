"""Results as they come, one JSON line each, so that a killed run keeps what it finished."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from opgate.model import Result

_DECODER = msgspec.json.Decoder(Result)


def append(path: Path, result: Result) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.encode(result) + b"\n")


def read(path: Path) -> Iterator[Result]:
    """The whole lines. One that a kill cut short is no result, so its test counts as not run."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for line in file:
            try:
                yield _DECODER.decode(line)
            except ValueError:
                continue
