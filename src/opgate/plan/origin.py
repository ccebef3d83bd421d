"""Where results come from: the pipeline, the commit, and the changes that are not committed."""

import hashlib
import os
import subprocess
from pathlib import Path

from opgate.pipeline.pipeline import Pipeline
from opgate.results.manifest import Origin

# Of untracked files only source counts, or a log written beside the run would set its sessions apart.
SOURCE_SUFFIXES = (".py", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".kps", ".cmake", ".yaml")


def git(folder: Path, *arguments: str) -> bytes | None:
    """What git printed. None if it failed, or if there is no git."""
    # CI containers often run as another user than the checkout's owner, and the commit must still be known.
    command = ["git", "-c", "safe.directory=*", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


def origin(pipeline: Pipeline) -> Origin:
    config = pipeline.config
    judged_later = {pipeline.resolve(each).resolve() for each in (pipeline.path.name, config.waivers) if each}
    folders = filter(None, (pipeline.resolve("."), pipeline.source))
    roots = dict.fromkeys(top for each in folders if (top := git(each, "rev-parse", "--show-toplevel")))
    commits, changes = [], []
    for root in (Path(os.fsdecode(each.rstrip(b"\n"))) for each in roots):
        commits.append((git(root, "rev-parse", "HEAD") or b"").decode().strip())
        status = git(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all") or b""
        for entry in sorted(filter(None, status.split(b"\0"))):
            path = root / os.fsdecode(entry[3:])
            if path not in judged_later and (not entry.startswith(b"??") or path.suffix in SOURCE_SUFFIXES):
                changes.append(entry[3:] + hashlib.sha256(path.read_bytes() if path.is_file() else b"").digest())
    return Origin(pipeline.digest, " ".join(commits), hashlib.sha256(b"".join(changes)).hexdigest() if changes else "")
