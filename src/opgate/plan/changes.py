"""What git says has changed since a revision, uncommitted and untracked files included."""

import os
from dataclasses import dataclass
from pathlib import Path

from opgate.claims.tree import text_of
from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.origin import git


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
    root = (pipeline.source or Path(os.fsdecode(top.rstrip(b"\n")))).resolve()
    known = not revision.startswith("-") and git(root, "rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
    if not (base := known and git(root, "merge-base", revision, "HEAD")):
        if git(root, "rev-parse", "--is-shallow-repository") == b"true\n":
            raise UsageError(f"this shallow clone lacks {revision} or its history; run `git fetch --unshallow`")
        what = "shares no history with HEAD" if known else f"is no revision of {root}"
        raise UsageError(f"{revision} {what}; check its name, or `git fetch` it")
    commit = base.decode().strip()
    tracked = git(root, "diff", "--name-only", "--no-renames", "--relative", "-z", commit, "--")
    untracked = git(root, "ls-files", "--others", "--exclude-standard", "-z")
    if tracked is None or untracked is None:
        raise UsageError(f"git cannot compare {root} with {revision}; run `git status` there to see why")
    return Changes(
        root, commit, tuple(sorted(os.fsdecode(each) for each in (tracked + untracked).split(b"\0") if each))
    )
