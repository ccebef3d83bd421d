"""The last two stages, which need no device and no framework: judge and publish."""

import os
import shutil
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from opgate.gate.baseline import load_baseline
from opgate.gate.inputs import Inputs
from opgate.gate.judge import judge
from opgate.gate.verdict import Judgement
from opgate.junit.merge import GATED_ROOT, merging
from opgate.junit.services import write_for_services
from opgate.model.line_coverage import LineCoverage
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.changed_lines import line_coverage
from opgate.plan.origin import origin
from opgate.report.publish import announce, write_reports
from opgate.results import files
from opgate.results.last_run import VERDICT
from opgate.results.plan import Timings


def program() -> str:
    """Return how to call this opgate from here. Inside nox's or ci.sh's environment it is not on PATH."""
    own = Path(sys.executable).with_name("opgate")
    on_path = shutil.which("opgate")
    if not own.exists() or (on_path and own.samefile(on_path)):
        return "opgate"
    if own.is_relative_to(Path.cwd()):
        return os.path.relpath(own)
    return str(own)


class Gate:
    """Judges results by one pipeline and one baseline, and publishes the verdict in the folder `out`."""

    def __init__(
        self,
        pipeline: Pipeline,
        out: Path,
        baseline: Path | None = None,
        as_json: bool = False,
        judged_folders: Iterable[Path] = (),
        ci_junit: bool = False,
    ) -> None:
        self._pipeline = pipeline
        self._out = out
        self._as_json = as_json
        self._ci_junit = ci_junit
        # Now, so that a bad baseline is refused before anything runs.
        self._baseline = load_baseline(baseline, pipeline, [out, *judged_folders]) if baseline else None

    def judge(self, inputs: Inputs, asked: Collection[str]) -> Judgement:
        """Return the verdict over some sessions, and write nothing."""
        return judge(self._pipeline, inputs, full=False, asked=asked, baseline=self._baseline)

    def judge_and_publish(self, inputs: Inputs, *, full: bool, asked: Collection[str] = ()) -> Judgement:
        """Judge the inputs, write the merged JUnit and the reports, and print the verdict."""
        judgement = self.judge_and_write(inputs, full=full, asked=asked)
        announce(judgement, self._as_json)
        return judgement

    def judge_and_write(self, inputs: Inputs, *, full: bool, asked: Collection[str] = ()) -> Judgement:
        """Judge the inputs, and write the merged JUnit and the reports."""
        for name in VERDICT:  # if judging fails, the last verdict must not pass for this one
            (self._out / name).unlink(missing_ok=True)
        if inputs.sessions:
            inputs.checkout = origin(self._pipeline)
        if full:
            inputs.line_coverage = self._measure_changed_lines(inputs)
        merged = self._out / files.JUNIT
        merged_is_input = any(report.resolve() == merged.resolve() for report in inputs.reports)
        with merging(None if merged_is_input else merged, GATED_ROOT) as merger:
            judgement = judge(
                self._pipeline,
                inputs,
                full=full,
                asked=asked,
                baseline=self._baseline,
                program=program(),
                merger=merger,
            )
            files.ignored_folder(self._out)
        self._write_timings(inputs)
        if self._ci_junit:
            write_for_services(inputs.reports if merged_is_input else [merged], self._out)
        write_reports(judgement, self._out)
        return judgement

    def _measure_changed_lines(self, inputs: Inputs) -> LineCoverage | None:
        settings = self._pipeline.config.gate.changed_lines
        changes = [plan.change for plan in inputs.plans if plan.change]
        if settings is None or any(change.nothing for change in changes):
            return None
        return line_coverage(self._pipeline, settings, changes[0].since if changes else settings.since)

    def _write_timings(self, inputs: Inputs) -> None:
        seconds: dict[str, dict[str, float]] = {}
        for folder in inputs.sessions:
            manifest = folder.manifest
            seconds.setdefault(manifest.spec.session, {}).update(sorted(manifest.progress.timings.items()))
        if seconds:
            files.write_json(self._out / files.TIMINGS, Timings(seconds))
