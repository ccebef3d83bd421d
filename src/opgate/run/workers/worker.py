"""The controller's end of the fork servers."""

import contextlib
import importlib.util
import logging
import os
import re
import shlex
import signal
import socket
import subprocess
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from opgate.model import UsageError
from opgate.model.protocol import Assignment, WorkerSettings
from opgate.model.secrets import secrets_in
from opgate.run.workers.process import START_SECONDS, JobProcess, UnfitError, new_log

BOOT = Path(__file__).resolve().parents[2] / "worker" / "boot.py"
DEFAULT_ENV = {
    "OMP_NUM_THREADS": "1",  # jobs run side by side, and a thread pool does not survive a fork
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
}
STOP_SECONDS = 2

E = TypeVar("E")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Launch:
    """How a worker is started. Jobs whose launches are equal share a worker."""

    python: Path
    settings: WorkerSettings
    env: Mapping[str, str | None]
    cwd: Path | None = None


class Worker:
    """A fork server in the framework's interpreter."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        merged = {**DEFAULT_ENV, **os.environ, **launch.env}
        self._env = {name: value for name, value in merged.items() if value is not None}
        if (launch.python.parent.parent / "pyvenv.cfg").exists():
            # The environment's own programs, such as the `ninja` that compiles an extension, come last.
            self._env["PATH"] = os.pathsep.join([*os.get_exec_path(self._env), str(launch.python.parent)])
        self._log = new_log()
        self._control, server_end = socket.socketpair()
        lent = msgspec.json.encode(lent_packages(launch.settings))
        settings = msgspec.json.encode(launch.settings)
        with server_end:
            try:
                self._server = subprocess.Popen(
                    [launch.python, BOOT, str(server_end.fileno()), lent, settings],
                    env=self._env,
                    cwd=launch.cwd,
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=[server_end.fileno()],
                    start_new_session=True,
                )
            except OSError as error:
                self._control.close()
                self._log.close()
                fix = "name an interpreter with --python or the backend's `python` key"
                raise UsageError(f"cannot start {launch.python}: {error.strerror}; {fix}") from None
        log.debug("started a %s worker in %s, as process %d", launch.settings.backend, launch.python, self._server.pid)

    @property
    def alive(self) -> bool:
        """Return whether the fork server is still running."""
        return self._server.poll() is None

    @contextlib.contextmanager
    def fork(self, assignment: Assignment, locks: Sequence[int] = ()) -> Iterator[JobProcess]:
        """Start a process for an assignment. The server keeps the descriptors in `locks` open until it has ended."""
        channel, process_end = socket.socketpair()
        with channel, new_log() as output:
            with process_end, contextlib.suppress(OSError):  # a dead server shows as a request without an answer
                socket.send_fds(self._control, [b"."], [process_end.fileno(), output.fileno(), *locks])
            process = JobProcess(channel, output, self._log, assignment, self._launch.settings.device_errors)
            try:
                yield process
            finally:
                process.kill()
            if process.is_lost:  # the server is dying, and the next job must not use it
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._server.wait(STOP_SECONDS)

    def ask(self, assignment: Assignment, answer: type[E]) -> E:
        """Return the event of the type `answer` that an assignment gives."""
        with self.fork(assignment) as process:
            answers = [event for event in process.events(START_SECONDS) if isinstance(event, answer)]
            if answers and not process.unreadable:
                return answers[0]
            settings = self._launch.settings
            message = (
                f"the {settings.backend} worker in {self._launch.python} {process.ending()}: {process.last_line()}"
            )
            if process.last_line().endswith("No module named 'numpy'"):
                message += f"; opgate needs it, so run `{shlex.quote(str(self._launch.python))} -m pip install numpy`"
            message = secrets_in(self._env).redact(message)
            if process.pid is None:
                needed = " and ".join([settings.framework, *settings.checked])
                raise UsageError(f"{message}; check that this Python can import {needed}")
            raise UnfitError(message)

    def close(self) -> None:
        """End the fork server, which ends all that it started."""
        self._control.close()
        try:
            self._server.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:  # it waits for a process that cannot be killed
            os.killpg(self._server.pid, signal.SIGKILL)
            self._server.wait()
        self._log.close()


class WorkerPool:
    """Workers outlive sessions, so a backend's framework is imported once however many dtypes it has."""

    def __init__(self) -> None:
        self._workers: dict[str, Worker] = {}
        self._lock = threading.Lock()
        self._closed = False

    def get(self, launch: Launch, copy: int = 0) -> Worker:
        """Return a launch's worker, or a numbered copy. It is started on first use, and again if it has died."""
        key = repr((launch, copy))
        with self._lock:
            if self._closed:
                raise InterruptedError
            if key in self._workers and not self._workers[key].alive:
                self._workers.pop(key).close()
            if key not in self._workers:
                self._workers[key] = Worker(launch)
            return self._workers[key]

    def close(self) -> None:
        """End every worker, and start no more."""
        with self._lock:
            self._closed = True
            while self._workers:
                _, worker = self._workers.popitem()
                worker.close()


def lent_packages(settings: WorkerSettings) -> dict[str, str]:
    """Return the packages that a worker may import from the controller's environment, each with its folder."""
    return package_folders(filter(None, ("opgate", settings.runner, settings.prepare)))


def package_folders(paths: Iterable[str]) -> dict[str, str]:
    """Return the top-level package of each `module:name`, with the folder that holds the package."""
    lent = {}
    for path in paths:
        package = re.split(r"[.:]", path)[0]
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            continue  # a runner that is not here may be installed in the framework's interpreter
        folder = Path(spec.origin).parent
        if spec.submodule_search_locations:
            folder = folder.parent
        lent[package] = str(folder)
    return lent
