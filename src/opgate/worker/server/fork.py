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
from dataclasses import replace
from typing import NoReturn

from opgate.model.protocol import Exited, ProcessStarted, RunPytest, WorkerSettings
from opgate.model.secrets import own_secrets
from opgate.worker.process import orphans
from opgate.worker.process.accesses import AccessWatcher
from opgate.worker.process.channel import Channel
from opgate.worker.process.log import Log
from opgate.worker.process.reporter import Reporter
from opgate.worker.server.framework import Framework
from opgate.worker.server.tasks import perform

MAX_DESCRIPTORS = 250


def serve(control_descriptor: int, settings: WorkerSettings) -> NoReturn:
    """Fork a process for each request, until the controller closes the control socket."""
    control = socket.socket(fileno=control_descriptor)
    control.set_inheritable(False)
    has_started_again = orphans.supervise(control_descriptor)
    if has_started_again:
        settings = replace(settings, fork=False)
    own_secrets()  # now, before a test changes the environment
    watcher = AccessWatcher(settings.cache)
    framework = Framework(settings)
    if settings.fork:
        gc.disable()  # an import makes many objects and little garbage
        with contextlib.suppress(Exception):  # each request meets the error again, and reports it
            framework.preload()
            if framework.runner.has_started_device():
                orphans.start_again()  # no forked process could use the device, so each must import for itself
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
            _child(framework, watcher, Reporter(Channel(descriptors[0]), Log(descriptors[1]), settings.device_errors))
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)  # the child does this too; whichever comes first, a kill finds the group
        running[pid] = descriptors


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


def _child(framework: Framework, watcher: AccessWatcher, reporter: Reporter) -> NoReturn:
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
        with open(reporter.channel.descriptor, "rb", closefd=False) as requests:
            assignment = pickle.load(requests)
        if assignment.access_log:
            watcher.log_to(assignment.access_log)
        perform(framework, assignment, reporter)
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


def _leave_cleaning_to_server() -> None:
    """Keep this process's exit from removing a temporary folder that a preloaded module made for all jobs."""
    for finalizer in weakref.finalize._registry:  # type: ignore[attr-defined]
        finalizer.atexit = False
