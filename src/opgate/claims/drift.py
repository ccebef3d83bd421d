"""A reading's claims, and where its lists and its registrations have drifted apart."""

from collections import defaultdict
from collections.abc import Iterator

from opgate.claims.forms import Claim
from opgate.claims.tree import Reading
from opgate.model import Drift, DType, FindingKind

_OpAndDtype = tuple[str, DType | None]


class SourceClaims:
    """The cells that a source tree claims for one backend, and the drift between its op list and its kernels."""

    def __init__(self, backend: str, reading: Reading) -> None:
        self.backend = backend
        self.reading = reading

        self._renamed_to: dict[str, set[str]] = defaultdict(set)
        for old_name, new_name in reading.renames:
            self._renamed_to[old_name].add(new_name)

        self._registered: dict[_OpAndDtype, Claim] = {}
        for claim in reading.registered:
            self._registered.setdefault((claim.op, claim.dtype), claim)

        self._listed: set[_OpAndDtype] = set()
        for entry in reading.listed or ():
            for kernel in self.kernels(entry.op):
                self._listed.add((kernel, entry.dtype))

        self._unlisted = self._find_unlisted()
        claimed = set(self._registered)
        # A YAML list has no dtypes, and keeps a kernel only from one executor.
        if any(dtype for _, dtype in self._listed):
            claimed -= self._unlisted
        self.cells = {key: self._registered[key] for key in sorted(claimed)}

    def kernels(self, name: str) -> set[str]:
        """Return the kernels that a name in an op list stands for.

        Paddle looks a kernel up in a list under its old op's name and under its own.
        """
        return {name, *self._renamed_to.get(name, ())}

    def drift(self) -> Iterator[Drift]:
        """Yield the source that could not be read, then every disagreement between the list and the kernels."""
        for file, line, message in self.reading.unreadable:
            yield Drift(
                FindingKind.UNREADABLE, False, self.backend, None, None, f"{file}:{line}: {message}", file, line
            )
        yield from self._listed_not_registered()
        yield from self._registered_not_listed()
        yield from self._missing_gradients()

    def _find_unlisted(self) -> set[_OpAndDtype]:
        """Return the registrations that need an entry in the op list and have none."""
        if self.reading.listed is None:
            return set()
        exempt = {(claim.op, claim.dtype) for claim in self.reading.registered if claim.unlisted}
        unlisted = set()
        for op, dtype in self._registered:
            is_listed = (op, dtype) in self._listed or (op, None) in self._listed
            if not is_listed and (op, dtype) not in exempt:
                unlisted.add((op, dtype))
        return unlisted

    def _listed_not_registered(self) -> Iterator[Drift]:
        registered_ops = {op for op, _ in self._registered}
        for entry in self.reading.listed or ():
            kernels = self.kernels(entry.op)
            known_kernels = kernels & registered_ops
            if entry.dtype:
                is_registered = any((kernel, entry.dtype) in self._registered for kernel in known_kernels)
            else:
                is_registered = bool(known_kernels)
            if is_registered:
                continue
            if known_kernels:
                op = _name_to_report(known_kernels, entry.op)
                problem = "is listed, but not registered"
            else:
                op = _name_to_report(kernels, entry.op)
                problem = "is listed, and no kernel has that name"
            yield self._drift(FindingKind.LISTED_NOT_REGISTERED, op, entry.dtype, problem, entry)

    def _registered_not_listed(self) -> Iterator[Drift]:
        problem = "is registered, but not listed, so it falls back"
        for op, dtype in sorted(self._unlisted):
            yield self._drift(FindingKind.REGISTERED_NOT_LISTED, op, dtype, problem, self._registered[op, dtype])

    def _missing_gradients(self) -> Iterator[Drift]:
        claimed_ops = {op for op, _ in self.cells}
        for (op, dtype), claim in self.cells.items():
            gradient = f"{op}_grad"
            is_differentiable = dtype is not None and (dtype.is_float or dtype.is_complex) and not claim.unlisted
            if is_differentiable and gradient in claimed_ops and (gradient, dtype) not in self.cells:
                yield self._drift(
                    FindingKind.MISSING_GRAD, op, dtype, f"is claimed, and {gradient} lacks that dtype", claim
                )

    def _drift(self, kind: FindingKind, op: str, dtype: DType | None, problem: str, claim: Claim) -> Drift:
        subject = f"{op} {dtype}" if dtype else op
        message = f"{claim.file}:{claim.line}: {subject} {problem}"
        blocking = kind is FindingKind.LISTED_NOT_REGISTERED
        return Drift(kind, blocking, self.backend, op, dtype, message, claim.file, claim.line)


def _name_to_report(kernels: set[str], listed_name: str) -> str:
    """Return the first of the kernels by name, preferring a new name to the old one that the list uses."""
    return min(kernels - {listed_name}, default=listed_name)
