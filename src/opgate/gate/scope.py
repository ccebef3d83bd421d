"""Which sessions the gate judges, and which it expects to see."""

from collections.abc import Collection
from dataclasses import dataclass

from opgate.gate.consistency import ConsistentResults
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.results.manifest import Manifest
from opgate.results.plan import Change, Origin, Plan


@dataclass(frozen=True)
class Scope:
    """The extent of one judgement."""

    manifests: list[Manifest]
    """Those of the sessions that belong together. A session that ran in shards has one for each shard."""
    plan: Plan | None
    change: Change | None
    full: bool
    """Whether floors and `require` apply."""
    needs_every_shard: bool
    """False only for a partial gate, which may well judge a single shard."""
    expected: list[Session]
    """The sessions that must have results."""
    missing_shards: dict[str, list[int]]
    """By session."""

    @property
    def origin(self) -> Origin | None:
        """Return the origin that the plan and the sessions share."""
        if self.plan:
            return self.plan.origin
        return self.manifests[0].spec.origin if self.manifests else None

    def of_backend(self, backend: str) -> list[Manifest]:
        """Return the manifests of one backend's sessions."""
        return [manifest for manifest in self.manifests if manifest.spec.backend == backend]


def scope_of(pipeline: Pipeline, results: ConsistentResults, full: bool, asked: Collection[str]) -> Scope:
    """Return the scope of a full gate, or of a partial one that must see the sessions `asked` for."""
    plan = results.plan
    manifests = [folder.manifest for folder in results.sessions]
    changes = [plan.change] if plan else [manifest.spec.change for manifest in manifests if manifest.spec.change]
    needs_every_shard = full
    if plan and plan.change and not plan.change.everything:  # the plan is of a part, and that part must be whole
        full = False
        asked = [session.name for session in plan.sessions]
    return Scope(
        manifests=manifests,
        plan=plan,
        change=changes[0] if changes else None,
        full=full,
        needs_every_shard=needs_every_shard,
        expected=_expected_in_full(pipeline, plan, manifests) if full else pipeline.select(asked),
        missing_shards=_missing_shards(manifests),
    )


def _expected_in_full(pipeline: Pipeline, plan: Plan | None, manifests: list[Manifest]) -> list[Session]:
    """Return the sessions that are planned or required, and every session of a backend that has results."""
    planned = {session.name for session in plan.sessions} if plan else set()
    present = {manifest.spec.backend for manifest in manifests if not manifest.progress.status.is_absent}
    expected = []
    for session in pipeline.sessions.values():
        if session.name in planned or session.backend in present or pipeline.requires(session):
            expected.append(session)
    return expected


def _missing_shards(manifests: list[Manifest]) -> dict[str, list[int]]:
    missing = {}
    for manifest in manifests:
        if manifest.spec.shard and manifest.platform.build:
            missing[manifest.spec.session] = set(range(1, manifest.spec.shard.count + 1))
    for manifest in manifests:
        spec = manifest.spec
        if spec.shard and spec.session in missing and not manifest.progress.status.is_absent:
            missing[spec.session].discard(spec.shard.index)
    return {session: sorted(indices) for session, indices in missing.items() if indices}
