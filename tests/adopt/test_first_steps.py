"""docs/tutorial.md, run from its own files and commands. `...` in its output stands for any text."""

import os
import re
import sys
from pathlib import Path

from harness import ROOT

GIT_USER = {
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def pattern_for(shown):
    """Return a regular expression for a whole output."""
    lines = []
    for line in shown.splitlines():
        lines.append(r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n")
    return "".join(lines)


def test_the_dots_do_not_hide_a_changed_line():
    assert re.fullmatch(pattern_for("...\na ... c\n"), "x\na b c\n")
    assert not re.fullmatch(pattern_for("...\na ... c\n"), "x\na b d\n")


def test_each_command_prints_what_the_tutorial_shows(project, torch):
    project.env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", **GIT_USER}
    (project.path / ".venv").symlink_to(torch.parents[1])
    project.write(".gitignore", ".venv\n__pycache__\n")
    project.git("init", "--quiet", "--initial-branch=main")
    project.git("remote", "add", "origin", "https://github.invalid/acme/acme.git")

    statuses = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        if language == "python":
            project.write(block.split()[1], block)
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            ran = project.run("bash", "-c", f"exec 2>&1; {command}")
            assert re.fullmatch(pattern_for(shown), ran.out), f"$ {command}\n{ran.out}"
            statuses.append(ran.code)
    assert [status for status in statuses if status] == [1, 1]
    assert project.git("status", "--porcelain") == "M acme.py"
