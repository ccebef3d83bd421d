"""What `opgate history` prints."""

import sys
from collections.abc import Sequence
from itertools import groupby

from opgate.gate.verdict import FlakyTest
from opgate.history.runs import CellHistory, CellState, Run
from opgate.history.waivers import WaiverAge
from opgate.model import Cell
from opgate.report.text import Printer, percent, plural, short_time


def show_runs(runs: Sequence[Run]) -> None:
    """Print a line for each run, with each backend's coverage and how that has moved."""
    out = Printer(sys.stdout)
    before: dict[str, int] = {}
    for run in runs:
        figures = []
        for name, backend in run.backends.items():
            text = f"{name} {backend.version}: {backend.proven} proven"
            if backend.coverage is not None:
                text += f" ({percent(backend.coverage)} of {backend.claimed})"
            if run.scope == "full":
                gain = backend.proven - before.get(name, backend.proven)
                before[name] = backend.proven
                text += f" {gain:+}" if gain else ""
            figures.append(text)
        verdict = run.verdict if run.scope == "full" else f"{run.verdict} ({run.scope})"
        out.line(f"{run.id}  {short_time(run.time)}  {run.commit[:10] or '-':<10}  {verdict:<10}  {'; '.join(figures)}")
    if not runs:
        out.line("the history has no runs")


def show_flaky(tests: Sequence[FlakyTest]) -> None:
    """Print the tests that flip."""
    out = Printer(sys.stdout)
    for test in tests:
        out.line((plural(test.flips, "flip"), "bold"), f"  {test.session}  {test.test}")
        facts = [f"failed in {test.failed} of {plural(test.runs, 'run')}"]
        facts += [f"{count} on {card}" for card, count in test.cards.items()]
        if test.passes_since:
            facts.append(f"has passed the last {test.passes_since}")
        out.line(f"  {', '.join(facts)}")
        if test.doubtful:
            out.line("  this may be a regression and its fix: the source of these runs is not known")
    if not tests:
        out.line("no test has flipped while its source and its build stayed the same")


def show_cell(cell: Cell, history: CellHistory) -> None:
    """Print a line for each stretch of runs in which a cell kept its state, and then since when it has failed."""
    out = Printer(sys.stdout)
    for state, group in groupby(history.states, lambda each: each.state):
        first, *later = group
        out.line((f"{state:<11}", "bold"), f" {plural(1 + len(later), 'run'):>8}, from {_described(first)}")
    by_run = {each.run: each for each in history.states}
    if history.first_bad:
        out.line(f"{cell} has failed since {_described(by_run[history.first_bad])}")
        out.line(
            f"the last good one was {_described(by_run[history.last_good])}"
            if history.last_good
            else "it was never good"
        )
    accuracies = [f"{state.accuracy:.2f}" for state in history.states if state.accuracy is not None]
    if accuracies:
        out.line(f"its RMS error over that of a rightly rounded result, oldest first: {' '.join(accuracies[-30:])}")
    for test in dict.fromkeys(each.test for each in history.speed):
        ratios = [f"{each.ratio:.2f}" for each in history.speed if each.test == test]
        out.line(f"{test}, in times the other build's time, oldest first: {' '.join(ratios[-30:])}")


def show_waivers(ages: Sequence[WaiverAge]) -> None:
    """Print each waiver with the age of its fault. Those that can go come first."""
    out = Printer(sys.stdout)
    for age in ages:
        if age.first_seen is None or age.last_seen is None:
            text = "never seen"
        elif age.stopped:
            passes = plural(age.passes_since, "run")
            text = f"stopped: seen from {age.first_seen[:10]} to {age.last_seen[:10]}, and has passed {passes} since"
        else:
            text = f"still occurs, since {age.first_seen[:10]}"
        out.line((text, "green" if age.stopped else "bold"), f"  {age.waiver[:100]}: {' '.join(age.reason.split())}")
    if not ages:
        out.line("the pipeline has no waivers")


def _described(state: CellState) -> str:
    commit = f", commit {state.commit[:10]}" if state.commit else ""
    return f"run {state.run} of {short_time(state.time)}{commit}, build {state.version} ({state.build[:12]})"
