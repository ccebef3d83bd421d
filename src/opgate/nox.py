"""Registers a pipeline's sessions with nox. A noxfile needs only `opgate.nox.register()`."""

import os
import sys
from functools import partial
from pathlib import Path

import nox

from opgate.cli.refusal import withdraw_steps
from opgate.cli.task_runner import GATE, Step, TaskRunnerRun, on_refusal
from opgate.model import UsageError
from opgate.pipeline.load import DEFAULT_PIPELINE, load_pipeline, pipeline_path
from opgate.pipeline.pipeline import Session
from opgate.plugin.loader import installed

__all__ = ["register"]


def register(pipeline: str | os.PathLike[str] = DEFAULT_PIPELINE) -> None:
    """Add a session for each of the pipeline's, and `gate`. `OPGATE_PIPELINE` names another pipeline."""
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    words = sys.argv[1:end]
    runs_nothing = words[-2:] in (["-s", GATE], ["-e", GATE], ["--session", GATE]) or {"-l", "--list"} & set(words)
    withdraw = partial(withdraw_steps, sys.argv[end + 1 :], Path.cwd(), with_results=not runs_nothing)
    try:
        loaded = load_pipeline(pipeline_path(configured=pipeline), installed())
    except UsageError as error:
        withdraw()
        raise SystemExit(f"opgate: error: {error}") from None
    on_refusal("nox", "filter_manifest", withdraw)
    run = TaskRunnerRun(loaded)
    for session in loaded.sessions.values():
        _register_session(run, session)

    # Last and without `requires`, with which nox would drop the gate when a session has failed.
    @nox.session(venv_backend="none")
    def gate(handle: nox.Session) -> None:
        """Merge the results and give the verdict."""
        run.gate(_step(handle))


def _register_session(run: TaskRunnerRun, session: Session) -> None:
    def function(handle: nox.Session) -> None:
        step = _step(handle)
        run.run(step, session, step.queue)

    function.__doc__ = session.description
    tags = [session.backend, str(session.dtype or session.suites[0])]
    # No environment of nox's own: that would install the framework once for each session.
    nox.session(name=session.name, tags=tags, venv_backend="none")(function)


def _step(handle: nox.Session) -> Step:
    # nox has no public way to ask what it will run, and only a whole run may write a plan. The manifest's own
    # "selected" leaves out the sessions that have begun.
    manifest = handle._runner.manifest
    config = handle._runner.global_config
    queue = [runner.name for runner, _ in manifest.list_all_sessions() if runner in manifest]
    chosen_by_user = bool(config.sessions or config.tags or config.keywords)
    return Step(handle.skip, handle.error, handle.posargs, queue, chosen_by_user, handle.warn)
