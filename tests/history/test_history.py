"""The history, filled by real gates over synthetic results."""

import json
import shutil
import sqlite3
import sys

import pytest
import yaml

from harness import ROOT, finish
from opgate.model import Attempt, Build, Failure, FailureKind
from opgate.results.manifest import Origin
from synthetic import Results, result

WRONG = Failure(FailureKind.MISMATCH, "output 0: wrong value")
WAIVER = {"op": "add", "fails": "mismatch", "reason": "known", "until": "2999-01-01"}


@pytest.fixture
def night(project):
    """A function that gates one night, in which the test of `add` ends in a given way."""
    count = 0

    def run(kind, *flags, build="1", commit=None, waivers=(), **values):
        nonlocal count
        count += 1
        results = Results(project, waivers=list(waivers), history="history.db")
        results.origin = Origin(results.pipeline.digest, commit or f"{count:040}", "")
        add = result(kind, test="suite::add", **{"failure": WRONG if kind == "failed" else None, **values})
        keys = {"started": f"2030-01-{count:02}T01:00:00.000+00:00", "build": Build("paddle", build, build * 64)}
        results.session("cpu_fp32", add, result("proven", "cpu/relu/fp32"), **keys)
        return project.opgate("gate", "--json", *flags)

    return run


def ask(project, *words):
    return project.opgate("history", *words, "--json").json


def test_a_cell_has_its_first_bad_and_its_last_good_run(project, night):
    for kind, build in [("failed", "1"), ("proven", "2"), ("failed", "3"), ("untested", "3"), ("failed", "4")]:
        gate = night(kind, build=build)
    runs = ask(project, "runs")["runs"]
    assert [run["backends"]["cpu"]["coverage"] for run in runs] == [50, 100, 50, 50, 50]
    cell = ask(project, "cell", "CPU", "add", "float32")
    assert (cell["last_good"], cell["first_bad"]) == (runs[1]["id"], runs[2]["id"])
    assert gate.findings("failure")[0]["since"]["commit"] == runs[2]["commit"]
    assert "has failed since run" in project.opgate("history", "cell", "cpu/add/fp32").out
    assert ask(project, "flaky") == {"tests": []}
    assert "did you mean" in project.opgate("history", "cell", "cpu", "ad", "fp32").error


def test_another_kind_of_failure_has_an_age_of_its_own(night):
    night("failed")
    [finding] = night("failed", failure=Failure(FailureKind.CRASH, "killed by SIGSEGV")).findings("failure")
    assert finding["since"]["time"].startswith("2030-01-02")


def test_a_run_is_added_once_and_a_partial_gate_adds_none(project, night):
    night("failed")
    before = (project.path / "pipelines/history.db").read_bytes()
    project.write("pipelines/waivers.yaml", [WAIVER])
    assert project.opgate("gate").code == 0
    assert "already there" in project.opgate("history", "add", project.out, project.out / "gate.json").err
    night("proven", "--partial")
    assert (project.path / "pipelines/history.db").read_bytes() == before


def test_the_flakiest_test_is_quarantined_and_its_healing_shows(project, night):
    for kind in ("proven", "failed", "proven", "failed"):
        night(kind, commit="c", card="host:3")
    night(
        "proven",
        commit="c",
        card="host:3",
        flaky="it passed on try 2",
        attempts=(Attempt("wrong", WRONG, card="host:3"),),
    )
    [flaky] = ask(project, "flaky")["tests"]
    assert (flaky["test"], flaky["flips"], flaky["runs"], flaky["cards"]) == ("suite::add", 4, 5, {"host:3": 3})

    waivers = yaml.safe_load(project.opgate("waive", "--flaky", "3", "--reason", "flaky").out)
    assert night("failed", waivers=waivers).code == 0
    assert project.opgate("waive", "--flaky", "3", "--reason", "again").out == ""
    assert not ask(project, "waivers")["waivers"][0]["stopped"]
    night("proven", waivers=waivers)
    [age] = ask(project, "waivers")["waivers"]
    assert (age["first_seen"][:10], age["last_seen"][:10], age["stopped"]) == ("2030-01-02", "2030-01-06", True)


def test_a_failure_keeps_its_age_from_baseline_to_baseline_without_a_history(project, night):
    night("failed")
    for _ in range(2):
        (project.path / "pipelines/history.db").unlink()
        shutil.copy(project.out / "gate.json", project.path / "last.json")
        gate = night("failed", "--baseline", "last.json")
    assert gate.code == 0
    assert gate.findings("old_failure")[0]["since"]["time"].startswith("2030-01-01")
    assert "since 2030-01-01" in gate.err


def test_results_of_format_1_are_added_with_their_tests(project):
    assert project.opgate("history", "add", ROOT / "tests/release/format1/whole", "--db", "old.db").code == 0
    shutil.copytree(ROOT / "tests/release/format1/whole", project.path / "copy", copy_function=shutil.copy)
    assert "already there" in project.opgate("history", "add", "copy", "--db", "old.db").err
    [run] = ask(project, "runs", "--db", "old.db")["runs"]
    stored = json.loads((ROOT / "tests/release/format1/whole/gate.json").read_text())
    assert run["backends"]["cpu"]["proven"] == stored["backends"]["cpu"]["proven"]
    [(tests,)] = sqlite3.connect(project.path / "old.db").execute("SELECT count(*) FROM tests")
    assert tests == stored["totals"]["tests"] - stored["totals"]["skipped"]


def test_writers_at_the_same_time_and_one_that_is_killed_lose_nothing(project, night):
    for number in range(4):
        night("proven")
        shutil.copy(project.out / "gate.json", project.path / f"{number}.json")
    writers = [project.background("history", "add", f"{number}.json", "--db", "new.db") for number in range(3)]
    assert [finish(writer).code for writer in writers] == [0, 0, 0]
    killed = "from opgate.history import store; store._add_tests = lambda *_: __import__('os').abort()\n"
    command = "from opgate.cli import main; main(['history', 'add', '3.json', '--db', 'new.db'])"
    assert project.run(sys.executable, "-c", killed + command).code < 0
    assert len(ask(project, "runs", "--db", "new.db")["runs"]) == 3


@pytest.mark.parametrize(("damage", "words"), [("PRAGMA user_version = 4", "upgrade opgate"), ("", "cannot be used")])
def test_a_newer_or_damaged_history_is_refused_and_left_alone(project, night, damage, words):
    night("proven")
    path = project.path / "pipelines/history.db"
    if damage:
        sqlite3.connect(path).execute(damage)
    else:
        path.write_text("no database" * 100)
    before = path.read_bytes()
    assert words in project.opgate("history", "runs").error
    assert words in project.opgate("gate").error
    assert path.read_bytes() == before


def test_the_nightly_workflow_restores_the_history_before_the_gate_and_saves_it_after(project, night):
    night("proven")
    workflow = yaml.safe_load(project.opgate("export", "github", "--nightly").out)
    assert set(workflow["on"]) == {"schedule", "workflow_dispatch"}
    steps = [step.get("id") or step.get("uses", "").partition("@")[0] for step in workflow["jobs"]["gate"]["steps"]]
    assert steps.index("actions/cache/restore") < steps.index("opgate") < steps.index("actions/cache/save")
    for service, schema in (("github", "github-workflows"), ("gitlab", "gitlab-ci")):
        file = project.write(f"{service}.yml", project.opgate("export", service, "--nightly").out)
        assert project.run(sys.executable, "-m", "check_jsonschema", "--builtin-schema", schema, file).code == 0
