"""A pipeline as a GitLab CI configuration, which works alone and as a child pipeline.

Protection does not keep a merge request from the default branch's caches, since a Maintainer's pipeline uses the
protected ones. So `$OPGATE_POLICY` lets it only read what other runs rely on. Device flags are left out: GitLab has
them in the runner's own configuration.
"""

from typing import Any

from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.workflows.jobs import OUT, WorkflowJob, cache_key, history_file, workflow_jobs
from opgate.results import files

TARGET = "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
"""Only a pipeline for merged results has the first."""


def workflow(pipeline: Pipeline, nightly: bool) -> dict[str, Any]:
    """Return a configuration that runs a pipeline."""
    jobs = {job.name: _job(job, pipeline) for job in workflow_jobs(pipeline, target=None if nightly else TARGET)}
    gate = jobs["gate"]
    kept = []
    if not nightly:
        # A Developer's merge request can read only the caches that are not protected.
        key = cache_key("baselines", pipeline.path)
        baselines = {"key": key, "paths": [str(files.STORED_BASELINES)], "unprotect": True}
        jobs["plan"]["cache"] = [baselines | {"policy": "pull"}]
        jobs["plan"]["artifacts"]["paths"].append(str(files.CHOSEN_BASELINE.parent))
        kept.append(baselines)
    if history := history_file(pipeline):
        kept.append({"key": cache_key("history", history), "paths": [history]})
        gate["artifacts"]["paths"].append(history)
    if kept:
        gate["cache"] = [cache | {"policy": "$OPGATE_POLICY", "when": "always"} for cache in kept]
        gate["resource_group"] = f"{kept[-1]['key']}-$CI_COMMIT_REF_SLUG"
    return {
        "workflow": {"rules": _nightly_rules() if nightly else _rules()},
        "variables": {"GIT_DEPTH": "0"},
        "default": {"interruptible": True},
        "stages": ["plan", "run", "gate"],
        **jobs,
    }


def _rules() -> list[dict[str, Any]]:
    """Return the rules, of which the first that holds applies. A child's source is never `merge_request_event`."""
    return [
        _rule("$CI_MERGE_REQUEST_IID", "request"),
        _rule("$CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH", "default"),
        # A push to a merge request's branch would start a second pipeline.
        _rule('$CI_PIPELINE_SOURCE != "push" || $CI_COMMIT_TAG', "other"),
    ]


def _nightly_rules() -> list[dict[str, Any]]:
    is_started = "$CI_PIPELINE_SOURCE =~ /^(web|parent_pipeline)$/"
    return [
        _rule('$CI_PIPELINE_SOURCE == "schedule"', "default"),
        _rule(f"{is_started} && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH", "default"),
        _rule(is_started, "other"),
    ]


def _rule(condition: str, scope: str) -> dict[str, Any]:
    if scope != "default":
        return {"if": condition, "variables": {"OPGATE_SCOPE": scope, "OPGATE_POLICY": "pull"}}
    variables = {"OPGATE_SCOPE": scope, "OPGATE_POLICY": "pull-push"}
    return {"if": condition, "variables": variables, "auto_cancel": {"on_new_commit": "none"}}


def _job(job: WorkflowJob, pipeline: Pipeline) -> dict[str, Any]:
    settings: dict[str, Any] = {"stage": job.stage, "timeout": f"{job.host.timeout} minutes"}
    if job.host.runner:
        settings["tags"] = list(job.host.runner)
    if job.host.image:
        settings["image"] = job.host.image
    settings["script"] = [*job.setup, *job.script]
    settings["artifacts"] = {"when": "always", "paths": [job.results]}
    if job.stage == "run":
        shards = [str(shard) for shard in job.shards]
        settings["parallel"] = {"matrix": [{"SHARD": shards}]}
        settings["dependencies"] = ["plan"]
    elif job.stage == "gate":
        settings["when"] = "always"
        settings["artifacts"]["paths"] = [f"{OUT}/"]
        settings["artifacts"]["expose_as"] = "opgate results"
        settings["artifacts"]["reports"] = {"junit": f"{OUT}/ci-junit-*.xml"}
    if job.environments:
        # Each merge request writes a cache of its own, which starts from the default branch's where it may read that.
        key = f"{cache_key('envs', pipeline.path)}-{job.name}"
        own_key = f"{key}-$OPGATE_SCOPE$CI_MERGE_REQUEST_IID"
        settings["cache"] = [{"key": own_key, "fallback_keys": [f"{key}-default"], "paths": list(job.environments)}]
    return settings
