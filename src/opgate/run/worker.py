"""The controller's end of a fork server."""

import contextlib
import fcntl
import importlib.util
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

import msgspec

from opgate.model import UsageError
from opgate.plugin import RunnerRef
from opgate.results.files import home
from opgate.run import events
from opgate.run.secrets import redact, secrets_in

BOOT = Path(__file__).resolve().parents[1] / "worker" / "boot.py"
START_SECONDS = 600
"""For importing the framework and compiling the witness."""
LOG_TAIL = 256 << 10
LOG_LIMIT = 64 << 20
DEFAULT_ENV = {
    "OMP_NUM_THREADS": "1",  # jobs run side by side, and a thread pool does not survive a fork
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
}

E = TypeVar("E")


@dataclass(frozen=True)
class Launch:
    """All that is fixed when a worker starts."""

    python: Path
    framework: str
    backend: str
    runner: RunnerRef
    env: Mapping[str, str | None]
    witness: bool
    suite: Mapping[str, Any] | None = None
    """What a pytest suite imports before the fork."""
    cwd: Path | None = None


class UnfitError(Exception):
    def __init__(self, reason: str, may_lack: bool = False) -> None:
        super().__init__(reason)
        self.may_lack = may_lack


def _log_file() -> IO[bytes]:
    log = TemporaryFile()  # noqa: SIM115
    fcntl.fcntl(log, fcntl.F_SETFL, os.O_APPEND)  # so that it can be cut short under its writer
    return log


def _tail(log: IO[bytes]) -> str:
    size = os.fstat(log.fileno()).st_size
    return os.pread(log.fileno(), LOG_TAIL, max(size - LOG_TAIL, 0)).decode(errors="replace").strip()


def _lent(runner: RunnerRef) -> dict[str, str]:
    """The folders that hold the packages which the worker may import."""
    lent = {}
    for package in (re.split(r"[.:]", path)[0] for path in ("opgate", runner.path, runner.prepare) if path):
        # A runner that is not here may be installed in the framework's interpreter.
        if (spec := importlib.util.find_spec(package)) and spec.origin:
            lent[package] = str(Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])
    return lent


class Worker:
    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        merged = {**DEFAULT_ENV, **os.environ, **launch.env}
        self.env = {name: value for name, value in merged.items() if value is not None}
        self._control, theirs = socket.socketpair()
        self._log = _log_file()
        settings = {
            "control": theirs.fileno(),
            "own_folder": str(BOOT.parent),
            "lent": _lent(launch.runner),
            "cache": str(home() / "witness"),
            **{key: getattr(launch, key) for key in ("framework", "backend", "runner", "witness", "suite")},
        }
        with theirs:
            try:
                self._server = subprocess.Popen(
                    [launch.python, BOOT, msgspec.json.encode(settings)],
                    env=self.env,
                    cwd=launch.cwd,
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            except OSError as error:
                self._control.close()
                self._log.close()
                fix = "name an interpreter with --python or the backend's `python` key"
                raise UsageError(f"cannot start {launch.python}: {error.strerror}; {fix}") from None

    @property
    def alive(self) -> bool:
        return self._server.poll() is None

    @contextlib.contextmanager
    def fork(self, request: Mapping[str, Any], hold: Sequence[int] = ()) -> Iterator["Fork"]:
        """Start a process for `request`. The server keeps the descriptors in `hold` open until it has ended."""
        ours, theirs = socket.socketpair()
        with ours, _log_file() as log:
            with theirs, contextlib.suppress(OSError):  # a dead server shows as a request without an answer
                socket.send_fds(self._control, [b"."], [theirs.fileno(), log.fileno(), *hold])
            fork = Fork(ours, log, self._log, msgspec.json.encode(request) + b"\n")
            try:
                yield fork
            finally:
                fork.signal(signal.SIGKILL)
            if fork.code is None and fork.timed_out is None:  # the server is dying; the next job must not use it
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._server.wait(2)

    def ask(self, request: Mapping[str, Any], kind: type[E]) -> E:
        with self.fork(request) as fork:
            answers = [event for event in fork.watch(START_SECONDS) if isinstance(event, kind)]
            if not answers:
                cause = redact(fork.last_words(), secrets_in(self.env))
                message = f"the {self.launch.backend} worker in {self.launch.python} {fork.ending()}: {cause}"
                if fork.pid is None:
                    raise UsageError(f"{message}; check that this Python can import {self.launch.framework}")
                raise UnfitError(message)
        return answers[0]

    def close(self) -> None:
        self._control.close()
        try:
            self._server.wait(2)
        except subprocess.TimeoutExpired:  # still importing
            os.killpg(self._server.pid, signal.SIGKILL)
            self._server.wait()
        self._log.close()


class Fork:
    """One forked process."""

    def __init__(self, channel: socket.socket, log: IO[bytes], server_log: IO[bytes], request: bytes) -> None:
        self._channel, self._log, self._server_log, self._request = channel, log, server_log, request
        self.pid: int | None = None
        self.code: int | None = None
        self.timed_out: float | None = None

    def watch(self, seconds: float) -> Iterator[events.Event]:
        """Its events until it ends. A test may take `seconds`; past that the process is killed."""
        limit, since, pending = float(START_SECONDS), time.monotonic(), b""
        self._channel.settimeout(0.25)
        while self.code is None:
            try:
                if not (data := self._channel.recv(1 << 20)):
                    return
            except TimeoutError:
                data = b""
            except OSError:
                return
            *lines, pending = (pending + data).split(b"\n")
            for event in self._decode(lines):
                since = time.monotonic()
                if isinstance(event, events.Started):
                    limit = seconds
                elif isinstance(event, events.Probing):  # up to three runs, and a wrong value may never converge
                    limit = min(3 * seconds, 20 * event.seconds + 20)
                yield event
            if os.fstat(self._log.fileno()).st_size > LOG_LIMIT:
                self._log.truncate(0)
            if self.code is None and time.monotonic() - since > limit:
                if self.timed_out is not None:
                    return
                self.timed_out, limit, since = limit, 10, time.monotonic()
                self.signal(signal.SIGUSR1, group=False)  # it prints its stack
                time.sleep(0.2)
                self.signal(signal.SIGKILL)

    def _decode(self, lines: list[bytes]) -> Iterator[events.Event]:
        for line in filter(None, lines):
            try:
                event = events.DECODER.decode(line)
            except ValueError:
                continue  # cut short by a kill
            if isinstance(event, events.Process):
                self.pid = event.pid
                self._channel.settimeout(START_SECONDS)
                with contextlib.suppress(OSError):
                    self._channel.sendall(self._request)
                self._channel.settimeout(0.25)
            elif isinstance(event, events.Exited):
                self.code = event.code
            elif isinstance(event, events.Refused):
                raise UsageError(event.message)
            elif isinstance(event, events.Unfit):
                raise UnfitError(event.reason, event.may_lack)
            yield event

    def signal(self, number: int, group: bool = True) -> None:
        if self.pid is not None and self.code is None:
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if group else os.kill)(self.pid, number)

    def output(self) -> str:
        return _tail(self._server_log if self.pid is None else self._log)

    def last_words(self) -> str:
        return (self.output().splitlines() or ["no output"])[-1]

    @property
    def stuck(self) -> bool:
        """It outlived SIGKILL, as a process does that hangs in a driver."""
        return self.timed_out is not None and self.code is None

    def ending(self) -> str:
        if self.timed_out is not None:
            return f"timed out after {self.timed_out:g} s"
        if self.code is None:
            return "ended unexpectedly"
        if self.code >= 0:
            return f"exited with status {self.code}"
        hint = ", as when memory runs out" if self.code == -signal.SIGKILL else ""
        return f"was killed by signal {-self.code} ({signal.strsignal(-self.code)}){hint}"
