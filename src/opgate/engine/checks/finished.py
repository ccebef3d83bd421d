"""A function's results are there when it returns, and no thread is still at work on them."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import arrays_given, assertions, wrong_again
from opgate.engine.mode import Observable
from opgate.engine.script import literal
from opgate.engine.source import definitions

DELAY = 0.05


def call_with_slow_threads(steps: Any, arrays: list[Any]) -> list[Any]:
    """Make the call while each new thread and each task of a pool begins late. Return the outputs at once."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit
    delayed = []

    def late(work: Any) -> Any:
        def work_late(*args: Any, **kwargs: Any) -> Any:
            time.sleep(DELAY)
            return work(*args, **kwargs)

        delayed.append(work)
        return work_late

    def submit_late(pool: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, late(work), *args, **kwargs)

    def start_late(thread: Any) -> None:
        thread.run = late(thread.run)
        start(thread)

    tensors = [steps.upload(array) for array in arrays]
    threading.Thread.start = start_late  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_late  # type: ignore[method-assign]
    try:
        outputs = steps.apply(tensors)
        return [np.array(steps.download(output)) for output in outputs]
    finally:
        threading.Thread.start, ThreadPoolExecutor.submit = start, submit  # type: ignore[method-assign]
        time.sleep(3 * DELAY if delayed else 0)  # the work must end before its tensors are freed


class Finished(Check):
    """A thread that nobody waits for usually wins its race with the reader, so this check holds it back."""

    needs = (Observable.RERUNS,)
    calls_again = True

    def applies(self, run: Run) -> bool:
        return run.case.call.is_function and not run.case.evidence.edge

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        got = call_with_slow_threads(run.case.mode.prepare(run.case.call).steps(), arrays_given(run))
        mismatch = wrong_again(run, run.reference, got, run.observation.outputs)
        if mismatch:
            yield mismatch.when("in a later call", "in a later call, whose threads began late", variant=True)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        yield run.case.mode.prepare(run.case.call).steps_script()
        yield definitions(call_with_slow_threads)
        yield f"got = call_with_slow_threads(steps, {literal(arrays_given(run))})"
        yield from assertions(run, run.reference, mismatches)
