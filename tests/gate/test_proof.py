"""How trials add up to a proof, and what a baseline of the weaker rule makes of that."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.model import Cell, DType, Job
from opgate.model.proof import CORRUPTIONS, FORMAT_2_CORRUPTIONS, Corruption, Output, Proof, Trial
from synthetic import Results, blocking, result

ADD = Cell.parse("cpu/add/fp32")
THREE = "+zeros+scaled+one_element"
REST = "+too_high+too_low+nan"
ALL = THREE + REST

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
    results.session("cpu_fp32", *tests, **{"corruptions": CORRUPTIONS, **platform})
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
    report = report_of(
        project, tried("a", "[0]+zeros+scaled-one_element"), tried("b", f"[0]+one_element{REST}"), tried("c")
    )
    assert report.state == "proven"
    assert report.tests == ["suite::a", "suite::b"]


@pytest.mark.parametrize(
    ("tests", "survives", "tighten"),
    [
        ([tried("a", f"[0]+zeros-scaled+one_element{REST}")], ["scaled"], "suite::a"),
        ([tried("a", f"[0]+zeros?scaled+one_element{REST}")], ["scaled"], ""),
        ([tried("a", f"[0]{THREE}+too_high+too_low-nan")], ["nan"], "suite::a"),
        ([tried("a", f"[0]{THREE}")], ["too_high", "too_low", "nan"], ""),
        ([tried("a", f"[0]{ALL}"), tried("b", "[1]")], CORRUPTIONS, ""),
        ([tried("a", f"[0:GPU]{ALL}", f"[0:GPUDNN]+zeros+scaled-one_element{REST}")], ["one_element"], "suite::a"),
        ([tried("a", "[0]-zeros-scaled"), tried("b", f"[0]+zeros+one_element-scaled{REST}")], ["scaled"], "suite::b"),
        ([tried("a", f"[0]+zeros-scaled+one_element{REST}", proves=(ADD,))], ["scaled"], "suite::a"),
        ([tried("a", f"[0]{ALL}", flaky="it failed first")], [], ""),
        ([tried("a", "[0]", "[1]")], [], ""),
    ],
)
def test_anything_less_is_reached(project, tests, survives, tighten):
    report = report_of(project, *tests)
    assert report.state == "reached"
    assert report.survives == list(survives)
    assert report.tighten == tighten


@pytest.mark.parametrize("known", [FORMAT_2_CORRUPTIONS, ()])
def test_results_of_format_2_keep_their_proofs(project, known):
    assert report_of(project, tried("a", f"[0]{THREE}"), corruptions=known).state == "proven"


def test_a_witness_that_cannot_corrupt_does_not_bring_the_old_rule_back(project):
    assert report_of(project, tried("a", f"[0]{THREE}+too_high+too_low-nan"), corruptions=()).state == "reached"


def in_kernel(test, kernel, marks=ALL, siblings=(), within=(), **values):
    """Return a result that entered the first overload of one of `add`'s kernels, and others `within` that one."""
    entered = tuple(f"{ADD}@{name}" for name in (kernel.partition(",")[0], *within))
    named = tuple(f"{ADD}@{name}" for name in siblings)
    return tried(test, f"[0:{kernel}]{marks}", implementations=entered, siblings=named, **values)


STRUCTURED = "add.Tensor,add.out"
FIRST = in_kernel("a", STRUCTURED, siblings=["add_.Tensor"])


@pytest.mark.parametrize(
    ("tests", "state"),
    [
        ([FIRST], "reached"),
        ([FIRST, in_kernel("b", "add_.Tensor", "")], "reached"),
        ([FIRST, in_kernel("b", "add_.Tensor", flaky="it failed first")], "reached"),
        ([FIRST, in_kernel("b", "add_.Tensor", relies_on=(Cell.parse("cpu/add/fp64"),))], "reached"),
        ([FIRST, in_kernel("b", "add_.Tensor", siblings=[STRUCTURED])], "proven"),
        ([in_kernel("a", "add.Tensor", siblings=["add.out"], within=["add.out"])], "proven"),
    ],
    ids=["not entered", "not checked", "by a flake", "by an unproven replay", "each proven", "one calls the other"],
)
def test_each_kernel_of_a_cell_must_be_proven(project, tests, state):
    assert report_of(project, *tests).state == state


def test_an_overload_that_nothing_entered_is_named(project):
    results = Results(project)
    results.session("cpu_fp32", FIRST, corruptions=CORRUPTIONS)
    (note,) = project.opgate("gate", "--partial", "--json").findings("unentered_overload")
    assert "add_.Tensor" in note["message"]


def test_a_cell_shows_which_of_its_implementations_were_proven(project):
    test = in_kernel("a", "GPU", siblings=["GPUDNN"])
    report = report_of(project, test, implementations={"add/fp32": ("GPU", "GPUDNN")})
    assert report.implementations == {"GPU": "proven", "GPUDNN": "untested"}
    assert report.state == "reached"


def in_round_2(kind, test, **values):
    return result(kind, test=f"suite::{test}#2", round=2, aim=None, **values)


NEW_FILE = (Job("suite", "new.py", {}, open=True), Job("suite", "new.py", {}, round=2, open=True))


@pytest.mark.parametrize("rounds", [{"repeat": 2, "jobs": NEW_FILE}, {"jobs": NEW_FILE}], ids=["repeat", "new file"])
@pytest.mark.parametrize(
    ("second", "state"),
    [
        (in_round_2("failed", "new.py::a"), "reached"),
        (in_round_2("reached", "new.py::a", flaky="it failed first"), "reached"),
        (in_round_2("failed", "new.py::other"), "proven"),
        (in_round_2("reached", "new.py::a"), "proven"),
    ],
    ids=["fails", "is flaky", "another fails", "passes"],
)
def test_a_test_that_fails_in_any_round_proves_nothing(project, rounds, second, state):
    assert report_of(project, tried("new.py::a", f"[0]{ALL}"), second, **rounds).state == state


@pytest.mark.parametrize(
    ("claims", "ops", "blocks"),
    [
        ({"tanh": (DType.FP64,)}, ["*"], True),
        ({"tanh": (DType.BF16,)}, ["add", "tanh"], True),
        ({"tanh": (DType.BF16,)}, ["*"], False),
    ],
    ids=["it takes fp64", "it is named", "it may be meant"],
)
def test_a_refused_dtype_is_named_and_blocks_where_it_cannot_be_meant(project, claims, ops, blocks):
    results = Results(project, {"cpu": {"dtypes": ["fp32"], "ops": ops}})
    results.plan()
    results.session("cpu_fp32", result("proven"), claims={"add": (DType.FP32,), **claims}, refused={"tanh": ("fp32",)})
    ran = project.opgate("gate")
    assert "1 refused (tanh/fp32)" in ran.out + ran.err
    assert "1 refused (tanh/fp32)" in (project.out / "summary.md").read_text()
    assert blocking(results.judge()) == ({"lost_claim"} if blocks else set())


def test_a_refusal_of_an_op_that_the_pipeline_leaves_out_is_not_counted(project):
    results = Results(project, {"cpu": {"dtypes": ["fp32"], "ops": ["add"]}})
    results.session("cpu_fp32", result("proven"), refused={"tanh": ("fp32",)})
    assert results.judge().backends["cpu"].refused == {}


def test_a_cell_that_only_the_cpu_served_is_a_fallback_until_a_test_enters_it(project):
    unaimed = result("reached", aim=None, entered=(), on_cpu=(ADD,))
    report = report_of(project, unaimed)
    assert report.state == "fallback"
    assert not report.waived
    assert report_of(project, unaimed, tried("a", f"[0]{ALL}")).state == "proven"


@pytest.mark.parametrize(
    ("known", "notes"),
    [((Corruption.ZEROS,), {"zeros_only"}), (FORMAT_2_CORRUPTIONS, {"weaker_rule"}), (CORRUPTIONS, set())],
)
def test_proofs_under_an_earlier_rule_are_noted(project, known, notes):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), corruptions=known)
    assert {finding.kind for finding in results.judge().findings} & {"zeros_only", "weaker_rule"} == notes


@pytest.mark.parametrize(
    ("known_then", "now", "blocks"),
    [
        (None, tried("a", "[0]+zeros-scaled"), False),
        (None, result("reached", entered=(), composite=(ADD,)), False),
        ((Corruption.ZEROS,), tried("a", "[0]+zeros-scaled"), False),
        (None, tried("a", "[0]-zeros-scaled-one_element"), True),
        (None, result("untested"), True),
        (CORRUPTIONS, tried("a", "[0]+zeros-scaled"), True),
        (FORMAT_2_CORRUPTIONS, tried("a", f"[0]{THREE}-nan"), False),
        (FORMAT_2_CORRUPTIONS, FIRST, False),
        (FORMAT_2_CORRUPTIONS, tried("a", f"[0]{ALL}", "[1]+zeros-scaled"), True),
        (CORRUPTIONS, tried("a", f"[0]{THREE}-nan"), True),
        (CORRUPTIONS, FIRST, True),
        (CORRUPTIONS, tried("a", f"[0]{ALL}", flaky="it failed first"), False),
        (CORRUPTIONS, tried("add-proven", "[0]+zeros-scaled", flaky="it failed first"), True),
    ],
)
def test_a_lost_proof_blocks_unless_only_the_stricter_rule_or_a_flake_took_it(project, known_then, now, blocks):
    relu = result("proven", "cpu/relu/fp32")
    Results(project).session("cpu_fp32", result("proven"), relu, corruptions=known_then)
    project.opgate("gate")
    shutil.move(project.out, project.path / "main")
    Results(project).session("cpu_fp32", now, relu, corruptions=CORRUPTIONS)
    (lost,) = project.opgate("gate", "--baseline", "main", "--json").findings("lost_proof")
    assert lost["blocking"] == blocks
