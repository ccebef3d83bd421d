"""A pipeline as a GitHub Actions workflow.

A pull request can read the default branch's caches and cannot write them, so one from a fork needs no token.
A cache cannot be changed, so each run saves under a new key and the next restores the newest by its prefix.
"""

import os
from typing import Any

from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.workflows.jobs import OUT, WorkflowJob, cache_key, history_file, workflow_jobs
from opgate.results import files

# The first versions that run on Node 24.
CHECKOUT = "actions/checkout@v5"
UPLOAD = "actions/upload-artifact@v6"
DOWNLOAD = "actions/download-artifact@v7"
RESTORE = "actions/cache/restore@v5"
SAVE = "actions/cache/save@v5"

NIGHTLY = "17 1 * * *"
"""In UTC. It is soon after midnight, so that all shards take their seed from the same date."""
IS_DEFAULT_BRANCH = "github.ref == format('refs/heads/{0}', github.event.repository.default_branch)"
IS_WANTED = f"(github.event_name != 'push' || {IS_DEFAULT_BRANCH})"
"""A trigger cannot name the default branch, so every push starts the workflow, and other branches skip its jobs."""
GATE_NAME = (
    "${{ (github.event_name == 'pull_request' || github.event_name == 'merge_group') && 'gate' || 'full gate' }}"
)
"""A skipped job satisfies a required check of its name. So only a pull request's job, which always runs, is `gate`."""
TARGET = "${{ github.base_ref && format('origin/{0}', github.base_ref) || github.event.merge_group.base_sha }}"
MAY_SAVE = "env.MAY_SAVE == 'true'"
A_JOB_FAILED = " || ".join(f"contains(needs.*.result, '{result}')" for result in ("failure", "cancelled", "skipped"))

Step = dict[str, Any]


def workflow(pipeline: Pipeline, nightly: bool) -> dict[str, Any]:
    """Return a workflow that runs a pipeline. With a history it also runs each night."""
    history = history_file(pipeline)
    jobs: dict[str, Any] = {}
    for job in workflow_jobs(pipeline, target=None if nightly else "$TARGET"):
        jobs[job.name] = _job(job, earlier_jobs=list(jobs)) | {"steps": _steps(job, pipeline, nightly)}
    if history:  # another workflow may keep the same file
        jobs["gate"]["concurrency"] = {"group": cache_key("history", history) + "-${{ github.ref }}"}

    triggers: dict[str, Any] = {"workflow_dispatch": {}}
    if not nightly:
        triggers = {"push": {"branches": ["**"]}, "pull_request": {}, "merge_group": {}, **triggers}
    if nightly or history:
        triggers["schedule"] = [{"cron": NIGHTLY}]
    return {
        "name": "opgate nightly" if nightly else "opgate",
        "on": triggers,
        "permissions": {"contents": "read"},
        "concurrency": {
            "group": cache_key("nightly" if nightly else "run", pipeline.path) + "-${{ github.ref }}",
            "cancel-in-progress": "${{ github.event_name == 'pull_request' }}",
        },
        "env": {"MAY_SAVE": f"${{{{ github.event_name == 'schedule' || {IS_DEFAULT_BRANCH} }}}}"},
        "jobs": jobs,
    }


def _job(job: WorkflowJob, earlier_jobs: list[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "runs-on": list(job.host.runner) or "ubuntu-latest",
        "timeout-minutes": job.host.timeout,
    }
    if job.host.image:
        settings["container"] = {"image": job.host.image}
        if job.host.options:
            settings["container"]["options"] = job.host.options
    if job.stage == "plan":
        settings["if"] = IS_WANTED
        settings["env"] = {"TARGET": TARGET}
    elif job.stage == "run":
        settings["needs"] = "plan"
        settings["strategy"] = {"fail-fast": False, "matrix": {"shard": job.shards}}
        settings["env"] = {"SHARD": "${{ matrix.shard }}"}
    else:
        settings["name"] = GATE_NAME
        settings["needs"] = earlier_jobs
        settings["if"] = f"always() && {IS_WANTED}"
        settings["env"] = {"CI_DEFAULT_BRANCH": "${{ github.event.repository.default_branch }}"}
    return settings


def _steps(job: WorkflowJob, pipeline: Pipeline, nightly: bool) -> list[Step]:
    before: list[Step] = [{"uses": CHECKOUT, "with": {"fetch-depth": 0}}, *({"run": line} for line in job.setup)]
    script = list(job.script)
    after: list[Step] = []

    artifact = f"opgate-{job.name}"
    chosen = str(files.CHOSEN_BASELINE.parent)
    baselines = (cache_key("baselines", pipeline.path), str(files.STORED_BASELINES))
    if job.stage == "plan" and not nightly:
        before.append(_restore_newest(*baselines))
        after.append(_upload(chosen, chosen, "success()"))
    elif not nightly:
        before.append({"uses": DOWNLOAD, "with": {"name": chosen, "path": chosen}})

    if job.stage == "run":
        artifact += "-${{ matrix.shard }}"
        script.insert(0, "unset GITHUB_STEP_SUMMARY  # only the gate has the verdict")
    if job.environments:
        restore, save = _environment_cache(job, pipeline)
        before.append(restore)
        after.append(save)
    after.append(_upload(artifact, OUT, "always()"))

    if job.stage == "gate":
        results = {"pattern": "opgate-{plan,run-*}", "path": OUT, "merge-multiple": True}
        before.append({"uses": DOWNLOAD, "with": results})
        caches = [] if nightly else [baselines]
        if history := history_file(pipeline):
            caches.append((cache_key("history", history), history))
            after.append(_upload(cache_key("history", history), history, f"always() && {MAY_SAVE}"))
        for key, path in caches:
            before.append(_restore_newest(key, path))
            # A gate that never ran has restored nothing, and must not save an empty cache over the last one.
            after.append(_save_newest(key, path, f"always() && {MAY_SAVE} && steps.opgate.outcome != 'skipped'"))
        after.append({"name": "Fail unless every job passed", "if": A_JOB_FAILED, "run": "exit 1"})
    return [*before, {"id": "opgate", "name": f"opgate {job.stage}", "run": "\n".join(script)}, *after]


def _environment_cache(job: WorkflowJob, pipeline: Pipeline) -> tuple[Step, Step]:
    """Return the steps that restore and save a job's environments. An edit to the pipeline starts them afresh."""
    file = os.path.relpath(pipeline.path).replace("'", "''")
    cache = {
        "path": "\n".join(job.environments),
        "key": f"opgate-envs-{job.name}-${{{{ runner.arch }}}}-${{{{ hashFiles('{file}') }}}}",
    }
    is_first = "matrix.shard == 1 && steps.environments.outputs.cache-hit != 'true'"
    restore = {"id": "environments", "uses": RESTORE, "with": cache}
    return restore, {"uses": SAVE, "if": f"{MAY_SAVE} && {is_first}", "with": cache}


def _restore_newest(key: str, path: str) -> Step:
    return {"uses": RESTORE, "with": {"path": path, "key": _of_this_run(key), "restore-keys": f"{key}-"}}


def _save_newest(key: str, path: str, when: str) -> Step:
    return {"uses": SAVE, "if": when, "with": {"path": path, "key": _of_this_run(key)}}


def _of_this_run(key: str) -> str:
    return key + "-${{ github.run_id }}-${{ github.run_attempt }}"


def _upload(name: str, path: str, when: str) -> Step:
    # The hidden .gitignore files keep a download from counting as a change to the checkout.
    settings = {"name": name, "path": path, "overwrite": True, "include-hidden-files": True}
    return {"uses": UPLOAD, "if": when, "with": settings}
