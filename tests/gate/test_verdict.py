from dataclasses import replace

import pytest

from opgate.results.manifest import Selection, SessionStatus
from synthetic import BUILD, CARD, Results, blocking, result, states

TWO = {"cpu": {"dtypes": ["fp32"]}, "card": {"dtypes": ["fp32", "bf16"]}}


def verdict(results, full=True):
    judgement = results.judge(full)
    return judgement.verdict, blocking(judgement)


@pytest.mark.parametrize(("floor", "expected"), [(50, ("pass", set())), (50.1, ("fail", {"coverage"}))])
def test_coverage_is_held_against_its_floor(project, floor, expected):
    results = Results(project, gate={"coverage": floor})
    results.session("cpu_fp32", result("proven"), result("reached", "cpu/relu/fp32"))
    assert verdict(results) == expected
    assert verdict(results, full=False) == ("pass", set())


@pytest.mark.parametrize(
    ("floors", "expected"),
    [({"3.*": 50, "*": 90}, "pass"), ({"2.*": 50, "*": 90}, "fail"), ({"2.*": 50, "1.*": 90}, "fail")],
)
def test_a_floor_for_a_build_holds_for_no_other(project, floors, expected):
    results = Results(project, gate={"coverage": {"cpu": floors}})
    results.session("cpu_fp32", result("proven"), result("reached", "cpu/relu/fp32"))
    assert verdict(results)[0] == expected


def test_a_floor_is_not_judged_in_an_incomplete_run(project):
    results = Results(project, gate={"coverage": 100})
    results.session("cpu_fp32", result("proven"), result("not_run", "cpu/relu/fp32"))
    assert verdict(results) == ("incomplete", {"missing_results"})


def test_a_floor_needs_a_witness(project):
    results = Results(project, gate={"coverage": 1, "evidence": "none"})
    results.session("cpu_fp32", result("reached", entered=None), no_witness="none")
    assert verdict(results) == ("incomplete", {"no_coverage"})


def test_an_optional_backend_may_be_absent_and_its_claims_are_unknown(project):
    results = Results(project, TWO)
    results.session("cpu_fp32", result("proven"))
    assert verdict(results) == ("pass", set())
    assert results.judge().backends["card"].claimed is None


def test_a_planned_backend_that_vanished_is_missing(project):
    results = Results(project, TWO)
    results.plan("cpu", "card")
    results.session("cpu_fp32", result("proven"))
    assert verdict(results) == ("incomplete", {"missing_session"})


def test_a_backend_with_some_results_needs_all_its_sessions(project):
    results = Results(project, TWO)
    results.session("card_fp32", result("proven", "card/add/fp32"))
    assert verdict(results) == ("incomplete", {"missing_session"})
    assert states(results.judge())["card/add/bf16"] == "not_run"
    assert verdict(results, full=False) == ("pass", set())


@pytest.mark.parametrize(
    ("require", "status", "kind"),
    [
        (["card"], SessionStatus.ABSENT, "absent"),
        (["card"], SessionStatus.NOT_BUILT, "absent"),
        ([], SessionStatus.UNUSABLE, "unusable"),
        (["card_bf16"], SessionStatus.UNSUPPORTED, "unsupported"),
        (["card"], SessionStatus.UNSUPPORTED, "nothing_ran"),
    ],
)
def test_a_backend_that_could_not_run_is_incomplete(project, require, status, kind):
    results = Results(project, TWO, gate={"require": require})
    results.session("cpu_fp32", result("proven"))
    for name in ("card_fp32", "card_bf16"):
        results.session(name, status=status, build=None)
    assert verdict(results) == ("incomplete", {kind})


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"status": SessionStatus.STARTED}, "interrupted"),
        ({"no_witness": "no compiler"}, "no_witness"),
        ({"selection": Selection(ops=("add",))}, "filtered"),
        ({"junit_sha256": "0"}, "damaged"),
    ],
)
def test_a_session_that_fell_short_is_incomplete(project, fields, kind):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), **fields)
    word, kinds = verdict(results)
    assert word == "incomplete"
    assert kind in kinds


@pytest.mark.parametrize("difference", ["pipeline", "commit", "changes", "build", "arch"])
def test_results_that_do_not_belong_together_do_not_mix(project, difference):
    results = Results(project, {"card": {"dtypes": ["fp32", "bf16"]}})
    fields = {
        "build": {"build": replace(BUILD, id="b" * 64)},
        "arch": {"devices": (replace(CARD, arch="gen2"),)},
    }.get(difference) or {"origin": replace(results.origin, **{difference: "other"})}
    results.session("card_bf16", result("proven", "card/add/bf16"))
    results.session("card_fp32", result("proven", "card/add/fp32"), **fields)
    assert verdict(results) == ("incomplete", {"mismatch", "missing_session"})
    assert results.judge().backends["card"].proven == 1


def test_the_gate_section_may_change_after_the_run(project):
    Results(project).session("cpu_fp32", result("proven"))
    assert verdict(Results(project, gate={"coverage": 90})) == ("fail", {"coverage"})


def test_an_empty_folder_is_not_green(project):
    results = Results(project)
    results.out.mkdir()
    assert verdict(results) == ("incomplete", {"nothing_ran"})


def test_merged_output_is_not_read_back(project):
    Results(project).session("cpu_fp32", result("proven"))
    for _ in range(2):
        assert project.opgate("gate", "--json").json["totals"]["tests"] == 1
    assert "give the gate its folder" in project.opgate("gate", "opgate-results/junit.xml").error


@pytest.mark.parametrize(
    ("ops", "require", "passes"),
    [(["relu"], ["cpu"], True), (["relu"], ["cpu_bf16"], False), (["relu", "add"], [], False), (["*"], [], False)],
)
def test_a_session_may_run_nothing_only_if_ops_leaves_it_no_cell(project, ops, require, passes):
    results = Results(project, {"cpu": {"dtypes": ["fp32", "bf16"], "ops": ops}}, gate={"require": require})
    results.session("cpu_bf16", jobs=())
    assert verdict(results, full=False) == ("incomplete", {"nothing_ran"})
    results.session("cpu_fp32", result("proven", "cpu/relu/fp32"))
    assert verdict(results) == (("pass", set()) if passes else ("incomplete", {"nothing_ran"}))
    assert not passes or results.judge().backends["cpu"].excluded == 2


def test_ops_may_not_leave_a_whole_backend_without_a_cell(project):
    results = Results(project, {"cpu": {"dtypes": ["fp32"]}, "card": {"dtypes": ["bf16"], "ops": ["relu"]}})
    results.session("cpu_fp32", result("proven"))
    results.session("card_bf16", jobs=())
    assert verdict(results) == ("incomplete", {"nothing_ran"})
