"""Runs `python -m opgate` in a fork of an interpreter that has imported opgate already.

Those imports are most of what a short command costs. A fork has the command's own folder, environment and output, and
exits as any interpreter does. This file is also the program of the interpreter that forks.
"""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
HASH_SEEDS = 3
"""Commands take turns among this many interpreters, so a result that depends on the order of a set still differs."""
MAX_MESSAGE = 1 << 20

_idle = defaultdict(deque)


def can_run(folder, env):
    """Return whether the import path holds nothing that an interpreter would have loaded as it started."""
    entries = [folder, *_import_path(folder, env)]
    return not any(Path(entry, name).exists() for entry in entries for name in ("sitecustomize.py", "opgate"))


def run(arguments, folder, env, seconds):
    """Return the command's exit status, its output and its errors."""
    at_start = {name: value for name, value in env.items() if name.startswith(READ_AT_START) and name != "PYTHONPATH"}
    servers = _idle[frozenset(at_start.items())]
    server = servers.popleft() if len(servers) >= HASH_SEEDS else _start_server(at_start)
    readers, writers = zip(os.pipe(), os.pipe(), strict=True)
    socket.send_fds(server, [json.dumps([arguments, str(folder), env]).encode()], writers)
    for writer in writers:
        os.close(writer)
    server.settimeout(seconds)
    pid = int(server.recv(MAX_MESSAGE))
    with ThreadPoolExecutor() as threads:
        texts = threads.map(_read, readers)
        try:
            code = int(server.recv(MAX_MESSAGE))
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            raise
    servers.append(server)
    return code, *texts


def _import_path(folder, env):
    return [str(Path(folder, entry)) for entry in env.get("PYTHONPATH", "").split(os.pathsep) if entry]


def _read(descriptor):
    with os.fdopen(descriptor) as pipe:
        return pipe.read()


def _start_server(env):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        subprocess.Popen([sys.executable, __file__], stdin=theirs, stdout=subprocess.DEVNULL, env=env)
    return ours


def _serve():
    """Fork for each command, until the tests close the socket. Only a fork returns."""
    for module in pkgutil.iter_modules(importlib.import_module("opgate.cli").__path__, "opgate.cli."):
        importlib.import_module(module.name)
    gc.freeze()
    with socket.socket(fileno=os.dup(0)) as tests:
        while True:
            message, outputs, _, _ = socket.recv_fds(tests, MAX_MESSAGE, 2)
            if not message:
                sys.exit()
            pid = os.fork()
            if pid == 0:
                return outputs, *json.loads(message)
            for output in outputs:
                os.close(output)
            tests.send(b"%d" % pid)
            tests.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become_command(outputs, arguments, folder, env):
    for standard, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.path[:0] = [folder, *_import_path(folder, env)]
    sys.argv[1:] = arguments
    runpy.run_module("opgate", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    del sys.path[0]
    _become_command(*_serve())
