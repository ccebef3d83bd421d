"""`opgate init`."""

import os
import shlex
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opgate.adopt.pipeline_text import pipeline_text, waivers_text
from opgate.adopt.project import Project, examine
from opgate.adopt.summary import choices
from opgate.adopt.writing import NewFiles, all_or_none
from opgate.cli.export import workflow_text
from opgate.model import UsageError
from opgate.pipeline.load import DEFAULT_PIPELINE, load_pipeline
from opgate.report.text import defuse

NOXFILE = """\
import opgate.nox

opgate.nox.register("pipelines/default.yaml")
"""
GITHUB_WORKFLOW = ".github/workflows/opgate.yml"
GITLAB_MAIN = ".gitlab-ci.yml"
GITLAB_CHILD = "pipelines/gitlab.yml"
GITLAB_TRIGGER = f"""\
opgate:
  trigger: {{include: {GITLAB_CHILD}, strategy: depend}}
  rules:
    - if: $CI_MERGE_REQUEST_IID || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
"""


def main(arguments: Namespace) -> int:
    """Write a pipeline, its waivers, a noxfile and a workflow. A file that exists is kept."""
    folder: Path = arguments.folder
    if os.path.lexists(folder / DEFAULT_PIPELINE):
        raise UsageError(f"{folder / DEFAULT_PIPELINE} exists; edit it, or name another folder")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; name the project's folder")
    project = examine(folder.resolve(), arguments.framework, arguments.python)
    with all_or_none() as files:
        written = list(_write(project, folder, files))
    next_command = "opgate ci" if folder.samefile(".") else f"cd {shlex.quote(str(folder))} && opgate ci"
    for line in (*choices(project), *written, f"next: {next_command}"):
        print(defuse(line))
    return 0


def _write(project: Project, folder: Path, files: NewFiles) -> Iterator[str]:
    """Write the files, and yield the lines that say so."""

    def write(name: str | Path, text: str) -> str:
        return f"{'wrote' if files.write(folder / name, text) else 'kept'} {folder / name}"

    yield write(DEFAULT_PIPELINE, pipeline_text(project))
    yield write(DEFAULT_PIPELINE.with_name("waivers.yaml"), waivers_text(project))
    if files.write(folder / "noxfile.py", NOXFILE):
        yield f"wrote {folder / 'noxfile.py'}"
    else:
        yield from _lines_to_add(folder / "noxfile.py", NOXFILE)

    if not project.service:
        yield f"for CI: `opgate export github > {GITHUB_WORKFLOW}`, or `opgate export gitlab > {GITLAB_MAIN}`"
        return
    with _inside(folder):
        workflow = workflow_text(project.service, load_pipeline(DEFAULT_PIPELINE))
    if project.service == "github":
        yield write(GITHUB_WORKFLOW, workflow)
    elif not os.path.lexists(folder / GITLAB_MAIN):
        yield write(GITLAB_MAIN, workflow)
    else:
        yield write(GITLAB_CHILD, workflow)
        yield from _lines_to_add(folder / GITLAB_MAIN, GITLAB_TRIGGER)


def _lines_to_add(path: Path, text: str) -> list[str]:
    return [f"kept {path}; add these lines to it:", "", *text.splitlines(), ""]


@contextmanager
def _inside(folder: Path) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)
