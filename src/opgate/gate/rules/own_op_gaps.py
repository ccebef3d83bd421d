"""The rules about what the proofs of a project's own ops leave out: other ops, dtypes and gradients."""

from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.rules.own_ops import SETTLED, as_incomplete, own_backends, own_cells
from opgate.gate.verdict import Finding, State
from opgate.model import FindingKind, matches


def unclaimed_ops(facts: Facts) -> Iterator[Finding]:
    """Keep a full gate from passing while the project has ops that the run could not claim, and so could not prove."""
    if not facts.scope.full:
        return
    claimed = {op for backend in own_backends(facts) for op in facts.backends[backend].claims}
    namespaces = [f"{op.partition('::')[0]}::*" for op in claimed if "::" in op]
    messages = {}
    for backend in own_backends(facts):
        config = facts.pipeline.backend(backend)
        patterns = config.own_ops or ()
        named = [pattern for pattern in patterns if pattern.partition("::")[0].isidentifier() and "::" in pattern]
        for cell in sorted(cell for cell in facts.entered if cell.backend == backend and cell.op not in claimed):
            if all(matches(cell.op, globs) for globs in (patterns, config.ops, [*named, *namespaces])):
                fix = "add its name to `own_ops`, or its module to the suite's `preload`"
                messages[f"{cell.op} is not proven: opgate learned of it only when a test entered it; {fix}"] = cell

    own = [one for one in facts.scope.manifests if one.jobs and one.spec.backend in own_backends(facts)]
    unread = [manifest.platform.unread_modules for manifest in own]
    for file, reason in unread[0].items() if unread else ():
        if all(file in files for files in unread):
            otherwise = f"if that is no op, waive it with `test: {file}` and `fails: unproven`"
            message = f"an op of {file} is not proven: {reason}; {otherwise}"
            backend = own[0].spec.backend
            yield as_incomplete(facts.waivable(FindingKind.UNPROVEN, message, test=file, backend=backend))
    for message, cell in messages.items():
        yield as_incomplete(facts.waivable(FindingKind.UNPROVEN, message, cell))


def unproven_dtypes(facts: Facts) -> Iterator[Finding]:
    """Name the dtypes in which a proven op has no proof. They do not block, because the op may not support them."""
    for op, cells in own_cells(facts).items() if facts.scope.full else ():
        if not any(facts.cells[cell].state is State.PROVEN for cell in cells):
            continue
        settled = {cell.dtype for cell in cells if facts.cells[cell].state in SETTLED}
        claimed = {cell.dtype for cell in cells}
        entered = {cell.dtype for cell in facts.entered if cell.op == op}
        gaps = []
        if claimed - settled:
            gaps.append(f"{', '.join(sorted(claimed - settled))}, where its tests are skipped, missing or too weak")
        if entered - claimed:
            gaps.append(f"{', '.join(sorted(entered - claimed))}, which its tests use and the backend's `dtypes` lack")
        if gaps:
            yield Finding(FindingKind.SKIPPED_CHECK, False, f"{op} is not proven in {'; nor in '.join(gaps)}")


def unchecked_gradients(facts: Facts) -> Iterator[Finding]:
    """Say that the proof of a torch op leaves out its backward, which is no kernel that the witness can see."""
    platforms = [manifest.platform for manifest in facts.scope.manifests]
    unchecked = {op for platform in platforms for op in platform.own_gradients}
    unchecked -= {entry.kernel for platform in platforms for entry in platform.entries if entry.has_gradient}
    for op, cells in own_cells(facts).items():
        if op in unchecked:
            fix = "to check it, give the op an entry with `grad=True` (docs/check.md)"
            message = f"the gradient of {op} is not checked: a proof covers only the op's forward kernel; {fix}"
            yield Finding(FindingKind.SKIPPED_CHECK, False, message, cell=str(cells[0]))
