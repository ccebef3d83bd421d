"""Tells the controller of each test, and ends a process whose device can no longer be trusted."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NoReturn

from opgate.model import Evidence, Failure, FailureKind, Outcome, Result, protocol
from opgate.model.failure import without_values
from opgate.model.secrets import redact
from opgate.worker.channel import Channel
from opgate.worker.log import Log

MAX_LINE = 300


class Reporter:
    """The way out of one job's process."""

    def __init__(self, channel: Channel, log: Log, device_errors: Sequence[str]) -> None:
        self.channel = channel
        self.log = log
        self._device_errors = [re.compile(pattern) for pattern in device_errors]

    def start(self, test: str) -> None:
        """Charge any crash or hang from now on to a test."""
        self.log.clear()
        self.channel.send(protocol.TestStarted(test))

    def send(self, result: Result) -> None:
        """Send the result of something that has not touched the device."""
        self.channel.send(protocol.TestFinished(result))

    def finish(self, result: Result, texts: Iterable[str] = (), expected: Iterable[str] = ()) -> None:
        """Send the result of a test that ran.

        A device error in the result, the output or `texts` fails the test and ends the process. One that the test
        `expected` only ends the process.
        """
        if not self._device_errors:
            self.send(result)
            return
        line = self._device_error([result.message, *texts, self.log.read(), result.detail])
        is_expected = self._device_error(expected) is not None
        if is_expected and (line is None or not result.failed):
            self._end(result)
        if line is None:
            self.send(result)
            return
        if not result.failed:
            result = replace(
                result,
                outcome=Outcome.ERROR,
                message=f"the device reported an error while it ran: {line}",
                detail=self.log.tail(),
                evidence=Evidence(entered=result.evidence.entered),
            )
        # A waiver for a wrong value or another error must not excuse the fault of the device that now lies behind it.
        failure = Failure(FailureKind.ERROR, f"device error: {without_values(line)}")
        if result.failure and result.failure.kind is FailureKind.ERROR and self._device_error([result.message]):
            failure = result.failure
        elif result.failure:
            failure = Failure.combined([result.failure, failure])
        self._end(replace(result, failure=failure))

    def _end(self, result: Result) -> NoReturn:
        self.channel.send(protocol.TestFinished(result, device_error=True))
        os._exit(0)

    def _device_error(self, texts: Iterable[str]) -> str | None:
        """Return the first of the vendor's errors, up to the end of its line."""
        for text in texts:
            for pattern in self._device_errors:
                found = pattern.search(text)
                if found:
                    line = text[found.start() : found.start() + 10 * MAX_LINE].partition("\n")[0]
                    return redact(line)[:MAX_LINE]
        return None
