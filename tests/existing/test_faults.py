import os
import signal
from pathlib import Path

import pytest

from harness import finish, wait_for

FAULTS = {
    "segfault": ("ctypes.string_at(0)", "signal 11"),
    "abort": ("os.abort()", "signal 6"),
    "hang": ("time.sleep(600)", "timed out after 3 s"),
    "exit": ("os._exit(0)", "exited with status 0"),
    "out_of_memory": ("os.kill(os.getpid(), signal.SIGKILL)", "as when memory runs out"),
    "pytest_exit": ("pytest.exit('enough', 0)", "exited with status 0"),
}
HEAD = "import ctypes, os, pathlib, signal, subprocess, sys, time, pytest\n"


def write(project, name, **bodies):
    tests = "".join(f"def test_{test}():\n    {body}\n" for test, body in bodies.items())
    project.write(f"pipelines/tests/test_{name}.py", HEAD + tests)


def test_each_fault_is_charged_to_its_test_and_the_others_still_run(suite):
    project = suite(overrides={"test_hang.py": {"timeout": 3}})
    for name, (body, _) in FAULTS.items():
        write(project, name, **{f"before_{name}": "pass", name: body, f"after_{name}": "pass"})
    ran = project.opgate("run", "cpu", "--json")
    assert ran.code == 1
    assert ran.json["totals"]["passed"] == 2 * len(FAULTS)
    results = project.results()
    for name, (_, cause) in FAULTS.items():
        assert cause in results[f"test_{name}"].message
    for name in ("segfault", "abort", "hang", "exit"):
        assert f"line 5 in test_{name}" in results[f"test_{name}"].detail.replace(", in", " in")


@pytest.mark.parametrize("source", ["import no_such_module", "import os; os._exit(0)", "def test_("])
def test_a_file_that_cannot_be_imported_fails_and_can_be_reproduced(suite, source):
    project = suite()
    project.write("pipelines/tests/test_broken.py", source)
    write(project, "fine", fine="pass")
    ran = project.opgate("run", "cpu", "--json")
    assert ran.code == 1
    assert project.outcomes() == {"tests/test_broken.py": "error", "test_fine": "passed"}
    assert "--test 'unit::tests/test_broken.py*'" in ran.findings("failure")[0]["reproduce"]


def test_children_are_reaped_and_output_is_capped(suite):
    project = suite()
    spawn = "print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid, file=open('pid', 'w'), flush=True)"
    write(project, "messy", daemon=spawn, loud="print('line\\n' * 5_000_000, 'last words'); assert 0")
    project.opgate("run", "cpu")
    wait_for(lambda: not Path("/proc", (project.path / "pid").read_text().strip()).exists(), 10)
    assert "last words" in project.results()["test_loud"].detail
    assert (project.out / "junit.xml").stat().st_size < 40_000


FLAKY = (
    "import paddle; seen = os.path.exists('seen'); open('seen', 'w'); assert seen and paddle.exp(paddle.ones([1])) > 2"
)


@pytest.mark.parametrize(("policy", "code"), [("warn", 0), ("fail", 1)])
def test_a_test_that_passes_on_a_retry_is_flaky_and_proves_nothing(suite, policy, code):
    project = suite(retries=2, gate={"flaky": policy})
    write(project, "flaky", flaky=FLAKY)
    ran = project.opgate("run", "cpu", "--json")
    assert ran.code == code
    assert ran.named("flaky") == {"test_flaky"}
    assert ran.states["cpu/exp/fp32"] == "reached"


def test_when_very_many_tests_fail_none_is_retried(suite):
    project = suite(retries=1)
    write(project, "broken", **{f"n{n}": "print(file=open('runs', 'a'), flush=True); assert 0" for n in range(11)})
    ran = project.opgate("run", "cpu", "--json")
    assert len(ran.findings("retries")) == 1
    assert (project.path / "runs").read_text().count("\n") == 11


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_keeps_what_finished_and_resumes_with_the_rest(suite, number):
    project = suite()
    note = "print('{}', file=open('runs', 'a'), flush=True)"
    stall = "pathlib.Path('pid').write_text(str(os.getpid())); time.sleep(600 * os.path.exists('../stall'))"
    write(project, "slow", first=note.format("first"), second=stall, third=note.format("third"))
    flag = project.write("../stall", "")  # outside the project, where a change does not start the session afresh
    run = project.background("ci")
    pid = wait_for(lambda: (project.path / "pid").exists() and (project.path / "pid").read_text())
    wait_for(lambda: b'test_first","outcome' in (project.out / "cpu_unit/journal.jsonl").read_bytes())
    os.kill(run.pid, number)
    stopped = finish(run)
    assert stopped.code == (-9 if number == signal.SIGKILL else 130)
    assert "Traceback" not in stopped.err
    wait_for(lambda: not Path("/proc", pid).exists(), 10)
    ran = project.opgate("gate", "--json")
    assert ran.code == 3
    assert "interrupted" in ran.blocking
    assert project.outcomes() == {"test_first": "passed"}
    flag.unlink()
    resumed = project.opgate("ci", "--resume", "--json")
    assert resumed.code == 0
    assert resumed.json["totals"]["passed"] == 3
    assert project.opgate("ci", "--resume").code == 0
    assert (project.path / "runs").read_text().split() == ["first", "third"]


def test_resume_does_not_keep_results_of_other_source(suite):
    project = suite()
    write(project, "one", one="pass")
    project.commit()
    assert project.opgate("run", "cpu").code == 0
    write(project, "one", one="assert 0")
    assert project.opgate("run", "cpu", "--resume").code == 1


def test_last_failed_runs_only_those(suite):
    project = suite()
    write(project, "mixed", good="pass", bad="assert os.path.exists('fixed')")
    assert project.opgate("run", "cpu").code == 1
    project.write("fixed", "")
    ran = project.opgate("run", "cpu", "--last-failed", "--json")
    assert ran.code == 0
    assert ran.json["scope"] == "partial"
    assert project.outcomes() == {"test_bad": "passed"}
    assert "no test of these sessions failed" in project.opgate("run", "cpu", "--last-failed").error


def test_the_longest_job_starts_first(suite):
    project = suite(gate={"evidence": "reached"})
    for name, seconds in (("order_a", 0), ("order_b", 1)):
        write(project, name, it=f"print('{name}', file=open('runs', 'a'), flush=True); time.sleep({seconds})")
    for _ in range(2):
        assert project.opgate("run", "cpu", "-j1").code == 0
    assert (project.path / "runs").read_text().split()[2:] == ["order_b", "order_a"]
