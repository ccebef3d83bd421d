"""The last stage of every front end: judge, write the result files, and print."""

import os
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from opgate.gate.belonging import difference
from opgate.gate.inputs import Inputs, gather
from opgate.gate.judge import judge
from opgate.gate.verdict import Finding, Judgement, advisory, failing, lacking
from opgate.junit.merge import GATED_ROOT, merging
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.changed_lines import line_coverage
from opgate.plan.origin import origin
from opgate.report import terminal
from opgate.report.page import page
from opgate.report.summary import summary
from opgate.report.text import print_json
from opgate.results import files
from opgate.results.manifest import Manifest, Timings


def program() -> str:
    """How to call this opgate from here: inside nox's or ci.sh's environment it is not on PATH."""
    own, found = Path(sys.executable).with_name("opgate"), shutil.which("opgate")
    if not own.exists() or (found and own.samefile(found)):
        return "opgate"
    return os.path.relpath(own) if own.is_relative_to(Path.cwd()) else str(own)


@dataclass(frozen=True)
class Publisher:
    pipeline: Pipeline | None
    out: Path
    baseline: Judgement | None = None
    json: bool = False

    def gate(self, inputs: Inputs, *, full: bool, asked: Collection[str] = ()) -> Judgement:
        inputs.findings += self._staleness(inputs)
        if full:
            inputs.findings += self._changed_lines(inputs)
        merged = self.out / files.JUNIT
        is_input = any(report.resolve() == merged.resolve() for report in inputs.reports)
        with merging(None if is_input else merged, GATED_ROOT) as merger:
            judgement = judge(
                self.pipeline, inputs, full=full, asked=asked, baseline=self.baseline, program=program(), merger=merger
            )
            files.ignored_folder(self.out)
        self._write(judgement)
        self._write_timings(inputs)
        terminal.show(judgement, sys.stderr if self.json else sys.stdout)
        if self.json:
            print_json(judgement)
        return judgement

    def sessions(self, ran: Sequence[Manifest]) -> Judgement:
        """Judge these sessions alone."""
        inputs = gather((self.out / each.folder for each in ran), ran[0].rehearsal)
        return self.gate(inputs, full=False, asked=[each.session for each in ran])

    def quietly(self, ran: Manifest) -> Judgement:
        """Judge one session when a gate will follow and do the reporting."""
        inputs = gather([self.out / ran.folder], ran.rehearsal)
        return judge(self.pipeline, inputs, full=False, asked=[ran.session], baseline=self.baseline)

    def _write(self, judgement: Judgement) -> None:
        files.write_json(self.out / files.GATE, judgement)
        markdown = summary(judgement).encode()
        for name, content in ((files.SUMMARY, markdown), (files.PAGE, page(judgement))):
            with files.replacing(self.out / name) as file:
                file.write(content)
        if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with Path(step_summary).open("ab") as file:
                file.write(markdown + b"\n")

    def _write_timings(self, inputs: Inputs) -> None:
        seconds: dict[str, dict[str, float]] = {}
        for manifest in (each.manifest for each in inputs.sessions):
            seconds.setdefault(manifest.session, {}).update(sorted(manifest.timings.items()))
        if seconds:
            files.write_json(self.out / files.TIMINGS, Timings(seconds))

    def _staleness(self, inputs: Inputs) -> Iterator[Finding]:
        """A note only: the gate may be asked about any commit's results."""
        if self.pipeline and inputs.sessions and (here := origin(self.pipeline)).commit:
            faults = [difference(each.manifest.origin, here) for each in inputs.sessions]
            if all(faults):
                yield advisory("other_source", f"these results are not of this checkout: they are from {faults[0]}")

    def _changed_lines(self, inputs: Inputs) -> Iterator[Finding]:
        if self.pipeline is None or (rule := self.pipeline.config.gate.changed_lines) is None:
            return
        since = next((plan.change.since for plan in inputs.plans if plan.change), rule.since)
        if any(plan.change and plan.change.nothing for plan in inputs.plans):
            return
        lines = line_coverage(self.pipeline, rule, since)
        for pattern in lines.unmatched:
            yield lacking("changed_lines", f"there is no coverage report at {pattern}")
        if lines.unmeasured:
            names = ", ".join(lines.unmeasured[:10])
            yield advisory("unmeasured", f"no report measures a changed line of {names}; check the reports' paths")
        covered, measured = len(lines.covered), len(lines.covered) + len(lines.missed)
        missed = ", ".join(f"{file}:{line}" for file, line in sorted(lines.missed)[:10])
        message = f"{covered} of {measured} measured changed lines are covered" + f"; missed: {missed}" * bool(missed)
        is_short = 100 * covered < rule.floor * measured and not lines.unmatched
        yield (
            failing("changed_lines", f"{message} (floor {rule.floor:g}%)")
            if is_short
            else advisory("changed_lines", message)
        )
