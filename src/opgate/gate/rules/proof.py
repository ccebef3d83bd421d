"""The rules that say where proof falls short. Only a refusal that is seen to be wrong blocks."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from opgate.gate.facts import Facts
from opgate.gate.verdict import Finding, advisory
from opgate.model import Cell, DType, FindingKind
from opgate.model.proof import CORRUPTIONS, Corruption

SHOWN = 10


def surviving_corruptions(facts: Facts) -> Iterator[Finding]:
    """Say how to prove each cell that is reached, and of which a corruption goes unnoticed."""
    for cell, report in facts.cells.items():
        if report.tighten:
            message = f"tighten this test to prove {cell}: {report.unnoticed}"
            yield Finding(FindingKind.SURVIVES_CORRUPTION, False, message, test=report.tighten, cell=str(cell))
        elif report.weak_case:
            message = f"{cell} is not proven: {report.unnoticed}; {report.how_to_prove}"
            yield Finding(FindingKind.SURVIVES_CORRUPTION, False, message, test=report.weak_case, cell=str(cell))


def unentered_overloads(facts: Facts) -> Iterator[Finding]:
    """Name the overloads that alone keep cells from their proof, once for each backend."""
    names: dict[str, set[str]] = defaultdict(set)
    for cell, report in facts.cells.items():
        if report.unentered and report.noticed and not report.survives:
            names[cell.backend].update(name if "." in name else f"{cell.op} ({name})" for name in report.unentered)
    for backend, overloads in names.items():
        message = f"{backend} has overloads with a kernel of their own that no test enters: {_some(overloads)}"
        yield advisory(FindingKind.UNENTERED_OVERLOAD, f"{message}; their cells are not proven until tests call them")


def weaker_rule(facts: Facts) -> Iterator[Finding]:
    """Note stored results whose proofs were made under an earlier rule."""
    for name, report in facts.backends.items():
        if not report.proven or report.corruptions in (CORRUPTIONS, ()):
            continue
        if report.corruptions is None:
            kind, rule = FindingKind.ZEROS_ONLY, "are of format 1, where zeros alone made a proof"
        elif report.corruptions == (Corruption.ZEROS,):
            kind, rule = FindingKind.ZEROS_ONLY, "are from a witness that knew only zeros"
        else:
            kind, rule = FindingKind.WEAKER_RULE, "are of format 2, where a check that NaN slips through made a proof"
        yield advisory(kind, f"the results of {name} {rule}; run them with this opgate")


def cannot_corrupt(facts: Facts) -> Iterator[Finding]:
    """Note a witness under which existing tests prove nothing."""
    for manifest in facts.scope.manifests:
        platform = manifest.platform
        if platform.corruptions == () and not platform.no_witness and any(job.open for job in manifest.jobs):
            message = (
                f"the witness of {manifest.spec.backend} does not list every corruption in its `corruptions`, "
                "so existing tests only reach kernels; docs/plugins.md says what it needs"
            )
            yield advisory(FindingKind.CANNOT_CORRUPT, message)


def refused_dtypes(facts: Facts) -> Iterator[Finding]:
    """Name the cells that are not claimed because a kernel refuses the dtype. Fail where that cannot be meant."""
    for name, report in facts.backends.items():
        by_dtype: dict[DType, list[str]] = defaultdict(list)
        for op, dtypes in report.refused.items():
            for dtype in dtypes:
                by_dtype[dtype].append(op)
                cell = Cell(name, op, dtype)
                reason = _why_refusal_is_wrong(facts, cell)
                if reason:
                    message = f"{cell} is refused by its kernel, and {reason}"
                    yield facts.waivable(FindingKind.LOST_CLAIM, message, cell)
        for dtype, ops in by_dtype.items():
            message = f"{name} does not claim {dtype} for {_some(ops)}: a trial call was refused, or could not be made"
            yield advisory(FindingKind.REFUSED_DTYPE, message)


def _why_refusal_is_wrong(facts: Facts, cell: Cell) -> str:
    before = facts.baseline.backends.get(cell.backend) if facts.baseline and facts.is_comparable else None
    if before and before.claims:
        return ""  # `lost_claims` knows whether it was claimed
    config = facts.pipeline.backend(cell.backend)
    accepted = facts.backends[cell.backend].claims.get(cell.op, ())
    if cell.op in config.ops and set(accepted).isdisjoint(config.dtypes):
        return "the pipeline names that op, which is left with no dtype; mend the kernel, or take the op out of `ops`"
    if cell.dtype is DType.FP32 and DType.FP64 in accepted:
        return "that kernel takes fp64; mend the kernel, or waive this with `fails: lost_claim`"
    return ""


def unregistered_forms(facts: Facts) -> Iterator[Finding]:
    """Note the ops whose in-place or `out=` form a backend never registered."""
    ops: dict[tuple[str, str], set[str]] = defaultdict(set)
    for cell, report in facts.cells.items():
        for form in report.unregistered:
            ops[cell.backend, form].add(cell.op)
    for (backend, form), names in ops.items():
        yield advisory(FindingKind.UNREGISTERED_FORM, f"{backend} has no kernel for the {form} form of {_some(names)}")


def _some(names: Collection[str]) -> str:
    text = ", ".join(sorted(names)[:SHOWN])
    return f"{text} and {len(names) - SHOWN} more" if len(names) > SHOWN else text
