"""The fork server: imports the framework once, and forks a process for each request.

A request arrives as one byte on the control socket, with descriptors attached: the request's own socket, its
log file, and any that must stay open while it runs. When the controller goes away, so does everything here.
"""

import contextlib
import faulthandler
import gc
import json
import os
import select
import signal
import socket
import sys
import traceback
from typing import Any, NoReturn

from opgate.worker.channel import Channel
from opgate.worker.tasks import Framework, perform

MAX_DESCRIPTORS = 250


def serve(settings: dict[str, Any]) -> NoReturn:
    control = socket.socket(fileno=settings["control"])
    control.set_inheritable(False)
    framework = Framework(settings)
    if settings["runner"]["fork"]:
        with contextlib.suppress(Exception):  # each request meets the error again, and reports it
            framework.preload()
    gc.freeze()  # or the collector would touch, and so copy, every page in every child
    wake, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    running: dict[int, list[int]] = {}
    while True:
        ready, _, _ = select.select([control, wake], [], [])
        if wake in ready:
            wake.recv(4096)
            _reap(running, os.WNOHANG)
        if control not in ready:
            continue
        message, descriptors, _, _ = socket.recv_fds(control, 1, MAX_DESCRIPTORS)
        if not message:
            break
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        if (pid := os.fork()) == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for unused in (control, wake, waker):
                unused.close()
            for descriptor in (each for others in running.values() for each in others):
                os.close(descriptor)
            _child(framework, descriptors[0], descriptors[1])
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)  # the child does this too; whichever comes first, a kill finds the group
        running[pid] = descriptors
    for pid in running:
        _kill_group(pid)
    _reap(running, 0)
    os._exit(0)


def _reap(running: dict[int, list[int]], flags: int) -> None:
    for pid in list(running):
        ended, status = os.waitpid(pid, flags)
        if ended:
            _kill_group(pid)
            channel, *others = running.pop(pid)
            for descriptor in others:
                os.close(descriptor)
            with contextlib.suppress(OSError):
                Channel(channel).send("exit", code=os.waitstatus_to_exitcode(status))
            os.close(channel)


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def _child(framework: Framework, descriptor: int, log: int) -> NoReturn:
    code = 1
    try:
        os.setpgid(0, 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        faulthandler.enable(log)
        faulthandler.register(signal.SIGUSR1, log)
        channel = Channel(descriptor)
        channel.send("process", pid=os.getpid())
        with open(descriptor, "rb", closefd=False) as requests:
            request = json.loads(requests.readline())
        perform(framework, request, channel)
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(Exception):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)
