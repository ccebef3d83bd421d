"""How sessions start and end under nox and under tox. Both call this, so both give the same cells."""

import atexit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

from opgate.cli.arguments import Parser, add_run_options
from opgate.gate.inputs import gather
from opgate.gate.verdict import Judgement, Verdict
from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.report.text import in_ci
from opgate.results.manifest import Manifest, Progress
from opgate.run.lab import Lab
from opgate.run.options import Options


@dataclass(frozen=True)
class Call:
    """One session's view of the tool that runs it."""

    skip: Callable[[str], NoReturn]
    fail: Callable[[str], NoReturn]
    arguments: Sequence[str] = ()
    queue: Sequence[str] = ("gate",)
    """All that the tool will run."""
    by_hand: bool = False
    """The user chose the sessions."""


def end_if_idle(call: Call, lab: Lab, session: Session, manifest: Manifest) -> None:
    """End it as skipped or failed if it could not run."""
    backend, reason = session.backend, manifest.reason
    if manifest.status is Progress.UNAFFECTED:
        call.skip("the change does not affect it")
    if manifest.status is Progress.UNUSABLE:
        call.fail(f"{backend} is present but unusable: {reason}")
    if manifest.status is Progress.UNSUPPORTED:
        (call.fail if lab.pipeline.requires_dtype(session) else call.skip)(f"unsupported: {reason}")
    if manifest.status in (Progress.ABSENT, Progress.NOT_BUILT):
        hint = f"; `nox -s {session.name} -- --rehearse` tries its cases on this CPU" if session.dtype else ""
        is_needed = (in_ci() and call.by_hand) or lab.pipeline.requires(session)
        (call.fail if is_needed else call.skip)(f"{backend} is absent: {reason}{hint}")
    if manifest.selection and not any(job.tests for job in manifest.jobs) and not manifest.unfinished:
        call.skip("none of its tests is selected")


def conclude(call: Call, judgement: Judgement) -> None:
    if judgement.verdict is not Verdict.PASS:
        call.fail(f"the verdict is {judgement.verdict}")


class Front:
    """What the sessions of one process share."""

    def __init__(self, pipeline: Pipeline, checks_filters: bool = True) -> None:
        """A process that holds only some of a run's sessions cannot tell that a filter matches nothing."""
        self.pipeline, self._checks_filters = pipeline, checks_filters
        self._ran: list[Manifest] = []
        self._lab: Lab | None = None
        self._to_run: list[Session] = []
        self._error: UsageError | None = None

    def begin(self, call: Call, names: Sequence[str]) -> Lab:
        """Plan the sessions of these names, unless that is done. With all of them and the gate, it is a whole run."""
        with self._errors(call):
            if self._lab is None:
                options = _flags(call)[0]
                lab = Lab(self.pipeline, options, self._checks_filters)
                atexit.register(lab.close)
                sessions = [session for name, session in self.pipeline.sessions.items() if name in names]
                whole = len(sessions) == len(self.pipeline.sessions) and "gate" in names and not options.rehearse
                sessions = lab.roster.present() if whole else sessions
                self._to_run = lab.begin(sessions, whole and not options.last_failed)
                self._lab = lab
            return self._lab

    def run(self, call: Call, session: Session, names: Sequence[str]) -> None:
        lab = self.begin(call, names)
        with self._errors(call):
            if lab.options.last_failed and session not in self._to_run:
                call.skip("none of its tests failed last time")
            self._ran.append(manifest := lab.run(session))
            if {each.session for each in self._ran} >= {each.name for each in self._to_run}:
                lab.check_filters(self._ran)  # only now are the tests of pytest files known
            end_if_idle(call, lab, session, manifest)
            publisher = lab.publisher
            conclude(call, publisher.quietly(manifest) if "gate" in call.queue else publisher.sessions([manifest]))

    def gate(self, call: Call) -> None:
        with self._errors(call):
            options, partial = _flags(call)
            full = not (partial or options.selection or options.rehearse or options.last_failed or options.shard)
            publisher = self._lab.publisher if self._lab else options.publisher(self.pipeline)
            conclude(call, publisher.gate(gather([options.out], options.rehearse), full=full))

    @contextmanager
    def _errors(self, call: Call) -> Iterator[None]:
        """After a usage error nothing more runs: the gate would judge the results of an earlier run."""
        if self._error:
            call.fail("not run, because of the error above")
        try:
            yield
        except UsageError as error:
            self._error = error
            call.fail(str(error))


def _flags(call: Call) -> tuple[Options, bool]:
    parser = Parser(prog="opgate run")
    add_run_options(parser)
    parser.add_argument("--partial", action="store_true")
    flags = parser.parse_args(call.arguments)
    return Options.of(flags), flags.partial
