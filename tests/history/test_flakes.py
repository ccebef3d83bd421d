"""What counts as a flake, on synthetic results."""

from dataclasses import replace

import pytest
import yaml

from opgate.history.database import opened
from opgate.history.flakes import flaky_tests
from opgate.history.store import add_run
from opgate.model import Attempt, Build, Failure, FailureKind, Job
from synthetic import BUILD, CARD, Results, result

WRONG = Failure(FailureKind.MISMATCH, "output 0: wrong value")
TEST = "suite::all::test_add"


def passes(test=TEST, **values):
    return result("proven", test=test, **values)


def fails(test=TEST, failure=WRONG, **values):
    return result("failed", test=test, failure=failure, **values)


def retried(failed_on, passed_on):
    return passes(flaky="it passed on try 2", attempts=(Attempt("wrong", WRONG, card=failed_on),), card=passed_on)


class Nights:
    def __init__(self, project):
        self._results = Results(project)
        self._history = project.path / "history.db"
        self._count = 0

    def add(self, *results, commit="c", changes="", pipeline=None, digest="1", **values):
        self._count += 1
        origin = replace(self._results.origin, commit=commit, changes=changes)
        jobs = (Job("suite", "all", {each.test: each.aim for each in results}, digest=digest),)
        started = f"2030-01-{self._count:02}T01:00:00.000+00:00"
        self._results.session("cpu_fp32", *results, origin=origin, jobs=jobs, started=started, **values)
        judgement = self._results.judge()
        if pipeline:
            judgement = replace(judgement, origin=replace(origin, pipeline=pipeline))
        add_run(self._history, judgement, "")

    def flakes(self):
        with opened(self._history) as database:
            return flaky_tests(database)


@pytest.fixture
def nights(project):
    return Nights(project)


def quarantine(project):
    return yaml.safe_load(project.opgate("waive", "--flaky", "5", "--reason", "flaky", "--db", "history.db").out)


@pytest.mark.parametrize(
    ("difference", "flips"),
    [
        ({}, [2]),
        ({"commit": "d"}, []),
        ({"changes": "edited"}, []),
        ({"pipeline": "other"}, []),
        ({"digest": "2"}, []),
        ({"build": Build("paddle", BUILD.version, "b" * 64)}, []),
        ({"devices": (replace(CARD, model="Other"),)}, []),
    ],
    ids=["nothing", "commit", "uncommitted changes", "pipeline", "test file", "build", "kind of device"],
)
def test_a_failure_between_two_passes_is_a_flake_only_if_nothing_else_differs(nights, difference, flips):
    nights.add(passes())
    nights.add(fails(), **difference)
    nights.add(passes())
    assert [flake.flips for flake in nights.flakes()] == flips


def test_outside_git_a_regression_and_its_fix_are_not_quarantined_and_more_flips_are(project, nights):
    for outcome in (passes(), fails(), passes()):
        nights.add(outcome, commit="")
    assert quarantine(project) is None
    nights.add(fails(), commit="")
    assert [waiver["test"] for waiver in quarantine(project)] == [TEST]


@pytest.mark.parametrize(
    ("results", "is_flake"),
    [
        ([passes(card="h:0"), fails(card="h:1")] * 2, False),
        ([retried("h:1", "h:0"), retried("h:1", "h:2")], False),
        ([retried("h:1", "h:0"), retried("h:0", "h:1")], True),
        ([passes(card="h:0"), fails(card="h:1"), passes(card="h:1")], True),
        ([passes(card="a:0"), fails(card="b:0"), passes(card="c:0")], True),
    ],
    ids=["by turns", "on retries", "each card fails once", "one card flips", "a new host each night"],
)
def test_cards_that_steadily_disagree_are_no_flake(nights, results, is_flake):
    for outcome in results:
        nights.add(outcome)
    assert bool(nights.flakes()) == is_flake


def test_rounds_on_two_cards_that_steadily_disagree_are_no_flake(nights):
    rounds = [passes(f"{TEST}#2", round=2, card="h:0"), fails(f"{TEST}#3", round=3, card="h:1")]
    nights.add(fails(card="h:1"), *rounds, repeat=3)
    assert nights.flakes() == []


def test_a_quarantine_covers_neither_a_regression_of_its_test_nor_a_larger_error(project, nights):
    nights.add(fails(failure=Failure(FailureKind.CRASH, "killed by SIGSEGV")), commit="broken")
    for outcome in (passes(), fails(method="reference", errors={WRONG.signature: 0.001}), passes()):
        nights.add(outcome)
    [waiver] = quarantine(project)
    assert waiver["fails"] == [str(WRONG), "flaky"]
    assert waiver["error"] == 0.001
