"""A real Dask scheduler and real worker processes, all on loopback."""

import json
import os
import subprocess
import sys

from harness import wait_for


class LocalDask:
    """Starts Dask's processes in a project's folder and with its environment."""

    def __init__(self, project):
        self._project = project
        self._processes = []

    def scheduler(self, *tls):
        """Start a scheduler, and return its address."""
        file = self._project.path / "scheduler.json"
        self._start("scheduler", "--port", "0", "--scheduler-file", str(file), *tls)
        wait_for(lambda: file.exists() and file.read_text().strip().endswith("}"))
        return json.loads(file.read_text())["address"]

    def worker(self, address, *tls, **env):
        """Start a worker, and return its process once it has registered."""
        log = self._start("worker", address, "--no-nanny", "--nthreads", "1", "--preload", "opgate.dask", *tls, **env)
        wait_for(lambda: "Registered to" in log.read_text())
        return self._processes[-1]

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, *arguments, **env):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        log = self._project.path / f"dask{len(self._processes)}.log"
        env = {**os.environ, **self._project.env, **env}
        with log.open("w") as file:
            self._processes.append(subprocess.Popen(command, cwd=self._project.path, env=env, stdout=file, stderr=file))
        return log
