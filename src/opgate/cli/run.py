"""`opgate run`."""

from argparse import Namespace

from opgate.cli.common import pipeline_to_run
from opgate.cli.options import options_of
from opgate.cli.refusal import withdrawing
from opgate.driver.driver import Driver


def main(arguments: Namespace) -> int:
    """Run the named sessions, and judge them alone."""
    with withdrawing(arguments):
        options = options_of(arguments)
        pipeline = pipeline_to_run(arguments)
        named = pipeline.select(arguments.sessions)
        driver = Driver(pipeline, options)
    with driver:
        sessions = driver.plan(named)
        manifests = driver.run(sessions)
        driver.check_filters(manifests)
        return driver.publish_sessions(manifests).verdict.exit_status
