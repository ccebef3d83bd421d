"""The controller's end of one forked process: its events, its time limit and its output."""

import contextlib
import fcntl
import os
import pickle
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from tempfile import TemporaryFile
from typing import IO, get_args

import msgspec

from opgate.model import Failure, FailureKind, UsageError, protocol
from opgate.model.access import AccessLog
from opgate.model.device_errors import find_device_error, output_in_pieces
from opgate.model.failure import TIMED_OUT

START_SECONDS = 600
"""For importing the framework and compiling the witness."""
KILL_SECONDS = 10
"""For a killed process to end."""
POLL_SECONDS = 0.25
LOG_TAIL = 256 << 10
LOG_LIMIT = 64 << 20

_LINE = msgspec.json.Decoder(tuple[str, msgspec.Raw])
_EVENTS = {event.__name__: event for event in get_args(protocol.Event)}


class UnfitError(Exception):
    """The build cannot serve the backend. If the build `may_lack` the backend, that makes the backend absent."""

    def __init__(self, reason: str, may_lack: bool = False) -> None:
        super().__init__(reason)
        self.may_lack = may_lack


def new_log() -> IO[bytes]:
    """Return a nameless file for a process's output."""
    log = TemporaryFile()  # noqa: SIM115
    fcntl.fcntl(log, fcntl.F_SETFL, os.O_APPEND)  # so that the file can be cut short under its writer
    return log


def decode_event(line: bytes) -> protocol.Event:
    """Return the event in a line, or raise ValueError."""
    name, fields = _LINE.decode(line)
    if name not in _EVENTS:
        raise ValueError(f"there is no event {name!r}")
    event: protocol.Event = msgspec.json.decode(fields, type=_EVENTS[name])
    return event


class JobProcess:
    """A process that a worker has forked for an assignment."""

    def __init__(
        self,
        channel: socket.socket,
        log: IO[bytes],
        server_log: IO[bytes],
        assignment: protocol.Assignment,
        device_errors: Sequence[str],
    ) -> None:
        self.pid: int | None = None
        self.code: int | None = None
        self.timed_out: float | None = None
        """The limit that the process exceeded."""
        self.unreadable = ""
        """What was wrong with an event that could not be read. Nothing that the process says after that counts."""
        self.is_lost = False
        """The channel closed before the server said how the process ended."""
        self.is_waiting = False
        """The process has carried out its assignment, and can take another."""
        self._channel = channel
        self._log = log
        self._server_log = server_log
        self._assignment = assignment
        self._device_errors = device_errors
        self._kept = 0
        """The bytes at the start of the log that are never cut, because they hold a device error."""
        self._pending = b""

    def events(self, test_seconds: float) -> Iterator[protocol.Event]:
        """Yield the process's events until it ends or waits. It is killed if a test takes over `test_seconds`."""
        limit: float = START_SECONDS
        last_heard = time.monotonic()
        self._channel.settimeout(POLL_SECONDS)
        while self.code is None and not self.is_waiting:
            lines = self._receive()
            if lines is None:
                self.is_lost = True
                return
            for event in self._handle(lines):
                last_heard = time.monotonic()
                if isinstance(event, protocol.TestStarted):
                    limit = test_seconds
                elif isinstance(event, protocol.ProbeStarted):  # up to three runs, and a wrong value may never converge
                    limit = min(3 * test_seconds, 20 * event.seconds + 20)
                yield event
            if os.fstat(self._log.fileno()).st_size > self._kept + LOG_LIMIT:
                self._cut_log()
            if self.code is None and time.monotonic() - last_heard > limit:
                if self.timed_out is not None:
                    return
                self.timed_out = limit
                self._kill_with_stack()
                limit = KILL_SECONDS
                last_heard = time.monotonic()

    def assign(self, request: protocol.Request, access_log: AccessLog | None = None) -> None:
        """Give a waiting process its next request."""
        self.is_waiting = False
        self._assignment = replace(self._assignment, request=request, access_log=access_log)
        self.send(self._assignment)

    def end(self) -> None:
        """Kill the process, and wait a while for it to end."""
        self.kill()
        deadline = time.monotonic() + KILL_SECONDS
        while self.code is None and time.monotonic() < deadline and (lines := self._receive()) is not None:
            list(self._handle(lines))

    def kill(self) -> None:
        """Kill the process and its process group, unless the process has ended."""
        self._signal(signal.SIGKILL)

    @property
    def stuck(self) -> bool:
        """Return whether the process outlived SIGKILL, as one does that hangs in a driver."""
        return self.timed_out is not None and self.code is None

    def output(self) -> str:
        """Return the end of what the process printed, or of what its worker did if the process never started."""
        log = self._server_log if self.pid is None else self._log
        size = os.fstat(log.fileno()).st_size
        text = os.pread(log.fileno(), LOG_TAIL, max(size - LOG_TAIL, 0)).decode(errors="replace")
        if size > LOG_TAIL:
            text = text.partition("\n")[2] or text  # the cut may have left too little of a secret to be recognised
        return text.strip()

    def device_error(self) -> str | None:
        """Return the first device error in all of the log."""
        return find_device_error(self._device_errors, output_in_pieces(self._log.fileno()))

    def last_line(self) -> str:
        """Return the last line of the output."""
        lines = self.output().splitlines()
        return lines[-1] if lines else "no output"

    def ending(self) -> str:
        """Return how the process ended, as the end of a sentence."""
        if self.timed_out is not None:
            return f"timed out after {self.timed_out:g} s"
        if self.unreadable:
            return f"sent an event that cannot be read ({self.unreadable})"
        if self.code is None:
            return "ended unexpectedly"
        if self.code >= 0:
            return f"exited with status {self.code}"
        text = f"was killed by signal {-self.code} ({signal.strsignal(-self.code)})"
        if self.code == -signal.SIGKILL:
            text += ", as when memory runs out"
        return text

    def failure(self) -> Failure:
        """Return the failure of the test that was running when the process ended."""
        if self.timed_out is not None:
            return TIMED_OUT
        if self.unreadable:
            return Failure(FailureKind.CRASH, "sent an event that cannot be read")
        return Failure.of_exit(self.code)

    def _signal(self, number: signal.Signals) -> None:
        if self.pid is not None and self.code is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, number)

    def _cut_log(self) -> None:
        """Keep the log from filling the disk, and lose no device error."""
        descriptor = self._log.fileno()
        if self._kept or not self._device_errors:
            os.ftruncate(descriptor, self._kept)
            return
        self._signal(signal.SIGSTOP)  # or what the process prints during the search would be cut unread
        try:
            has_error = self.device_error() is not None
            size = os.fstat(descriptor).st_size
            if has_error:
                self._kept = size
                return
            _, newline, unfinished_line = os.pread(descriptor, LOG_TAIL, max(size - LOG_TAIL, 0)).rpartition(b"\n")
            os.ftruncate(descriptor, 0)
            if newline:
                os.write(descriptor, unfinished_line)
        finally:
            self._signal(signal.SIGCONT)

    def _receive(self) -> list[bytes] | None:
        """Return the whole lines that have arrived, or None once the channel is closed."""
        try:
            data = self._channel.recv(1 << 20)
        except TimeoutError:
            return []
        except OSError:
            return None
        if not data:
            return None
        *lines, self._pending = (self._pending + data).split(b"\n")
        return [line for line in lines if line]

    def _handle(self, lines: list[bytes]) -> Iterator[protocol.Event]:
        for line in lines:
            try:
                event = decode_event(line)
            except ValueError as error:
                self.unreadable = self.unreadable or str(error)
                self.kill()
                continue
            if isinstance(event, protocol.Exited):
                self.code = event.code
            elif isinstance(event, protocol.ProcessStarted):
                self.pid = event.pid
                self.send(self._assignment)
            elif isinstance(event, protocol.Waiting):
                self.is_waiting = not self.unreadable
            elif isinstance(event, protocol.Refused):
                raise UsageError(event.message)
            elif isinstance(event, protocol.Unfit):
                raise UnfitError(event.reason, event.may_lack)
            if not self.unreadable:
                yield event

    def send(self, message: protocol.Assignment | protocol.Turn) -> None:
        """Send the process a message. If the process has ended, its events say so."""
        self._channel.settimeout(START_SECONDS)
        with contextlib.suppress(OSError):
            self._channel.sendall(pickle.dumps(message, protocol.PICKLE_PROTOCOL))
        self._channel.settimeout(POLL_SECONDS)

    def _kill_with_stack(self) -> None:
        if self.pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGUSR1)  # the process prints its stack
            time.sleep(0.2)
        self.kill()
