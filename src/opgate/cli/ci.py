import contextlib
import os
import sys
from argparse import Namespace
from pathlib import Path

import nox

from opgate.cli.common import pipeline_to_run
from opgate.cli.nox_sessions import PENDING, conclude, run_in_nox
from opgate.gate.inputs import gather
from opgate.pipeline.pipeline import Session
from opgate.run.lab import Lab, Options


def main(arguments: Namespace) -> int:
    pipeline, options = pipeline_to_run(arguments), Options.of(arguments)
    with Lab(pipeline, options) as lab:
        if sessions := lab.begin(lab.present(), whole=True):
            _through_nox(lab, sessions)
    return lab.publisher.gate(gather([options.out]), full=True).verdict.exit_status


def _through_nox(lab: Lab, sessions: list[Session]) -> None:
    """nox runs in this process, so that its sessions share the workers. Its exit status is not needed: whatever
    a session fails to do, the gate finds missing."""
    here = Path.cwd()

    def body(handle: nox.Session, session: Session) -> None:
        os.chdir(here)  # nox has moved to its noxfile
        manifest = run_in_nox(handle, lab, session, insist=False)
        conclude(handle, lab.publisher.quietly(manifest))

    PENDING[:] = [(session, body) for session in sessions]
    sys.argv[:] = ["nox", "--noxfile", str(Path(__file__).with_name("ci_noxfile.py"))]
    for name in [name for name in os.environ if name == "NOXSESSION" or name.startswith("NOX_")]:
        del os.environ[name]  # they are meant for the user's own noxfile
    with contextlib.redirect_stdout(sys.stderr), contextlib.suppress(SystemExit):
        nox.main()
    os.chdir(here)
