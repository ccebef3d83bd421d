"""Registers a pipeline's sessions with nox. A noxfile needs only `opgate.nox.register()`."""

import os
from pathlib import Path

import nox

from opgate.cli.front import Call, Front
from opgate.cli.nox_sessions import declare
from opgate.model import UsageError
from opgate.pipeline.load import load_pipeline
from opgate.pipeline.pipeline import DEFAULT_PIPELINE
from opgate.plugin.loader import installed

__all__ = ["register"]


def register(pipeline: str | os.PathLike[str] = DEFAULT_PIPELINE) -> None:
    """Add a session for each of the pipeline's, and `gate`. `OPGATE_PIPELINE` names another pipeline."""
    try:
        front = Front(load_pipeline(Path(os.environ.get("OPGATE_PIPELINE") or pipeline), installed()))
    except UsageError as error:
        raise SystemExit(f"opgate: error: {error}") from None
    for each in front.pipeline.sessions.values():
        declare(each, lambda handle, session: front.run(_call(handle), session, _call(handle).queue))

    # Last and without `requires`, with which nox would drop it when a session has failed.
    @nox.session(venv_backend="none")
    def gate(handle: nox.Session) -> None:
        """Merge the results and give the verdict."""
        front.gate(_call(handle))


def _call(handle: nox.Session) -> Call:
    # nox has no public way to ask what it will run. Its own "selected" leaves out the sessions that have begun.
    manifest, config = handle._runner.manifest, handle._runner.global_config
    queue = [runner.name for runner, _ in manifest.list_all_sessions() if runner in manifest]
    return Call(
        handle.skip, handle.error, handle.posargs, queue, bool(config.sessions or config.tags or config.keywords)
    )
