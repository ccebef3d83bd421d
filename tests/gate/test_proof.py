"""How trials add up to a proof, and what a baseline of the weaker rule makes of that."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.model import Cell
from opgate.model.proof import CORRUPTIONS, Corruption, Output, Proof, Trial
from synthetic import Results, result

ADD = Cell.parse("cpu/add/fp32")
ALL = "+zeros+scaled+one_element"

CORRUPTION_SETS = st.lists(st.sampled_from(CORRUPTIONS), unique=True).map(tuple)
OUTPUTS = st.builds(Output, st.integers(0, 2), st.sampled_from(["", "GPUDNN"]))
CELLS = st.sampled_from([ADD, Cell.parse("card/own::op/bf16")])
TRIALS = st.builds(Trial, CELLS, OUTPUTS, CORRUPTION_SETS, CORRUPTION_SETS, CORRUPTION_SETS)


def tried(test, *trials, **values):
    """Return a passing result with trials of `add`, such as `[0]+zeros`."""
    parsed = tuple(Trial.parse(f"{ADD}{trial}") for trial in trials)
    return result("reached", test=f"suite::{test}", trials=parsed, **values)


def report_of(project, *tests, **platform):
    results = Results(project)
    results.session("cpu_fp32", *tests, **platform)
    return results.judge().cells[0]


@given(TRIALS)
def test_a_trial_is_read_as_it_was_written(trial):
    assert Trial.parse(str(trial)) == trial


@given(st.lists(TRIALS, max_size=8))
def test_a_proof_needs_each_corruption_of_each_output_that_was_produced(trials):
    proof = Proof()
    for trial in trials:
        proof.add(trial)
    needed = {(trial.output, corruption) for trial in trials for corruption in CORRUPTIONS}
    noticed = {(trial.output, corruption) for trial in trials for corruption in trial.noticed}
    assert proof.is_complete == (bool(trials) and needed == noticed)


def test_tests_prove_a_cell_together(project):
    report = report_of(project, tried("a", "[0]+zeros+scaled-one_element"), tried("b", "[0]+one_element"), tried("c"))
    assert report.state == "proven"
    assert report.tests == ["suite::a", "suite::b"]


@pytest.mark.parametrize(
    ("tests", "survives", "tighten"),
    [
        ([tried("a", "[0]+zeros-scaled+one_element")], ["scaled"], "suite::a"),
        ([tried("a", "[0]+zeros?scaled+one_element")], ["scaled"], ""),
        ([tried("a", f"[0]{ALL}"), tried("b", "[1]")], CORRUPTIONS, ""),
        ([tried("a", f"[0:GPU]{ALL}", "[0:GPUDNN]+zeros+scaled-one_element")], ["one_element"], "suite::a"),
        ([tried("a", "[0]-zeros-scaled"), tried("b", "[0]+zeros+one_element-scaled")], ["scaled"], "suite::b"),
        ([tried("a", "[0]+zeros-scaled+one_element", proves=(ADD,))], ["scaled"], "suite::a"),
        ([tried("a", f"[0]{ALL}", flaky="it failed first")], [], ""),
        ([tried("a", "[0]", "[1]")], [], ""),
    ],
)
def test_anything_less_is_reached(project, tests, survives, tighten):
    report = report_of(project, *tests)
    assert report.state == "reached"
    assert report.survives == list(survives)
    assert report.tighten == tighten


def test_a_cell_shows_which_of_its_implementations_were_proven(project):
    test = tried("a", f"[0:GPU]{ALL}")
    results = Results(project)
    results.session("cpu_fp32", test, implementations={"add/fp32": ("GPU", "GPUDNN")})
    assert results.judge().cells[0].implementations == {"GPU": "proven", "GPUDNN": "untested"}


def test_a_cell_that_only_the_cpu_served_is_a_fallback_until_a_test_enters_it(project):
    unaimed = result("reached", aim=None, entered=(), on_cpu=(ADD,))
    report = report_of(project, unaimed)
    assert report.state == "fallback"
    assert not report.waived
    assert report_of(project, unaimed, tried("a", f"[0]{ALL}")).state == "proven"


def test_a_witness_that_knows_only_zeros_is_noted(project):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), corruptions=(Corruption.ZEROS,))
    assert "zeros_only" in {finding.kind for finding in results.judge().findings}


@pytest.mark.parametrize(
    ("known_then", "now", "blocks"),
    [
        (None, tried("a", "[0]+zeros-scaled"), False),
        (None, result("reached", entered=(), composite=(ADD,)), False),
        ((Corruption.ZEROS,), tried("a", "[0]+zeros-scaled"), False),
        (None, tried("a", "[0]-zeros-scaled-one_element"), True),
        (None, result("untested"), True),
        (CORRUPTIONS, tried("a", "[0]+zeros-scaled"), True),
    ],
)
def test_a_lost_proof_blocks_unless_only_the_stricter_rule_took_it(project, known_then, now, blocks):
    relu = result("proven", "cpu/relu/fp32")
    Results(project).session("cpu_fp32", result("proven"), relu, corruptions=known_then)
    project.opgate("gate")
    shutil.move(project.out, project.path / "main")
    Results(project).session("cpu_fp32", now, relu, corruptions=CORRUPTIONS)
    (lost,) = project.opgate("gate", "--baseline", "main", "--json").findings("lost_proof")
    assert lost["blocking"] == blocks
