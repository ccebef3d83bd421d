"""Takes down what decides a session's results, so that --resume can tell whether they still hold."""

import datetime
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from opgate.pipeline.pipeline import Pipeline
from opgate.results.manifest import Fingerprint
from opgate.run.backend import BackendRuntime

VARIABLE_PREFIXES = (
    "PYTHON",
    "PYTEST_PLUGINS",
    "LD_",
    "OMP_",
    "MKL_",
    "FLAGS_",
    "PADDLE_",
    "TORCH",
    "PYTORCH_",
    "ATEN_",
)
"""With the backend's own name, how the variables begin that steer an interpreter or a framework."""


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
    prefixes = (*VARIABLE_PREFIXES, f"{backend.upper()}_")
    variables = []
    for name, value in sorted(os.environ.items()):
        if name.startswith(prefixes) and "VISIBLE" not in name:  # another card of the same kind will do
            variables.append((name, value))
    return pipeline.config.gate.evidence, not_run, variables


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
