"""How long jobs took on this host. They decide only the order in which jobs start."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from opgate.model import Job
from opgate.results import files
from opgate.results.files import home


def _path(session: str) -> Path:
    return home() / "timings" / f"{session}.json"


def _recall(session: str) -> dict[str, float]:
    try:
        return msgspec.json.decode(_path(session).read_bytes(), type=dict[str, float])
    except (OSError, ValueError):
        return {}


def remember(session: str, seconds: Mapping[str, float]) -> None:
    files.write_json(_path(session), {**_recall(session), **seconds})


def longest_first(session: str, jobs: Iterable[Job]) -> list[Job]:
    """A job that has never run may be the longest of all."""
    known = _recall(session)
    return sorted(jobs, key=lambda job: (-known.get(job.id, math.inf), -len(job.tests)))
