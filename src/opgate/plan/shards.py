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
from opgate.results.manifest import Manifest, Shard
from opgate.results.plan import Timings

_LEAST_SECONDS = 0.001
"""Every job weighs something, or all the instant ones would land in one shard."""


def split(jobs: Sequence[Job], seconds: Mapping[str, float], count: int, first: int = 0) -> list[list[Job]]:
    """Split jobs into `count` shards: the longest job first, and each job to the shard with the least work.

    A job without a timing counts as a typical job. `first` chooses the shard that gets the longest job.
    """
    typical = statistics.median(seconds.values()) if seconds else 1
    ids = [job.id for job in jobs]
    durations = [max(seconds.get(job_id, typical), _LEAST_SECONDS) for job_id in ids]
    longest_first = sorted(range(len(jobs)), key=lambda index: (-durations[index], ids[index]))

    shards: list[list[Job]] = [[] for _ in range(count)]
    loads = [(0.0, number) for number in range(count)]  # a heap, with the lightest shard on top
    for index in longest_first:
        load, number = loads[0]
        shards[(number + first) % count].append(jobs[index])
        heapq.heapreplace(loads, (load + durations[index], number))
    return shards


def shard_of(pipeline: Pipeline, manifest: Manifest) -> Manifest:
    """Return the manifest with only the jobs of its own shard, and with a digest of the whole split."""
    spec = manifest.spec
    if spec.shard is None:
        return manifest
    seconds: Mapping[str, float] = {}
    if pipeline.config.timings and (shared := pipeline.resolve(pipeline.config.timings)).exists():
        seconds = files.read_json(shared, Timings).seconds.get(spec.session, {})
    # Each session starts at a shard of its own, or all their longest jobs would meet in the first.
    first = zlib.crc32(spec.session.encode())
    shards = split(manifest.jobs, seconds, spec.shard.count, first)
    shard = Shard(spec.shard.index, spec.shard.count, _digest(shards))
    return replace(manifest, spec=replace(spec, shard=shard), jobs=tuple(shards[shard.index - 1]))


def _digest(shards: list[list[Job]]) -> str:
    ids = []
    for shard in shards:
        ids.append([job.id for job in shard])
    return hashlib.sha256(repr(ids).encode()).hexdigest()[:16]
