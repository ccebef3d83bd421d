"""What git says has changed since a revision, uncommitted and untracked files included."""

import os
from dataclasses import dataclass
from pathlib import Path

from opgate.model import UsageError, matches
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.origin import git, repository_root
from opgate.results import files
from opgate.results.files import text_of

DOCS = ("*.md", "*.rst", "doc/*", "docs/*", "LICENSE*", "NOTICE*", "AUTHORS*")
BY_PRODUCTS = ("*.pyc", files.PLAN, files.MANIFEST, files.JUNIT, files.GATE, files.TIMINGS, files.PAGE, *files.CI_JUNIT)
"""Untracked, these are no change: a baseline that was downloaded into the checkout, say."""


@dataclass(frozen=True)
class Changes:
    """The files that differ between a base commit and the working tree."""

    root: Path
    base: str
    files: tuple[str, ...]
    """Relative to `root`."""

    def before(self, file: str) -> str:
        """Return a file's text at the base commit, or "" if the file is new."""
        return text_of(git(self.root, "show", f"{self.base}:./{file}") or b"")

    def after(self, file: str) -> str:
        """Return a file's text in the working tree, or "" if the file was deleted."""
        path = self.root / file
        if not path.is_file():
            return ""
        return text_of(path.read_bytes())


def changes_since(pipeline: Pipeline, revision: str) -> Changes:
    """Return what has changed since HEAD branched from a revision.

    The changes are those of the source tree's repository, or of the pipeline's if there is no source tree.
    """
    folder = pipeline.source or pipeline.resolve(".")
    repository = repository_root(folder)
    if repository is None:
        raise UsageError(f"{os.path.normpath(folder)} is no git checkout; point `source` or OPGATE_SOURCE at one")
    root = (pipeline.source or repository).resolve()
    base = branch_point(root, revision)

    tracked = git(repository, "diff", "--name-only", "--no-renames", "-z", base, "--")
    untracked = git(repository, "ls-files", "--others", "--exclude-standard", "-z")
    if tracked is None or untracked is None:
        raise UsageError(f"git cannot compare {root} with {revision}; run `git status` there to see why")
    names = file_names(tracked)
    for name in file_names(untracked):
        is_left_by_pip = any(folder.suffix == ".egg-info" for folder in Path(name).parents)
        if not is_left_by_pip and not matches(Path(name).name, BY_PRODUCTS):
            names.append(name)
    own_files = {path.resolve() for path in pipeline.written_by_gate}
    names = [name for name in names if repository / name not in own_files]
    # Files outside the source tree count too: tests or the pipeline may lie beside it.
    changed = sorted(os.path.relpath(repository / name, root) for name in names)
    return Changes(root, base, tuple(changed))


def branch_point(root: Path, revision: str) -> str:
    """Return the commit at which HEAD branched from a revision."""
    is_option = revision.startswith("-")  # git would take it for one
    is_known = not is_option and git(root, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
    if is_known:
        base = git(root, "merge-base", revision, "HEAD")
        if base:
            return base.decode().strip()
    if git(root, "rev-parse", "--is-shallow-repository") == b"true\n":
        raise UsageError(f"this shallow clone lacks {revision} or its history; run `git fetch --unshallow`")
    problem = "shares no history with HEAD" if is_known else f"is no revision of {root}"
    raise UsageError(f"{revision} {problem}; check its name, or `git fetch` it")


def file_names(git_output: bytes) -> list[str]:
    """Return the names that git has printed with `-z`."""
    return [os.fsdecode(name) for name in git_output.split(b"\0") if name]
