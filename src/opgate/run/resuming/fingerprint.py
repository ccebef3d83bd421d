"""Takes down what decides a session's results, so that --resume can tell whether they still hold.

That is the pipeline, the source, the build, the kind of device, the selection, the installed packages, the environment
variables, and every file under a suite's folders. No variable's value is stored. Files that a test wrote, caches, logs
and opgate's own output do not count. Files are compared by size and time of change, so a fresh checkout differs.
"""

import datetime
from collections.abc import Iterable
from pathlib import Path

from opgate.pipeline.pipeline import Pipeline
from opgate.results.manifest import Fingerprint
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.builds.file_stamps import digest
from opgate.run.builds.variables import all_variables


def fingerprint(runtime: BackendRuntime, inputs: Iterable[Path]) -> Fingerprint:
    """Return the fingerprint of a session whose suites read these files and folders."""
    code = []
    data: dict[str, tuple[int, int]] = {}
    for path in sorted(set(inputs)):
        stamps = runtime.stamps(path)
        code.append(stamps.code)
        data |= stamps.data
    variables = all_variables()
    hints = {name: digest(value)[:2] for name, value in variables.items()}
    return Fingerprint(digest((settings(runtime.pipeline), variables)), digest(code), data, hints)


def settings(pipeline: Pipeline) -> str:
    """Return a digest of what the pipeline and its waivers say of running, and the pipeline's digest leaves out."""
    today = datetime.date.today()
    not_run = [
        (waiver.backend, waiver.session, waiver.build, waiver.filter)
        for waiver in pipeline.waivers
        if not waiver.run and not waiver.expired(today)
    ]
    return digest((pipeline.config.gate.evidence, not_run))
