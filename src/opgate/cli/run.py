"""`opgate run`."""

from argparse import Namespace

from opgate.cli.common import pipeline_to_run
from opgate.cli.options import options_of
from opgate.driver.driver import Driver
from opgate.driver.refusal import no_verdict_if_refused


def main(arguments: Namespace) -> int:
    """Run the named sessions, and judge them alone."""
    options = options_of(arguments)
    with no_verdict_if_refused(options.run.out, options.baseline):
        pipeline = pipeline_to_run(arguments)
    named = pipeline.select(arguments.sessions)
    with Driver(pipeline, options) as driver:
        sessions = driver.plan(named)
        manifests = driver.run(sessions)
        driver.check_filters(manifests)
        return driver.publish_sessions(manifests).verdict.exit_status
