"""What a pytest suite needs in its process: imported once, and then run for each file.

If `python -m pytest FILE` would pass, opgate does not blame the file. So a last hook or an exit handler may leave with
pytest's own status. Any other status, or an exit before the last test has ended, is an error of the file. A project's
own `pytest_runtestloop` runs the tests: one that it leaves out is unchecked, and one that it repeats keeps its first
failure. If a `preload` module starts the card's driver, each file imports everything itself.
"""

from __future__ import annotations

import functools
import gc
import importlib
import os
import pkgutil
import shlex
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from opgate.engine.witness import Witness
from opgate.model import UsageError, protocol
from opgate.worker.preloading import import_all
from opgate.worker.process.reporter import Reporter

ARGUMENTS = ["--tb=native", "-qq", "-p", "no:opgate"]


class PytestFiles:
    """Imports pytest and the suite's `preload` modules, and then runs one file in each forked process."""

    def __init__(self, settings: protocol.WorkerSettings, witness: Witness | None, device: str) -> None:
        try:
            pytest = importlib.import_module("pytest")
        except ImportError:
            fix = f"run `{shlex.quote(sys.executable)} -m pip install pytest`"
            raise UsageError(f"{sys.executable} cannot import pytest, which a pytest suite needs; {fix}") from None
        gc.freeze()  # or pytest would search all of the framework's objects for garbage, several times
        # A run with nothing to collect imports pytest's plugins, which takes longer than most files' tests.
        with TemporaryDirectory() as empty:
            no_project = ["--noconftest", "--rootdir", empty, "-c", os.devnull, "-o", f"cache_dir={empty}"]
            pytest.main([empty, "--collect-only", "--capture=no", *no_project, *ARGUMENTS])
        # These modules import pytest, which a worker for other suites does not need.
        for name in ("plugin", "ending", "capture"):
            importlib.import_module(f"opgate.worker.existing.{name}")
        from opgate.worker.existing.comparisons import Watch

        self._settings = settings
        self._device = device
        self._watch = Watch(witness, settings.framework, settings.backend)
        import_all(settings.preload, "check its `pythonpath`")
        try:
            self._set_up = pkgutil.resolve_name(settings.setup) if settings.setup else None
        except Exception as error:
            raise UsageError(f"the suite's `setup` fails ({error!r}); check its `pythonpath`") from error

    def file_names(self, request: protocol.FindFileNames) -> list[str]:
        """Return the `python_files` that the project's own pytest settings give some folders."""
        import pytest

        names: list[str] = []

        class Reader:
            @pytest.hookimpl(tryfirst=True)
            def pytest_load_initial_conftests(self, early_config: Any) -> None:
                names.extend(early_config.getini("python_files"))
                raise pytest.UsageError  # the one way to end before any of the project's code is imported

        for folder in request.folders:
            pytest.main([folder, "--capture=no", *ARGUMENTS, *request.args], plugins=[Reader()])
        return names

    def run(self, request: protocol.RunPytest, reporter: Reporter, wait: Callable[[], None]) -> None:
        """Run one file's tests, and send their results. `wait` is the runner's."""
        import pytest

        from opgate.worker.existing.capture import NoCapture
        from opgate.worker.existing.ending import Ending
        from opgate.worker.existing.plugin import DefaultLoop, OpgatePlugin

        reporter.start(request.file_id)  # a crash while the file is imported is the file's
        plugin = OpgatePlugin(request, self._settings, self._device, self._watch, reporter, wait)
        ending = Ending([*request.args, *shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))])

        @functools.cache  # an exit handler may leave with the status that has been reported already
        def report_ending(status: int) -> None:
            late_fault = plugin.late_fault()  # of the session's last hooks
            if late_fault:
                reporter.check_output(request.file_id, late_fault)
            result = ending.result(request.file_id, status, reporter.log)
            is_filtered_out = not ending.has_tests and not request.selection.selects(request.file_id, None)
            if result and not is_filtered_out:
                reporter.send(result)

        def end_cleanly(status: int) -> bool:
            if not plugin.finished or not ending.is_own_status(status):
                return False
            report_ending(int(status))
            reporter.channel.send(protocol.Done())
            return True

        _watch_exit(end_cleanly)
        sys.argv[:] = [request.path]
        sys.path.insert(0, str(Path.cwd()))  # as `python -m pytest` does
        if self._set_up:
            self._set_up(Path(request.path))

        # An empty cache, so that the project's own is not touched and a `--last-failed` in its settings drops no test.
        arguments = [request.path, *ARGUMENTS, "-o", f"cache_dir={request.scratch}", *request.args]
        if request.proof and request.proof.on_import:
            self._watch.begin(None, request.proof.on_import)
        try:
            status = int(pytest.main(arguments, plugins=[plugin, DefaultLoop(plugin), ending, NoCapture()]))
        except SystemExit as leaving:  # from one of the session's last hooks
            if not isinstance(leaving.code, int) or not ending.is_own_status(leaving.code):
                raise
            status = int(leaving.code)
        if not plugin.finished:
            os._exit(status)
        report_ending(status)


def _watch_exit(end_cleanly: Callable[[int], bool]) -> None:
    """Make a call of `os._exit` print where it came from, unless `end_cleanly` takes it for the session's proper end.

    Projects leave in that way to get past a driver that hangs or crashes as the interpreter exits.
    """
    real_exit = os._exit
    own_pid = os.getpid()

    def _exit(status: int) -> NoReturn:
        caller = sys._getframe().f_back  # there is none if this is itself an exit handler
        is_opgates = caller is not None and caller.f_globals.get("__name__", "").startswith("opgate.")
        if os.getpid() != own_pid or is_opgates:
            real_exit(status)
        if end_cleanly(status):
            real_exit(0)
        if caller:
            traceback.print_stack(caller, limit=8, file=sys.__stderr__)
        real_exit(status)

    os._exit = _exit
