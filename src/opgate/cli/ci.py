import contextlib
import os
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nox

from opgate.cli.common import pipeline_to_run
from opgate.cli.front import Call, conclude, end_if_idle
from opgate.cli.nox_sessions import PENDING
from opgate.gate.inputs import gather
from opgate.pipeline.pipeline import Session
from opgate.run.fleet import Fleet
from opgate.run.lab import Lab
from opgate.run.options import Options


def main(arguments: Namespace) -> int:
    pipeline, options = pipeline_to_run(arguments), Options.of(arguments)
    files = {
        "tls_ca_file": arguments.tls_ca_file,
        "tls_client_cert": arguments.tls_cert,
        "tls_client_key": arguments.tls_key,
    }
    tls = {key: path for key, path in files.items() if path}
    lab = (
        Fleet(pipeline, options, arguments.scheduler, tls, arguments.wait)
        if arguments.scheduler
        else Lab(pipeline, options)
    )
    # The lab closes first, which ends what the pool is waiting for.
    with ThreadPoolExecutor(len(pipeline.sessions)) as pool, lab:
        sessions = lab.begin(lab.roster.present(), whole=True)
        if arguments.scheduler:
            list(pool.map(lab.run, sessions))
        elif sessions:
            _through_nox(lab, sessions)
    return lab.publisher.gate(gather([options.out]), full=True).verdict.exit_status


def _through_nox(lab: Lab, sessions: list[Session]) -> None:
    """nox runs in this process, so that its sessions share the workers. Its exit status is not needed: whatever
    a session fails to do, the gate finds missing."""
    here = Path.cwd()

    def body(handle: nox.Session, session: Session) -> None:
        os.chdir(here)  # nox has moved to its noxfile
        call = Call(handle.skip, handle.error)
        end_if_idle(call, lab, session, manifest := lab.run(session))
        conclude(call, lab.publisher.quietly(manifest))

    PENDING[:] = [(session, body) for session in sessions]
    sys.argv[:] = ["nox", "--noxfile", str(Path(__file__).with_name("ci_noxfile.py"))]
    for name in [name for name in os.environ if name == "NOXSESSION" or name.startswith("NOX_")]:
        del os.environ[name]  # they are meant for the user's own noxfile
    with contextlib.redirect_stdout(sys.stderr), contextlib.suppress(SystemExit):
        nox.main()
    os.chdir(here)
