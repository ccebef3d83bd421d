"""How a pipeline's session looks and ends in nox."""

from collections.abc import Callable

import nox

from opgate.gate.verdict import Judgement, Verdict
from opgate.pipeline.pipeline import Session
from opgate.results.manifest import Manifest, Progress
from opgate.run.lab import Lab

Body = Callable[[nox.Session, Session], None]
PENDING: list[tuple[Session, Body]] = []
"""The sessions of `opgate ci`. nox forgets whatever is declared before it loads a noxfile, so they wait here."""


def declare(session: Session, body: Body) -> None:
    def function(handle: nox.Session) -> None:
        body(handle, session)

    function.__doc__ = f"Run {', '.join(session.suites)} on {session.backend}" + (
        f" in {session.dtype}." if session.dtype else "."
    )
    tags = [session.backend, str(session.dtype or session.suites[0])]
    # No environment of nox's own: that would install the framework once for each session.
    nox.session(name=session.name, tags=tags, venv_backend="none")(function)


def run_in_nox(handle: nox.Session, lab: Lab, session: Session, insist: bool) -> Manifest:
    """Run it, or end it as skipped or failed if it cannot run. To `insist` makes an absent device a failure."""
    manifest = lab.run(session)
    backend, reason = session.backend, manifest.reason
    if manifest.status is Progress.UNAFFECTED:
        handle.skip("the change does not affect it")
    if manifest.status is Progress.UNUSABLE:
        handle.error(f"{backend} is present but unusable: {reason}")
    if manifest.status is Progress.UNSUPPORTED:
        (handle.error if lab.pipeline.requires_dtype(session) else handle.skip)(f"unsupported: {reason}")
    if manifest.status in (Progress.ABSENT, Progress.NOT_BUILT):
        hint = f"; `nox -s {session.name} -- --rehearse` tries its cases on this CPU" if session.dtype else ""
        end = handle.error if insist or lab.pipeline.requires(session) else handle.skip
        end(f"{backend} is absent: {reason}{hint}")
    return manifest


def conclude(handle: nox.Session, judgement: Judgement) -> None:
    if judgement.verdict is not Verdict.PASS:
        handle.error(f"the verdict is {judgement.verdict}")
