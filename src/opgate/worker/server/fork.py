"""The fork server: imports the framework once, and forks a process for each request.

A request arrives as one byte on the control socket, with descriptors attached: the request's own socket, its
log file, and any that must stay open while it runs. When the controller goes away, so does everything here.
"""

import contextlib
import faulthandler
import gc
import os
import pickle
import select
import signal
import socket
import sys
import time
import traceback
import weakref
from collections.abc import Collection
from enum import Enum, auto
from pathlib import Path
from typing import NoReturn

from opgate.model.protocol import Assignment, Exited, ProcessStarted, RunCommand, RunPytest, Waiting, WorkerSettings
from opgate.model.secrets import own_secrets
from opgate.worker.process import orphans
from opgate.worker.process.accesses import AccessWatcher
from opgate.worker.process.channel import Channel
from opgate.worker.process.log import Log
from opgate.worker.process.reporter import Reporter
from opgate.worker.server import bare_torch
from opgate.worker.server.framework import Framework
from opgate.worker.server.tasks import perform

MAX_DESCRIPTORS = 250


class Loaded(Enum):
    """What the server has loaded for the processes that it forks."""

    ALL = auto()
    BARE_TORCH = auto()
    NOTHING = auto()


def serve(control_descriptor: int, settings: WorkerSettings) -> NoReturn:
    """Fork a process for each request, until the controller closes the control socket."""
    control = socket.socket(fileno=control_descriptor)
    control.set_inheritable(False)
    restarts = orphans.supervise(control_descriptor)
    own_secrets()  # now, before a test changes the environment
    watcher = AccessWatcher(settings.cache)
    framework = Framework(settings)
    gc.disable()  # an import makes many objects and little garbage
    loaded = _load(framework, settings, restarts)
    gc.freeze()  # or the collector would touch, and so copy, every page in every child
    gc.enable()
    orphans.adopt_orphans()
    child_ended, signal_writer = socket.socketpair()
    signal_writer.setblocking(False)
    signal.set_wakeup_fd(signal_writer.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    running: dict[int, list[int]] = {}
    while True:
        ready, _, _ = select.select([control, child_ended], [], [])
        if child_ended in ready:
            child_ended.recv(4096)
            _reap(running, spared=running)
        if control not in ready:
            continue
        message, descriptors, _, _ = socket.recv_fds(control, 1, MAX_DESCRIPTORS)
        if not message:
            _shut_down(running)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        pid = os.fork()
        if pid == 0:
            _leave_server([control, child_ended, signal_writer], running)
            reporter = Reporter(Channel(descriptors[0]), Log(descriptors[1]), settings.device_errors)
            _child(framework, loaded, watcher, reporter)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)  # the child does this too; whichever comes first, a kill finds the group
        running[pid] = descriptors


def _load(framework: Framework, settings: WorkerSettings, restarts: int) -> Loaded:
    """Load as much as can be forked. A server that has loaded more starts again, and the next one loads less."""
    choices = [Loaded.ALL] if settings.fork else []
    if bare_torch.has_device_apart(settings):
        choices.append(Loaded.BARE_TORCH)
    if restarts >= len(choices):
        return Loaded.NOTHING
    loaded = choices[restarts]
    can_fork = loaded is Loaded.ALL
    with contextlib.suppress(Exception):  # each request meets the error again, and reports it
        if loaded is Loaded.ALL:
            framework.preload()
            # A user's file may have started a thread pool, for which a forked process would wait for ever.
            has_threads = bool(settings.checked) and len(list(Path("/proc/self/task").iterdir())) > 1
            can_fork = not (has_threads or framework.runner.has_started_device())
        else:
            can_fork = bare_torch.import_without_device(settings)
    if not can_fork:
        orphans.start_again()
    return loaded


def _leave_server(sockets: list[socket.socket], running: dict[int, list[int]]) -> None:
    """In a new child, give up the server's signal handling and the descriptors of other requests."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for unused in sockets:
        unused.close()
    for descriptors in running.values():
        for descriptor in descriptors:
            os.close(descriptor)


def _shut_down(running: dict[int, list[int]]) -> NoReturn:
    for pid in running:
        _kill_group(pid)
    while _reap(running, spared=()):
        time.sleep(0.01)
    os._exit(0)


def _reap(running: dict[int, list[int]], spared: Collection[int]) -> bool:
    """Collect the children that have ended, kill what they left behind, and return whether any child is left."""
    statuses = {}
    any_left = True
    try:
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                break
            statuses[pid] = status
    except ChildProcessError:
        any_left = False
    if any_left:
        orphans.kill_children(spared)
    for pid in statuses.keys() & running.keys():
        _kill_group(pid)
        channel, *others = running.pop(pid)
        for descriptor in others:
            os.close(descriptor)
        with contextlib.suppress(OSError):
            Channel(channel).send(Exited(os.waitstatus_to_exitcode(statuses[pid])))
        os.close(channel)
    return any_left


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def _child(framework: Framework, loaded: Loaded, watcher: AccessWatcher, reporter: Reporter) -> NoReturn:
    code = 1
    exit_in_full = False
    try:
        os.setpgid(0, 0)
        orphans.adopt_orphans()
        orphans.be_expendable()
        reporter.log.attach()
        faulthandler.register(signal.SIGUSR1, reporter.log.descriptor)
        _leave_cleaning_to_server()
        reporter.channel.send(ProcessStarted(os.getpid()))
        assignment = _next_assignment(watcher, reporter)
        if loaded is Loaded.BARE_TORCH and not isinstance(assignment.request, RunCommand):
            bare_torch.load_devices()
        is_done = perform(framework, assignment, reporter)
        while is_done and assignment.may_stay and loaded is not Loaded.ALL:
            reporter.channel.send(Waiting())
            assignment = _next_assignment(watcher, reporter)
            is_done = perform(framework, assignment, reporter, is_first=False)
        code = 0
        exit_in_full = isinstance(assignment.request, RunPytest) and assignment.request.proof is None
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        if not exit_in_full:
            os._exit(code)
    # As under plain pytest, threads are joined, and exit handlers and destructors run. Any of them may fail the file.
    sys.exit(code)


def _next_assignment(watcher: AccessWatcher, reporter: Reporter) -> Assignment:
    with open(reporter.channel.descriptor, "rb", closefd=False) as requests:
        assignment: Assignment = pickle.load(requests)
    if assignment.access_log:
        watcher.log_to(assignment.access_log)
    return assignment


def _leave_cleaning_to_server() -> None:
    """Keep this process's exit from removing a temporary folder that a preloaded module made for all jobs."""
    for finalizer in weakref.finalize._registry:  # type: ignore[attr-defined]
        finalizer.atexit = False
