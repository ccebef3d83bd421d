"""Two processes, one of each build, that time kernels in turns. Only one of them runs at any moment."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from opgate.model import Outcome, Result, protocol
from opgate.run.workers.process import JobProcess, UnfitError
from opgate.run.workers.worker import Worker


class Timer:
    """One process that has been asked to `TimeKernels`."""

    def __init__(self, process: JobProcess, timeout: float) -> None:
        self._process = process
        self._timeout = timeout
        self.is_alive = True

    def wait_until_ready(self) -> None:
        """Return once the process has loaded all that it needs."""
        if not any(isinstance(event, protocol.Collected) for event in self._process.events(self._timeout)):
            raise UnfitError(
                f"a process {self._process.ending()} before it timed anything: {self._process.last_line()}"
            )

    def time(self, test: str) -> protocol.Timed:
        """Have one test timed. A crash is the test's."""
        self._process.send(protocol.Turn(test))
        for event in self._process.events(self._timeout):
            if isinstance(event, protocol.Timed):
                return event
        self.is_alive = False
        message = f"the test's process {self._process.ending()}"
        failure = self._process.failure()
        return protocol.Timed(0, Result(test, Outcome.ERROR, 0, message, self._process.output(), failure=failure))


@dataclass(frozen=True)
class Sides:
    """The workers of the build under test and of the other one, on one lease."""

    own: Callable[..., Worker]
    """Given `copy`, it returns that copy of the build's worker."""
    other: Callable[..., Worker]
    assignment: protocol.Assignment
    locks: Sequence[int]
    timeout: float
    compare_settings: bool
    """The sides differ in the framework's settings, so they may load the same build."""

    @contextmanager
    def fresh_pair(self, copy: int) -> Iterator[tuple[Timer, Timer]]:
        """Provide a new process of each build, forked from that copy of its worker."""
        with (
            self.own(copy=copy).fork(self.assignment, self.locks) as own,
            self.other(copy=copy).fork(self.assignment, self.locks) as other,
        ):
            pair = (Timer(own, self.timeout), Timer(other, self.timeout))
            for timer in pair:
                timer.wait_until_ready()
            yield pair
