"""Asks a backend's worker to write a failed catalog case out as a stand-alone script."""

import shlex

from opgate.model import Status, UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.report.progress import say
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest
from opgate.run import events
from opgate.run.bench import CATALOG_ENV, Bench
from opgate.run.job import JobRun
from opgate.run.requests import catalog_job
from opgate.run.worker import UnfitError


def script_of(pipeline: Pipeline, manifest: Manifest, test: str) -> str:
    job = next((job for job in manifest.jobs if test in job.tests and not job.open), None)
    if job is None:
        raise UsageError(f"{test} is no catalog case; it is a script already")
    bench = Bench(pipeline, manifest.backend, manifest.python, say)
    bench.witness = False
    try:
        if bench.detection.status is not Status.USABLE:
            raise UnfitError(bench.detection.reason)
        request = catalog_job(JobRun(bench, manifest, job, Journal()), [test.removesuffix(job.suffix)])
        text = bench.ask({**request, "task": "script"}, events.Script, job.suite).text
    except UnfitError as error:
        raise UsageError(f"writing the script needs {manifest.backend} ({error}); ask on a host that has it") from None
    finally:
        bench.close()
    # Only the names of the pipeline's own variables: their values may be secrets.
    words = [f"{key}={value}" for key, value in CATALOG_ENV.items()]
    words += [f"{key}=..." for key in {**bench.config.env, **bench.variant_env(job.variant)}]
    return f"# Run with: {shlex.join(words)} python THIS_FILE\n{text}"
