"""--resume keeps a result only while all that decided it is unchanged."""

import os
import shutil
import sys

import pytest

from bare import TORCH, bare_suite
from harness import finish, wait_for
from opgate import cli

READS = """
import glob, os, pathlib, shutil, sys, helper
sys.path.append(os.path.abspath("../library"))
import outside

def test_a(tmp_path):
    print(file=open("../runs", "a"), flush=True)
    for name in ("tests/data.txt", "tests/.env", "../golden/out.txt", "expected.log"):
        pathlib.Path(name).read_text()
    glob.glob("../cases/*")
    try:
        open("../golden/optional.txt")
    except FileNotFoundError:
        pass
    pathlib.Path("tests/output.txt").write_text(str(os.getpid()))
    (tmp_path / "skip").write_text("")
    (tmp_path / "skip").read_text()
    shutil.rmtree(tmp_path)
"""
FILES = ("tests/data.txt", "tests/.env", "../golden/out.txt", "expected.log", "../cases/1", "../library/outside.py")
CHANGES = {
    "the test": ("tests/test_a.py", READS + "\n"),
    "a module": ("tests/helper.py", "OK = 2"),
    "a module elsewhere": ("../library/outside.py", "2"),
    "a data file": ("tests/data.txt", "2"),
    "a hidden file": ("tests/.env", "2"),
    "a file elsewhere": ("../golden/out.txt", "2"),
    "a file that is named like a log": ("expected.log", "2"),
    "a new data file": ("tests/cases/more.json", "[1]"),
    "a new flag in the starting folder": ("skip", ""),
    "a new file in a listed folder": ("../cases/2", ""),
    "a file that was missing": ("../golden/optional.txt", ""),
    "a new conftest": ("conftest.py", "pass"),
    "the framework": ("scripted/torch/__init__.py", TORCH + "\n"),
}


@pytest.fixture
def opgate(project, monkeypatch):
    """Runs a command in this process, which saves starting one."""
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(cli.endings, "stop_on_signals", lambda: None)
    return lambda *words: cli.main(words)


def runs(project):
    return (project.path / "../runs").read_text().splitlines()


def test_each_change_runs_the_test_again_and_nothing_else_does(project, opgate, monkeypatch, capsys):
    bare_suite(project).write("tests/test_a.py", READS)
    for name in (*FILES, "tests/helper.py"):
        project.write(name, "1")
    assert opgate("ci") == 0

    def runs_again():
        before = len(runs(project))
        assert opgate("ci", "--resume") == 0
        return len(runs(project)) > before

    project.write("output.txt", capsys.readouterr().out)
    project.write("other.log", "a log")
    monkeypatch.setenv("SHLVL", "9")
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    assert not runs_again(), capsys.readouterr().err
    assert "only the files that Python code opened" in (project.out / "gate.json").read_text()
    for change, (name, text) in CHANGES.items():
        project.write(name, text)
        assert runs_again(), change
    monkeypatch.setenv("ANY_SETTING", "a-value-of-its-own")
    assert runs_again()
    assert "ANY_SETTING" in capsys.readouterr().err
    assert "a-value-of-its-own" not in (project.out / "cpu_unit/manifest.json").read_text()
    assert not runs_again(), capsys.readouterr().err


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_interrupted_run_resumes_unless_its_data_was_edited_while_it_ran(project, is_edited):
    source = """
        import os, pathlib, time
        def test_first(): print(pathlib.Path("tests/data.txt").read_text(), file=open("../runs", "a"), flush=True)
        def test_second():
            pathlib.Path("started").write_text("yes")
            while not os.path.exists("../second"): time.sleep(0.01)
        def test_third():
            pathlib.Path("waiting").write_text("yes")
            while not os.path.exists("../third"): time.sleep(0.01)
    """
    bare_suite(project).write("tests/test_a.py", source)
    project.write("tests/data.txt", "old")
    logged = ("bash", "-c", 'exec "$0" -m opgate ci "${@:2}" > >(exec tee "$1") 2>&1', sys.executable)
    run = project.start(*logged, "first.txt")
    wait_for((project.path / "started").exists)
    if is_edited:
        project.write("tests/data.txt", "new")
    project.write("../second", "")
    wait_for((project.path / "waiting").exists)
    run.terminate()
    finish(run)
    project.write("../third", "")
    ran = project.run(*logged, "second.txt", "--resume")
    assert ran.code == 0
    assert runs(project) == (["old", "new"] if is_edited else ["old"]), ran.out


def test_only_a_job_that_starts_a_program_runs_again(project, opgate):
    bare_suite(project).write("tests/test_a.py", "def test_a(): print('a', file=open('../runs', 'a'), flush=True)")
    project.write("tests/test_b.py", "import os\ndef test_b(): assert os.system('grep -q 1 ../golden') == 0")
    source = """
        import multiprocessing, os
        def test_c():
            print("c", file=open("../runs", "a"), flush=True)
            process = multiprocessing.get_context("spawn").Process(target=os.getpid)
            process.start()
            process.join()
    """
    project.write("tests/test_c.py", source)
    project.write("../golden", "1")
    assert opgate("ci") == 0
    project.write("../golden", "2")
    assert opgate("ci", "--resume") == 1
    assert sorted(runs(project)) == ["a", "c", "c"]
    assert project.outcomes() == {"test_a": "passed", "test_b": "failed", "test_c": "passed"}


def test_a_command_always_runs_again(project, opgate):
    report = project.write("../elsewhere.xml", '<testsuite><testcase name="a"/></testsuite>')
    suites = {"c": {"kind": "command", "run": [shutil.which("sh"), "-c", "cat ../elsewhere.xml > {junit}"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"]}}, suites=suites, gate={"evidence": "none"})
    assert opgate("ci") == 0
    report.write_text('<testsuite><testcase name="a"><failure/></testcase></testsuite>')
    assert opgate("ci", "--resume") == 1


def test_a_secret_in_a_files_name_is_not_logged(project):
    bare_suite(project).write("tests/test_a.py", "import os\ndef test_a(): open(os.environ['MY_TOKEN'] + '.txt', 'w')")
    secret = os.urandom(8).hex()
    assert project.opgate("ci", MY_TOKEN=secret).code == 0
    assert "***.txt" in (project.out / "cpu_unit/accesses.jsonl").read_text()
