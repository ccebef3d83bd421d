"""Results are this run's, and nothing of a run outlives it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bare import bare_suite
from harness import finish, wait_for

WAITS = """
import os, pathlib, subprocess, time
def test_a():
    if os.environ.get("WAIT"):
        daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
        pathlib.Path("pids").write_text(f"{os.getppid()} {daemon.pid}")
        time.sleep(600)
"""


def started_pids(project):
    """Wait until the test of `WAITS` runs, and return the pids of its fork server and its daemon."""
    path = project.path / "pids"
    return [int(word) for word in wait_for(lambda: path.exists() and path.read_text()).split()]


def is_gone(pid):
    try:
        return "State:\tZ" in Path("/proc", str(pid), "status").read_text()
    except OSError:
        return True


def test_a_running_folder_has_no_verdict_and_refuses_other_writers(project):
    bare_suite(project).write("tests/test_a.py", WAITS)
    assert project.opgate("ci").code == 0
    run = project.background("ci", WAIT=1)
    started_pids(project)
    assert not (project.out / "gate.json").exists()
    assert not (project.out / "summary.md").exists()
    for command in (["ci"], ["run", "cpu"], ["gate"]):
        assert "another opgate is writing" in project.opgate(*command).error
    run.kill()
    finish(run)
    assert project.opgate("gate").code == 3


def test_a_run_that_is_killed_while_the_framework_loads_leaves_no_pass(project):
    bare_suite(project).write("tests/test_a.py", WAITS)
    assert project.opgate("ci").code == 0
    project.write("scripted/torch/__init__.py", "import time\nopen('loading', 'w')\ntime.sleep(600)")
    run = project.background("ci")
    wait_for(lambda: any(project.path.rglob("loading")))
    run.kill()
    finish(run)
    assert project.opgate("gate").code == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", [["ci"], ["run", "cpu"]])
def test_every_signal_gives_one_exit_status(project, command, number):
    bare_suite(project).write("tests/test_a.py", WAITS)
    # The tests themselves may run with a signal ignored, as under nohup, and opgate would inherit that.
    run = project.start("env", "--default-signal", sys.executable, "-m", "opgate", *command, WAIT=1)
    started_pids(project)
    run.send_signal(number)
    assert finish(run).code == 130


def test_a_run_under_nohup_outlives_a_hangup(project):
    bare_suite(project).write("tests/test_a.py", WAITS)
    run = project.start("nohup", sys.executable, "-m", "opgate", "ci", WAIT=1)
    server, _ = started_pids(project)
    run.send_signal(signal.SIGHUP)
    with pytest.raises(subprocess.TimeoutExpired):
        run.wait(1)
    assert not is_gone(server)
    run.terminate()
    assert finish(run).code == 130


@pytest.mark.parametrize("victim", ["opgate", "fork server"])
def test_a_daemon_of_a_test_does_not_outlive_a_kill(project, victim):
    bare_suite(project).write("tests/test_a.py", WAITS)
    run = project.background("ci", WAIT=1)
    server, daemon = started_pids(project)
    os.kill(run.pid if victim == "opgate" else server, signal.SIGKILL)
    assert finish(run).code != 0
    assert wait_for(lambda: is_gone(daemon), 10)


def test_a_disk_that_takes_no_more_gives_one_error(project):
    project.write("r.xml", "<testsuite>" + "".join(f'<testcase name="t{n}"/>' for n in range(300)) + "</testsuite>")
    suites = {"c": {"kind": "command", "run": ["cp", "r.xml", "{junit}"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"]}}, suites=suites, gate={"evidence": "none"})
    ran = project.run("bash", "-c", 'ulimit -f 16; exec "$0" -m opgate ci', sys.executable)
    assert ran.code == 2
    assert "Traceback" not in ran.err
    assert "make room on its disk" in ran.err


def test_no_part_of_a_secret_is_in_any_result_file(project):
    secret = "Zq7headHEAD0123456789abcdefghijklmnopqrstuvwxTAILtail9Kz"
    source = """
        import os, pytest
        T = os.environ["MY_TOKEN"]
        def test_cut(): raise ValueError("x" * 1950 + T)
        def test_shortened_by_pytest(): assert T == "other"
        @pytest.mark.parametrize("token", [T])
        def test_id(token): assert 0
    """
    bare_suite(project).write("tests/test_a.py", source)
    ran = project.opgate("ci", MY_TOKEN=secret)
    written = ran.out + ran.err + "".join(path.read_text() for path in project.out.rglob("*.*") if path.is_file())
    assert "test_id" in written
    assert [start for start in range(len(secret) - 9) if secret[start : start + 10] in written] == []
