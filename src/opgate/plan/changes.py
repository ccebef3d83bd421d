"""What git says has changed since a revision, uncommitted and untracked files included."""

import os
from dataclasses import dataclass
from pathlib import Path

from opgate.claims.tree import text_of
from opgate.model import UsageError, matches
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.origin import git
from opgate.results import files

BY_PRODUCTS = ("*.pyc", files.PLAN, files.MANIFEST, files.JUNIT, files.GATE, files.TIMINGS, files.PAGE)
"""Untracked, these are no change: a baseline that was downloaded into the checkout, say."""


@dataclass(frozen=True)
class Changes:
    root: Path
    base: str
    files: tuple[str, ...]
    """Relative to `root`."""

    def before(self, file: str) -> str:
        return text_of(git(self.root, "show", f"{self.base}:./{file}") or b"")

    def after(self, file: str) -> str:
        return text_of(path.read_bytes()) if (path := self.root / file).is_file() else ""


def changes_since(pipeline: Pipeline, revision: str) -> Changes:
    """In the source tree, or else in the pipeline's repository. It compares with the branch point."""
    folder = pipeline.source or pipeline.resolve(".")
    if not (top := git(folder, "rev-parse", "--show-toplevel")):
        raise UsageError(f"{os.path.normpath(folder)} is no git checkout; point `source` or OPGATE_SOURCE at one")
    repository = Path(os.fsdecode(top.rstrip(b"\n")))
    root = (pipeline.source or repository).resolve()
    known = not revision.startswith("-") and git(root, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
    if not (base := known and git(root, "merge-base", revision, "HEAD")):
        if git(root, "rev-parse", "--is-shallow-repository") == b"true\n":
            raise UsageError(f"this shallow clone lacks {revision} or its history; run `git fetch --unshallow`")
        what = "shares no history with HEAD" if known else f"is no revision of {root}"
        raise UsageError(f"{revision} {what}; check its name, or `git fetch` it")
    commit = base.decode().strip()
    tracked = git(repository, "diff", "--name-only", "--no-renames", "-z", commit, "--")
    untracked = git(repository, "ls-files", "--others", "--exclude-standard", "-z")
    if tracked is None or untracked is None:
        raise UsageError(f"git cannot compare {root} with {revision}; run `git status` there to see why")
    old, new = ([os.fsdecode(each) for each in listed.split(b"\0") if each] for listed in (tracked, untracked))
    names = [*old, *(each for each in new if not matches(Path(each).name, BY_PRODUCTS))]
    # Those outside the source tree count too: tests or the pipeline may lie beside it.
    return Changes(root, commit, tuple(sorted(os.path.relpath(repository / each, root) for each in names)))
