"""Waivers: known failures, each with a reason and an end."""

import datetime
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from opgate.document.reader import Document
from opgate.document.types import Name
from opgate.model import DType, Failure, Filter, FindingKind, matches
from opgate.model.error_size import NOT_FINITE
from opgate.model.failure_pattern import FailurePattern, patterns_of

DEFAULT_FAILS = ("mismatch", "fallback")
"""What a waiver without `fails` accepts. A crash, a timeout or an exception must be named."""


@dataclass(frozen=True, kw_only=True)
class Waiver:
    """A test is selected when every selector that is given matches. docs/waivers.md explains the keys."""

    reason: str
    backend: tuple[Name, ...] = ()
    session: tuple[Name, ...] = ()
    op: tuple[str, ...] = ()
    dtype: tuple[DType, ...] = ()
    test: tuple[str, ...] = ()
    fails: tuple[str, ...] = ()
    cause: str = ""
    error: float | Literal["any"] | None = None
    rate: float | None = None
    exact: bool = False
    until: datetime.date | None = None
    build: tuple[str, ...] = ()
    run: bool = True
    owner: str = ""
    issue: str = ""

    def expired(self, today: datetime.date) -> bool:
        """Return whether the waiver's last day has passed."""
        return self.until is not None and today > self.until

    def applies(self, backend: str, version: str, session: str) -> bool:
        """Return whether the waiver is for this backend, this version of the framework and this session."""
        if self.backend and backend not in self.backend:
            return False
        if self.session and session.lower() not in self.session:
            return False
        return not self.build or matches(version, self.build)

    def covers(self, part: Failure, by_kind: bool = False) -> bool:
        """Return whether the waiver was written for one part of a failure. `by_kind` is for results of format 1."""
        if by_kind and not self.fails:
            return True  # those results only hint at the kind
        return any(pattern.covers(part, by_kind) for pattern in self._patterns)

    def has_cause(self, cause: str) -> bool:
        """Return whether a failure's cause is the waiver's own, where both have one."""
        if not self.cause or not cause:
            return True
        return cause == self.cause if self.exact else matches(cause, [self.cause])

    @property
    def known_error(self) -> float | None:
        """Return the size of the error that the waiver was written for, if it says."""
        return NOT_FINITE if isinstance(self.error, str) else self.error

    def accepts(self, kind: FindingKind) -> bool:
        """Return whether the waiver was written for a kind of finding that is no test's failure."""
        return any(entry.lower() == kind for entry in self.fails)

    @property
    def filter(self) -> Filter:
        """Return the waiver's selectors of tests."""
        return Filter(self.op, self.dtype, self.test, self.exact)

    @cached_property
    def _patterns(self) -> list[FailurePattern]:
        patterns: list[FailurePattern] = []
        for entry in self.fails or DEFAULT_FAILS:
            patterns += patterns_of(entry.strip(), self.exact)
        return patterns

    def __str__(self) -> str:
        selectors = (self.session or self.backend, self.op, self.dtype, self.test)
        return " ".join(",".join(selector) for selector in selectors if selector)


def load_waivers(path: Path, data: bytes | None = None) -> tuple[Waiver, ...]:
    """Read and check a waivers file. `data` takes the place of the file's bytes."""
    document = Document(path)
    waivers = document.read_list(Waiver, data)
    for position, waiver in enumerate(waivers):
        where = (position,)
        document.refuse_empty(where, waiver, "backend", "session", "op", "dtype", "test", "fails", "build")
        if not waiver.op and not waiver.test:
            document.fail(where, "this waiver selects nothing; add `op` or `test`")
        if isinstance(waiver.error, float) and waiver.error <= 0:
            document.fail((*where, "error"), "`error` must be above 0; write the size that the failure shows, or `any`")
        if waiver.rate is not None and not 0 < waiver.rate <= 1:
            document.fail((*where, "rate"), "`rate` must be above 0 and at most 1; write 0.1 for one sample in ten")
        if not waiver.reason.strip():
            document.fail((*where, "reason"), "this waiver's reason is empty; say why the failure is accepted")
        if waiver.until is None and not waiver.build:
            document.fail(where, "this waiver has no end; add a date (`until`) or a framework version (`build`)")
    return waivers
