"""A tiny project in which tests run the real commands."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
import yaml

import warm
from opgate.junit.read import Report
from opgate.plugin import Install
from opgate.run.builds.environment import provision

ROOT = Path(__file__).parents[1]
PADDLE = "paddlepaddle==3.3.1"
TORCH = "torch==2.13.0"
COMMAND_SECONDS = 600


def framework_with(framework, *packages):
    """Return the interpreter of `install: [FRAMEWORK, *packages]`, which borrows the shipped pipelines' framework."""
    requirement = {"paddle": PADDLE, "torch": TORCH}[framework]
    bare = provision(Install((requirement,)), framework, ROOT)
    [borrowed] = bare.parents[1].glob("lib/*/site-packages")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(borrowed))  # so pip finds the framework, and does not install it again
        python = provision(Install((requirement, *packages)), framework, ROOT)
    [own] = python.parents[1].glob("lib/*/site-packages")
    with (own / "framework.pth").open("a") as file:  # never emptied, since another test may be starting this Python
        if not file.tell():
            file.write(f"{borrowed}\n")
    return python


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @cached_property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def states(self):
        return {f"{cell['backend']}/{cell['op']}/{cell['dtype']}": cell["state"] for cell in self.json["cells"]}

    @property
    def blocking(self):
        return {finding["kind"] for finding in self.json["findings"] if finding["blocking"]}

    def findings(self, kind):
        return [finding for finding in self.json["findings"] if finding["kind"] == kind]

    def named(self, kind):
        """The tests that findings of this kind name."""
        return {finding["test"].rpartition("::")[2] for finding in self.findings(kind)}

    @property
    def error(self):
        """The one line of a usage error."""
        lines = self.err.splitlines()
        assert self.code == 2, self.err
        assert len(lines) == 1
        assert self.out == ""
        return lines[0]


class Project:
    def __init__(self, path):
        self.path = path
        self.out = path / "opgate-results"
        self.env = {}
        path.mkdir(parents=True)

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n") if isinstance(text, str) else yaml.safe_dump(text))
        return path

    def pipeline(self, backends, waivers=None, framework="paddle", **keys):
        if waivers is not None:
            keys["waivers"] = self.write("pipelines/waivers.yaml", waivers).name
        self.write("noxfile.py", "import opgate.nox\nopgate.nox.register()\n")
        text = json.dumps({"version": 1, "framework": framework, "backends": backends, **keys}, default=str)
        return self.write("pipelines/default.yaml", yaml.safe_dump(json.loads(text), sort_keys=False))

    def plugin(self, source, name="acme", group="opgate.backends"):
        """Make a module an installed plugin for the commands of this project."""
        self.write(f"site/{name}_plugin.py", source)
        self.write(f"site/{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
        self.write(f"site/{name}-1.dist-info/entry_points.txt", f"[{group}]\n{name} = {name}_plugin\n")
        self.env["PYTHONPATH"] = str(self.path / "site")

    def environment(self, env):
        return {name: str(value) for name, value in {**os.environ, **self.env, **env}.items()}

    def start(self, *command, **env):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(list(map(str, command)), cwd=self.path, env=self.environment(env), **pipes)

    def run(self, *command, **env):
        return finish(self.start(*command, **env))

    def opgate(self, *arguments, **env):
        variables = self.environment(env)
        if warm.can_run(self.path, variables):
            return Ran(*warm.run(list(map(str, arguments)), self.path, variables, COMMAND_SECONDS))
        return self.run(sys.executable, "-m", "opgate", *arguments, **env)

    def background(self, *arguments, **env):
        return self.start(sys.executable, "-m", "opgate", *arguments, **env)

    def nox(self, *arguments, **env):
        return self.run(sys.executable, "-m", "nox", *arguments, **env)

    def results(self):
        """What the merged junit.xml holds, by the last part of each test's id."""
        return {result.test.rpartition("::")[2]: result for result in Report(self.out / "junit.xml")}

    def outcomes(self):
        return {name: result.outcome for name, result in self.results().items()}

    def git(self, *arguments):
        ran = self.run("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *arguments)
        assert ran.code == 0, ran.err
        return ran.out.strip()

    def commit(self):
        self.git("init", "--quiet")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=change")
        return self.git("rev-parse", "HEAD")


def finish(process):
    try:
        out, err = process.communicate(timeout=COMMAND_SECONDS)
    finally:
        process.kill()
    return Ran(process.returncode, out, err)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value
