"""Which runs are stored as baselines, and which of them a pull request gets."""

from dataclasses import replace

import pytest

from opgate.driver import baselines
from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.plan.affected import affected
from opgate.results import files
from synthetic import Results, blocking, result


@pytest.fixture
def results(project, monkeypatch):
    monkeypatch.chdir(project.path)
    results = Results(project)
    project.write(".gitignore", "opgate-results\n")
    project.git("init", "--quiet", "--initial-branch=trunk")
    return results


@pytest.fixture
def merge(project, results):
    """A function that commits, stores a run with results of these kinds, and returns the commit."""

    def merge(*kinds, **values):
        commit = project.commit()
        results.origin = replace(results.origin, commit=commit)
        results.session("cpu_fp32", *map(result, kinds))
        baselines.store(replace(results.judge(), **values))
        return commit

    return merge


def chosen(project, results, start, target="trunk"):
    project.git("checkout", "--quiet", "-b", "change", start)
    project.write("new.py", "")
    project.commit()
    return baselines.choose(results.pipeline, target)


@pytest.mark.parametrize("kind", ["proven", "failed"])
def test_the_baseline_is_that_of_the_branch_point_and_not_a_newer_one(project, results, merge, kind):
    _, start, _ = merge("proven"), merge(kind), merge("proven")
    assert chosen(project, results, start).commit == start


def test_a_baseline_that_is_newer_than_the_branch_point_is_never_used(project, results, merge):
    start = project.commit()
    merge("proven")
    choice = chosen(project, results, start)
    assert choice.file is None
    assert "everything runs" in choice.message


@pytest.mark.parametrize(("kind", "is_used"), [("proven", True), ("failed", False)])
def test_an_older_baseline_is_used_only_if_it_can_excuse_nothing(project, results, merge, kind, is_used):
    older = merge(kind)
    assert chosen(project, results, project.commit()).commit == (older if is_used else "")


def test_another_target_gets_the_baseline_from_which_it_branched(project, results, merge):
    fork, _ = merge("proven"), merge("proven")
    project.git("checkout", "--quiet", "-b", "release", fork)
    project.write("backport.py", "")
    project.commit()
    choice = chosen(project, results, "release", target="release")
    assert choice.commit == fork
    assert "backport.py" in affected(results.pipeline, choice.commit).reasons


@pytest.mark.parametrize(
    ("kinds", "values"),
    [
        (["proven", "not_run"], {}),
        (["failed", "not_run"], {}),
        (["proven"], {"scope": "partial"}),
        (["proven"], {"pull_request": "a variable names one"}),
        (["proven"], {"changed_since": "c" * 40}),
        (["proven"], {"baseline": "main", "pull_request": ""}),
    ],
)
def test_only_a_whole_run_of_the_default_branch_is_stored(merge, kinds, values):
    merge(*kinds, **values)
    assert not files.STORED_BASELINES.exists()


@pytest.mark.parametrize("text", ["{", '{"format": 99}'])
def test_an_unreadable_baseline_is_named_and_everything_runs(project, results, merge, text):
    start = merge("proven")
    [file] = files.STORED_BASELINES.glob("*.json")
    file.write_text(text)
    choice = chosen(project, results, start)
    assert choice.file is None
    assert file.name in choice.message


@pytest.mark.parametrize("target", ["", "gone", "--all"])
def test_everything_runs_without_a_known_target(project, results, merge, target):
    assert chosen(project, results, merge("proven"), target).file is None


def test_everything_runs_if_the_source_is_a_second_repository(project, results, merge, monkeypatch, tmp_path):
    start = merge("proven")
    project.git("clone", "--quiet", ".", tmp_path / "source")
    monkeypatch.setenv("OPGATE_SOURCE", str(tmp_path / "source"))
    assert chosen(project, results, start).file is None


def test_the_oldest_baselines_make_room(merge, monkeypatch):
    monkeypatch.setattr(baselines, "KEPT", 2)
    commits = [merge("proven") for _ in range(3)]
    assert [file.stem[-40:] for file in sorted(files.STORED_BASELINES.glob("*.json"))] == commits[1:]


@pytest.mark.parametrize(("was_waived", "blocks"), [(True, {"fallback"}), (False, set())])
def test_a_baseline_does_not_stand_in_for_a_waiver_that_is_gone(project, was_waived, blocks):
    waivers = [{"op": "add", "reason": "known", "until": "2999-01-01"}] if was_waived else []
    before = Results(project, waivers=waivers)
    before.session("cpu_fp32", result("fallback"))
    baseline = before.judge()
    assert baseline.verdict == ("pass" if was_waived else "fail")
    now = Results(project, waivers=[])
    assert blocking(judge(now.pipeline, gather([now.out]), full=True, baseline=baseline)) == blocks


@pytest.mark.parametrize(
    ("file", "is_everything"),
    [
        ("pipelines/default.yaml", True),
        ("pipelines/waivers.yaml", True),
        ("docs/ops.py", True),
        ("docs/kernel.cpp", True),
        ("tests/test_imported.py", True),
        ("tests/test_alone.py", False),
        ("docs/page.md", False),
    ],
)
def test_neither_a_rule_nor_its_folder_hides_a_file_that_decides_other_tests(project, file, is_everything):
    for name in ("docs/kernel.cpp", "docs/page.md", "tests/test_imported.py", "tests/test_alone.py"):
        project.write(name, "\n\n")
    project.write("docs/ops.py", "import test_imported\n")
    suites = {
        "own": {"kind": "catalog", "modules": ["../docs/ops.py"]},
        "unit": {"kind": "pytest", "paths": ["../tests"]},
    }
    rules = [{"paths": ["pipelines/*"], "nothing": True}]
    pipeline = Results(project, waivers=[], framework="torch", suites=suites, changes=rules).pipeline
    start = project.commit()
    with (project.path / file).open("a") as changed:
        changed.write("# edited\n")
    assert affected(pipeline, start).everything is is_everything


def test_what_pip_leaves_in_the_checkout_is_no_change(project, results):
    start = project.commit()
    project.write("src/own.egg-info/PKG-INFO", "")
    project.write("src/own.py", "")
    assert list(affected(results.pipeline, start).reasons) == ["src/own.py"]
