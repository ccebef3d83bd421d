"""Holds a failure against those that a waiver or a baseline allows."""

from collections.abc import Iterator
from typing import NamedTuple

from opgate.model.failure import SEPARATOR, Failure, FailureKind, split_kind
from opgate.model.patterns import matches


class FailurePattern(NamedTuple):
    """A kind of failure, a signature, or both. None stands for any."""

    kind: FailureKind | None
    signature: str | None
    exact: bool = True
    """Whether the signature is plain text, and not a glob."""

    def covers(self, part: Failure, by_kind: bool = False) -> bool:
        """Return whether one part of a failure fits. `by_kind` is for results that hold no signature of their own."""
        if self.kind is not None and self.kind is not part.kind:
            return False
        if self.signature in (None, part.signature) or (by_kind and self.kind is not None):
            return True
        return not self.exact and matches(part.signature, [str(self.signature)])


def patterns_of(text: str, exact: bool = True) -> Iterator[FailurePattern]:
    """Yield a pattern for each part of `KIND`, `SIGNATURE` or `KIND: SIGNATURE`."""
    if text.lower() in list(FailureKind):
        yield FailurePattern(FailureKind(text.lower()), None)
        return
    leading_kind, signature = split_kind(text)
    for part in signature.split(SEPARATOR):
        kind, part_signature = split_kind(part)
        yield FailurePattern(kind or leading_kind, part_signature, exact)
