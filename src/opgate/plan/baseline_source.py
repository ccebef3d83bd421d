"""Whether a baseline's tests ran on the source from which a change starts."""

from pathlib import Path

from opgate.model import matches
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.changes import BY_PRODUCTS, DOCS, file_names
from opgate.plan.origin import git, repository_root
from opgate.plan.suite_changes import SuiteFiles
from opgate.results.plan import Origin


def is_like_baseline(pipeline: Pipeline, origin: Origin, commit: str) -> bool:
    """Return whether a commit differs from the baseline's only in docs and in tests, which have digests.

    After any other change to the framework, a test may enter kernels that it did not enter in the baseline.
    """
    root = repository_root(pipeline.source or pipeline.resolve("."))
    own_commit = origin.commit.rpartition(" ")[2]  # the source tree's comes last
    if root is None or origin.changes or not own_commit.isalnum():
        return False
    differing = git(root, "diff", "--name-only", "--no-renames", "-z", own_commit, commit, "--")
    if differing is None:  # this clone lacks the commit
        return False
    names = [name for name in file_names(differing) if not matches(name, DOCS)]
    paths = [(root / name).resolve() for name in names if not matches(Path(name).name, BY_PRODUCTS)]
    return not paths or all(map(SuiteFiles(pipeline).is_test_code, paths))
