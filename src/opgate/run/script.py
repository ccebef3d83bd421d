"""Has a failed test's suite write the test out as a stand-alone script."""

from opgate.model import Job, Status, UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest
from opgate.run.backend import BackendRuntime
from opgate.run.context import RunningJob
from opgate.run.process import UnfitError


def script_of(pipeline: Pipeline, manifest: Manifest, job: Job, test: str) -> str:
    """Return a script that runs one test of a job without opgate."""
    backend = manifest.spec.backend
    runtime = BackendRuntime(pipeline, backend, manifest.spec.python, witness=False)
    try:
        detection = runtime.hardware.detection
        if detection.status is not Status.USABLE and not job.open:
            raise UnfitError(detection.reason)
        context = RunningJob(runtime, manifest, job, Journal())
        return context.suite.script(context, test.removesuffix(job.suffix))
    except UnfitError as error:
        raise UsageError(f"writing the script needs {backend} ({error}); ask on a host that has it") from None
    finally:
        runtime.close()
