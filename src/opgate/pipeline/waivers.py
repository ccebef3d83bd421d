"""Waivers: known failures, each with a reason and an end."""

import datetime
from dataclasses import dataclass
from pathlib import Path

from opgate.document.reader import Document
from opgate.document.types import Name
from opgate.model import DType, Filter, matches


@dataclass(frozen=True, kw_only=True)
class Waiver:
    """A test is selected when every selector that is given matches."""

    reason: str
    backend: tuple[Name, ...] = ()
    op: tuple[str, ...] = ()
    dtype: tuple[DType, ...] = ()
    test: tuple[str, ...] = ()
    until: datetime.date | None = None
    build: tuple[str, ...] = ()
    run: bool = True

    def expired(self, today: datetime.date) -> bool:
        """Return whether the waiver's last day has passed."""
        return self.until is not None and today > self.until

    def applies(self, backend: str, version: str) -> bool:
        """Return whether the waiver is for this backend and this version of the framework."""
        if self.backend and backend not in self.backend:
            return False
        return not self.build or matches(version, self.build)

    @property
    def filter(self) -> Filter:
        """Return the waiver's selectors of tests."""
        return Filter(self.op, self.dtype, self.test)

    def __str__(self) -> str:
        selectors = (self.backend, self.op, self.dtype, self.test)
        return " ".join(",".join(selector) for selector in selectors if selector)


def load_waivers(path: Path) -> tuple[Waiver, ...]:
    """Read and check a waivers file."""
    document = Document(path)
    waivers = document.read(tuple[Waiver, ...])
    for position, waiver in enumerate(waivers):
        where = (position,)
        document.refuse_empty(where, waiver, "backend", "op", "dtype", "test", "build")
        if not waiver.op and not waiver.test:
            document.fail(where, "this waiver selects nothing; add `op` or `test`")
        if not waiver.reason.strip():
            document.fail((*where, "reason"), "this waiver's reason is empty; say why the failure is accepted")
        if waiver.until is None and not waiver.build:
            document.fail(where, "this waiver has no end; add a date (`until`) or a framework version (`build`)")
    return waivers
