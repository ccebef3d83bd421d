"""Text for terminals and CI logs, in which what a test wrote stays text."""

import math
import os
import re
import sys
from typing import TYPE_CHECKING, TextIO

import msgspec

from opgate.model.secrets import redact

if TYPE_CHECKING:
    from opgate.junit.counting import Totals

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# What GitHub Actions, Azure Pipelines and TeamCity take for a command of their own.
_COMMAND = re.compile(r"^(\s*:)(?=:)|(#)(?=#\w*\[)", re.MULTILINE)
CLEAR_LINE = "\r\x1b[K"
COLOURS = {"red": 31, "green": 32, "yellow": 33, "bold": 1, "dim": 2}


def defuse(text: str) -> str:
    """Return text in which no terminal and no CI service can find a command, and nobody a secret."""
    text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], redact(text))  # without the quotes
    return _COMMAND.sub(lambda match: match[0] + "\\", text)


def is_live(stream: TextIO) -> bool:
    """Return whether a stream is a terminal that a person is watching."""
    return stream.isatty() and os.environ.get("TERM") != "dumb" and not in_ci()


def in_ci() -> bool:
    """Return whether the environment says that this is a CI job."""
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def counts(totals: "Totals") -> str:
    """Return the numbers of tests in words, such as `3 passed, 1 failed`."""
    words = [f"{totals.passed} passed"]
    for label, count in (
        ("failed", totals.failed),
        ("errors" if totals.errors > 1 else "error", totals.errors),
        ("skipped", totals.skipped),
    ):
        if count:
            words.append(f"{count} {label}")
    return ", ".join(words)


def plural(count: int, noun: str) -> str:
    """Return `1 run` or `2 runs`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(coverage: float) -> str:
    """Return a coverage, rounded down, so that 99.96% never reads as all."""
    return f"{math.floor(coverage * 10) / 10}%"


def short_time(time: str) -> str:
    """Return a stored time to the minute."""
    return time[:16].replace("T", " ")


def say(text: str) -> None:
    """Print a line on stderr, in the place of the progress bar if there is one."""
    if is_live(sys.stderr):
        print(CLEAR_LINE, end="", file=sys.stderr)
    Printer(sys.stderr).line(text)


def print_json(value: object) -> None:
    """Print a value to standard output as indented JSON, in UTF-8 whatever the locale."""
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    sys.stdout.flush()


class Printer:
    """Prints defused lines to a stream, in colour if the stream is a live terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._use_colour = is_live(stream) and not os.environ.get("NO_COLOR")

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Print a line of parts: text, or text and its colour."""
        pairs = [(part, "") if isinstance(part, str) else part for part in parts]
        if self._use_colour:
            text = "".join(_coloured(words, colour) for words, colour in pairs)
        else:
            # Defused as a whole, because a command could span two parts.
            text = defuse("".join(words for words, _ in pairs)).rstrip()
        encoding = self._stream.encoding or "utf-8"
        printable = text.encode(encoding, "backslashreplace").decode(encoding)
        print(printable, file=self._stream, flush=True)


def _coloured(text: str, colour: str) -> str:
    if not colour:
        return defuse(text)
    return f"\x1b[{COLOURS[colour]}m{defuse(text)}\x1b[0m"
