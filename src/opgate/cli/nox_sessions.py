"""How a pipeline's session looks in nox."""

from collections.abc import Callable

import nox

from opgate.pipeline.pipeline import Session

Body = Callable[[nox.Session, Session], None]
PENDING: list[tuple[Session, Body]] = []
"""The sessions of `opgate ci`. nox forgets whatever is declared before it loads a noxfile, so they wait here."""


def declare(session: Session, body: Body) -> None:
    def function(handle: nox.Session) -> None:
        body(handle, session)

    function.__doc__ = session.description
    tags = [session.backend, str(session.dtype or session.suites[0])]
    # No environment of nox's own: that would install the framework once for each session.
    nox.session(name=session.name, tags=tags, venv_backend="none")(function)
