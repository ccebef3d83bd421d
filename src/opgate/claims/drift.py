"""A reading's claims, and where its lists and its registrations have drifted apart."""

from collections import defaultdict
from collections.abc import Iterator

from opgate.claims.forms import Claim
from opgate.claims.tree import Reading
from opgate.model import Drift, DType


class SourceClaims:
    def __init__(self, backend: str, reading: Reading) -> None:
        self.backend, self.reading = backend, reading
        self._kernels: dict[str, set[str]] = defaultdict(set)
        for old, new in reading.renames:
            self._kernels[old].add(new)
        self._registered = {(each.op, each.dtype): each for each in reversed(reading.registered)}
        self._listed = {(kernel, each.dtype) for each in reading.listed or () for kernel in self.kernels(each.op)}
        free = {(each.op, each.dtype) for each in reading.registered if each.unlisted}
        self._unlisted = {
            key
            for key in self._registered
            if reading.listed is not None and self._listed.isdisjoint([key, (key[0], None)]) and key not in free
        }
        # A YAML list has no dtypes, and keeps a kernel only from one executor.
        barred = self._unlisted if any(dtype for _, dtype in self._listed) else set()
        self.cells = {key: self._registered[key] for key in sorted(self._registered.keys() - barred)}

    def kernels(self, name: str) -> set[str]:
        """Paddle looks a kernel up in a list under its old op's name and under its own."""
        return {name, *self._kernels.get(name, ())}

    def drift(self) -> Iterator[Drift]:
        for file, line, message in self.reading.unreadable:
            yield Drift("unreadable", False, self.backend, None, None, f"{file}:{line}: {message}", file, line)
        ops = {op for op, _ in self._registered}
        for entry in self.reading.listed or ():
            kernels = sorted(self.kernels(entry.op), key=lambda name: (name not in ops, name == entry.op, name))
            if not any((name, entry.dtype) in self._registered if entry.dtype else name in ops for name in kernels):
                how = "but not registered" if kernels[0] in ops else "and no kernel has that name"
                yield self._drift("listed_not_registered", kernels[0], entry.dtype, f"is listed, {how}", entry)
        for op, dtype in sorted(self._unlisted):
            why = "is registered, but not listed, so it falls back"
            yield self._drift("registered_not_listed", op, dtype, why, self._registered[op, dtype])
        claimed = {op for op, _ in self.cells}
        for (op, dtype), claim in self.cells.items():
            if f"{op}_grad" in claimed and (f"{op}_grad", dtype) not in self.cells and not claim.unlisted:
                yield self._drift("missing_grad", op, dtype, f"is claimed, and {op}_grad lacks that dtype", claim)

    def _drift(self, kind: str, op: str, dtype: DType | None, what: str, at: Claim) -> Drift:
        message = f"{at.file}:{at.line}: {op}{f' {dtype}' if dtype else ''} {what}"
        return Drift(kind, kind == "listed_not_registered", self.backend, op, dtype, message, at.file, at.line)
