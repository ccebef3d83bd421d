"""What to do about each kind of blocking finding. The fix always comes before the waiver.

A rule that knows better for one of its findings gives that finding its own `next_steps`.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from opgate.gate.commands import Commands
from opgate.gate.verdict import Finding, NextStep, Verdict
from opgate.model import FindingKind
from opgate.results.manifest import Shard, folder_name

Steps = list[NextStep]
Adviser = Callable[[Finding, Commands], Steps]


def with_next_steps(finding: Finding, commands: Commands) -> Finding:
    """Return a finding that says what to do next, if it blocks."""
    if not finding.blocking or finding.next_steps:
        return finding
    return with_steps(finding, ADVISERS.get(finding.kind, _correct_and_run)(finding, commands))


def with_steps(finding: Finding, steps: Steps) -> Finding:
    """Return a finding with these next steps."""
    return msgspec.structs.replace(finding, next_steps=tuple(steps))


def complete_session(
    commands: Commands, session: str, shard: Shard | None = None, folder: Path | None = None, resume: bool = False
) -> Steps:
    """Return the steps that give the results at hand a session or a shard which they lack."""
    if any(each.path.name == folder_name(session, shard) for each in commands.inputs.superseded):
        return resume_superseded(commands)
    if not commands.can_add_to_results or session not in commands.pipeline.sessions:
        return run_everything(commands)
    advice = "run the rest" if resume else "run it"
    command = commands.run_session(session, shard, folder, ["--resume"] if resume else [])
    return [NextStep(advice, command), NextStep("then judge again", commands.gate())]


def correct_or_resume(commands: Commands, session: str, to_resume: Sequence[NextStep]) -> Steps:
    """Return the steps for jobs that gave up. Resuming alone would repeat a cause that lies in the project."""
    fix = NextStep("correct that, then run again", commands.run_again(session))
    if len(to_resume) == 1:  # it is a new run too
        return [fix]
    first, *rest = to_resume
    return [fix, NextStep(f"or, if you had to edit no file, {first.advice}", first.command), *rest]


def resume_superseded(commands: Commands) -> Steps:
    """Return the steps after a refused run. A whole run would replace the results of shards, so those run singly."""
    folders = commands.inputs.superseded
    if not any(folder.manifest.spec.shard for folder in folders):
        return [NextStep("run again, and keep what still holds", commands.resume_all())]
    steps = []
    for folder in folders:
        spec = folder.manifest.spec
        command = commands.run_session(spec.session, spec.shard, folder.path.parent, ["--resume"])
        steps.append(NextStep("run it again, and keep what still holds", command))
    return [*steps, NextStep("then judge again", commands.gate())]


def run_everything(commands: Commands) -> Steps:
    """Return the step for results that no single session can complete."""
    return [NextStep("make a new run", commands.run_again())]


def _test_fault(finding: Finding, commands: Commands) -> Steps:
    """Advise on a test that failed or fell back."""
    if not finding.test:  # it counts the findings that are not listed
        return [NextStep("fix the listed failures first, then run again", _rerun(commands))]
    if not finding.session:
        then = "and judge again" if commands.inputs.bare else "and run again"
        fix = NextStep(f"fix the failure, run the tool that wrote the report, {then}", _rerun(commands))
        return [fix, *_waiver_by_hand(commands, "the `test` and what it `fails` with")]
    if finding.cell and not commands.inputs.rehearsal:
        fix = NextStep("fix the kernel; to see all of its failures", commands.explain(finding.cell, finding.session))
    else:
        fix = NextStep("fix the failure, and run the test again", finding.reproduce)
    if commands.inputs.rehearsal or commands.pipeline.check:
        return [fix]
    advice = f"if a fix must wait, print waivers to add to {_waivers_file(commands)}"
    return [fix, NextStep(advice, commands.waive(finding.session))]


def _about_test(advice: str, flags: str = "") -> Adviser:
    """Return an adviser for a finding about one test, whose waiver names the finding's kind."""

    def adviser(finding: Finding, commands: Commands) -> Steps:
        command = finding.reproduce + flags if finding.reproduce else _rerun(commands)
        return [NextStep(advice, command), *_waiver_by_hand(commands, f"the `test` and `fails: {finding.kind}`")]

    return adviser


def _about_cell(advice: str) -> Adviser:
    """Return an adviser for a finding about a cell or its check, whose waiver names the finding's kind."""

    def adviser(finding: Finding, commands: Commands) -> Steps:
        selector = "op" if finding.cell else "test"
        waiver = _waiver_by_hand(commands, f"the `{selector}` and `fails: {finding.kind}`")
        command = commands.run_for_cell(finding.cell) if finding.cell else commands.run_again()
        return [NextStep(f"{advice}, then run again", command), *waiver]

    return adviser


def _unproven_cell(finding: Finding, commands: Commands) -> Steps:
    if not finding.cell:
        return _correct_and_run(finding, commands)
    fix = NextStep("see what its proof lacks", commands.explain(finding.cell))
    return [fix, *_waiver_by_hand(commands, f"the `op` and `fails: {finding.kind}`")]


def _waiver_by_hand(commands: Commands, keys: str) -> Steps:
    if commands.pipeline.check:
        return []
    advice = f"or add a waiver with {keys}, a `reason` and `until` to {_waivers_file(commands)}, and judge again"
    return [NextStep(advice, commands.gate())]


def _waivers_file(commands: Commands) -> str:
    pipeline = commands.pipeline
    if not pipeline.config.backends:
        return "the `waivers` file of a pipeline that you name with --pipeline"
    if not pipeline.config.waivers:
        return "a file that the pipeline's `waivers` names"
    return os.path.normpath(pipeline.path.parent / pipeline.config.waivers[-1])


def _rerun(commands: Commands) -> str:
    """Return the command for new results. Other tools' reports can only be judged again."""
    return commands.gate() if commands.inputs.bare else commands.run_again()


def _correct_and_run(finding: Finding, commands: Commands) -> Steps:
    if commands.inputs.bare:
        return _repair_report(finding, commands)
    return [NextStep("correct that, then run again", commands.run_again(finding.session))]


def _repair_report(finding: Finding, commands: Commands) -> Steps:
    return [NextStep("read the log of the tool that wrote the report, run it again, and judge again", commands.gate())]


def _missing_session(finding: Finding, commands: Commands) -> Steps:
    if any(folder.manifest.spec.session == finding.session for folder in commands.inputs.superseded):
        return resume_superseded(commands)
    return complete_session(commands, finding.session)


def _nothing_ran(finding: Finding, commands: Commands) -> Steps:
    if not commands.inputs.sessions and not commands.inputs.reports:
        return [NextStep("run the pipeline", commands.run_again())]
    if commands.inputs.bare:
        return _repair_report(finding, commands)
    return [NextStep("give it tests that run here, then run again", commands.run_again(finding.session))]


def _needs_device(finding: Finding, commands: Commands) -> Steps:
    return [
        NextStep("see which devices this host has", commands.detect()),
        NextStep("run again where the device and the build work", commands.run_again()),
    ]


def _low_coverage(finding: Finding, commands: Commands) -> Steps:
    return [NextStep("add tests for the cells that report.html shows as not proven, then run again", _rerun(commands))]


def _changed_lines(finding: Finding, commands: Commands) -> Steps:
    if finding.verdict is Verdict.INCOMPLETE:
        return [NextStep("let your coverage tool write that report, then judge again", commands.gate())]
    return [NextStep("add tests that run the missed lines, then run again", _rerun(commands))]


def _expired_waiver(finding: Finding, commands: Commands) -> Steps:
    return [
        NextStep("fix the fault and remove the waiver, then run again", _rerun(commands)),
        NextStep("or give the waiver a later `until`, and judge again", commands.gate()),
    ]


def _frequent_failure(finding: Finding, commands: Commands) -> Steps:
    return [NextStep("fix the kernel; to see all of its failures", commands.explain(finding.cell))]


ADVISERS: dict[FindingKind, Adviser] = {
    FindingKind.FAILURE: _test_fault,
    FindingKind.NEW_FAILURE: _test_fault,
    FindingKind.FALLBACK: _test_fault,
    FindingKind.EXIT_STATUS: _test_fault,
    FindingKind.HIDDEN_FAILURE: _repair_report,
    FindingKind.FREQUENT_FAILURE: _frequent_failure,
    FindingKind.FLAKY: _about_test("find the cause; see how often the test fails", " --repeat 20"),
    FindingKind.SLOWER: _about_test("speed the kernel up, and time it again"),
    FindingKind.NOISY: _about_test("time the kernel again on a quiet host"),
    FindingKind.NOT_TIMED: _about_test("correct that, and time the kernel again"),
    FindingKind.UNCHECKED: _about_test("correct that, and run the test again"),
    FindingKind.MISSING_SESSION: _missing_session,
    FindingKind.OTHER_SOURCE: lambda _, commands: run_everything(commands),
    FindingKind.NOTHING_RAN: _nothing_ran,
    FindingKind.ABSENT: _needs_device,
    FindingKind.UNUSABLE: _needs_device,
    FindingKind.UNSUPPORTED: _needs_device,
    FindingKind.COVERAGE: _low_coverage,
    FindingKind.CHANGED_LINES: _changed_lines,
    FindingKind.EXPIRED_WAIVER: _expired_waiver,
    FindingKind.UNUSED_ENTRY: _about_cell("make the entry run"),
    FindingKind.UNPROVEN: _unproven_cell,
    FindingKind.LOST_PROOF: _unproven_cell,
    FindingKind.UNPROVEN_CLAIM: _about_cell(
        "prove the cell: correct its kernel if it fails, or add a test or an op entry"
    ),
    FindingKind.LOST_CLAIM: _about_cell("restore the kernel or its claim"),
    FindingKind.LOST_ACCURACY: _about_cell("restore the kernel's accuracy"),
    FindingKind.LOOSENED_TOLERANCE: _about_cell("restore the tolerance or the check"),
    FindingKind.LISTED_NOT_REGISTERED: _about_cell("register the kernel or correct the list"),
}
"""Any other kind names its own fix in its message, and is followed by a new run."""
