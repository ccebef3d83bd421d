"""`opgate check`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from opgate.check.request import narrowed, requested
from opgate.cli.refusal import result_folder, withdrawing
from opgate.cli.scripts import with_scripts
from opgate.driver.driver import Driver
from opgate.model import DType, Status, UsageError
from opgate.model.own_entry import Bound, OwnEntry
from opgate.pipeline.check import Check
from opgate.pipeline.pipeline import Pipeline
from opgate.report import check as report
from opgate.report.publish import announce, write_reports
from opgate.results import files
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.options import RunOptions
from opgate.run.workers.process import UnfitError


def main(arguments: Namespace) -> int:
    """Check the entries of some files, with a pipeline that is made for them."""
    out = result_folder(arguments)
    with ExitStack() as stack:
        with withdrawing(arguments):
            dtypes = [DType.parse(name) for names in arguments.dtype for name in names.split(",")]
            check = requested(arguments.files, arguments.python, arguments.device, arguments.deep)
            # The worker that reads the entries goes on to run them, so the framework is imported once.
            runtime = BackendRuntime(Pipeline.of_check(check, out / files.CHECK), check.backend)
            stack.enter_context(closing(runtime))
            entries = _entries(runtime, arguments.device)
            check = narrowed(check, entries, arguments.op, dtypes)
            _require_witness(check, entries, runtime.no_witness)
            runtime.narrow_to(Pipeline.of_check(check, out / files.CHECK))
        driver = stack.enter_context(Driver(runtime.pipeline, RunOptions(out=out), runtime))
        manifests = driver.run(driver.plan_whole_run())
        judgement = driver.write_verdict(manifests)
        judgement = with_scripts(judgement, runtime, out)
        if any(finding.script for finding in judgement.findings):
            write_reports(judgement, out)
    without_gradient = {entry.kernel for entry in entries} - {entry.kernel for entry in entries if entry.has_gradient}
    announce(judgement, arguments.json, partial(report.show, without_gradient=without_gradient))
    return judgement.verdict.exit_status


def _entries(runtime: BackendRuntime, device: str) -> Sequence[OwnEntry]:
    detection = runtime.hardware.detection
    if detection.status is not Status.USABLE:
        raise UsageError(f"there is no device {device} here ({detection.reason}); name another with --device")
    try:
        return runtime.described.entries
    except UnfitError as error:
        raise UsageError(f"the files cannot be loaded on {device}: {error}") from None


def _require_witness(check: Check, entries: Sequence[OwnEntry], why_none: str) -> None:
    """Refuse to go on without a witness if nothing could be proven. A function on the CPU needs none."""
    has_function = any(entry.bound is Bound.FUNCTION for entry in entries if entry.kernel in check.ops)
    if why_none and not has_function:
        raise UsageError(f"a registered op cannot be proven here: {why_none}")
