"""The last two stages, which need no device and no framework: judge and publish."""

import os
import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from opgate.gate.baseline import load_baseline
from opgate.gate.commands import Invocation
from opgate.gate.inputs import Inputs
from opgate.gate.judge import judge
from opgate.gate.verdict import Judgement, advisory
from opgate.history.database import opened
from opgate.history.memory import with_baseline_ages, with_history
from opgate.history.reports import reports_origin
from opgate.history.store import add_run, why_no_night
from opgate.junit.merge import merging
from opgate.junit.roots import GATED_ROOT
from opgate.junit.services import write_for_services
from opgate.model import FindingKind, UsageError
from opgate.model.line_coverage import LineCoverage
from opgate.model.result import timestamp
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.baseline_source import is_like_baseline
from opgate.plan.changed_lines import line_coverage
from opgate.plan.known_tests import KnownTests
from opgate.plan.origin import origin
from opgate.plan.pull_request import pull_request_sign
from opgate.report import terminal
from opgate.report.publish import announce, write_reports
from opgate.results import files
from opgate.results.last_run import VERDICT
from opgate.results.manifest import Platform
from opgate.results.plan import Origin, Timings

NO_BASELINE = "there is no baseline, so everything ran, no failure counts as old, and a lost proof would not be seen"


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
        judged_paths: Sequence[Path] = (),
        ci_junit: bool = False,
    ) -> None:
        self._pipeline = pipeline
        self._out = out
        self._invocation = Invocation(program(), out, tuple(judged_paths), baseline)
        self._as_json = as_json
        self._ci_junit = ci_junit
        # Now, so that a bad baseline or history is refused before anything runs.
        self._baseline = load_baseline(baseline, pipeline, [out, *judged_paths]) if baseline else None
        if pipeline.history and pipeline.history.exists():
            with opened(pipeline.history):
                pass

    def known_tests(self) -> KnownTests:
        """Return what the baseline knows of the tests. Another pipeline's tests may enter other kernels."""
        baseline = self._baseline
        if baseline is None:
            return KnownTests()
        failed = baseline.signatures or {}
        if baseline.origin is None or baseline.origin.pipeline != self._pipeline.digest:
            return KnownTests(failed)
        platforms = {
            name: Platform(claims=each.claims, devices=each.devices) for name, each in baseline.backends.items()
        }
        ran_on = cache(partial(is_like_baseline, self._pipeline, baseline.origin))
        return KnownTests(failed, baseline.entered, platforms, ran_on)

    def judge(self, inputs: Inputs, asked: Collection[str]) -> Judgement:
        """Return the verdict over some sessions, and write nothing."""
        return judge(self._pipeline, inputs, full=False, asked=asked, baseline=self._baseline)

    def judge_and_publish(self, inputs: Inputs, *, full: bool, asked: Collection[str] = ()) -> Judgement:
        """Judge the inputs, write the merged JUnit and the reports, and print the verdict."""
        judgement = self.judge_and_write(inputs, full=full, asked=asked)
        announce(judgement, self._as_json, terminal.show)
        return judgement

    def judge_and_write(self, inputs: Inputs, *, full: bool, asked: Collection[str] = ()) -> Judgement:
        """Judge the inputs, and write the merged JUnit and the reports."""
        for name in VERDICT:  # if judging fails, the last verdict must not pass for this one
            (self._out / name).unlink(missing_ok=True)
        checkout = origin(self._pipeline)
        if inputs.sessions:
            inputs.checkout = checkout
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
                invocation=self._invocation,
                merger=merger,
            )
            files.ignored_folder(self._out)
        self._write_timings(inputs)
        if self._ci_junit:
            write_for_services(inputs.reports if merged_is_input else [merged], self._out)
        judgement = self._with_provenance(judgement, inputs, checkout)
        if full and inputs.plans and judgement.pull_request and not self._baseline and not judgement.changed_since:
            note = advisory(FindingKind.OTHER_BASELINE, NO_BASELINE)
            judgement = replace(judgement, findings=[*judgement.findings, note])
        judgement = self._with_memory(judgement)
        write_reports(judgement, self._out)
        return judgement

    def _with_provenance(self, judgement: Judgement, inputs: Inputs, checkout: Origin) -> Judgement:
        """Return the judgement with what a history needs to know of the run, also one that gets the run later."""
        baseline = None
        if self._baseline:
            reports = self._baseline.reports
            baseline = self._baseline.origin or (reports.checkout if reports else Origin("", "", ""))
        return replace(
            judgement,
            pull_request=pull_request_sign(self._pipeline, judgement.origin or checkout, baseline),
            reports=reports_origin(inputs.reports, checkout) if inputs.reports else None,
        )

    def _with_memory(self, judgement: Judgement) -> Judgement:
        """Add a night's full run to the history, and return the judgement with what earlier runs say of it."""
        if self._baseline:
            judgement = with_baseline_ages(judgement, self._baseline)
        history = self._pipeline.history
        if history is None or judgement.rehearsal:
            return judgement
        was_stopped = any(finding.kind is FindingKind.STOPPED for finding in judgement.findings)
        is_whole = judgement.scope == "full" and judgement.totals.tests and not was_stopped
        reason = why_no_night(judgement)
        if is_whole and reason and not judgement.changed_since:
            fix = "if it is a night's, add it with `opgate history add --as-night`"
            judgement = _with_note(judgement, f"the history leaves this run out, since {reason}; {fix}")
        try:
            if is_whole and not reason:
                add_run(history, judgement, timestamp())
            return with_history(judgement, history) if history.exists() else judgement
        except (UsageError, OSError) as error:  # the verdict stands without it
            return _with_note(judgement, str(error))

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


def _with_note(judgement: Judgement, message: str) -> Judgement:
    return replace(judgement, findings=[*judgement.findings, advisory(FindingKind.NO_HISTORY, message)])
