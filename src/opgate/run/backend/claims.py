"""A claims file, which takes the place of the build's own claims, and the globs that select among claims."""

from collections.abc import Collection, Iterable

from opgate.document.reader import Document
from opgate.document.types import Name
from opgate.model import DType, UsageError, matches, unknown
from opgate.model.custom_ops import unknown_op
from opgate.model.own_entry import OwnEntry
from opgate.pipeline.pipeline import Pipeline

Claims = dict[str, tuple[DType, ...]]


def declared_claims(pipeline: Pipeline, backend: str) -> Claims | None:
    """Return the `op: [dtypes]` lines of a backend's claims file, sorted, or None if it has no such file."""
    file = pipeline.backend(backend).claims
    if not file:
        return None
    document = Document(pipeline.resolve(file))
    claims = document.read(dict[Name, tuple[DType, ...]])
    if not claims:
        document.fail((), "this file claims nothing; add lines such as `add: [fp32, bf16]`")
    for op, dtypes in claims.items():
        if not dtypes or not all(part.isidentifier() for part in op.split("::", 1)):
            document.fail((op,), f"write one op and its dtypes, such as `add: [fp32, bf16]`, in place of {op!r}")
    return {op: tuple(sorted(set(claims[op]))) for op in sorted(claims)}


def with_entries(claims: Claims, entries: Iterable[OwnEntry], claim_all: bool = False) -> Claims:
    """Return some claims, with the cells that entries claim for ops of the user's own, or for any with `claim_all`.

    Only the default dtypes of a custom op give way to what a claims file, the build or a probe says of it.
    """
    together = dict(claims)
    for entry in entries:
        if claim_all or (entry.is_own_op and (entry.needs_each_dtype or entry.kernel not in claims)):
            together[entry.kernel] = tuple(dict.fromkeys((*together.get(entry.kernel, ()), *entry.dtypes)))
    return together


def with_custom_ops(claims: Claims, custom_ops: Iterable[str], dtypes: tuple[DType, ...]) -> Claims:
    """Return some claims, with `dtypes` for each custom op that they lack. A gradient takes its op's floats."""
    together = dict(claims)
    for op in sorted(custom_ops):
        forward = together.get(op.removesuffix("_grad"), dtypes)
        floats = tuple(dtype for dtype in forward if dtype.is_float or dtype.is_complex)
        together.setdefault(op, floats if op.endswith("_grad") else dtypes)
    return {op: claimed for op, claimed in together.items() if claimed}


def require_claimed(
    pipeline: Pipeline, backend: str, owner: str, patterns: Iterable[str], claims: Collection[str]
) -> None:
    """Refuse an `ops` glob that matches no claim. `owner` is the backend or the variant that has the glob."""
    for pattern in patterns:
        if claims and not any(matches(op, [pattern]) for op in claims):
            config = pipeline.backend(backend)
            problem = unknown("op", pattern, claims)
            if not config.claims and config.own_ops is None:  # loading an op does not add it to declared claims
                problem = unknown_op(pattern, claims, pipeline.config.framework, is_listed=owner == backend)
            raise UsageError(f"{pipeline.path}: `ops` of {owner} matches no claim: {problem}")
