"""Where results come from: the pipeline, the commit, and the changes that are not committed."""

import hashlib
import os
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from opgate.model import UsageError
from opgate.model.suffixes import CPP_SUFFIXES
from opgate.pipeline.pipeline import Pipeline
from opgate.results.plan import Origin

# Of untracked files only source counts, or a log written beside the run would set its sessions apart.
SOURCE_SUFFIXES = (*CPP_SUFFIXES, ".py", ".cmake", ".yaml")


def git(folder: Path, *arguments: str) -> bytes | None:
    """Run git in a folder and return its output, or None if git fails or is not installed."""
    try:
        process = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True, check=False)
    except OSError:
        return None
    if process.returncode == 0:
        return process.stdout
    # Another user owns the checkout. git's message holds the fix, and names this setting in every language.
    if b"safe.directory" in process.stderr:
        raise UsageError(f"git: {' '.join(process.stderr.decode(errors='replace').split())}")
    return None


def repository_root(folder: Path) -> Path | None:
    """Return the root of the git checkout that holds a folder, or None if no checkout does."""
    output = git(folder, "rev-parse", "--show-toplevel")
    if not output:
        return None
    return Path(os.fsdecode(output.rstrip(b"\n")))


def origin(pipeline: Pipeline) -> Origin:
    """Return the pipeline's digest, the commits that are checked out, and a digest of the uncommitted changes."""
    judged_later = {file.resolve() for file in (pipeline.path, *pipeline.waiver_files, *pipeline.written_by_gate)}

    commits = []
    changes: list[bytes] = []
    for root in repositories(pipeline):
        head = git(root, "rev-parse", "HEAD") or b""
        commits.append(head.decode().strip())
        changes.extend(_uncommitted_changes(root, ignored=judged_later))

    changes_digest = ""
    if changes:
        changes_digest = hashlib.sha256(b"".join(changes)).hexdigest()
    return Origin(pipeline.digest, " ".join(commits), changes_digest)


def repositories(pipeline: Pipeline) -> list[Path]:
    """Return the checkouts of the pipeline and of its source tree, which may be the same."""
    if pipeline.check:  # its results are never put together with others, and a checkout may be huge
        return []
    roots = []
    own_folder = pipeline.resolve(".") if pipeline.path.name else Path()  # bare reports have no pipeline file
    for folder in (own_folder, pipeline.source):
        if folder is None:
            continue
        root = repository_root(folder)
        if root is not None and root not in roots:
            roots.append(root)
    return roots


def _uncommitted_changes(root: Path, ignored: Collection[Path]) -> Iterator[bytes]:
    """Yield the name and the content's digest of each file that differs from HEAD."""
    status = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all") or b""
    for entry in sorted(status.split(b"\0")):
        if not entry:
            continue
        name = entry[3:]  # after two letters of status and a space
        path = root / os.fsdecode(name)
        if path in ignored:
            continue
        is_untracked = entry.startswith(b"??")
        if is_untracked and path.suffix not in SOURCE_SUFFIXES:
            continue
        content = path.read_bytes() if path.is_file() else b""
        if (path / ".git").exists():  # a submodule
            content = b"".join([git(path, "rev-parse", "HEAD") or b"", *_uncommitted_changes(path, ignored)])
        yield name + hashlib.sha256(content).digest()
