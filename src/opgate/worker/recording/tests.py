"""The pytest plugin that keeps the calls of the tests that pass, and drops all others."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from opgate.model.spool import Spool
from opgate.worker.recording.recorder import Recorder, follow_children


class PassingTests:
    """Records each test by itself. What a file calls while it is imported belongs to no test."""

    def __init__(self, recorder: Recorder, resumes: bool) -> None:
        """With `resumes`, the tests that an earlier process began are left out."""
        self._recorder = recorder
        self._spool = recorder.spool
        self._begun = set(self._spool.notes("started")) if resumes else set()
        self._outcomes: set[str] = set()

    def pytest_configure(self, config: Any) -> None:
        if hasattr(config.option, "dist"):  # pytest-xdist's processes would keep the calls of failing tests too
            config.option.dist = "no"
            config.option.tx = []

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if item.nodeid not in self._begun]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._spool.report_started(report.nodeid)
            self._spool.report_outcome(report.nodeid, "failed")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        self._spool.report_started(item.nodeid)
        self._outcomes = set()
        self._recorder.drop()
        yield
        outcome = next((each for each in ("failed", "skipped", "passed") if each in self._outcomes), "failed")
        if outcome == "passed":
            self._recorder.keep()
        self._spool.report_outcome(item.nodeid, outcome)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._outcomes.add("failed" if report.outcome == "rerun" else report.outcome)


def pytest_configure(config: Any) -> None:
    """Record a pipeline's suite, whose arguments name this module as a plugin."""
    recorder = Recorder(Spool.from_environment(), keeps_all=False)
    follow_children()
    config.pluginmanager.register(PassingTests(recorder, resumes=False))
