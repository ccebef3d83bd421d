"""The worker's side of a speed suite: lists its tests, and times one whenever it is this process's turn."""

from __future__ import annotations

import gc
import math
import pickle
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from opgate.catalog import Case, Op
from opgate.catalog.enlarge import enlarged
from opgate.catalog.load import built_in
from opgate.engine.call import Call
from opgate.engine.errors import NoSuchOpError
from opgate.engine.mode import Prepared
from opgate.engine.results import raised
from opgate.engine.witness import Route, Witness, cells_by
from opgate.model import Cell, DType, Job, Outcome, Result, UsageError, matches, protocol, trace, unknown
from opgate.model.failure import FELL_BACK
from opgate.worker.cases.own import entries_on
from opgate.worker.process.loaded_code import loaded_code
from opgate.worker.process.reporter import Reporter
from opgate.worker.replay.call import Replay, traits_for
from opgate.worker.replay.size import HUGE, fitted
from opgate.worker.runner import Runner

BLOCK_SECONDS = 0.0005
"""Calls are timed in blocks of at least this, which is short enough for most to escape an interruption."""
TURN_SECONDS = 0.003
MAX_PADDING = 1 << 20


@dataclass(frozen=True)
class _Part:
    """One call of a timed test."""

    prepared: Prepared
    weight: int


@dataclass(frozen=True)
class _TimedTest:
    id: str
    aim: Cell
    parts: Callable[[], Sequence[_Part]]


def list_timings(runner: Runner, kernels: protocol.TimedKernels) -> protocol.Listed:
    """Return a job for each op that can be timed."""
    jobs: dict[str, Job] = {}
    for test in _tests(runner, kernels):
        jobs.setdefault(test.aim.op, Job(kernels.suite, test.aim.op, {})).tests[test.id] = test.aim
    names = [runner.kernel(op, gradient) or "" for op in _entries(runner, kernels) for gradient in (False, True)]
    for pattern in kernels.ops:
        if not any(matches(name, [pattern]) for name in names):
            raise UsageError(f"the suite {kernels.suite} times what the catalog lacks: {unknown('op', pattern, names)}")
    return protocol.Listed(list(jobs.values()))


def take_turns(runner: Runner, witness: Witness | None, request: protocol.TimeKernels, reporter: Reporter) -> None:
    """Time the tests that the controller names, until it ends the process."""
    # Where buffers lie changes a kernel's time, so each process of a build must put them somewhere else.
    padding = bytearray(random.SystemRandom().randrange(MAX_PADDING))
    tests = {test.id: test for test in _tests(runner, request.kernels, request.op)}
    gc.disable()
    reporter.channel.send(protocol.Collected({}))
    ready: dict[str, Callable[[], float]] = {}
    with open(reporter.channel.descriptor, "rb", closefd=False) as turns:
        while turns.peek(1):
            name = pickle.load(turns).test
            reporter.start(name)
            try:
                loaded = {}
                if name not in ready:
                    ready.clear()
                    ready[name] = _prepared(witness, tests.get(name))
                    loaded = loaded_code(request.kernels.framework)  # only now: a kernel may load a library
                reporter.channel.send(protocol.Timed(ready[name](), loaded=loaded))
            except _NotEnteredError as error:
                reporter.channel.send(protocol.Timed(0, Result(name, Outcome.FAILED, 0, str(error), failure=FELL_BACK)))
            except Exception as error:
                reporter.channel.send(protocol.Timed(0, raised(name, error)))
    del padding


class _NotEnteredError(Exception):
    """The time would be that of another kernel."""


def _prepared(witness: Witness | None, test: _TimedTest | None) -> Callable[[], float]:
    """Return a function that gives the test's time, once each of its calls has been seen to enter the kernel."""
    parts = test.parts() if test else ()
    if test is None or not parts:
        raise NoSuchOpError("it has no catalog case or recorded call that this build and this backend take")
    timers = []
    for part in parts:
        run = part.prepared.timer()
        if witness:
            witness.look()
        run(1)
        if witness and test.aim not in cells_by(witness.look(), Route.NATIVE, Route.COMPOSITE):
            raise _NotEnteredError(f"it ran without entering {test.aim}")
        count = math.ceil(BLOCK_SECONDS / _seconds(run, 1))
        timers.append((part.weight, partial(_least_seconds, run, count)))
    return lambda: sum(weight * timer() for weight, timer in timers)


def _seconds(run: Callable[[int], None], count: int) -> float:
    started = time.perf_counter()
    run(count)
    return (time.perf_counter() - started) / count


def _least_seconds(run: Callable[[int], None], count: int) -> float:
    """Return the quickest of a few blocks. Noise only ever adds time."""
    end = time.perf_counter() + TURN_SECONDS
    least = _seconds(run, count)
    while time.perf_counter() < end:
        least = min(least, _seconds(run, count))
    return least


def _entries(runner: Runner, kernels: protocol.TimedKernels) -> list[Op]:
    return [op for op in (*entries_on(runner, kernels.modules), *built_in()) if not op.pattern]


def _tests(runner: Runner, kernels: protocol.TimedKernels, only: str | None = None) -> Iterator[_TimedTest]:
    seen = set()
    without_case = []
    for op in _entries(runner, kernels) if kernels.ops else ():
        for gradient in (False, True) if op.grad else (False,):
            kernel = runner.kernel(op, gradient)
            if kernel is None or only not in (None, kernel) or not matches(kernel, kernels.ops):
                continue
            for dtype in kernels.dtypes:
                aim = Cell(runner.backend, kernel, dtype)
                case = _first_case(op, dtype, gradient)
                if case and aim not in seen:
                    seen.add(aim)
                    parts = partial(_of_entry, runner, case, gradient, kernels.framework)
                    yield _TimedTest(f"{kernels.suite}::{kernel}[{dtype}-{case.name}]", aim, parts)
                elif dtype.is_float or not gradient:
                    without_case.append(aim)
    for aim in dict.fromkeys(without_case):
        if aim not in seen:  # it was asked for, so it must not vanish
            yield _TimedTest(f"{kernels.suite}::{aim.op}[{aim.dtype}]", aim, list)
    for aim, calls in kernels.calls.items():
        yield _TimedTest(
            f"{kernels.suite}::{aim.op}[{aim.dtype}-recorded]",
            aim,
            partial(_of_calls, runner, aim, calls, kernels.modules),
        )


def _first_case(op: Op, dtype: DType, gradient: bool) -> Case | None:
    for sample in op.samples_for(dtype):
        case = Case(op, sample, dtype)
        if not sample.is_edge and (not gradient or (sample.has_gradient and dtype.is_float and case.differentiated)):
            return case
    return None


def _of_entry(runner: Runner, small: Case, gradient: bool, framework: str) -> list[_Part]:
    return _in_first_mode(runner, runner.call(enlarged(small), gradient), framework)


def _of_calls(runner: Runner, aim: Cell, calls: dict[str, trace.Call], modules: tuple[str, ...]) -> list[_Part]:
    replayer = runner.replayer()
    parts = []
    for name, recorded in calls.items():
        replay = Replay(replayer, fitted(recorded, HUGE), name, aim.dtype, traits_for(recorded, replayer, modules))
        if not recorded.problem and not replay.why_not():
            parts += _in_first_mode(runner, replay.call(replayer, aim.dtype), recorded.framework, recorded.count)
    return parts


def _in_first_mode(runner: Runner, call: Call, framework: str, weight: int = 1) -> list[_Part]:
    modes = runner.without_skipped(runner.modes(call, False), call, framework)
    return [_Part(runner.mode(mode).prepare(call), weight) for mode in modes[:1]]
