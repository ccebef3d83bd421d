"""Describes the exception that failed a test."""

from __future__ import annotations

import re
import traceback

import pytest

from opgate.model import Failure, FailureKind
from opgate.model.failure import TIMED_OUT, without_values

MAX_MESSAGE = 2000
MAX_FRAMES = 30

_MACHINERY = re.compile(r"/(_pytest|pluggy|unittest|opgate/worker)/|<frozen importlib")
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib/python3[.\d]*/")
# How NumPy's and torch's comparison helpers say that the values were not even compared.
_WRONG_SHAPE = re.compile(r"\(shapes .* mismatch\)|attribute 'shape' do not match")
_WRONG_DTYPE = re.compile(r"\(dtypes .* mismatch\)|attribute 'dtype' do not match")


def message_of(error: BaseException) -> str:
    """Return an exception's class and text."""
    return "".join(traceback.format_exception_only(type(error), error)).strip()[:MAX_MESSAGE]


def stack_of(error: BaseException) -> str:
    """Return an exception's stack. pytest's own formatting parses every file on it, which takes longer than a test."""
    return "".join(traceback.format_list(_frames(error)[-MAX_FRAMES:]))


def is_assertion(error: BaseException | None) -> bool:
    """Return whether an exception says that a check failed."""
    return isinstance(error, AssertionError | pytest.fail.Exception) and not _is_timeout(error)


def failure_of(error: BaseException) -> Failure:
    """Return the kind and the signature of an exception. A failed check is known by its source, which has no values."""
    if _is_timeout(error):
        return TIMED_OUT
    if not is_assertion(error):
        return Failure.of_exception(type(error).__name__, str(error))
    frames = _frames(error)
    frames = [frame for frame in frames if not _LIBRARY.search(frame.filename)] or frames
    # The test's own statement, and the check that failed in whatever helper that statement called.
    statements = [without_values(frame.line or frame.name) for frame in frames[:1] + frames[1:][-1:]]
    signature = " > ".join(statements) or without_values(str(error)) or "a check failed"
    if _WRONG_SHAPE.search(str(error)):
        signature += ": wrong shape"
    elif _WRONG_DTYPE.search(str(error)):
        signature += ": wrong dtype"
    return Failure(FailureKind.MISMATCH, signature)


def _is_timeout(error: BaseException) -> bool:
    """Return whether pytest-timeout raised the exception."""
    return isinstance(error, pytest.fail.Exception) and str(error).startswith("Timeout")


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if not _MACHINERY.search(frame.filename)]
