"""A pipeline as a GitHub Actions workflow or a GitLab pipeline: plan, run each backend on its hosts, and gate."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import CiJob

OUT = "opgate-results"


@dataclass(frozen=True)
class _Step:
    name: str
    host: CiJob
    script: list[str]
    """`$SHARD` is the job's number."""


def _steps(pipeline: Pipeline) -> Iterator[_Step]:
    """Every job writes to a folder of its own under one, so the gate finds them however the artifacts are unpacked."""
    plain = CiJob(runner=pipeline.config.ci.runner, image=pipeline.config.ci.image, setup=pipeline.config.ci.setup)
    required = {each.backend for each in pipeline.sessions.values() if pipeline.requires(each)}
    hosts = {name: each.ci or CiJob() for name, each in pipeline.config.backends.items() if each.ci or name in required}
    hosts = hosts or dict.fromkeys(pipeline.config.backends, CiJob())
    if "${{" in str(pipeline.path):
        raise UsageError(f"CI would read {pipeline.path} as an expression; rename the file")
    flag = f"--pipeline {shlex.quote(str(pipeline.path))}"
    yield _Step("plan", plain, [*plain.setup, f"opgate plan {' '.join(hosts)} {flag} --out {OUT}/plan"])
    for name, own in hosts.items():
        host = replace(own, runner=own.runner or plain.runner, image=own.image or plain.image)
        run = f'opgate run {name} {flag} --shard "$SHARD/{host.shards}" --out "{OUT}/{name}-$SHARD"'
        yield _Step(f"run-{name}", host, [*(own.setup or plain.setup), run])
    yield _Step("gate", plain, [*plain.setup, f"opgate gate {OUT} {flag}"])


def github(pipeline: Pipeline) -> dict[str, Any]:
    jobs: dict[str, Any] = {}
    for step in _steps(pipeline):
        job: dict[str, Any] = {"runs-on": list(step.host.runner) or "ubuntu-latest"}
        if step.host.image:
            job["container"] = {"image": step.host.image} | (
                {"options": step.host.options} if step.host.options else {}
            )
        actions: list[dict[str, Any]] = [{"uses": "actions/checkout@v4"}]
        artifact = f"opgate-{step.name}"
        if step.name == "gate":
            job |= {"needs": list(jobs), "if": "always()"}
            wanted = {"pattern": "opgate-{plan,run-*}", "path": OUT, "merge-multiple": True}
            actions.append({"uses": "actions/download-artifact@v4", "with": wanted})
        elif step.name != "plan":
            matrix = {"fail-fast": False, "matrix": {"shard": list(range(1, step.host.shards + 1))}}
            job |= {"needs": "plan", "strategy": matrix, "env": {"SHARD": "${{ matrix.shard }}"}}
            artifact += "-${{ matrix.shard }}"
        actions += [{"run": line} for line in step.script]
        upload = {"name": artifact, "path": OUT, "overwrite": True}
        actions.append({"uses": "actions/upload-artifact@v4", "if": "always()", "with": upload})
        jobs[step.name] = job | {"steps": actions}
    return {
        "name": "opgate",
        "on": ["pull_request", "workflow_dispatch"],
        "permissions": {"contents": "read"},
        "jobs": jobs,
    }


def gitlab(pipeline: Pipeline) -> dict[str, Any]:
    """Device flags are not in it: GitLab has them in the runner's own configuration."""
    jobs: dict[str, Any] = {}
    for step in _steps(pipeline):
        stage = step.name.partition("-")[0]
        job: dict[str, Any] = {"stage": stage, "script": step.script, "artifacts": {"when": "always", "paths": [OUT]}}
        job |= {"tags": list(step.host.runner)} if step.host.runner else {}
        job |= {"image": step.host.image} if step.host.image else {}
        if stage == "run":
            shards = [str(n) for n in range(1, step.host.shards + 1)]
            job |= {"parallel": {"matrix": [{"SHARD": shards}]}, "dependencies": []}
        elif stage == "gate":
            job["when"] = "always"
            job["artifacts"]["reports"] = {"junit": f"{OUT}/junit.xml"}
        jobs[step.name] = job
    # Without the rule, a child of a merge request's pipeline would have no jobs.
    return {"workflow": {"rules": [{"when": "always"}]}, "stages": ["plan", "run", "gate"], **jobs}
