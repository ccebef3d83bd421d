"""The pytest plugin that runs one file's tests and reports each as it ends."""

from __future__ import annotations

import os
import time
from collections.abc import Generator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from opgate.model import Cell, DType, Filter, Outcome, Result, UsageError, matches
from opgate.worker.channel import Channel
from opgate.worker.existing.comparisons import Watch
from opgate.worker.existing.phases import Phases, describe, output_tail
from opgate.worker.existing.proof import Candidate, Prover
from opgate.worker.holds import held


class Recorder:
    def __init__(self, request: dict[str, Any], watch: Watch, channel: Channel) -> None:
        self.finished = False
        self._request, self._watch, self._channel = request, watch, channel
        self._file: str = request["file_id"]
        self._items: dict[str, Any] = {}
        self._aims: dict[str, Cell | None] = {}
        self._phases = Phases()

    @pytest.fixture(scope="session")
    def opgate_device(self) -> str:
        """The session's device, as the framework names it."""
        return str(self._request["device"])

    @pytest.fixture(scope="session")
    def opgate_dtype(self) -> str | None:
        """The session's dtype, as the framework names it. None in a session that is not split by dtype."""
        return DType(self._request["dtype"]).long_name if self._request["dtype"] else None

    def pytest_configure(self, config: Any) -> None:
        config.addinivalue_line("markers", "kernel(op, dtype=None): the kernel that this test must enter")
        if hasattr(config.option, "dist"):
            config.option.dist, config.option.tx = "no", []  # pytest-xdist's processes would have no witness

    def pytest_collectreport(self, report: Any) -> None:
        test = self._id(report.nodeid)
        if report.skipped:
            self._send(Result(test, Outcome.SKIPPED, message=str(report.longrepr[-1])))
        elif report.failed:
            text = report.longreprtext
            message = (text.strip().splitlines() or [""])[-1].removeprefix("E").strip()
            self._send(Result(test, Outcome.ERROR, 0, f"cannot be collected: {message}", text + output_tail()))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        # A unittest failure does not raise through pytest_runtest_call. It shows only here.
        report = (yield).get_result()
        self._phases.seen.append((report, call.excinfo.value if call.excinfo else None))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        aim = self._aims[self._id(item.nodeid)]
        if aim and aim.dtype not in self._request["device_dtypes"]:
            pytest.skip(f"this device has no {aim.dtype}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        for item in session.items:
            self._admit(item)
        self._channel.send("collected", tests=self._aims)
        done = set(self._request["done"])
        todo = []
        for test in (each for each in self._items if each not in done):
            if skipped := held(self._request, test, self._aims[test]):
                self._send(skipped)
            else:
                todo.append(test)
        candidates = {
            test: Candidate(seconds, self._aims[test], [_cell(*each) for each in entered], passed_here=False)
            for test, (seconds, entered) in self._request["passed"].items()
            if test in self._items
        }
        for test, following in zip(todo, [*todo[1:], ""], strict=False):
            result = self._run(test, self._items.get(following))
            self._send(result)
            if result.outcome is Outcome.PASSED and result.entered:
                candidates[test] = Candidate(result.seconds, result.aim, result.entered, passed_here=True)
        wanted, claimed = ({_cell(*each) for each in self._request[key]} for key in ("wanted", "claimed"))
        tried = {(test, _cell(*cell)) for test, cell in self._request["tried"]}
        Prover(self._channel, self._request["framework"], self._rerun).prove(candidates, wanted, claimed, tried)
        self.finished = True
        return True

    def _id(self, nodeid: str) -> str:
        """pytest's own id depends on where it finds its root folder."""
        return "::".join([self._file, *nodeid.split("::", 1)[1:]])

    def _admit(self, item: Any) -> None:
        test, request = self._id(item.nodeid), self._request
        try:
            aim = self._marked(item)
        except (TypeError, AttributeError, UsageError) as error:
            fix = 'write @pytest.mark.kernel("stack", dtype="bf16")'
            self._send(Result(test, Outcome.ERROR, 0, f"its marker is wrong ({describe(error)[0]}); {fix}"))
            return
        if (
            request["only"] in (None, test)
            and Filter(**request["selection"]).selects(test + request["suffix"], aim)
            and not matches(test.partition("::")[2], request["exclude"])
        ):
            self._items[test], self._aims[test] = item, aim

    def _marked(self, item: Any) -> Cell | None:
        """A test's own marker comes before its class's or its file's."""
        marks = list(item.iter_markers_with_node("kernel"))
        aims = {self._aim(*mark.args, **mark.kwargs) for node, mark in marks if node is marks[0][0]}
        if len(aims) > 1:
            raise UsageError("a test aims at one kernel, and this has several")
        return next(iter(aims), None)

    def _aim(self, op: str, dtype: object = None) -> Cell:
        if not (dtype or self._request["dtype"]):
            raise UsageError("it names no dtype, and a suite without `select` has none")
        named = str(dtype or self._request["dtype"]).rpartition(".")[2]  # torch.bfloat16 will do
        return Cell(self._request["backend"], op.strip(), DType.parse(named))

    def _send(self, result: Result) -> None:
        self._channel.send("result", result=result)

    def _run(self, test: str, following: Any) -> Result:
        os.ftruncate(2, 0)
        self._channel.send("start", test=test)
        item, aim, started = self._items[test], self._aims[test], time.perf_counter()
        self._phases = Phases()
        self._watch.begin(aim)
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        entered, _ = self._watch.end()
        outcome, message, detail = self._phases.outcome()
        return Result(
            test,
            outcome,
            time.perf_counter() - started,
            message,
            detail,
            aim,
            entered,
            notes=self._watch.tolerances.notes(),
        )

    def _rerun(self, test: str, corrupted: Cell | None) -> tuple[Phases, bool]:
        self._phases = Phases()
        self._watch.begin(self._aims[test], corrupted)
        runtestprotocol(self._items[test], log=False, nextitem=None)
        return self._phases, self._watch.end()[1]


def _cell(backend: str, op: str, dtype: str) -> Cell:
    return Cell(backend, op, DType(dtype))
