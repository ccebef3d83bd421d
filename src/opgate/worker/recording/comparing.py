"""Has this process judge its calls once it imports a framework. Until then nothing heavy is imported."""

import functools
import importlib.util
import os
import pkgutil
import sys

from opgate.model.spool import Spool
from opgate.worker.recording.after_import import after_import
from opgate.worker.recording.generated_code import follow_generated_code


def prepare_devices(spool: Spool) -> None:
    """Run the step that the backend's plugin has before a framework's import. Child processes inherit what it sets."""
    assert spool.comparing
    path = list(sys.path)
    variables = dict(os.environ)
    for framework, runner in spool.comparing.runners.items():
        if runner["prepare"] and importlib.util.find_spec(framework):
            pkgutil.resolve_name(runner["prepare"])(spool.cache)
    added = [entry for entry in sys.path if entry not in path]
    spool.report_prepared(added, {name: value for name, value in os.environ.items() if variables.get(name) != value})
    if added:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *added]))


def compare_after_import(spool: Spool) -> None:
    """Start a `Comparer` for each of the backend's frameworks, as soon as that is imported."""
    assert spool.comparing

    @functools.cache
    def list_as_unchecked(kind: str) -> None:
        spool.report_unchecked("compiled::program", "any", f"it is {kind}, which has no eager form here")

    def start(framework: str) -> None:
        from opgate.worker.live.comparer import Comparer

        Comparer(spool, framework)
        if framework == "paddle":  # torch's side tells such code from that of the regions which it judges
            follow_generated_code(framework, list_as_unchecked)

    for framework in spool.comparing.runners:
        after_import(framework, start)
