"""`opgate ci`."""

from argparse import Namespace
from dataclasses import replace

from opgate.cli.common import pipeline_to_run
from opgate.cli.options import options_of
from opgate.cli.refusal import withdrawing
from opgate.driver.driver import Driver
from opgate.run.executors.cluster import Cluster


def main(arguments: Namespace) -> int:
    """Run every session that can run, on this host or on a Dask cluster, and give the full verdict."""
    with withdrawing(arguments):
        options = options_of(arguments)
        if arguments.scheduler:
            tls_files = (arguments.tls_ca_file, arguments.tls_cert, arguments.tls_key)
            options = replace(options, cluster=Cluster(arguments.scheduler, arguments.wait, *tls_files))
        driver = Driver(pipeline_to_run(arguments), options)
    with driver:
        sessions = driver.plan_whole_run()
        driver.run(sessions)
        return driver.publish_folder(full=True).verdict.exit_status
