"""A run that is refused leaves no verdict behind, and loses no result."""

import shutil
import sys

import pytest

from bare import bare_suite
from harness import Project
from opgate import cli
from opgate.results.lock import FolderLock

VERDICT = {"gate.json", "summary.md", "report.html", "junit.xml"}


@pytest.fixture(scope="module")
def green(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("green") / "project")
    project.write("r.xml", '<testsuite><testcase name="a"/></testsuite>')
    project.write("tox.ini", "[tox]")
    suites = {"c": {"kind": "command", "run": ["cp", "r.xml", "{junit}"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"]}}, [], suites=suites, gate={"evidence": "none"})
    project.commit()
    assert project.opgate("ci").code == 0
    return project


@pytest.fixture
def passed(green, project, monkeypatch):
    shutil.copytree(green.path, project.path, dirs_exist_ok=True)
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(cli.endings, "stop_on_signals", lambda: None)  # the commands run in pytest's process
    project.env["VIRTUALENV_NO_SEED"] = "true"
    return project


def opgate(command):
    return cli.main(command.split())


def results(project):
    return (project.out / "cpu_c/junit.xml").read_bytes()


def verdict_files(project):
    return VERDICT & {path.name for path in project.out.iterdir()}


@pytest.mark.parametrize(
    "command",
    [
        "run cpu_fp23",
        "run",
        "run cpu --jobs many",
        "run cpu --last-failed",
        "run cpu --last-failed --resume",
        "run cpu --op nothing",
        "run cpu --test nothing",
        "ci --no-such-flag",
        "ci --out",
        "ci --baseline nowhere",
        "ci --changed no_such_revision",
        "ci --pipeline nowhere.yaml",
        "cii",
    ],
)
def test_a_refused_run_leaves_no_pass_and_loses_nothing(passed, command):
    before = results(passed)
    verdict = (passed.out / "gate.json").read_bytes()
    assert opgate(command) == 2
    assert verdict_files(passed) == set()
    assert (passed.out / ".gate.json.old").read_bytes() == verdict
    assert results(passed) == before
    assert opgate("gate") == 3
    assert opgate("gate opgate-results --partial") == 3
    for mark in passed.out.rglob("superseded"):
        mark.unlink()
    assert opgate("gate") == 0


@pytest.mark.parametrize(
    ("command", "broken"),
    [
        ("opgate run cpu", "waivers"),
        ("nox", "default"),
        ("nox -s cpu_fp23", ""),
        ("nox -- --partial", ""),
        ("tox", "default"),
        ("tox -e cpu_fp23", ""),
        ("tox -e plan,cpu_c -- --changed no_such_revision", ""),
    ],
)
def test_every_front_end_takes_the_last_verdict_away(passed, command, broken):
    before = results(passed)
    if broken:
        passed.write(f"pipelines/{broken}.yaml", "[")
    assert passed.run(sys.executable, "-m", *command.split()).code != 0
    assert verdict_files(passed) == set()
    assert results(passed) == before
    passed.git("checkout", "pipelines")
    assert opgate("gate") == 3


def test_the_next_run_counts_again(passed):
    opgate("run cpu_fp23")
    assert opgate("run cpu") == 0
    assert opgate("gate") == 0


def test_a_failed_install_leaves_no_pass(passed):
    bare_suite(passed)
    assert opgate("ci --install nowhere/*.whl") == 2
    assert verdict_files(passed) == set()


@pytest.mark.parametrize("command", ["gate nowhere", "gate --no-such-flag", "gate opgate-results --baseline nowhere"])
def test_a_refused_gate_takes_the_verdict_away_and_the_results_still_count(passed, command):
    assert opgate(command) == 2
    assert verdict_files(passed) == set()
    assert opgate("gate") == 0


@pytest.mark.parametrize("command", ["explain --no-such-flag", "run cpu_fp23 --rehearse", "ci --out other --jobs 0"])
def test_a_refused_command_that_writes_elsewhere_leaves_the_verdict(passed, command):
    assert opgate(command) == 2
    assert verdict_files(passed) == VERDICT
    assert opgate("gate") == 0


@pytest.mark.parametrize("command", ["merge nowhere.xml -o all.xml", "merge r.xml -o all.xml --no-such-flag"])
def test_a_refused_merge_takes_its_last_output_away(passed, command):
    assert opgate("merge r.xml -o all.xml") == 0
    assert opgate(command) == 2
    assert not (passed.path / "all.xml").exists()


def test_a_refused_merge_leaves_a_file_that_it_did_not_write(passed):
    assert opgate("merge r.xml -o r.xml") == 2
    assert (passed.path / "r.xml").exists()


def test_a_verdict_that_was_named_as_the_baseline_stays_to_be_copied(passed):
    assert opgate("ci --baseline opgate-results") == 2
    assert verdict_files(passed) == {"gate.json"}


def test_the_results_before_a_refused_run_still_serve_as_a_baseline(passed):
    opgate("run cpu_fp23")
    assert opgate("ci --out new --baseline opgate-results") == 0


def test_only_a_gate_that_is_given_the_folder_passes_results_of_other_source(passed):
    passed.write("kernel.cc", "// changed")
    assert opgate("gate") == 3
    assert passed.nox("-s", "gate").code == 1
    assert opgate("gate opgate-results") == 0


def test_a_refused_run_leaves_alone_a_folder_that_is_being_written(passed):
    passed.write("pipelines/default.yaml", "[")
    with FolderLock(passed.out) as lock:
        lock.take_all()
        assert "default.yaml" in passed.opgate("ci").error
    assert verdict_files(passed) == VERDICT


def test_a_refused_run_makes_no_folder(passed):
    shutil.rmtree(passed.out)
    passed.write("pipelines/default.yaml", "[")
    passed.opgate("ci")
    assert not passed.out.exists()
