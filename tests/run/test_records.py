"""What a run records and logs beside each outcome."""

import datetime
import json
import shlex

import pytest

from bare import bare_suite
from opgate.junit.read import Report

FAILS_TWICE = """
import pathlib
def test_third_time():
    with open("tries", "a") as tries:
        tries.write("x")
    count = len(pathlib.Path("tries").read_text())
    if count == 1:
        raise OSError("busy")
    assert count == 3
"""


@pytest.mark.parametrize(
    ("body", "kind", "signature"),
    [
        ("assert os.getpid() == 0", "mismatch", "assert os.getpid() == #"),
        ("open(f'/no/such/{os.getpid()}')", "error", "FileNotFoundError: [Errno #] No such file or directory: #"),
        ("os.abort()", "crash", "killed by SIGABRT"),
        ("time.sleep(600)", "timeout", "timed out"),
    ],
)
def test_a_failure_has_its_kind_and_its_signature(project, body, kind, signature):
    bare_suite(project, timeout=3).write("tests/test_a.py", f"import os, time\ndef test_a():\n    {body}\n")
    [finding] = project.opgate("ci", "--json").findings("failure")
    assert finding["failure"] == {"kind": kind, "signature": signature}


@pytest.mark.parametrize("executor", ["local", "dask"])
def test_a_result_keeps_every_attempt_with_its_card(project, dask, executor):
    bare_suite(project, cards=1, retries=3).write("tests/test_a.py", FAILS_TWICE)
    flags = []
    if executor == "dask":
        flags = ["--scheduler", dask.scheduler()]
        dask.worker(flags[1], COUNT="1")
    assert project.opgate("ci", *flags).code == 0
    result = project.results()["test_third_time"]
    assert [attempt.failure.kind for attempt in result.attempts] == ["error", "mismatch"]
    assert {attempt.card for attempt in result.attempts} == {result.card}
    assert result.card.endswith(":0")


def test_a_test_that_never_passes_shows_its_first_failure(project):
    bare_suite(project, retries=1).write("tests/test_a.py", FAILS_TWICE)
    project.opgate("ci")
    result = project.results()["test_third_time"]
    assert result.message == "OSError: busy"
    assert [attempt.failure.kind for attempt in result.attempts] == ["mismatch"]


def test_the_gate_session_alone_does_not_read_the_change(project):
    bare_suite(project).write("tests/test_a.py", "def test_a(): pass")
    project.opgate("ci")
    assert project.nox("-s", "gate", "--", "--changed", "no_such_revision").code == 0


def test_on_dask_too_the_limit_on_retries_is_the_sessions(project, dask):
    bare_suite(project, retries=1)
    for name in "ab":
        project.write(f"tests/test_{name}.py", "".join(f"def test_{n}(): assert 0\n" for n in range(6)))
    address = dask.scheduler()
    dask.worker(address)
    [finding] = project.opgate("ci", "--scheduler", address, "--json").findings("retries")
    assert "12 tests" in finding["message"]


def test_results_record_when_they_were_made(project):
    bare_suite(project).write("tests/test_a.py", "def test_a(): pass")
    before = datetime.datetime.now(datetime.timezone.utc).replace(microsecond=0)
    gate = project.opgate("ci", "--json").json
    manifest = json.loads((project.out / "cpu_unit/manifest.json").read_text())
    [result] = Report(project.out / "junit.xml", whole=True)
    assert before <= datetime.datetime.fromisoformat(gate["time"])
    assert gate["time"] == manifest["started"]
    assert manifest["started"] <= result.time <= manifest["finished"]


def test_an_event_that_cannot_be_read_is_an_error_of_the_running_test(project):
    source = """
        import gc, os
        def test_garbles():
            [channel] = [each for each in gc.get_objects() if type(each).__name__ == "Channel"]
            os.write(channel.descriptor, b"rubbish")
        def test_after(): pass
    """
    bare_suite(project).write("tests/test_a.py", source)
    assert project.opgate("ci").code == 1
    assert project.outcomes() == {"test_garbles": "error", "test_after": "passed"}
    assert "an event that cannot be read" in project.results()["test_garbles"].message


def test_a_reproducing_command_works_whatever_pipeline_the_shell_names(project):
    bare_suite(project).write("tests/test_a.py", "def test_a(): assert 0")
    [finding] = project.opgate("ci", "--json").findings("failure")
    assert project.run(*shlex.split(finding["reproduce"]), OPGATE_PIPELINE="other.yaml").code == 1


def test_verbose_logs_what_is_started_and_decided(project):
    bare_suite(project).write("tests/test_a.py", "def test_a(): pass")
    assert "opgate.run" not in project.opgate("ci").err
    for ran in (project.opgate("-v", "ci"), project.opgate("ci", "-v"), project.nox("--", "-v")):
        assert "started a cpu worker" in ran.err
        assert "starting unit::../tests/test_a.py" in ran.err
