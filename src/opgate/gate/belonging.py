"""Keeps the sessions that belong together, and names those that do not."""

import zlib
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeVar

from opgate.gate.inputs import Inputs, SessionFolder
from opgate.gate.verdict import Finding, lacking
from opgate.pipeline.pipeline import Pipeline
from opgate.results import files
from opgate.results.manifest import Manifest, Origin, Plan

H = TypeVar("H", bound=Hashable)


def _usual(values: Iterable[H]) -> H:
    return Counter(values).most_common(1)[0][0]


def _hardware(manifest: Manifest) -> str:
    claims = f" with claims {zlib.crc32(repr(manifest.claims).encode()):08x}" if manifest.declared else ""
    return f"{manifest.build} on {', '.join(sorted({device.arch for device in manifest.devices}))}{claims}"


def _split(manifest: Manifest) -> str:
    return f"{manifest.shard.count} shards (split {manifest.shard.split})" if manifest.shard else "no shards"


def _content(manifest: Manifest) -> object:
    return manifest.status, manifest.selection, manifest.unfinished, manifest.outcomes_sha256 or manifest.junit_sha256


def difference(origin: Origin, reference: Origin) -> str | None:
    if origin.pipeline != reference.pipeline:
        return "another pipeline"
    if origin.commit != reference.commit:
        return f"commit {origin.commit[:12] or 'none'}, not {reference.commit[:12] or 'none'}"
    return "other uncommitted changes" if origin.changes != reference.changes else None


def together(pipeline: Pipeline, inputs: Inputs, findings: list[Finding]) -> tuple[Plan | None, list[SessionFolder]]:
    """The plan and the sessions to judge. A session that is left out counts for nothing, good or bad."""
    plan = inputs.plans[0] if inputs.plans else None
    if any(other != plan for other in inputs.plans):
        findings.append(lacking("mismatch", "these folders hold different plans; gate the results of one run"))
    if plan and plan.origin.pipeline != pipeline.digest:
        findings.append(lacking("mismatch", f"the plan is from another pipeline than {pipeline.path}; run again"))
        plan = None
    origins = [each.manifest.origin for each in inputs.sessions if each.manifest.origin.pipeline == pipeline.digest]
    reference = plan.origin if plan else _usual(origins or [Origin(pipeline.digest, "", "")])
    current = [each.manifest for each in inputs.sessions if each.manifest.origin == reference and each.manifest.build]

    hardware = [(each.backend, _hardware(each)) for each in current]
    kept: dict[str, SessionFolder] = {}
    for folder in inputs.sessions:
        manifest = folder.manifest
        fault = difference(manifest.origin, reference)
        if not fault and manifest.build:
            usual = _usual(each for backend, each in hardware if backend == manifest.backend)
            fault = f"{_hardware(manifest)}, not {usual}" if _hardware(manifest) != usual else None
        if not fault and manifest.build:
            usual = _usual(_split(each) for each in current if each.session == manifest.session)
            fault = f"another plan: {_split(manifest)}, not {usual}" if _split(manifest) != usual else None
        # Supplied twice, it counts once, unless the two disagree.
        if not fault and _content(kept.setdefault(manifest.folder, folder).manifest) != _content(manifest):
            fault = f"another run than {kept[manifest.folder].path}, with other results"
        if fault:
            fix = "run it again"
            if plan and manifest.origin != reference:
                fix += f", or `opgate plan` if it is {files.PLAN} that is old"
            findings.append(lacking("mismatch", f"{folder.path} is from {fault}; {fix}", manifest.session))
    return plan, list(kept.values())
