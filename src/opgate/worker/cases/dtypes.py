"""Makes the trial calls that find an op's dtypes, and ends the process once its device cannot be trusted."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from opgate.catalog import Op
from opgate.catalog.load import built_in, own_entries
from opgate.model import DType, Outcome, Result, protocol
from opgate.worker.process.reporter import Reporter
from opgate.worker.runner import Runner


class NotTriedError(Exception):
    """Takes the place of what a call would give, if that call has ended a process."""


def probe_dtypes(runner: Runner, request: protocol.ProbeDtypes, reporter: Reporter) -> None:
    """Send the dtypes of each op of a request."""
    entries = _by_kernel(runner, [*own_entries(request.modules), *built_in()])
    # Without a way to the device and back, each error could be the device's, and none shows that it is fatal.
    has_device = _error_of(runner.touch_device) is None
    health_checks = [check for check in (runner.wait, runner.touch_device) if has_device and not _error_of(check)]

    def make_call(op: str, dtype: DType, call: Callable[[], object]) -> Exception | None:
        test = f"{op}/{dtype}"
        if test in request.fatal:
            return NotTriedError()
        reporter.start(test)
        error = _error_of(call)
        late_fault = next(filter(None, map(_error_of, health_checks)), None)
        result = Result(test, Outcome.PASSED, message=str(error or ""))
        reporter.finish(result, late_fault=repr(late_fault) if late_fault else "")
        return error

    troubled = {test.partition("/")[0] for test in request.fatal}
    for op in request.ops:
        reporter.start(op)
        dtypes = tuple(DType) if op in request.fatal else runner.probe(op, entries[op], partial(make_call, op))
        reporter.channel.send(protocol.ProbedDtypes(op, tuple(dtypes), has_device and op not in troubled))


def _by_kernel(runner: Runner, entries: Iterable[Op]) -> defaultdict[str | None, list[Op]]:
    """Return the entries that have each kernel, forward or as their gradient."""
    by_kernel = defaultdict(list)
    for entry in entries:
        if not entry.pattern and not entry.function:
            for kernel in {runner.kernel(entry, False), runner.kernel(entry, True)}:
                by_kernel[kernel].append(entry)
    return by_kernel


def _error_of(call: Callable[[], object]) -> Exception | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            call()
    except Exception as error:
        return error
    return None
