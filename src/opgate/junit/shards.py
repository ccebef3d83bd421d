"""Joins the shards of each session, which may come in any order, without holding their cases in memory."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from opgate.junit.scan import Counts


class Span(NamedTuple):
    """A run of bytes in a file."""

    offset: int
    size: int


@dataclass
class JoinedSession:
    """What the shards of one session add up to."""

    name: str
    counts: Counts = field(default_factory=Counts)
    seconds: float = 0.0
    started: str = ""
    spans: list[Span] = field(default_factory=list)
    """Where the session's cases lie in the spool."""

    @property
    def attributes(self) -> dict[str, str]:
        """Return the attributes of the session's suite, other than its counts."""
        attributes = {"name": self.name, "time": str(round(self.seconds, 3))}
        if self.started:
            attributes["timestamp"] = self.started
        return attributes


class Shards:
    """The sessions of a merged report. All their cases share one spool file."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.sessions: dict[str, JoinedSession] = {}
        self._spool = spool

    def add_cases(self, name: str, xml: bytes) -> None:
        """Add some cases to the named session."""
        session = self.sessions.setdefault(name, JoinedSession(name))
        session.spans.append(Span(self._spool.tell(), len(xml)))
        self._spool.write(xml)

    def add_header(self, name: str, counts: Counts, attributes: Mapping[str, str]) -> None:
        """Add a shard's counts and times to the named session."""
        session = self.sessions.setdefault(name, JoinedSession(name))
        session.counts.totals.include(counts.totals)
        session.counts.shown += counts.shown
        session.counts.hidden += counts.hidden
        with contextlib.suppress(ValueError):
            session.seconds += float(attributes.get("time", ""))
        started = attributes.get("timestamp")
        if started:
            session.started = min(started, session.started or started)

    def cases(self, session: JoinedSession) -> Iterator[bytes]:
        """Yield the XML of a session's cases. Nothing may be added afterwards."""
        for span in session.spans:
            self._spool.seek(span.offset)
            yield self._spool.read(span.size)
