"""The pytest plugin that runs one file's tests and reports each as it ends."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, zip_longest
from time import perf_counter  # by name, since a fixture may mock the module's
from typing import Any, NoReturn

import pytest
from _pytest.runner import runtestprotocol

from opgate.model import Cell, Evidence, Failure, FailureKind, Outcome, Result, UsageError, matches, protocol
from opgate.worker.existing.caught import CaughtErrors
from opgate.worker.existing.comparisons import Watch
from opgate.worker.existing.end_checks import may_check_at_end
from opgate.worker.existing.failures import message_of
from opgate.worker.existing.ids import id_of, renamed, unique
from opgate.worker.existing.markers import aim_of
from opgate.worker.existing.phases import Phases, skip_reason
from opgate.worker.existing.proof import Prover
from opgate.worker.existing.swallowed import SwallowedErrors
from opgate.worker.process.reporter import Reporter


class OpgatePlugin:
    """Runs a file's tests under the witness, or proves their kernels."""

    def __init__(
        self,
        request: protocol.RunPytest,
        settings: protocol.WorkerSettings,
        device: str,
        watch: Watch,
        reporter: Reporter,
        wait: Callable[[], None],
    ) -> None:
        self.finished = False
        """Whether the loop reached its end."""
        self._request = request
        self._settings = settings
        self._device = device
        self._watch = watch
        self._reporter = reporter
        self._wait = wait
        self._items: dict[str, Any] = {}
        self._aims: dict[str, Cell | None] = {}
        self._phases = Phases()
        self._swallowed = SwallowedErrors()
        self._caught = CaughtErrors("", ())
        self._tests: dict[Any, str] = {}
        """The id of each of pytest's items that this process is to run."""
        self._results: dict[str, Result] = {}
        self._running: str | None = None
        self._running_aim: Cell | None = None
        self._started = 0.0
        self._is_cut_short = False
        """Whether the running test has ended the session, as `pytest.exit` does."""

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
        # A failure may be waived, so it must not keep the other tests from running.
        config.option.maxfail = 0
        config.option.continue_on_collection_errors = True
        if hasattr(config.option, "dist"):  # pytest-xdist's processes would have no witness
            config.option.dist = "no"
            config.option.tx = []
        if self._settings.device_errors:
            config.pluginmanager.register(self._swallowed)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        with self._watch.sharing(fixturedef.argname) if fixturedef.scope != "function" else nullcontext():
            yield

    @pytest.hookimpl(trylast=True)  # after pytest's own search for fixtures, which tracing would make slow
    def pytest_sessionstart(self) -> None:
        self._watch.begin_import()

    def pytest_collectreport(self, report: Any) -> None:
        test = id_of(self._request.file_id, report.nodeid)
        if report.skipped:
            self._send(Result(test, Outcome.SKIPPED, message=skip_reason(report)))
        elif report.failed:
            text = report.longreprtext
            cause = text.strip().rpartition("\n")[2].removeprefix("E ").strip()
            failure = Failure(FailureKind.ERROR, f"cannot be collected: {Failure.of_report(cause, True).signature}")
            message = f"cannot be collected: {cause}"
            detail = text + self._reporter.log.tail()
            self._send(Result(test, Outcome.ERROR, message=message, detail=detail, failure=failure))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        # A plugin that reruns the test may clear the exception in this hook, and unittest's shows only after it.
        before = call.excinfo
        outcome = yield
        raised = call.excinfo or before
        self._phases.make(outcome.get_result(), raised.value if raised else None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        self._phases.log(report)
        if not hasattr(report, "context"):  # as pytest's capture does; or its dots would go into a test's own file
            self._reporter.log.attach()
            sys.stdout = sys.__stdout__
            sys.stderr = sys.__stderr__

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        self.start(item)
        outcome = yield
        self._is_cut_short = outcome.excinfo is not None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        if not self._request.proof:
            self.start(item)  # a project's loop may call `runtestprotocol` itself
            if self._running is None:
                pytest.skip("opgate has not selected this test")
        aim = self._running_aim
        if aim and aim.dtype not in self._request.device_dtypes:
            pytest.skip(f"this device has no {aim.dtype}")

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        """Give the tests that are to run to whichever loop runs them: the project's own, or else `DefaultLoop`."""
        collected = session.items
        self._watch.share_all_so_far()
        self._select(collected)
        if self._request.proof:
            self._prove(self._request.proof)
        self._check_device()  # for what the file's import did
        self._reporter.channel.send(protocol.Collected(self._aims))
        tests = self._tests_to_run()
        self._tests = {self._items[test]: test for test in tests + self._tests_to_repeat(session)}
        session.items = list(self._tests)
        yield
        session.items = collected
        if self._is_cut_short:
            return
        self._finish(is_last=True)
        for test in tests:
            if test not in self._results:
                reason = "the project's own pytest_runtestloop did not run it"
                evidence = Evidence(unchecked=reason)
                self._send(Result(test, Outcome.SKIPPED, message=reason, aim=self._aims[test], evidence=evidence))
        self.finished = True
        self._reporter.start(self._request.file_id)  # whatever goes wrong from here to the exit is the file's

    def _select(self, items: list[Any]) -> None:
        """Keep the collected tests that the request selects, each under its id."""
        request = self._request
        selected = {}
        ids = unique(id_of(request.file_id, item.nodeid) for item in items)
        for test, item in zip(ids, items, strict=True):
            try:
                aim = aim_of(item, self._settings.backend, request.dtype)
            except (TypeError, AttributeError, UsageError) as error:
                fix = 'write @pytest.mark.kernel("stack", dtype="bf16")'
                self._send(Result(test, Outcome.ERROR, message=f"its marker is wrong ({message_of(error)}); {fix}"))
                continue
            is_wanted = request.only in (None, test) and not matches(test.partition("::")[2], request.exclude)
            if (
                is_wanted
                and test not in request.left_out
                and request.selection.selects(test + request.do_not_run.suffix, aim)
            ):
                selected[test] = (item, aim)

        old_ids = renamed(list(selected), request.known)
        for test, (item, aim) in selected.items():
            self._items[old_ids.get(test, test)] = item
            self._aims[old_ids.get(test, test)] = aim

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

    def _tests_to_repeat(self, session: Any) -> list[str]:
        """Return the tests of earlier processes that a check at the end of this session must see too.

        They come last, so that they run again only once however many of the other tests crash.
        """
        tests = [test for test in self._aims if test in self._request.repeatable]
        return tests if tests and may_check_at_end(session) else []

    def _send(self, result: Result) -> None:
        if not self._request.proof:
            self._reporter.send(result)

    def _begin(self, test: str, probe: protocol.Probe | None = None, caught: CaughtErrors | None = None) -> None:
        self._phases = Phases()
        self._running_aim = self._aims[test]
        self._watch.begin(self._running_aim, probe, caught)

    def start(self, item: Any) -> None:
        """End the last test and begin another. What a project's loop does after a test is thus charged to that test."""
        test = self._tests.get(item)
        if test == self._running:
            return
        self._finish()
        self._running = test
        if test is None:
            return
        self._reporter.start(self._request.file_id if test in self._request.done else test)
        self._started = perf_counter()
        self._caught = CaughtErrors(getattr(item, "originalname", item.name), self._settings.device_errors)
        self._begin(test, caught=self._caught)

    def _finish(self, is_last: bool = False) -> None:
        """Send the result of the running test, if there is one."""
        test = self._running
        if test is None:
            return
        self._running = None
        item = self._items[test]
        file = getattr(getattr(item, "module", None), "__file__", "")
        evidence = self._watch.end(uses=[*getattr(item, "fixturenames", ()), file])
        texts = chain(self._phases.texts(), self._swallowed.take(), self._caught.device_errors)
        expected = chain(self._swallowed.take_expected(), self._caught.expected_device_errors)
        if test in self._request.done:
            # It has its result already. But the last test's teardown is also the file's and the session's.
            self._check_device()
            teardown = self._phases.teardown()
            if is_last and teardown.failed():
                self._send(teardown.result(self._request.file_id, self._reporter.log))
            return
        result = self._phases.result(test, self._reporter.log, self._caught.attempts)
        evidence = replace(evidence, flaky=result.evidence.flaky)
        result = replace(result, seconds=perf_counter() - self._started, aim=self._aims[test], evidence=evidence)
        earlier = self._results.get(test)  # a project's loop may run a test many times
        if earlier and (earlier.fault or (earlier.evidence.flaky and not result.fault)):
            result = earlier
        self._results[test] = result
        self._reporter.finish(result, texts, expected, self.late_fault())

    def _check_device(self) -> None:
        """Fail the file, and end the process, if the device has reported an error outside any test."""
        self._reporter.check_output(self._request.file_id, self.late_fault())

    def late_fault(self) -> str:
        """Wait for the device, and return the error of any kernel whose result nobody has read."""
        try:
            self._wait()
        except NotImplementedError:  # a device that does its work at once need not have a way to wait
            return ""
        except Exception as error:
            return message_of(error)
        return ""

    def _prove(self, plan: protocol.ProofPlan) -> NoReturn:
        """Prove, and end the process before the session's last hooks could write over the reports of the real run."""
        self._reporter.channel.send(protocol.Collected({}))
        plan = replace(plan, passed=tuple(result for result in plan.passed if result.test in self._items))
        Prover(self._reporter, self._settings.framework, self._rerun, plan).prove()
        self._reporter.channel.send(protocol.Done())
        os._exit(0)

    def _rerun(self, test: str, probe: protocol.Probe | None) -> tuple[Phases, bool]:
        self._begin(test, probe)
        with self._watch.watching_memory() as writes:
            for report in runtestprotocol(self._items[test], log=False, nextitem=None):
                self._phases.log(report)
        self._reporter.log.attach()
        self._watch.end()
        if writes and self._phases.passed():
            self._reporter.channel.send(protocol.KernelsWrote(test, writes))
            os._exit(0)  # the write may have damaged what other tests share; the controller starts another process
        return self._phases, self._watch.changed()


class DefaultLoop:
    """A pytest plugin that comes after any loop of the project's, and before pytest's own."""

    def __init__(self, plugin: OpgatePlugin) -> None:
        self._plugin = plugin

    def pytest_runtestloop(self, session: Any) -> bool:
        """Run the tests as pytest's own loop does, but to their end, even if a plugin wants the session to stop."""
        for item, next_item in zip_longest(session.items, session.items[1:]):
            self._plugin.start(item)
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        return True
