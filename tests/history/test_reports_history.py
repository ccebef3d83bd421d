"""Nights of other tools' reports, pull requests, and what earlier releases have stored."""

import gzip
import os
import shutil
from pathlib import Path

import pytest

from opgate.cli import main
from opgate.history.database import opened
from opgate.history.flakes import flaky_tests
from opgate.history.runs import history_of, runs_of
from opgate.model import Cell
from opgate.results.plan import Change
from synthetic import Results, result

SCHEMA_1 = Path(__file__).with_name("schema1")
TOKEN = "fakeZqxAbCdEfGhIjKlMnOp"
DAY = 24 * 3600


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


def case(name="matmul", fails=False, attributes=""):
    failure = '<failure message="values differ"/>' if fails else ""
    return f'<testcase classname="c" name="{name}" {attributes}>{failure}</testcase>'


def suite(*cases, name="s", attributes=""):
    return f'<testsuite name="{name}" {attributes}>{"".join(cases)}</testsuite>'


def add(day, *reports, flags=()):
    """Judge some reports that were written on a day, and add the run."""
    paths = []
    for number, text in enumerate(reports):
        paths.append(Path(f"report{number}.xml"))
        paths[-1].write_text(f"<testsuites>{text}</testsuites>")
        os.utime(paths[-1], (0, 1_900_000_000 + day * DAY))
    assert main(["gate", *map(str, paths), *flags]) in (0, 1)
    assert main(["history", "add", "--db", "h.db"]) == 0


def runs():
    if not Path("h.db").exists():
        return []
    with opened(Path("h.db")) as database:
        return list(runs_of(database).values())


def flips():
    with opened(Path("h.db")) as database:
        return {(test.session, test.test): test.flips for test in flaky_tests(database) if not test.doubtful}


def test_nights_with_equal_reports_are_separate_runs_and_their_flake_is_found():
    for day in range(4):
        add(day, suite(case(fails=day % 2)))
    add(3, suite(case(fails=True)))
    assert len(runs()) == 4
    assert flips() == {("s", "c::matmul"): 3}


def test_a_report_with_a_timestamp_is_dated_by_it_and_its_copy_is_the_same_run():
    report = suite(case(), attributes='timestamp="2026-01-02T03:00:00+02:00"')
    add(0, report)
    add(1, report)
    assert [run.time for run in runs()] == ["2026-01-02T01:00:00.000+00:00"]


def test_reports_of_different_commits_do_not_flip(project):
    project.write(".gitignore", "*")
    for day in range(4):
        project.commit()
        add(day, suite(case(fails=day % 2)))
    assert flips() == {}


@pytest.mark.parametrize("together", [True, False], ids=["in each run", "by turns"])
def test_two_hosts_whose_reports_steadily_disagree_are_no_flake(together):
    reports = [suite(case(fails=host == "b"), attributes=f'hostname="{host}"') for host in "ab"]
    for day in range(4):
        add(day, *(reports if together else [reports[day % 2]]))
    assert flips() == {}


def test_tests_with_similar_names_are_kept_apart_and_a_renumbered_one_is_followed():
    for day in range(4):
        odd = day % 2
        dtypes = ["fp16", "fp32"][:: -1 if odd else 1]
        steady = [case(f"Sum/{n}", dtype == "fp16", f'value_param="{dtype}"') for n, dtype in enumerate(dtypes)]
        steady += [case("conv#1"), case("conv#2", fails=True)]
        flaky = [case(f"Mean/{day}", odd, 'value_param="fp16"'), case(f"at[object at 0x7f12345678{day}0]", odd)]
        add(day, suite(*steady, *flaky, case("twin", odd)) + suite(case("twin"), name="other"))
    assert flips() == {("s", "c::Mean[fp16]"): 3, ("s", "c::at[object at ...]"): 3, ("s", "c::twin"): 3}


@pytest.mark.parametrize(
    ("branch", "has_baseline", "variables", "is_stored"),
    [
        ("main", True, {}, True),
        ("release", False, {"BUILDKITE_PULL_REQUEST": "false"}, True),
        ("release", True, {"GITHUB_EVENT_NAME": "schedule"}, True),
        ("main", False, {"GITHUB_EVENT_NAME": "push"}, True),
        ("topic", True, {}, False),
        ("topic", False, {"CI_PIPELINE_SOURCE": "push"}, False),
        ("main", False, {"GITHUB_EVENT_NAME": "pull_request_target"}, False),
        ("main", False, {"CHANGE_ID": "12"}, False),
    ],
)
def test_a_pull_request_is_not_stored_and_a_night_is(project, monkeypatch, branch, has_baseline, variables, is_stored):
    project.write(".gitignore", "*")
    project.git("init", "--quiet", "--initial-branch=main")
    project.commit()
    add(0, suite(case()))
    shutil.copy(project.out / "gate.json", "last.json")
    project.git("checkout", "--quiet", "-B", branch)
    project.commit()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    add(1, suite(case()), flags=["--baseline", "last.json"] if has_baseline else [])
    assert len(runs()) == 1 + is_stored
    assert main(["history", "add", "--db", "h.db", "--as-night"]) == 0
    assert len(runs()) == 2


@pytest.mark.parametrize("sign", ["--changed", "a variable"])
def test_a_full_gate_of_a_pull_request_only_reads_the_history(project, monkeypatch, sign):
    results = Results(project, history="../h.db")
    change = Change("c" * 40, everything=True, nothing=False, added=(), drift=())
    results.session("cpu_fp32", result("proven"), change=change if sign == "--changed" else None)
    if sign == "a variable":
        monkeypatch.setenv("CI_MERGE_REQUEST_IID", "7")
    assert main(["gate"]) == 0
    assert runs() == []


@pytest.fixture
def old_history():
    Path("h.db").write_bytes(gzip.decompress((SCHEMA_1 / "history.db.gz").read_bytes()))
    return Path("h.db")


def test_a_history_of_schema_1_opens_whole_before_and_after_it_is_converted(old_history):
    def content():
        with opened(old_history) as database:
            cell = history_of(database, Cell.parse("cpu/add/fp32"))
        return runs()[:5], [state.state for state in cell.states], [ratio.ratio for ratio in cell.speed], flips()

    stored = old_history.read_bytes()
    before = content()
    assert before[1:] == (["proven", "failed"] * 2, [1.01, 1.02, 1.03, 1.04], {("cpu_fp32", "suite::add"): 3})
    assert old_history.read_bytes() == stored
    add(0, suite(case()))
    assert len(runs()) == 6
    assert content() == before


def test_another_tools_test_keeps_the_age_that_schema_1_has_for_it(project, old_history):
    project.pipeline({"cpu": {"dtypes": ["fp32"]}}, history="../h.db")
    failure = f'<failure message="denied for {TOKEN}"/>'
    project.write("r.xml", suite(case(f"fetch[{TOKEN}]").replace("></", f">{failure}</")))
    os.utime("r.xml", (0, 1_900_000_000))
    [finding] = project.opgate("gate", "r.xml", "--pipeline", "pipelines/default.yaml", "--json").findings("failure")
    assert finding["since"]["run"] == runs()[0].id


def test_an_older_run_is_not_added_again_and_no_secret_of_it_stays(project, old_history):
    def add_old_run(time):
        shutil.copy(SCHEMA_1 / "reports-gate.json", "old.json")
        os.utime("old.json", (0, time))
        return project.opgate("history", "add", "old.json", "--db", "h.db", DEPLOY_TOKEN=TOKEN).err

    assert TOKEN.encode() in old_history.read_bytes()
    assert "already there" in add_old_run(1_890_000_000)
    assert "added as" in add_old_run(1_890_000_000 + DAY)
    assert TOKEN.encode() not in old_history.read_bytes()
