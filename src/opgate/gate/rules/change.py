"""The rules about what --changed found in the source."""

from collections.abc import Collection, Iterator

from opgate.gate.facts import Facts
from opgate.gate.rules.own_ops import needs_no_proof
from opgate.gate.verdict import Finding, State, advisory
from opgate.model import Cell, FindingKind, matches
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import EvidenceLevel
from opgate.results.manifest import Manifest


def drift(facts: Facts) -> Iterator[Finding]:
    """Report where the change sets the op lists and the kernel registrations apart."""
    if facts.scope.change is None or not facts.is_comparable:
        return
    for entry in facts.scope.change.drift:
        if entry.blocking:
            dtype = entry.dtype or facts.pipeline.backend(entry.backend).dtypes[0]
            yield facts.waivable(entry.kind, entry.message, Cell(entry.backend, entry.op or "", dtype))
        else:
            yield advisory(entry.kind, entry.message)


def ruled_files(facts: Facts) -> Iterator[Finding]:
    """Say that the pipeline's `changes` left tests out, which opgate cannot check."""
    change = facts.scope.change
    if change and change.ruled_files and not change.everything:
        first, *others = change.ruled_files
        files = f"{first} and {len(others)} more file(s)" if others else first
        message = f"tests were left out on the word of the pipeline's `changes`, which was not checked, for {files}"
        yield advisory(FindingKind.CHANGES_RULE, message)


def repeated_tests(facts: Facts) -> Iterator[Finding]:
    """Say why a run counts more results than the project has tests."""
    manifests = [manifest for manifest in facts.scope.manifests if manifest.spec.repeat == 1]
    files = sorted({job.target for manifest in manifests for job in manifest.jobs if job.round > 1})
    if files:
        message = f"files with new tests run three times, to find flaky tests, and each run counts: {', '.join(files)}"
        yield advisory(FindingKind.RETRIES, message)


def new_claims(facts: Facts) -> Iterator[Finding]:
    """Fail on a claim that the change adds, and that is not proven or is not in the build that was tested."""
    if facts.scope.change is None or not facts.is_comparable:
        return
    added = facts.scope.change.added
    yield from judge_new_claims(facts, added)
    for cell in added:
        if is_excluded(cell, facts.pipeline):
            continue
        if any(_build_lacks(manifest, cell) for manifest in facts.scope.of_backend(cell.backend)):
            message = f"{cell} is a new claim, and the build that was tested lacks it; test a build of this change"
            yield facts.waivable(FindingKind.UNPROVEN_CLAIM, message, cell)


def kernels_not_entered(facts: Facts) -> Iterator[Finding]:
    """Name the changed kernels that no test has entered."""
    if not facts.is_comparable or not facts.is_complete:
        return
    changed = {cell for manifest in facts.scope.manifests for cell in manifest.spec.selection.cells}
    for cell in sorted(changed & facts.cells.keys()):
        if facts.cells[cell].state is State.UNTESTED:
            yield Finding(FindingKind.NOT_ENTERED, False, f"{cell} has changed, and no test enters it", cell=str(cell))


def claims_of_absent_backends(facts: Facts) -> Iterator[Finding]:
    """Fail a whole run on a new claim of a backend that did not run. Some sessions alone get a note."""
    scope = facts.scope
    if scope.change is None or facts.inputs.rehearsal:
        return
    for cell in scope.change.added:
        manifests = scope.of_backend(cell.backend)
        if is_excluded(cell, facts.pipeline) or any(manifest.platform.build for manifest in manifests):
            continue
        if any(session.backend == cell.backend for session in scope.expected) and not facts.is_complete:
            continue  # the missing results have a finding of their own
        message = f"{cell} is a new claim, and is unproven: {cell.backend} did not run here"
        if scope.needs_every_shard:
            yield facts.waivable(FindingKind.UNPROVEN_CLAIM, message, cell)
        else:
            yield Finding(FindingKind.UNPROVEN_CLAIM, False, message, cell=str(cell))


def judge_new_claims(facts: Facts, added: Collection[Cell]) -> Iterator[Finding]:
    """Yield a finding for each new claim: it is proven, it is not, or the pipeline excludes it."""
    enough = {State.UNSUPPORTED, State.NOT_RUN}  # a missing result has a finding of its own
    if facts.pipeline.config.gate.evidence is EvidenceLevel.REACHED:
        enough.add(State.REACHED)
    for cell in sorted(added):
        report = facts.cells.get(cell)
        if is_excluded(cell, facts.pipeline):
            message = f"{cell} is a new claim that the pipeline's `ops` or `dtypes` exclude"
            yield advisory(FindingKind.EXCLUDED_CLAIM, message)
        elif report and report.state is State.PROVEN:
            yield Finding(FindingKind.NEW_PROOF, False, f"{cell} is a new claim, and is proven", cell=str(cell))
        elif report and report.state not in enough and not needs_no_proof(facts, cell):
            yield facts.waivable(FindingKind.UNPROVEN_CLAIM, f"{cell} is a new claim, and is {report.state}", cell)


def is_excluded(cell: Cell, pipeline: Pipeline) -> bool:
    """Return whether the pipeline's `ops` or `dtypes` leave a cell out."""
    config = pipeline.backend(cell.backend)
    return cell.dtype not in config.dtypes or not matches(cell.op, config.ops)


def _build_lacks(manifest: Manifest, cell: Cell) -> bool:
    """Return whether a session would have tested a cell, and its build does not have that cell."""
    spec = manifest.spec
    claims = manifest.platform.claims
    would_test = spec.dtype in (None, cell.dtype) and matches(cell.op, spec.selection.ops or ["*"])
    return would_test and bool(claims) and cell.dtype not in claims.get(cell.op, ())
