"""The entries of a user's op modules, as one backend runs them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from opgate.catalog import Op
from opgate.catalog.entry import DEFAULT_DTYPES
from opgate.catalog.load import built_in, own_entries
from opgate.model import UsageError
from opgate.model.own_entry import Bound, OwnEntry
from opgate.worker.runner import Runner

PREFIX = "own_"
"""For a function that has the name of a kernel or of a built-in entry, so that it cannot pass for that."""


def entries_on(runner: Runner, modules: Sequence[str], job: str | None = None) -> list[Op]:
    """Return the entries of some op modules under the names that they have in cells, or those of one job."""
    candidates = [op for op in own_entries(modules) if job in (None, op.name, PREFIX + op.name)]
    entries = [_apart_from_kernels(runner, op) for op in candidates]
    return [op for op in entries if job in (None, op.name)]


def described(runner: Runner, op: Op) -> Iterator[OwnEntry]:
    """Yield what the controller must know of an entry, and of its gradient if that is another kernel."""
    assert op.source
    if op.pattern and runner.is_check:
        raise UsageError(f"{op.name} is a `pattern`, which only a pipeline can check; take it out of `OPS`")
    if op.pattern:
        return
    as_written = own_entries([op.source.path])[op.source.position]
    kernel = runner.kernel(op, False)
    entry = OwnEntry(
        name=as_written.name,
        place=f"{Path(op.source.path).name}:{op.source.position}:{as_written.name}",
        kernel=kernel or op.name,
        bound=_bound(runner, op, kernel),
        dtypes=tuple(dict.fromkeys(op.dtypes)),
        names_dtypes=op.dtypes is not DEFAULT_DTYPES,
        has_gradient=bool(op.grad) or not any(dtype.is_float for dtype in op.dtypes),
    )
    yield entry
    gradient = runner.kernel(op, True) if op.grad else None
    floats = tuple(dtype for dtype in entry.dtypes if dtype.is_float)
    if gradient and gradient != kernel and floats:
        yield replace(
            entry,
            name=f"{entry.name}_grad",
            place=f"{entry.place}_grad",
            kernel=gradient,
            bound=_bound(runner, op, gradient),
            dtypes=floats,
            is_gradient=True,
        )


def is_for_unknown_op(runner: Runner, op: Op) -> bool:
    """Return whether an entry names an op that the build lacks. Its cases could only blame a kernel for that."""
    kernel = None if op.function or op.pattern else runner.kernel(op, False)
    return kernel is not None and runner.is_unknown(kernel)


def _bound(runner: Runner, op: Op, kernel: str | None) -> Bound:
    if op.function:
        return Bound.FUNCTION
    if kernel is None:
        return Bound.NEWER if op.torch and runner.build().framework == "torch" else Bound.NOTHING
    if runner.is_custom(kernel):
        return Bound.CUSTOM
    is_missing = not runner.knows(kernel) if runner.is_check else is_for_unknown_op(runner, op)
    return Bound.MISSING if is_missing else Bound.OTHER


def _apart_from_kernels(runner: Runner, op: Op) -> Op:
    if not op.function or runner.is_check:
        return op
    names = {op.kernel_name(False), op.kernel_name(True)}
    if not any(name in _names_in_catalog(runner) or runner.knows(name) for name in names):
        return op
    grad = PREFIX + op.grad if isinstance(op.grad, str) else op.grad
    return replace(op, name=PREFIX + op.name, grad=grad)


@cache
def _names_in_catalog(runner: Runner) -> set[str | None]:
    """Return the names and the kernels of the built-in entries that the runner's framework has."""
    names: set[str | None] = set()
    for op in built_in():
        kernel = runner.kernel(op, False)
        if kernel:
            names |= {op.name, kernel, runner.kernel(op, True)}
    return names
