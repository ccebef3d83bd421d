"""Text for terminals and CI logs, in which what a test wrote stays text."""

import os
import re
import sys
from typing import TextIO

import msgspec

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# What GitHub Actions, Azure Pipelines and TeamCity take for a command of their own.
_COMMAND = re.compile(r"^(\s*:)(?=:)|(#)(?=#\w*\[)", re.MULTILINE)
COLOURS = {"red": 31, "green": 32, "yellow": 33, "bold": 1, "dim": 2}


def defuse(text: str) -> str:
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
    return _COMMAND.sub(lambda found: found[0] + "\\", text)


def is_live(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb" and not in_ci()


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")  # UTF-8 in any locale
    sys.stdout.flush()


class Printer:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._colour = is_live(stream) and not os.environ.get("NO_COLOR")

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Print a line of parts: text, or text and its colour."""
        pieces = [(part, "") if isinstance(part, str) else part for part in parts]
        if self._colour:
            text = "".join(f"\x1b[{COLOURS[c]}m{defuse(t)}\x1b[0m" if c else defuse(t) for t, c in pieces)
        else:
            text = defuse("".join(text for text, _ in pieces)).rstrip()
        encoding = self._stream.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=self._stream, flush=True)
