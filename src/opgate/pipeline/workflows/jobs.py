"""The jobs of a workflow and what it keeps between runs, in terms that both CI services share.

Only the plan job reads the stored baselines. It hands one on as an artifact, so all jobs of a run use the same one,
however the default branch moves meanwhile. The default branch is judged without a baseline, so a merged break
stays red.
"""

import os
import shlex
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import CiJob
from opgate.results import files

OUT = str(files.DEFAULT_OUT)
DEFAULT_MINUTES = 180
TRUST_CHECKOUT = (
    'case "$(git rev-parse 2>&1)" in *safe.directory*) git config --global --add safe.directory "$(pwd -P)" ;; esac'
)
"""git refuses a checkout that another user owns, as in many containers."""
READ_SINCE = f"SINCE=$(cat {files.CHOSEN_COMMIT})"
CHANGED = '${SINCE:+--changed "$SINCE"}'
BASELINE = f"${{SINCE:+--baseline {files.CHOSEN_BASELINE}}}"


@dataclass(frozen=True)
class WorkflowJob:
    """One job of a workflow."""

    name: str
    stage: Literal["plan", "run", "gate"]
    host: CiJob
    script: tuple[str, ...]
    """Lines for one shell. `$SHARD` is the job's number."""
    results: str = OUT
    """Each job has a folder of its own under `OUT`, so the gate finds them however the artifacts are unpacked."""
    environments: tuple[str, ...] = ()
    """The paths that a later run may reuse. opgate checks their content against its inputs before it uses them."""

    @property
    def setup(self) -> list[str]:
        """Return the commands that come before the script."""
        return [*self.host.setup, TRUST_CHECKOUT]

    @property
    def shards(self) -> list[int]:
        """Return the values that `$SHARD` takes."""
        return list(range(1, self.host.shards + 1))


def install_command(requirements: Sequence[str]) -> str:
    """Return a line for `ci.setup` that works on both services.

    A system's own pip may refuse to install. The environment is outside the checkout, where it would be a change.
    """
    steps = [
        'VENV="${RUNNER_TEMP:-$PWD.tmp}/opgate"',
        'python3 -m venv --clear "$VENV"',
        f'"$VENV/bin/pip" install {shlex.join(requirements)}',
        'export PATH="$VENV/bin:$PATH"',
        'echo "$VENV/bin" >> "${GITHUB_PATH:-/dev/null}"',
    ]
    return " && ".join(steps)


def workflow_jobs(pipeline: Pipeline, target: str | None) -> Iterator[WorkflowJob]:
    """Yield the job that plans, a job for each backend, and the job that gates.

    `target` is shell text for the revision that a pull request is aimed at, which is empty in any other run.
    With None, as for a nightly workflow, every run starts afresh: it has no baseline and no cached environment.
    """
    if "${{" in str(pipeline.path):
        raise UsageError(f"CI would read {pipeline.path} as an expression; rename the file")
    pipeline_flag = f"--pipeline {shlex.quote(str(pipeline.path))}"
    default_host = _with_defaults(CiJob(), pipeline)
    hosts = _backend_hosts(pipeline)

    def script(command: str, *baseline_flags: str) -> tuple[str, ...]:
        if target is None:
            return (command,)
        return READ_SINCE, " ".join([command, *baseline_flags])

    plan = script(f"opgate plan {' '.join(hosts)} {pipeline_flag} --out {OUT}/plan", CHANGED)
    if target is not None:
        plan = (f'opgate baseline {pipeline_flag} -- "{target}"', *plan)
    yield WorkflowJob("plan", "plan", default_host, plan)

    for backend, host in hosts.items():
        results = f"{OUT}/{backend}-$SHARD"
        run = f'opgate run {backend} {pipeline_flag} --shard "$SHARD/{host.shards}" --out "{results}"'
        environments = () if target is None else _environments(pipeline, backend)
        host = _with_defaults(host, pipeline)
        yield WorkflowJob(f"run-{backend}", "run", host, script(run, CHANGED, BASELINE), results, environments)

    # The gate takes the change from the plan.
    gate = script(f"opgate gate {OUT} {pipeline_flag} --ci-junit", "--store-baseline", BASELINE)
    yield WorkflowJob("gate", "gate", default_host, gate)


def _with_defaults(host: CiJob, pipeline: Pipeline) -> CiJob:
    default = pipeline.config.ci
    return CiJob(
        runner=host.runner or default.runner,
        image=host.image or default.image,
        setup=host.setup or default.setup,
        timeout=host.timeout or default.timeout or DEFAULT_MINUTES,
        options=host.options,
        shards=host.shards,
    )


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


def _environments(pipeline: Pipeline, backend: str) -> tuple[str, ...]:
    # Without its .gitignore, the restored folder would count as a change to the checkout.
    paths = (".opgate/.gitignore", ".opgate/witness")
    if any(entry.startswith(("-e", "--editable")) for entry in pipeline.backend(backend).install):
        return paths  # pip builds such a project in the checkout, which no cache holds
    return (*paths, ".opgate/envs")


def container_options(pipeline: Pipeline) -> dict[str, str]:
    """Return the container's flags for each job that has any, by the job's name."""
    return {job.name: job.host.options for job in workflow_jobs(pipeline, None) if job.host.options}


def history_file(pipeline: Pipeline) -> str | None:
    """Return the pipeline's history as a job sees it, which runs in the checkout's root."""
    if pipeline.history is None:
        return None
    file = os.path.relpath(pipeline.history)
    if file.startswith("..") or "${{" in file:
        raise UsageError(f"CI cannot keep {file} between runs; give `history` a plain path inside the checkout")
    return file


def cache_key(kind: str, owner: object) -> str:
    """Return a name that no other pipeline of the repository uses. `owner` is the path of a pipeline or a history."""
    return f"opgate-{kind}-{zlib.crc32(str(owner).encode()):08x}"
