"""`opgate history`."""

from argparse import Namespace
from functools import partial

from opgate.cli.common import history_path, named_cell, pipeline_to_judge
from opgate.history.database import opened
from opgate.history.flakes import flaky_tests
from opgate.history.runs import history_of, runs_of
from opgate.history.store import add_run, why_no_night
from opgate.history.stored_runs import stored_runs
from opgate.history.waivers import waiver_ages
from opgate.report import history as report
from opgate.report.text import print_json, say
from opgate.results.files import DEFAULT_OUT


def main(arguments: Namespace) -> int:
    """Add runs to the history, or answer one question from it."""
    if arguments.action == "add":
        return _add(arguments)
    with opened(history_path(arguments)) as database:
        if arguments.action == "runs":
            runs = list(runs_of(database).values())
            answer: object = {"runs": runs}
            show = partial(report.show_runs, runs)
        elif arguments.action == "flaky":
            tests = flaky_tests(database)
            answer = {"tests": tests}
            show = partial(report.show_flaky, tests)
        elif arguments.action == "waivers":
            ages = waiver_ages(database, pipeline_to_judge(arguments).waivers)
            answer = {"waivers": ages}
            show = partial(report.show_waivers, ages)
        else:
            cell = named_cell(arguments)
            answer = history_of(database, cell)
            show = partial(report.show_cell, cell, answer)
    if arguments.json:
        print_json(answer)
    else:
        show()
    return 0


def _add(arguments: Namespace) -> int:
    history = history_path(arguments)
    for path in arguments.paths or [DEFAULT_OUT]:
        for file, judgement, written, checksums in stored_runs(path):
            reason = "" if arguments.as_night else why_no_night(judgement)
            if reason:
                say(f"{file}: left out as a pull request's, since {reason}; if it is a night's, give --as-night")
                continue
            added = add_run(history, judgement, written, checksums)
            say(f"{file}: {'added as' if added.is_new else 'already there as'} run {added.id}")
    return 0
