"""A checkout that another user owns, as in a CI container."""

import pytest
import yaml

from opgate.plan.origin import git, repository_root
from synthetic import Results, result


@pytest.fixture
def commit(project, tmp_path, monkeypatch):
    """Commit a project that has results, and then pose as another user, in git's own way."""
    Results(project).session("cpu_fp32", result("proven"))
    commit = project.commit()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    if project.run("git", "status").code == 0:
        pytest.skip("this git does not check owners")
    return commit


def test_the_gate_stops_with_the_fix_that_git_names(project, commit):
    assert f"git config --global --add safe.directory {project.path}" in project.opgate("gate").error


def test_a_folder_outside_any_checkout_is_in_none(commit, tmp_path):
    assert repository_root(tmp_path) is None


def test_each_job_of_an_exported_workflow_applies_the_fix(project, commit, tmp_path):
    document = yaml.safe_load(project.opgate("export", "gitlab").out)
    for name in ("plan", "run-cpu", "gate"):
        (tmp_path / "gitconfig").write_text("")
        project.run("bash", "-eo", "pipefail", "-c", document[name]["script"][0])
        assert git(project.path, "rev-parse", "HEAD") == f"{commit}\n".encode()
