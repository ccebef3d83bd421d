"""Finds where opgate was installed from, so that CI installs the same code.

A package with no `direct_url.json` has an unknown origin: it may have come from a private index or a folder of wheels,
and anybody may own its name in a public index.
"""

import json
import os
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from opgate.adopt.settings import value_at
from opgate.plan.origin import git, repository_root


def without_credentials(text: str) -> str:
    """Return a text without the users, passwords and queries of its URLs. The user `git` of SSH is no secret."""
    text = re.sub(r"(?<=://)(?!git@)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s#']*", r"\1", text)


def requirement_for(package: str) -> str | None:
    """Return the requirement that installs this copy of a package on another host, or None if there is none."""
    try:
        record = json.loads(metadata.distribution(package).read_text("direct_url.json") or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        return None
    url = without_credentials(str(value_at(record, "url")))
    folder = str(value_at(record, "subdirectory") or "")
    commit = value_at(record, "vcs_info", "commit_id")
    system = value_at(record, "vcs_info", "vcs") or "git"
    if url.startswith("file:") and value_at(record, "archive_info") is None:
        local = Path(unquote(urlsplit(url).path), folder)
        clone = repository_root(local)
        # The folder may be an untracked one inside somebody else's repository.
        if clone is None or not git(local, "ls-files", "pyproject.toml"):
            return None
        url = _remote_of(clone)
        folder = os.path.relpath(local.resolve(), clone)
        commit = commit or os.fsdecode(git(clone, "rev-parse", "HEAD") or b"").strip()
    if not re.match(r"(https?|ssh|git)://", url):
        return None
    if commit:
        url = f"{system}+{url}@{commit}"
    return f"{package} @ {url}#subdirectory={folder}" if folder not in ("", ".") else f"{package} @ {url}"


def remotes(folder: Path) -> list[str]:
    """Return the URLs of a checkout's remotes, that of `origin` first."""
    lines = os.fsdecode(git(folder, "config", "--get-regexp", r"^remote\..*\.url$") or b"").splitlines()
    lines.sort(key=lambda line: not line.startswith("remote.origin."))
    return [line.partition(" ")[2] for line in lines]


def _remote_of(clone: Path) -> str:
    url = next(iter(remotes(clone)), "")
    # pip does not take `git@HOST:PATH`, and a fresh runner has no SSH key.
    return without_credentials(re.sub(r"^[\w.-]+@([\w.-]+):/?", r"https://\1/", url))
