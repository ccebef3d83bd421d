"""Tells the run of a pull request from a night's, which alone belongs in the history."""

import os

from opgate.pipeline.pipeline import Pipeline
from opgate.plan.origin import git, repositories
from opgate.results.plan import Origin

_EVENT_VARIABLES = ("GITHUB_EVENT_NAME", "CI_PIPELINE_SOURCE")
_PULL_REQUEST_EVENTS = ("pull_request", "merge_group", "merge_request", "external_pull_request")
_PULL_REQUEST_VARIABLES = (
    "GITHUB_HEAD_REF",
    "CI_MERGE_REQUEST_IID",  # GitLab
    "CI_EXTERNAL_PULL_REQUEST_IID",
    "CHANGE_ID",  # Jenkins, and two of its plugins
    "ghprbPullId",
    "GERRIT_CHANGE_NUMBER",
    "SYSTEM_PULLREQUEST_PULLREQUESTID",  # Azure
    "BUILDKITE_PULL_REQUEST",
    "CIRCLE_PULL_REQUEST",
    "TRAVIS_PULL_REQUEST",
    "BITBUCKET_PR_ID",
    "DRONE_PULL_REQUEST",
    "CI_COMMIT_PULL_REQUEST",  # Woodpecker
)
_DEFAULT_BRANCH = "CI_DEFAULT_BRANCH"
"""GitLab sets it, and so does the exported GitHub workflow."""
VARIABLES = (*_EVENT_VARIABLES, *_PULL_REQUEST_VARIABLES, _DEFAULT_BRANCH)
"""All that are read."""
_MAIN_BRANCHES = ("main", "master", "develop", "trunk")


def pull_request_sign(pipeline: Pipeline, own: Origin, baseline: Origin | None) -> str:
    """Return what shows that a run is a pull request's, or nothing. `baseline` is None if the run has none."""
    events = {name: os.environ.get(name, "") for name in _EVENT_VARIABLES}
    if "schedule" in events.values():
        return ""
    for name, event in events.items():
        if event.startswith(_PULL_REQUEST_EVENTS):
            return f"{name} names a pull request"
    for name in _PULL_REQUEST_VARIABLES:
        if os.environ.get(name, "") not in ("", "false"):
            return f"{name} names a pull request"

    # A night may have the last night as its baseline, and a push may be one to the main branch.
    if baseline is None and "push" not in events.values():
        return ""
    if baseline and own.changes not in ("", baseline.changes):
        return "it compares uncommitted changes with a baseline"
    known_commits = baseline.commit.split() if baseline else []
    for root in repositories(pipeline):
        head = (git(root, "rev-parse", "HEAD") or b"").decode().strip()
        if not head or head in known_commits:
            continue
        branches = ["refs/remotes/*/HEAD"]
        for name in filter(None, (*_MAIN_BRANCHES, os.environ.get(_DEFAULT_BRANCH))):
            branches += [f"refs/heads/{name}", f"refs/remotes/*/{name}"]
        if not git(root, "for-each-ref", "--contains", head, *branches):
            return f"its commit {head[:10]} is not on the main branch"
    return ""
