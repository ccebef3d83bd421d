"""Keeps the sessions that belong to one run, and names those that do not."""

import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from opgate.gate.old_failures import arches
from opgate.junit.session import SessionFolder
from opgate.pipeline.pipeline import Pipeline
from opgate.results import files
from opgate.results.manifest import Manifest
from opgate.results.plan import Origin, Plan

H = TypeVar("H", bound=Hashable)


@dataclass(frozen=True)
class LeftOut:
    """A plan or a session that does not belong with the others."""

    message: str
    folder: SessionFolder | None = None
    """None for a plan."""


@dataclass
class ConsistentResults:
    """The plan and the sessions to judge. A session that is left out counts for nothing, good or bad."""

    plan: Plan | None = None
    sessions: list[SessionFolder] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


def consistent_results(
    pipeline: Pipeline, plans: Sequence[Plan], sessions: Sequence[SessionFolder]
) -> ConsistentResults:
    """Return the plan and the sessions that agree with the plan, or else with most of the others."""
    result = ConsistentResults(plans[0] if plans else None)
    if any(plan != result.plan for plan in plans):
        result.left_out.append(LeftOut("these folders hold different plans; gate the results of one run"))
    if result.plan and result.plan.origin.pipeline != pipeline.digest:
        result.left_out.append(LeftOut(f"the plan is from another pipeline than {pipeline.path}"))
        result.plan = None

    manifests = [folder.manifest for folder in sessions]
    reference = result.plan.origin if result.plan else _usual_origin(pipeline, manifests)
    peers = [manifest for manifest in manifests if manifest.spec.origin == reference and manifest.platform.build]
    platforms = [(peer.spec.backend, _platform(peer)) for peer in peers]
    splits = [(peer.spec.session, _split(peer)) for peer in peers]
    kept: dict[str, SessionFolder] = {}
    for folder in sessions:
        spec = folder.manifest.spec
        difference = spec.origin.difference_from(reference) or _difference_from_peers(
            folder.manifest, platforms, splits
        )
        if difference is None:
            first = kept.setdefault(spec.folder, folder)
            # Supplied twice, a session counts once, unless the two disagree.
            if _content(first.manifest) == _content(folder.manifest):
                continue
            difference = f"another run than {first.path}, with other results"
        message = f"{folder.path} is from {difference}"
        if result.plan and spec.origin != reference:
            message += f"; if it is {files.PLAN} that is old, `opgate plan` writes a new one"
        result.left_out.append(LeftOut(message, folder))
    result.sessions = list(kept.values())
    return result


def _most_common(values: Iterable[H]) -> H:
    [(value, _)] = Counter(values).most_common(1)
    return value


def _usual_origin(pipeline: Pipeline, manifests: Sequence[Manifest]) -> Origin:
    origins = [manifest.spec.origin for manifest in manifests if manifest.spec.origin.pipeline == pipeline.digest]
    return _most_common(origins) if origins else Origin(pipeline.digest, "", "")


def _difference_from_peers(
    manifest: Manifest, platforms: Sequence[tuple[str, str]], splits: Sequence[tuple[str, str]]
) -> str | None:
    """Return how a session differs from the usual platform of its backend, or from the usual split of its shards."""
    if manifest.platform.build is None:
        return None
    usual_platform = _most_common(platform for backend, platform in platforms if backend == manifest.spec.backend)
    if _platform(manifest) != usual_platform:
        return f"{_platform(manifest)}, not {usual_platform}"
    usual_split = _most_common(split for session, split in splits if session == manifest.spec.session)
    if _split(manifest) != usual_split:
        return f"another plan: {_split(manifest)}, not {usual_split}"
    return None


def _platform(manifest: Manifest) -> str:
    platform = manifest.platform
    text = f"{platform.build} on {arches(platform.devices)}"
    if platform.declared:
        text += f" with claims {zlib.crc32(repr(platform.claims).encode()):08x}"
    return text


def _split(manifest: Manifest) -> str:
    shard = manifest.spec.shard
    return f"{shard.count} shards (split {shard.split})" if shard else "no shards"


def _content(manifest: Manifest) -> object:
    progress = manifest.progress
    outcomes = progress.outcomes_sha256 or progress.junit_sha256
    return progress.status, manifest.spec.selection, progress.unfinished, outcomes
