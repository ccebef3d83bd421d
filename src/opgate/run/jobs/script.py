"""Has a failed test's suite write the test out as a stand-alone script."""

from contextlib import ExitStack

from opgate.model import Job, Result, Status, UsageError
from opgate.model.comments import heading
from opgate.pipeline.pipeline import Pipeline
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.jobs.context import RunningJob
from opgate.run.workers.process import UnfitError


class ScriptWriter(ExitStack):
    """Writes scripts for one backend. Its worker lives until the writer is closed."""

    def __init__(self, pipeline: Pipeline, python: str | None) -> None:
        super().__init__()
        self._pipeline = pipeline
        self._python = python
        self._runtime: BackendRuntime | None = None

    def script(self, manifest: Manifest, job: Job, result: Result) -> str:
        """Return a script that shows a test's failure without opgate."""
        assert result.fault, "only a failed test has a script"
        backend = manifest.spec.backend
        if self._runtime is None:
            self._runtime = BackendRuntime(self._pipeline, backend, self._python or manifest.spec.python, witness=False)
            self.callback(self._runtime.close)
        try:
            detection = self._runtime.hardware.detection
            if detection.status is not Status.USABLE and not job.open:
                raise UnfitError(detection.reason)
            context = RunningJob(self._runtime, manifest, job, Journal())
            text = context.suite.script(context, result.test.removesuffix(job.suffix), result.fault)
        except UnfitError as error:
            raise UsageError(f"writing the script needs {backend} ({error}); ask on a host that has it") from None
        devices = ", ".join(dict.fromkeys(f"{device.model} ({device.arch})" for device in manifest.platform.devices))
        lines = [f"{result.test} fails with {result.fault}", f"Seen with {manifest.platform.build} on {devices}"]
        return heading(lines) + text
