"""A pipeline as a GitHub Actions workflow or a GitLab pipeline: plan, run each backend on its hosts, and gate."""

import os
import shlex
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import CiJob

OUT = "opgate-results"
NIGHTLY = "17 1 * * *"
"""In UTC. It is soon after midnight, so that all shards take their seed from the same date."""
TRUST_CHECKOUT = (
    'case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac'
)
"""git refuses a checkout that another user owns, as in many containers."""


@dataclass(frozen=True)
class _WorkflowJob:
    """A job of the workflow, in terms that both CI services share."""

    name: str
    stage: Literal["plan", "run", "gate"]
    host: CiJob
    script: list[str]
    """`$SHARD` is the job's number."""

    @property
    def shards(self) -> list[int]:
        """Return the values that `$SHARD` takes."""
        return list(range(1, self.host.shards + 1))


def _workflow_jobs(pipeline: Pipeline) -> Iterator[_WorkflowJob]:
    """Yield the job that plans, a job for each backend, and the job that gates.

    Every job writes to a folder of its own under `OUT`, so the gate finds them however the artifacts are unpacked.
    """
    if "${{" in str(pipeline.path):
        raise UsageError(f"CI would read {pipeline.path} as an expression; rename the file")
    pipeline_flag = f"--pipeline {shlex.quote(str(pipeline.path))}"
    ci = pipeline.config.ci
    default_host = CiJob(runner=ci.runner, image=ci.image, setup=ci.setup)
    hosts = _backend_hosts(pipeline)

    plan = f"opgate plan {' '.join(hosts)} {pipeline_flag} --out {OUT}/plan"
    yield _WorkflowJob("plan", "plan", default_host, [*default_host.setup, TRUST_CHECKOUT, plan])

    for backend, configured in hosts.items():
        host = replace(
            configured,
            runner=configured.runner or default_host.runner,
            image=configured.image or default_host.image,
            setup=configured.setup or default_host.setup,
        )
        run = f'opgate run {backend} {pipeline_flag} --shard "$SHARD/{host.shards}" --out "{OUT}/{backend}-$SHARD"'
        yield _WorkflowJob(f"run-{backend}", "run", host, [*host.setup, TRUST_CHECKOUT, run])

    gate = f"opgate gate {OUT} {pipeline_flag} --ci-junit"
    yield _WorkflowJob("gate", "gate", default_host, [*default_host.setup, TRUST_CHECKOUT, gate])


def _backend_hosts(pipeline: Pipeline) -> dict[str, CiJob]:
    """Return the host of each backend that is required or has `ci` settings, or of all backends if none qualifies."""
    required = {session.backend for session in pipeline.sessions.values() if pipeline.requires(session)}
    hosts: dict[str, CiJob] = {}
    for backend, config in pipeline.config.backends.items():
        if config.ci:
            hosts[backend] = config.ci
        elif backend in required:
            hosts[backend] = CiJob()
    if not hosts:
        return dict.fromkeys(pipeline.config.backends, CiJob())
    return hosts


def container_options(pipeline: Pipeline) -> dict[str, str]:
    """Return the container's flags for each job that has any, by the job's name."""
    options = {}
    for job in _workflow_jobs(pipeline):
        if job.host.options:
            options[job.name] = job.host.options
    return options


def _history_file(pipeline: Pipeline) -> str | None:
    """Return the pipeline's history as a job sees it, which runs in the checkout's root."""
    if pipeline.history is None:
        return None
    file = os.path.relpath(pipeline.history)
    if file.startswith("..") or "${{" in file:
        raise UsageError(f"CI cannot keep {file} between runs; give `history` a plain path inside the checkout")
    return file


def _cache_key(history: str) -> str:
    """Return a name that no other pipeline's history in the repository has."""
    return f"opgate-history-{zlib.crc32(history.encode()):08x}"


def github(pipeline: Pipeline, nightly: bool = False) -> dict[str, Any]:
    """Return a GitHub Actions workflow that runs a pipeline. With a history it also runs each night."""
    history = _history_file(pipeline)
    jobs: dict[str, Any] = {}
    for job in _workflow_jobs(pipeline):
        jobs[job.name] = _github_job(job, earlier_jobs=list(jobs))
    if history:
        _keep_history(jobs["gate"], history)
    events = ["workflow_dispatch"] if nightly else ["pull_request", "workflow_dispatch"]
    triggers: object = events
    if nightly or history:
        triggers = {"schedule": [{"cron": NIGHTLY}]} | {event: {} for event in events}
    name = "opgate nightly" if nightly else "opgate"
    return {"name": name, "on": triggers, "permissions": {"contents": "read"}, "jobs": jobs}


def _keep_history(gate: dict[str, Any], history: str) -> None:
    """Have the gate job start from the last history, and keep the new one unless it is a pull request's."""
    key = _cache_key(history)
    cache = {"path": history, "key": key + "-${{ github.run_id }}-${{ github.run_attempt }}"}
    when = "always() && github.event_name != 'pull_request'"
    copy = {"name": key, "path": history, "overwrite": True, "include-hidden-files": True}
    gate["steps"].insert(1, {"uses": "actions/cache/restore@v4", "with": {**cache, "restore-keys": f"{key}-"}})
    gate["steps"].append({"uses": "actions/cache/save@v4", "if": when, "with": dict(cache)})
    gate["steps"].append({"uses": "actions/upload-artifact@v4", "if": when, "with": copy})
    gate["concurrency"] = {"group": key + "-${{ github.ref }}"}


def _github_job(job: _WorkflowJob, earlier_jobs: list[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {"runs-on": list(job.host.runner) or "ubuntu-latest"}
    if job.host.image:
        settings["container"] = {"image": job.host.image}
        if job.host.options:
            settings["container"]["options"] = job.host.options
    if job.stage == "run":
        settings["needs"] = "plan"
        settings["strategy"] = {"fail-fast": False, "matrix": {"shard": job.shards}}
        settings["env"] = {"SHARD": "${{ matrix.shard }}"}
    elif job.stage == "gate":
        settings["needs"] = earlier_jobs
        settings["if"] = "always()"
    settings["steps"] = _github_steps(job)
    return settings


def _github_steps(job: _WorkflowJob) -> list[dict[str, Any]]:
    steps: list[dict[str, Any]] = [{"uses": "actions/checkout@v4"}]
    if job.stage == "gate":
        download = {"pattern": "opgate-{plan,run-*}", "path": OUT, "merge-multiple": True}
        steps.append({"uses": "actions/download-artifact@v4", "with": download})
    for line in job.script:
        steps.append({"run": line})
    artifact = f"opgate-{job.name}"
    if job.stage == "run":
        artifact += "-${{ matrix.shard }}"
    upload = {"name": artifact, "path": OUT, "overwrite": True}
    steps.append({"uses": "actions/upload-artifact@v4", "if": "always()", "with": upload})
    return steps


def gitlab(pipeline: Pipeline, nightly: bool = False) -> dict[str, Any]:
    """Return a GitLab CI configuration that runs a pipeline.

    Device flags are left out: GitLab has them in the runner's own configuration.
    """
    jobs = {job.name: _gitlab_job(job) for job in _workflow_jobs(pipeline)}
    history = _history_file(pipeline)
    if history:
        # GitLab keeps the caches of protected branches apart, so a merge request cannot write to the nightly one.
        key = _cache_key(history)
        jobs["gate"]["cache"] = {"key": key, "paths": [history], "when": "always"}
        jobs["gate"]["artifacts"]["paths"].append(history)
        jobs["gate"]["resource_group"] = key
    # Without a rule, a child of a merge request's pipeline would have no jobs.
    rule = {"if": "$CI_PIPELINE_SOURCE =~ /^(schedule|web|parent_pipeline)$/"} if nightly else {"when": "always"}
    return {"workflow": {"rules": [rule]}, "stages": ["plan", "run", "gate"], **jobs}


def _gitlab_job(job: _WorkflowJob) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "stage": job.stage,
        "script": job.script,
        "artifacts": {"when": "always", "paths": [OUT]},
    }
    if job.host.runner:
        settings["tags"] = list(job.host.runner)
    if job.host.image:
        settings["image"] = job.host.image
    if job.stage == "run":
        shards = [str(shard) for shard in job.shards]
        settings["parallel"] = {"matrix": [{"SHARD": shards}]}
        settings["dependencies"] = []
    elif job.stage == "gate":
        settings["when"] = "always"
        settings["artifacts"]["reports"] = {"junit": f"{OUT}/ci-junit-*.xml"}
    return settings
