"""What a pytest suite needs in its process: imported once, and then run for each file."""

from __future__ import annotations

import importlib
import os
import pkgutil
import sys
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from opgate.model import UsageError
from opgate.worker.channel import Channel
from opgate.worker.existing.comparisons import Watch
from opgate.worker.runner import Witness

# Output goes straight to the job's log, which is capped, and which outlives a crash.
ARGUMENTS = ["--capture=no", "--tb=native", "-qq", "-p", "no:cacheprovider", "-p", "no:opgate", "-p", "no:faulthandler"]


class Suite:
    def __init__(self, settings: dict[str, Any], witness: Witness | None, framework: str) -> None:
        try:
            pytest = importlib.import_module("pytest")
        except ImportError:
            raise UsageError(f"{sys.executable} cannot import pytest, which a pytest suite needs; install it") from None
        # A run with nothing to collect imports pytest's plugins, which takes longer than most files' tests.
        with TemporaryDirectory() as empty:
            pytest.main([empty, "--collect-only", "--noconftest", "--rootdir", empty, "-c", os.devnull, *ARGUMENTS])
        importlib.import_module("opgate.worker.existing.recorder")
        self._watch = Watch(witness, framework)  # first, so that preloaded modules import the watched helpers
        try:
            for module in settings["preload"]:
                importlib.import_module(module)
            self._set_up = pkgutil.resolve_name(settings["setup"]) if settings["setup"] else None
        except Exception as error:
            raise UsageError(f"the suite's `preload` or `setup` fails ({error!r}); check its `pythonpath`") from error

    def file_names(self, paths: list[str], arguments: list[str]) -> list[str]:
        """The `python_files` that the project's own pytest settings give these paths."""
        import pytest

        names: list[str] = []

        class Reader:
            @pytest.hookimpl(tryfirst=True)
            def pytest_load_initial_conftests(self, early_config: Any) -> None:
                names.extend(early_config.getini("python_files"))
                raise pytest.UsageError  # the one way to end before any of the project's code is imported

        for path in paths:
            pytest.main([path, *ARGUMENTS, *arguments], plugins=[Reader()])
        return names

    def run(self, request: dict[str, Any], channel: Channel) -> None:
        import pytest

        from opgate.worker.existing.recorder import Recorder

        channel.send("start", test=request["file_id"])  # a crash while it is imported is the file's
        _show_stack_on_exit()
        sys.argv[:] = [request["path"]]
        if self._set_up:
            self._set_up(Path(request["path"]))
        recorder = Recorder(request, self._watch, channel)
        status = pytest.main([request["path"], *ARGUMENTS, *request["args"]], plugins=[recorder])
        if not recorder.finished:
            os._exit(int(status))


def _show_stack_on_exit() -> None:
    leave, own = os._exit, os.getpid()

    def _exit(status: int) -> NoReturn:
        if os.getpid() == own and not sys._getframe(1).f_globals.get("__name__", "").startswith("opgate."):
            traceback.print_stack(sys._getframe(1), limit=8, file=sys.__stderr__)
        leave(status)

    os._exit = _exit
