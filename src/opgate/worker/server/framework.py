"""Loads the framework, the backend's runner and its witness."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from opgate.engine.witness import Witness
from opgate.model import UsageError
from opgate.model.protocol import WorkerSettings
from opgate.worker.existing.suite import PytestFiles
from opgate.worker.preloading import import_all
from opgate.worker.runner import Definitions, NoWitnessError, Runner, UnfitBuildError
from opgate.worker.versions import require_supported


class Watching(NamedTuple):
    """A witness, or the reason why there is none."""

    witness: Witness | None
    no_witness: str = ""


class Framework:
    """Each part is loaded on first use: in the server if the framework may be forked, or else in each job."""

    def __init__(self, settings: WorkerSettings) -> None:
        self.wants_witness = settings.witness
        self.preloaded = settings.preload
        self.defined = Definitions()
        self._settings = settings
        self._refusal: UsageError | None = None

    @cached_property
    def runner(self) -> Runner:
        """Return the backend's runner, once the framework is imported."""
        settings = self._settings
        require_supported(settings.framework)
        try:
            if settings.prepare and importlib.util.find_spec(settings.framework):
                pkgutil.resolve_name(settings.prepare)(Path(settings.cache))
            self._load_checked_files()
            importlib.import_module(settings.framework)
        except NoWitnessError as error:
            raise UnfitBuildError(str(error)) from None
        except ImportError as error:
            fix = "install it there, or name another interpreter with --python or the backend's `python` key"
            raise UsageError(f"{sys.executable} cannot import {settings.framework} ({error}); {fix}") from None
        runner: Runner = pkgutil.resolve_name(settings.runner)(settings.backend, settings.options)
        runner.declared = settings.declared
        runner.is_check = bool(settings.checked)
        return runner

    def _load_checked_files(self) -> None:
        """Run the files of `opgate check` first, as scripts: they may set variables, or add a device."""
        if self._refusal:  # a second try would meet what the first has half defined
            raise self._refusal
        try:
            if self._settings.checked:
                importlib.import_module("opgate.catalog.load").own_entries(self._settings.checked)
        except UsageError as error:
            self._refusal = error
            raise

    @cached_property
    def watching(self) -> Watching:
        """Return the runner's witness, or the reason why there is none."""
        if not self._settings.witness:
            return Watching(None, "the pipeline says `evidence: none`")
        try:
            return Watching(self.runner.witness(Path(self._settings.cache)))
        except NoWitnessError as error:
            return Watching(None, str(error))

    @cached_property
    def pytest_files(self) -> PytestFiles:
        """Return what runs the files of a pytest suite."""
        witness = self.watching.witness
        with self._noting_definitions(self._settings.preload):
            return PytestFiles(self._settings, witness, self.runner.options.get("device", "cpu"))

    def define_ops(self, op_modules: Sequence[str]) -> None:
        """Import the suite's `preload` modules and some op modules. Any of them may define custom ops."""
        if self._settings.preload and self._settings.pytest:
            _ = self.pytest_files
        elif self._settings.preload:
            _ = self.runner
            with self._noting_definitions(self._settings.preload):
                import_all(self._settings.preload, "check PYTHONPATH in the backend's `env`")
        if op_modules:
            with self._noting_definitions(op_modules):
                importlib.import_module("opgate.catalog.load").own_entries(op_modules)

    def _noting_definitions(self, modules: Sequence[str]) -> AbstractContextManager[None]:
        """Only a proof needs to know which ops the modules define."""
        return self.runner.noting_definitions(self.defined) if modules and self.wants_witness else nullcontext()

    def preload(self) -> None:
        """Load all that jobs will need, so that no forked process has to."""
        _ = self.runner
        _ = self.watching
        if self._settings.pytest:
            _ = self.pytest_files
        else:
            self.define_ops(())
            if not self._settings.checked:
                importlib.import_module("opgate.worker.cases.entries").built_in_by_name()
            importlib.import_module("opgate.worker.cases.job")
            importlib.import_module("opgate.worker.cases.timing")
            importlib.import_module("numpy.ma")  # NumPy would import it for each job's first `median` or `unique`
