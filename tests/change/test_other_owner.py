"""A checkout that another user owns, as in a CI container, under a git that takes no `-c safe.directory`."""

import os
import shutil

import pytest

from opgate.plan.origin import git, repository_root
from synthetic import Results, result

# Before 2.38, git reads that setting from files alone. The variable is git's own way to pose as another user.
OLD_GIT = """#!/bin/sh
case "$1 $2" in "-c safe.directory="*) shift 2 ;; esac
GIT_TEST_ASSUME_DIFFERENT_OWNER=1 GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null exec {git} "$@"
"""


@pytest.fixture
def change_owner(project, tmp_path, monkeypatch):
    def change():
        wrapper = tmp_path / "bin/git"
        wrapper.parent.mkdir()
        wrapper.write_text(OLD_GIT.format(git=shutil.which("git")))
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
        if project.run("git", "status").code == 0:
            pytest.skip("this git does not check owners")

    return change


def test_the_commit_is_known(project, change_owner):
    commit = project.commit()
    change_owner()
    assert git(project.path, "rev-parse", "HEAD") == f"{commit}\n".encode()


def test_paths_are_still_relative_to_the_folder(project, change_owner):
    project.write("tree/kernel.cc", "int a;")
    project.commit()
    change_owner()
    assert git(project.path / "tree", "show", "HEAD:./kernel.cc") == b"int a;"


def test_a_worktree_inside_a_checkout_is_a_checkout_of_its_own(project, change_owner):
    project.commit()
    project.git("worktree", "add", "--quiet", "linked")
    change_owner()
    assert repository_root(project.path / "linked") == project.path / "linked"


def test_a_folder_outside_any_checkout_is_in_none(project, change_owner, tmp_path):
    project.commit()
    change_owner()
    assert repository_root(tmp_path) is None


def test_changed_lines_are_measured(project, change_owner):
    results = Results(project, gate={"changed_lines": {"reports": ["../lines.info"], "since": "HEAD"}})
    project.write("kernel.cc", "int a;\n")
    project.commit()
    project.write("kernel.cc", "int a;\nint b;\n")
    project.write("lines.info", "SF:kernel.cc\nDA:2,0\nend_of_record\n")
    results.session("cpu_fp32", result("proven"))
    change_owner()
    assert "changed_lines" in project.opgate("gate", "--json").blocking
