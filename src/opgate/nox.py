"""Registers a pipeline's sessions with nox. A noxfile needs only `opgate.nox.register()`."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nox

from opgate.cli.arguments import Parser, add_run_options
from opgate.cli.nox_sessions import conclude, declare, run_in_nox
from opgate.gate.inputs import gather
from opgate.model import UsageError
from opgate.pipeline.load import load_pipeline
from opgate.pipeline.pipeline import DEFAULT_PIPELINE, Pipeline, Session
from opgate.plugin.loader import installed
from opgate.report.text import in_ci
from opgate.run.lab import Lab, Options

__all__ = ["register"]


def register(pipeline: str | os.PathLike[str] = DEFAULT_PIPELINE) -> None:
    """Add a session for each of the pipeline's, and `gate`. `OPGATE_PIPELINE` names another pipeline."""
    try:
        front = _Front(load_pipeline(Path(os.environ.get("OPGATE_PIPELINE") or pipeline), installed()))
    except UsageError as error:
        raise SystemExit(f"opgate: error: {error}") from None
    for session in front.pipeline.sessions.values():
        declare(session, front.run)

    # Last and without `requires`, with which nox would drop it when a session has failed.
    @nox.session(venv_backend="none")
    def gate(handle: nox.Session) -> None:
        """Merge the results and give the verdict."""
        front.gate(handle)


class _Front:
    """What the sessions of one nox process share."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline
        self._lab: Lab | None = None
        self._to_run: list[Session] = []
        self._error: UsageError | None = None

    def run(self, handle: nox.Session, session: Session) -> None:
        with self._errors(handle):
            lab = self._lab = self._lab or self._start(handle)
            if lab.options.last_failed and session not in self._to_run:
                handle.skip("none of its tests failed last time")
            manifest = run_in_nox(handle, lab, session, insist=in_ci() and _chosen_by_hand(handle))
            if len(self._to_run) == 1:
                lab.check_filters([manifest])
            if manifest.selection and not any(job.tests for job in manifest.jobs) and not manifest.unfinished:
                handle.skip("none of its tests is selected")
            if "gate" in _queue(handle):
                conclude(handle, lab.publisher.quietly(manifest))
            else:
                conclude(handle, lab.publisher.sessions([manifest]))

    def gate(self, handle: nox.Session) -> None:
        with self._errors(handle):
            options, partial = _flags(handle)
            full = not (partial or options.selection or options.rehearse or options.last_failed)
            inputs = gather([options.out], options.rehearse)
            publisher = self._lab.publisher if self._lab else options.publisher(self.pipeline)
            conclude(handle, publisher.gate(inputs, full=full))

    def _start(self, handle: nox.Session) -> Lab:
        lab, queue = Lab(self.pipeline, _flags(handle)[0]), _queue(handle)
        atexit.register(lab.close)
        sessions = [session for name, session in self.pipeline.sessions.items() if name in queue]
        whole = len(sessions) == len(self.pipeline.sessions) and not lab.options.rehearse
        self._to_run = lab.begin(lab.present() if whole else sessions, whole and not lab.options.last_failed)
        return lab

    @contextmanager
    def _errors(self, handle: nox.Session) -> Iterator[None]:
        """After a usage error nothing more runs: the gate would judge the results of an earlier run."""
        if self._error:
            handle.error("not run, because of the error above")
        try:
            yield
        except UsageError as error:
            self._error = error
            handle.error(str(error))


def _flags(handle: nox.Session) -> tuple[Options, bool]:
    parser = Parser(prog="opgate run")
    add_run_options(parser)
    parser.add_argument("--partial", action="store_true")
    flags = parser.parse_args(handle.posargs)
    return Options.of(flags), flags.partial


# nox has no public way to ask what else it will run.
def _queue(handle: nox.Session) -> list[str]:
    return [runner.name for runner, selected in handle._runner.manifest.list_all_sessions() if selected]


def _chosen_by_hand(handle: nox.Session) -> bool:
    config = handle._runner.global_config
    return bool(config.sessions or config.tags or config.keywords)
