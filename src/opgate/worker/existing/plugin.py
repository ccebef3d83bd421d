"""The pytest plugin that runs one file's tests and reports each as it ends."""

from __future__ import annotations

import os
import time
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from opgate.model import Cell, Failure, FailureKind, Outcome, Result, UsageError, matches, protocol
from opgate.worker.channel import Channel
from opgate.worker.existing.comparisons import Watch
from opgate.worker.existing.failures import message_of
from opgate.worker.existing.markers import aim_of
from opgate.worker.existing.phases import Phases, output_tail
from opgate.worker.existing.proof import Prover


class OpgatePlugin:
    """Takes over pytest's loop over the tests, to run them under the witness and then prove their kernels."""

    def __init__(
        self,
        request: protocol.RunPytest,
        settings: protocol.WorkerSettings,
        device: str,
        watch: Watch,
        channel: Channel,
    ) -> None:
        self.finished = False
        self._request = request
        self._settings = settings
        self._device = device
        self._watch = watch
        self._channel = channel
        self._items: dict[str, Any] = {}
        self._aims: dict[str, Cell | None] = {}
        self._phases = Phases()

    @pytest.fixture(scope="session")
    def opgate_device(self) -> str:
        """The session's device, as the framework names it."""
        return self._device

    @pytest.fixture(scope="session")
    def opgate_dtype(self) -> str | None:
        """The session's dtype, as the framework names it. None in a session that is not split by dtype."""
        return self._request.dtype.long_name if self._request.dtype else None

    def pytest_configure(self, config: Any) -> None:
        config.addinivalue_line("markers", "kernel(op, dtype=None): the kernel that this test must enter")
        if hasattr(config.option, "dist"):  # pytest-xdist's processes would have no witness
            config.option.dist = "no"
            config.option.tx = []

    def pytest_collectreport(self, report: Any) -> None:
        test = self._id(report.nodeid)
        if report.skipped:
            self._send(Result(test, Outcome.SKIPPED, message=str(report.longrepr[-1])))
        elif report.failed:
            text = report.longreprtext
            cause = text.strip().rpartition("\n")[2].removeprefix("E ").strip()
            failure = Failure(FailureKind.ERROR, f"cannot be collected: {Failure.of_report(cause, True).signature}")
            message = f"cannot be collected: {cause}"
            self._send(Result(test, Outcome.ERROR, message=message, detail=text + output_tail(), failure=failure))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        # A unittest failure does not raise through pytest_runtest_call. It shows only here.
        outcome = yield
        self._phases.add(outcome.get_result(), call.excinfo.value if call.excinfo else None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        aim = self._aims[self._id(item.nodeid)]
        if aim and aim.dtype not in self._request.device_dtypes:
            pytest.skip(f"this device has no {aim.dtype}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        for item in session.items:
            self._admit(item)
        self._channel.send(protocol.Collected(self._aims))
        tests = self._tests_to_run()
        results = []
        for position, test in enumerate(tests, start=1):
            next_item = self._items[tests[position]] if position < len(tests) else None
            results.append(self._run(test, next_item))
            self._send(results[-1])
        plan = self._request.proof
        plan = replace(plan, passed=tuple(result for result in plan.passed if result.test in self._items))
        Prover(self._channel, self._settings.framework, self._rerun).prove(results, plan)
        self.finished = True
        return True

    def _id(self, nodeid: str) -> str:
        """Return opgate's id of a test. pytest's own depends on where pytest finds its root folder."""
        _, separator, name = nodeid.partition("::")
        return f"{self._request.file_id}{separator}{name}"

    def _admit(self, item: Any) -> None:
        """Add a collected test to those that run, if the request selects it."""
        request = self._request
        test = self._id(item.nodeid)
        try:
            aim = aim_of(item, self._settings.backend, request.dtype)
        except (TypeError, AttributeError, UsageError) as error:
            fix = 'write @pytest.mark.kernel("stack", dtype="bf16")'
            self._send(Result(test, Outcome.ERROR, message=f"its marker is wrong ({message_of(error)}); {fix}"))
            return
        is_selected = request.only in (None, test) and request.selection.selects(test + request.do_not_run.suffix, aim)
        if is_selected and not matches(test.partition("::")[2], request.exclude):
            self._items[test] = item
            self._aims[test] = aim

    def _tests_to_run(self) -> list[str]:
        """Return the tests that have no result yet, and report those that a waiver keeps from running."""
        tests = []
        for test, aim in self._aims.items():
            if test in self._request.done:
                continue
            skipped = self._request.do_not_run.skip(test, aim)
            if skipped:
                self._send(skipped)
            else:
                tests.append(test)
        return tests

    def _send(self, result: Result) -> None:
        self._channel.send(protocol.TestFinished(result))

    def _run(self, test: str, next_item: Any) -> Result:
        os.ftruncate(2, 0)
        self._channel.send(protocol.TestStarted(test))
        item = self._items[test]
        aim = self._aims[test]
        started = time.perf_counter()
        self._phases = Phases()
        self._watch.begin(aim)
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        evidence = self._watch.end()
        return replace(self._phases.result(test), seconds=time.perf_counter() - started, aim=aim, evidence=evidence)

    def _rerun(self, test: str, corrupted: Cell | None) -> tuple[Phases, bool]:
        self._phases = Phases()
        self._watch.begin(self._aims[test], corrupted)
        runtestprotocol(self._items[test], log=False, nextitem=None)
        self._watch.end()
        return self._phases, self._watch.changed()
