"""Tells the controller of each test, and ends a process whose device can no longer be trusted."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from os import _exit  # by name, since a fixture may mock the module's
from typing import NoReturn

from opgate.model import Evidence, Failure, FailureKind, Outcome, Result, protocol
from opgate.model.device_errors import device_failure, find_device_error, output_in_pieces
from opgate.model.evidence import NO_EVIDENCE
from opgate.worker.process.channel import Channel
from opgate.worker.process.log import Log


class Reporter:
    """The way out of one job's process."""

    def __init__(self, channel: Channel, log: Log, device_errors: Sequence[str]) -> None:
        self.channel = channel
        self.log = log
        self._device_errors = device_errors

    def start(self, test: str, evidence: Evidence = NO_EVIDENCE, is_preparing: bool = False) -> None:
        """Charge any crash or hang from now on to a test, or with `is_preparing` to its reference."""
        self.log.clear()
        self.channel.send(protocol.TestStarted(test, evidence, is_preparing))

    def send(self, result: Result) -> None:
        """Send the result of something that has not touched the device."""
        self.channel.send(protocol.TestFinished(result))

    def check_output(self, test: str, late_fault: str = "") -> None:
        """Fail a test that has no result of its own, and end the process, if the device has reported an error."""
        if late_fault or (self._device_errors and self._device_error(output_in_pieces(self.log.descriptor))):
            self.finish(Result(test, Outcome.PASSED), late_fault=late_fault)

    def finish(
        self, result: Result, texts: Iterable[str] = (), expected: Iterable[str] = (), late_fault: str = ""
    ) -> None:
        """Send the result of a test that ran.

        A device error in the result, the output or `texts` fails the test and ends the process. One that the test
        `expected` only ends the process. A `late_fault`, which waiting for the device raised, is one whatever it says.
        """
        if not self._device_errors and not late_fault:
            self.send(result)
            return
        output = output_in_pieces(self.log.descriptor)
        line = self._device_error(chain([result.message], texts, output, [result.detail, late_fault]))
        line = line or find_device_error([r"\S"], [late_fault])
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
                evidence=Evidence(
                    entered=result.evidence.entered, sample=result.evidence.sample, edge=result.evidence.edge
                ),
            )
        # A waiver for a wrong value or another error must not excuse the fault of the device that now lies behind it.
        failure = device_failure(line)
        if result.failure and result.failure.kind is FailureKind.ERROR and self._device_error([result.message]):
            failure = result.failure
        elif result.failure:
            failure = Failure.combined([result.failure, failure])
        # A device reports an error in whichever call comes next, so that call is not to blame.
        self._end(replace(result, failure=failure, evidence=replace(result.evidence, culprits=(), suspects=())))

    def _end(self, result: Result) -> NoReturn:
        self.channel.send(protocol.TestFinished(result, device_error=True))
        _exit(0)

    def _device_error(self, texts: Iterable[str]) -> str | None:
        return find_device_error(self._device_errors, texts)
