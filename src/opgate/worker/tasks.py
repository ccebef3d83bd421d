"""What a forked process can be asked: to describe the build, to list the catalog's jobs, or to run a job."""

import faulthandler
import importlib.util
import os
import signal
import sys
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from opgate.model import UsageError
from opgate.worker.channel import Channel
from opgate.worker.existing.suite import Suite
from opgate.worker.runner import NoWitnessError, Runner, UnfitBuildError, Witness


def _resolve(path: str) -> Any:
    module, _, attribute = path.partition(":")
    return getattr(importlib.import_module(module), attribute)


class Framework:
    """The runner and its witness, loaded on first use: in the server if that is safe, or else in each job."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings

    @cached_property
    def runner(self) -> Runner:
        name, reference = self._settings["framework"], self._settings["runner"]
        try:
            if reference["prepare"] and importlib.util.find_spec(name):
                _resolve(reference["prepare"])(Path(self._settings["cache"]))
            importlib.import_module(name)
        except NoWitnessError as error:
            raise UnfitBuildError(str(error)) from None
        except ImportError as error:
            fix = "install it there, or name another interpreter with --python or the backend's `python` key"
            raise UsageError(f"{sys.executable} cannot import {name} ({error}); {fix}") from None
        runner: Runner = _resolve(reference["path"])(self._settings["backend"], reference["options"])
        return runner

    @cached_property
    def watching(self) -> tuple[Witness | None, str]:
        """The witness, or why there is none."""
        if not self._settings["witness"]:
            return None, "the pipeline says `evidence: none`"
        try:
            return self.runner.witness(Path(self._settings["cache"])), ""
        except NoWitnessError as error:
            return None, str(error)

    @cached_property
    def suite(self) -> Suite:
        return Suite(self._settings["suite"], self.watching[0], self._settings["framework"])

    def preload(self) -> None:
        _ = self.runner, self.watching
        if self._settings["suite"]:
            _ = self.suite
        else:
            importlib.import_module("opgate.catalog.load").built_in()
            importlib.import_module("opgate.worker.cases")


def perform(framework: Framework, request: dict[str, Any], channel: Channel) -> None:
    task = request["task"]
    if task == "command":
        _become(request, channel)
    try:
        runner = framework.runner
        _own_crashes()
        runner.attach(request["cards"])
        if task == "describe":
            claims = runner.claims()
            claimed = None if claims is None else sorted(set(claims))
            channel.send("build", build=runner.build(), claims=claimed, no_witness=framework.watching[1])
        elif task == "file_names":
            channel.send("file_names", globs=framework.suite.file_names(request["paths"], request["args"]))
        elif task == "pytest":
            framework.suite.run({**request, "device": runner.options.get("device", "cpu")}, channel)
        else:
            # Imported late, so that an interpreter without the framework is told so, and not that it lacks NumPy.
            from opgate.catalog.load import NOTHING_TO_CHECK, own_entries
            from opgate.worker import cases, listing

            if task == "list":
                own = {op.name: runner.kernel(op, False) for op in own_entries(request["modules"]) if not op.pattern}
                channel.send("jobs", jobs=listing.jobs(runner, request), uncheckable=NOTHING_TO_CHECK, own=own)
            elif task == "script":
                channel.send("script", text=cases.CatalogJob(runner, None, request).script())
            else:
                cases.CatalogJob(runner, framework.watching[0], request).run(channel)
        channel.send("done")
    except UnfitBuildError as error:
        channel.send("unfit", reason=str(error), may_lack=error.may_lack)
    except UsageError as error:
        channel.send("refused", message=str(error))


def _own_crashes() -> None:
    """Print Python's stack and die. A framework's own handler allocates, so it hangs when the heap is what broke."""
    faulthandler.disable()
    for number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL):
        signal.signal(number, signal.SIG_DFL)
    faulthandler.enable(os.dup(2))


def _become(request: dict[str, Any], channel: Channel) -> NoReturn:
    channel.send("start", test="")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.chdir(request["cwd"])
        os.execvp(request["command"][0], request["command"])
    except OSError as error:
        print(f"cannot start {request['command'][0]} in {request['cwd']}: {error.strerror}", flush=True)
        os._exit(127)
