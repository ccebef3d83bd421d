"""Takes down what decides a session's results, so that --resume can tell whether they still hold."""

import datetime
import hashlib
from collections.abc import Iterable
from pathlib import Path

from opgate.pipeline.pipeline import Pipeline
from opgate.results.manifest import Fingerprint
from opgate.run.backend import BackendRuntime
from opgate.run.variables import steering_variables


def fingerprint(runtime: BackendRuntime, inputs: Iterable[Path]) -> Fingerprint:
    """Return the fingerprint of a session whose suites read these files and folders."""
    code = []
    data: dict[str, tuple[int, int]] = {}
    for path in sorted(set(inputs)):
        stamps = runtime.stamps(path)
        code.append(stamps.code)
        data |= stamps.data
    return Fingerprint(_digest(_settings(runtime.pipeline, runtime.name)), _digest(code), data)


def _settings(pipeline: Pipeline, backend: str) -> object:
    """Return what shapes results, and is not in the pipeline's digest."""
    today = datetime.date.today()
    not_run = [
        (waiver.backend, waiver.session, waiver.build, waiver.filter)
        for waiver in pipeline.waivers
        if not waiver.run and not waiver.expired(today)
    ]
    return pipeline.config.gate.evidence, not_run, steering_variables(backend)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
