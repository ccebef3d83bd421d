"""How a test failed, in words that are the same on every host and in every run."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from os import uname  # by name, since a fixture may mock the module's

from opgate.model.enums import StrEnum
from opgate.model.secrets import redact

MAX_SIGNATURE = 120
"""Characters, for what one message gives to a signature."""
NO_MESSAGE = "no message"
SEPARATOR = "; "
"""Between the parts of a signature."""

_PATH = re.compile(r"(?<![\w/])(?:[\w.~+-]*/)+[\w.@+-]*\.\w+(?::\d+)*|(?<![\w/])(?:/[\w.@+~-]+)+/?")
_QUOTED = re.compile(r"""(?<!\w)b?(?:'[^']*'|"[^"]*")""")
_WORD = re.compile(r"(?:(?<![\w)\]])[-+])?\w+(?:(?:\.|(?<=\de)[-+]|-(?=[0-9a-f]{4}))\w+)*")
_VALUE_WORD = re.compile(r"[-+]?(nan|inf|true|false|[a-f]{8,})", re.IGNORECASE)
_NAME_WITH_DIGITS = re.compile(r"(b?float|u?int|complex|fp|bf)(8|16|32|64|128)\w*|[a-z_]+[123]d[a-z_]*", re.IGNORECASE)
_RUN_OF_VALUES = re.compile(r"[\[(]*#(?:[\s,.\[\]()]*#)*(?:,?[\])])*|\[\]|\(\)(?<!\w\(\))")
_ERRORS_THAT_QUOTE_NAMES = re.compile(r"(Import|ModuleNotFound|Attribute|Name|Key|NotImplemented)Error")
_TIMEOUT = re.compile(r"(.{0,60} )?(timed out after \S+ s|timeout)$|failed: timeout", re.IGNORECASE)
_CRASH = re.compile(
    r"was killed by signal|process (exited with status|ended unexpectedly)|crashed while running"
    r"|^(segfault|illegal|numerical|(sub)?process (aborted|killed)|child (aborted|killed)|sig[a-z]+)$",
    re.IGNORECASE,
)
_EXCEPTION = re.compile(r"([\w.]+(?:Error|Exception))(?::|$)")
_STACK_LINE = re.compile(r'^ *File ".*", line \d+.*|^.*Traceback \(most recent call last\).*', re.MULTILINE)
_EXCEPTION_LINE = re.compile(r"^ *[\w.]+(?:Error|Exception): ", re.MULTILINE)


class FailureKind(StrEnum):
    """The ways in which a test can go wrong, worst first."""

    CRASH = "crash"
    TIMEOUT = "timeout"
    ERROR = "error"
    """The test raised an exception."""
    MISMATCH = "mismatch"
    """A check failed."""
    FALLBACK = "fallback"
    SLOWER = "slower"


@dataclass(frozen=True, slots=True)
class Failure:
    """How a test failed. A test that went wrong in several ways, in two outputs say, has a part for each."""

    kind: FailureKind
    signature: str
    """A short text with no values, addresses or paths."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.signature}"

    def parts(self) -> list[Failure]:
        """Return a failure for each thing that went wrong."""
        parts = []
        for text in self.signature.split(SEPARATOR):
            kind, signature = split_kind(text)
            parts.append(Failure(kind or self.kind, signature))
        return parts

    def at(self, place: str) -> Failure:
        """Return this failure with a place before each part, since the same words elsewhere are another fault."""
        return Failure.combined(Failure(part.kind, f"{place} {part.signature}") for part in self.parts())

    @classmethod
    def combined(cls, failures: Iterable[Failure]) -> Failure:
        """Return one failure of the worst kind. A part of another kind says so in the signature."""
        parts: dict[Failure, None] = {}
        for failure in failures:
            parts |= dict.fromkeys(failure.parts())
        worst = min((part.kind for part in parts), key=list(FailureKind).index)
        texts = [part.signature if part.kind is worst else str(part) for part in parts]
        return cls(worst, SEPARATOR.join(texts))

    @classmethod
    def of_exit(cls, code: int | None) -> Failure:
        """Return the failure of a process that ended too soon. A negative code is a signal."""
        if code is None:
            return cls(FailureKind.CRASH, "ended unexpectedly")
        if code >= 0:
            return cls(FailureKind.CRASH, f"exited with status {code}")
        names = {number.value: number.name for number in signal.Signals}
        return cls(FailureKind.CRASH, f"killed by {names.get(-code, 'a signal')}")

    @classmethod
    def of_exception(cls, name: str, text: str) -> Failure:
        """Return the failure of a test that raised the exception class `name` with the message `text`."""
        summary = without_values(after_stack(text), keep_quotes=bool(_ERRORS_THAT_QUOTE_NAMES.fullmatch(name)))
        return cls(FailureKind.ERROR, f"{name}: {summary}" if summary else name)

    @classmethod
    def of_report(cls, message: str, is_error: bool) -> Failure:
        """Return the failure of a JUnit case that does not state one, as far as its message tells."""
        first_line = message.strip().partition("\n")[0]
        if _TIMEOUT.match(first_line):
            return TIMED_OUT
        signal_number = re.search(r"was killed by signal (\d{1,2})\b", first_line)
        if signal_number:
            return cls.of_exit(-int(signal_number[1]))
        if _CRASH.search(first_line):
            return cls(FailureKind.CRASH, without_values(first_line))
        exception = _EXCEPTION.match(first_line)
        if exception and "Assertion" not in exception[1]:
            return cls.of_exception(exception[1], first_line[exception.end() :])
        kind = FailureKind.ERROR if is_error else FailureKind.MISMATCH
        return cls(kind, without_values(message) or NO_MESSAGE)


TIMED_OUT = Failure(FailureKind.TIMEOUT, "timed out")
FELL_BACK = Failure(FailureKind.FALLBACK, "the kernel was not entered")


_KINDS = {kind.value: kind for kind in FailureKind}


def split_kind(text: str) -> tuple[FailureKind | None, str]:
    """Return the two halves of `KIND: SIGNATURE`, or None and the whole text if no kind leads it."""
    word, separator, signature = text.partition(": ")
    if separator and word in _KINDS:
        return _KINDS[word], signature
    return None, text


def after_stack(text: str) -> str:
    """Return a text from the error that follows its last stack, or the whole text if it has no such error.

    Frameworks put a stack into a message under a heading that is the same for every error, such as `In user code:`.
    """
    stack_ends = [line.end() for line in _STACK_LINE.finditer(text)]
    error = _EXCEPTION_LINE.search(text, stack_ends[-1]) if stack_ends else None
    return text[error.start() :] if error else text


def without_values(text: str, keep_quotes: bool = False, limit: int = MAX_SIGNATURE) -> str:
    """Return the first line of a text that has words, with `#` for whatever may differ between runs and hosts."""
    return _without_values(redact(text[:8000])[:4000], keep_quotes)[:limit].rstrip()


@lru_cache(maxsize=256)  # one fault gives many tests the same message
def _without_values(text: str, keep_quotes: bool) -> str:
    line = ""
    for candidate in text.splitlines():
        if re.search(r"[A-Za-z]", candidate):
            line = candidate[:1000]
            break
    line = _PATH.sub("#", line)
    if not keep_quotes:
        line = _QUOTED.sub("#", line)
    line = re.sub(rf"(?<=\b(?:on|at) ){re.escape(uname().nodename)}\b", "#", line)
    line = _WORD.sub(_mask_value, line)
    line = _RUN_OF_VALUES.sub(_collapse_values, line)
    return " ".join(line.replace(";", ",").split())


def _mask_value(found: re.Match[str]) -> str:
    """Return `#` for a number or a generated name, and other words as they are."""
    parts = []
    for part in found[0].split("."):
        has_digit = any(character.isdigit() for character in part)
        is_value = _VALUE_WORD.fullmatch(part) or (has_digit and not _NAME_WITH_DIGITS.fullmatch(part))
        parts.append("#" if is_value else part)
    return ".".join(parts)


def _collapse_values(found: re.Match[str]) -> str:
    """Return one `#` for a list of any length, and keep the brackets that belong to the text around the list."""
    unclosed: list[str] = []
    unopened = ""
    for character in found[0]:
        if character in "[(":
            unclosed.append(character)
        elif character in "])" and unclosed:
            unclosed.pop()
        elif character in "])":
            unopened += character
    before = found.string[: found.start()][-1:]
    is_call = found[0].startswith("(") and (before.isalnum() or before == "_") and not unclosed
    return "(#)" + unopened if is_call else "".join(unclosed) + "#" + unopened
