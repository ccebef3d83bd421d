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
import time
import traceback
from collections.abc import Collection
from typing import Any, NoReturn

from opgate.worker import orphans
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
    orphans.adopt_orphans()
    wake, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    running: dict[int, list[int]] = {}
    while True:
        ready, _, _ = select.select([control, wake], [], [])
        if wake in ready:
            wake.recv(4096)
            _reap(running, spared=running)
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
    while _reap(running, spared=()):
        time.sleep(0.01)
    os._exit(0)


def _reap(running: dict[int, list[int]], spared: Collection[int]) -> bool:
    """Collect the children that have ended, and kill what they left behind. False once there is no child."""
    ended = {}
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = child[1]
        any_left = True
    except ChildProcessError:
        any_left = False
    if any_left:
        orphans.kill_children(spared)
    for pid in ended.keys() & running.keys():
        _kill_group(pid)
        channel, *others = running.pop(pid)
        for descriptor in others:
            os.close(descriptor)
        with contextlib.suppress(OSError):
            Channel(channel).send("exit", code=os.waitstatus_to_exitcode(ended[pid]))
        os.close(channel)
    return any_left


def _kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def _child(framework: Framework, descriptor: int, log: int) -> NoReturn:
    code = 1
    try:
        os.setpgid(0, 0)
        orphans.adopt_orphans()
        orphans.be_expendable()
        os.dup2(log, 1)
        os.dup2(log, 2)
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
