"""A cell's `checks` and `accuracy`, in the gate, against a baseline and in the history."""

import sqlite3
from contextlib import closing

import pytest

from opgate.history.database import APPLICATION_ID, SCHEMA_1, TO_SCHEMA_2, opened
from opgate.history.runs import history_of
from opgate.history.store import add_run
from opgate.model import Cell
from synthetic import Results, against_baseline, blocking, result

ADD = Cell.parse("cpu/add/fp32")


def measured(**values):
    return result("proven", verdicts="accuracy", **values)


def judged(project, *tests):
    results = Results(project)
    results.session("cpu_fp32", *tests)
    return results.judge()


def test_a_cell_lists_the_checks_that_none_of_its_cases_failed(project):
    add = judged(
        project,
        result("proven", test="suite::eager", verdicts="form values inputs_unchanged ?fully_written", accuracy=1.0),
        result("proven", test="suite::static", verdicts="form values ?inputs_unchanged", accuracy=1.2),
        result("failed", verdicts="form !values"),
        result("fallback", verdicts="layouts", accuracy=9.0),
        result("untested", verdicts="?repeats"),
    ).cells[0]
    assert add.checks.passed == ["form", "inputs_unchanged"]
    assert add.checks.unchecked == ["fully_written", "repeats"]
    assert add.accuracy == 1.2


@pytest.mark.parametrize(
    ("before", "now", "blocks"),
    [
        ({"accuracy": 1.0}, {"accuracy": 4.0}, True),
        ({"accuracy": 1.0}, {"accuracy": 1.4}, False),
        ({}, {"accuracy": 4.0}, False),
        ({"accuracy": 1.0}, {"accuracy": 4.0, "test": "suite::new"}, False),
    ],
    ids=["clearly worse", "a little worse", "an older baseline", "a new test"],
)
def test_lost_accuracy_blocks(project, before, now, blocks):
    judgement = against_baseline(project, [measured(**before)], [measured(**now)])
    assert ("lost_accuracy" in blocking(judgement)) is blocks


def test_a_waiver_accepts_lost_accuracy(project):
    waiver = {"op": "add", "fails": "lost_accuracy", "reason": "It is faster.", "until": "2999-01-01"}
    runs = [[measured(accuracy=ratio)] for ratio in (1.0, 4.0)]
    judgement = against_baseline(project, *runs, waivers=[waiver])
    assert [finding.waiver for finding in judgement.findings if finding.kind == "lost_accuracy"] == ["It is faster."]


def test_a_history_of_schema_2_keeps_its_states_and_gains_accuracy(project):
    path = project.path / "h.db"
    with closing(sqlite3.connect(path)) as old:
        old.create_function("redact", 1, str)
        old.executescript(f"""
            {SCHEMA_1}; {TO_SCHEMA_2}; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 2;
            INSERT INTO runs VALUES (1, 'old', '2000', '', 'pass', 'full', '');
            INSERT INTO backends (run, name) VALUES (1, 'cpu');
            INSERT INTO cells VALUES (1, '{ADD}');
            INSERT INTO states VALUES (1, 1, 'reached')
        """)
    add_run(path, judged(project, measured(accuracy=1.25)), "2001")
    with opened(path) as database:
        states = history_of(database, ADD).states
    assert [(state.state, state.accuracy) for state in states] == [("reached", None), ("proven", 1.25)]
