"""The kernels that a backend claims in a run: those of its claims file, or else those of its build."""

from collections.abc import Iterable, Mapping

from opgate.claims.declared import load_claims
from opgate.model import DType, UsageError, matches, unknown
from opgate.model.protocol import Described
from opgate.pipeline.pipeline import Pipeline

Claims = dict[str, tuple[DType, ...]]


def declared_claims(pipeline: Pipeline, backend: str) -> Claims | None:
    """Return the claims in a backend's claims file, or None if it has no such file."""
    file = pipeline.backend(backend).claims
    return load_claims(pipeline.resolve(file)) if file else None


def build_claims(pipeline: Pipeline, backend: str, described: Described, required: bool) -> Claims:
    """Return the claims that a build lists. If they are `required`, a build that cannot list them is an error."""
    if described.claims is None and required:
        fix = f"give {backend} a `claims` file of `op: [dtypes]` lines"
        raise UsageError(f"{pipeline.path}: {described.build.framework} cannot list its kernels; {fix}")
    claims: Claims = {}
    for op, dtype in described.claims or ():
        claims[op] = (*claims.get(op, ()), dtype)
    return claims


def require_claimed(pipeline: Pipeline, owner: str, patterns: Iterable[str], claims: Mapping[str, object]) -> None:
    """Refuse an `ops` glob that matches no claim. `owner` is the backend or the variant that has the glob."""
    for pattern in patterns:
        if claims and not any(matches(op, [pattern]) for op in claims):
            raise UsageError(f"{pipeline.path}: `ops` of {owner} matches no claim: {unknown('op', pattern, claims)}")
