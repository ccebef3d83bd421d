"""A run that is refused leaves no verdict behind, and loses no result."""

import shutil
import sys

import pytest

from opgate.junit.roots import GATED_ROOT
from opgate.results.lock import FolderLock

VERDICT = {"gate.json", "summary.md", "report.html", "junit.xml"}


@pytest.fixture
def passed(project):
    suites = {"c": {"kind": "command", "run": ["cp", "r.xml", "{junit}"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"]}}, [], suites=suites, gate={"evidence": "none"})
    for name in (*VERDICT, "cpu_c/junit.xml"):
        project.write(f"opgate-results/{name}", f'<testsuites name="{GATED_ROOT}"/>')
    return project


def verdict_files(project):
    return VERDICT & {path.name for path in project.out.iterdir()}


@pytest.mark.parametrize(
    ("command", "broken"),
    [
        ("opgate ci", "default"),
        ("opgate run cpu", "waivers"),
        ("opgate gate", "default"),
        ("nox", "default"),
        ("tox", "default"),
    ],
)
def test_a_broken_pipeline_takes_the_last_verdict_away(passed, command, broken):
    passed.write("tox.ini", "[tox]")
    passed.write(f"pipelines/{broken}.yaml", "[")
    assert passed.run(sys.executable, "-m", *command.split()).code != 0
    assert verdict_files(passed) == set()
    assert (passed.out / "cpu_c/junit.xml").exists()


def test_a_missing_baseline_takes_the_last_verdict_away(passed):
    assert "no baseline" in passed.opgate("ci", "--baseline", "nowhere").error
    assert verdict_files(passed) == set()


def test_a_verdict_that_was_named_as_the_baseline_stays_to_be_copied(passed):
    assert "copy it elsewhere" in passed.opgate("ci", "--baseline", "opgate-results").error
    assert verdict_files(passed) == VERDICT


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
