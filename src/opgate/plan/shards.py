"""Splits jobs into shards. The split follows from the jobs and the shared timings alone, so all hosts agree."""

import hashlib
import heapq
import statistics
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opgate.model import Job
from opgate.pipeline.pipeline import Pipeline
from opgate.results import files
from opgate.results.manifest import Manifest, Shard, Timings


def split(jobs: Sequence[Job], seconds: Mapping[str, float], count: int, first: int = 0) -> list[list[Job]]:
    """Longest first, each to the shard that has least. A job without a timing counts as a typical one."""
    typical = statistics.median(seconds.values()) if seconds else 1
    weighed = sorted(
        ((-max(seconds.get(job.id, typical), 0.001), job.id, job) for job in jobs), key=lambda each: each[:2]
    )
    shards: list[list[Job]] = [[] for _ in range(count)]
    loads = [(0.0, n) for n in range(count)]
    for weight, _, job in weighed:
        load, n = loads[0]
        shards[(n + first) % count].append(job)
        heapq.heapreplace(loads, (load - weight, n))
    return shards


def shard_of(pipeline: Pipeline, manifest: Manifest) -> Manifest:
    """Leave only the jobs of the manifest's own shard."""
    if manifest.shard is None:
        return manifest
    path = pipeline.resolve(pipeline.config.timings) if pipeline.config.timings else None
    seconds = files.read_json(path, Timings).seconds.get(manifest.session, {}) if path and path.exists() else {}
    # Each session starts at a shard of its own, or all their longest jobs would meet in the first.
    shards = split(manifest.jobs, seconds, manifest.shard.count, zlib.crc32(manifest.session.encode()))
    digest = hashlib.sha256(repr([[job.id for job in each] for each in shards]).encode()).hexdigest()[:16]
    own = Shard(manifest.shard.index, manifest.shard.count, digest)
    return replace(manifest, shard=own, jobs=tuple(shards[own.index - 1]))
