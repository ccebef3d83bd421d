"""How long jobs took on this host. They decide only the order in which jobs start."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from opgate.model import Job
from opgate.results import files


def _path(session: str) -> Path:
    return files.home() / "timings" / f"{session}.json"


def _load(session: str) -> dict[str, float]:
    try:
        return msgspec.json.decode(_path(session).read_bytes(), type=dict[str, float])
    except (OSError, ValueError):
        return {}


def remember(session: str, seconds: Mapping[str, float]) -> None:
    """Store how long a session's jobs took, and keep the earlier timings of its other jobs."""
    timings = _load(session)
    timings.update(seconds)
    files.write_json(_path(session), timings)


def longest_first(session: str, jobs: Iterable[Job]) -> list[Job]:
    """Return a session's jobs with the slowest first. Of jobs that are equally slow, the largest comes first."""
    timings = _load(session)

    def expected_cost(job: Job) -> tuple[float, int]:
        seconds = timings.get(job.id, math.inf)  # a job that has never run may be the longest of all
        return seconds, len(job.tests)

    return sorted(jobs, key=expected_cost, reverse=True)
