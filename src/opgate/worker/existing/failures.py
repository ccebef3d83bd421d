"""Describes the exception that failed a test."""

from __future__ import annotations

import linecache
import re
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType

import pytest

from opgate.model import Failure, FailureKind
from opgate.model.failure import TIMED_OUT, without_values
from opgate.model.secrets import redact

MAX_MESSAGE = 2000
MAX_FRAMES = 30
MAX_STATEMENT_LINES = 10

_MACHINERY = re.compile(r"/(_pytest|pluggy|unittest|opgate/worker)/|<frozen importlib")
_COMMENT = re.compile(r"\s#\s.*")
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib/python3[.\d]*/")
# How NumPy's and torch's comparison helpers say that the values were not even compared.
_WRONG_SHAPE = re.compile(r"\(shapes .* mismatch\)|attribute 'shape' do not match")
_WRONG_DTYPE = re.compile(r"\(dtypes .* mismatch\)|attribute 'dtype' do not match")


def message_of(error: BaseException) -> str:
    """Return an exception's class and text."""
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    return redact(text[: 4 * MAX_MESSAGE])[:MAX_MESSAGE]


def text_of(error: BaseException) -> str:
    """Return an exception's text, also if its `__str__` is broken."""
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception, those that led to it, and those that it groups."""
    pending = [error]
    seen = set()
    while pending:
        error = pending.pop()
        if error is not None and id(error) not in seen:
            seen.add(id(error))
            yield error
            pending += [error.__cause__, error.__context__, *_members(error)]


def stack_of(error: BaseException) -> str:
    """Return an exception's stack. pytest's own formatting parses every file on it, which takes longer than a test."""
    return "".join(traceback.format_list(_frames(error)[-MAX_FRAMES:]))


def is_assertion(error: BaseException | None) -> bool:
    """Return whether an exception says that a check failed."""
    return isinstance(error, AssertionError | pytest.fail.Exception) and not _is_timeout(error)


def wrapped_assertion(error: BaseException) -> BaseException | None:
    """Return the failed check that an exception is, or was raised `from`, as torch's `@ops` tests do."""
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen and not is_assertion(cause):
        seen.add(id(cause))
        cause = cause.__cause__
    return cause if is_assertion(cause) else None


def failure_of(error: BaseException) -> Failure:
    """Return the kind and the signature of an exception. A failed check is known by its source, which has no values."""
    if _is_timeout(error):
        return TIMED_OUT
    if _members(error):
        return Failure.combined(failure_of(member) for member in _members(error))
    assertion = wrapped_assertion(error)
    if assertion is None:
        return Failure.of_exception(type(error).__name__, text_of(error))
    error = assertion
    places = [place for place in traceback.walk_tb(error.__traceback__) if not _MACHINERY.search(_file(place[0]))]
    statements = [_statement_at(frame, line) for frame, line in _telling_places(places)]
    signature = " > ".join(statements) or without_values(text_of(error)) or "a check failed"
    if _WRONG_SHAPE.search(text_of(error)):
        signature += ": wrong shape"
    elif _WRONG_DTYPE.search(text_of(error)):
        signature += ": wrong dtype"
    return Failure(FailureKind.MISMATCH, signature)


def _telling_places(places: Sequence[tuple[FrameType, int]]) -> list[tuple[FrameType, int]]:
    """Return the test's own statement, the check in the helper that it called, and a library's own assertion."""
    own = [place for place in places if not _LIBRARY.search(_file(place[0]))] or list(places)
    telling = own[:1] + own[1:][-1:]
    # A framework that refuses its input has not given a wrong value, though the same statement fails.
    if places and places[-1] not in telling and "/testing/" not in _file(places[-1][0]):
        telling.append(places[-1])
    return telling


def _file(frame: FrameType) -> str:
    return frame.f_code.co_filename


def _statement_at(frame: FrameType, line: int) -> str:
    """Return a statement without its values. Of several in a function that then read alike, say which one it is."""
    statement = _masked_statement(_file(frame), line)
    if not statement:
        return frame.f_code.co_name
    start = statement[:3]
    alike = 0
    for earlier in range(frame.f_code.co_firstlineno, line):
        if linecache.getline(_file(frame), earlier).lstrip().startswith(start):
            alike += _masked_statement(_file(frame), earlier) == statement
    return f"{statement} (no. {alike + 1})" if alike else statement


def _masked_statement(file: str, line: int) -> str:
    """Return the source from a line on, until its brackets are closed, without its values."""
    text = ""
    for number in range(line, line + MAX_STATEMENT_LINES):
        text += " " + _COMMENT.sub("", linecache.getline(file, number)).strip()
        if sum(map(text.count, "([{")) <= sum(map(text.count, ")]}")):
            break
    return without_values(text)


def _members(error: BaseException) -> Sequence[BaseException]:
    """Return the exceptions of a group. Python 3.10 has groups only from a package, so they are known by name."""
    is_group = any(base.__name__ == "BaseExceptionGroup" for base in type(error).__mro__)
    return getattr(error, "exceptions", ()) if is_group else ()


def _is_timeout(error: BaseException) -> bool:
    """Return whether pytest-timeout raised the exception."""
    return isinstance(error, pytest.fail.Exception) and str(error).startswith("Timeout")


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if not _MACHINERY.search(frame.filename)]
