import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Project
from opgate.model import Cell
from opgate.results.manifest import SessionStatus
from synthetic import CLAIMS, Results, blocking, result, states

ORDER = ["failed", "not_run", "fallback", "proven", "reached", "untested"]


@given(kinds=st.lists(st.sampled_from(ORDER), min_size=1, max_size=6))
def test_the_first_state_that_applies_wins_in_any_order(tmp_path_factory, kinds):
    results = Results(Project(tmp_path_factory.mktemp("gate") / "project"))
    results.session("cpu_fp32", *(result(kind, test=f"suite::{n}-{kind}") for n, kind in enumerate(kinds)))
    judgement = results.judge()
    assert states(judgement)["cpu/add/fp32"] == min(kinds, key=ORDER.index)
    red = {"failed", "fallback"} & set(kinds)
    short = "not_run" in kinds or set(kinds) == {"untested"}
    if red:
        assert judgement.verdict == "fail"
    elif short:
        assert judgement.verdict == "incomplete"
    else:
        assert judgement.verdict == "pass"


def test_a_claim_that_no_test_touches_is_untested_and_counts(project):
    results = Results(project)
    results.session("cpu_fp32", result("proven"))
    judgement = results.judge()
    report = judgement.backends["cpu"]
    assert states(judgement)["cpu/relu/fp32"] == "untested"
    assert report.claimed == 2
    assert report.proven == 1
    assert report.excluded == 1
    assert report.coverage == 50


def test_an_unsupported_dtype_is_listed_outside_the_denominator(project):
    results = Results(project, {"cpu": {"dtypes": ["fp32", "fp16"]}})
    claims = {**CLAIMS, "exp": ("fp16",)}
    results.session("cpu_fp32", result("proven"), claims=claims)
    results.session("cpu_fp16", claims=claims, status=SessionStatus.UNSUPPORTED)
    judgement = results.judge()
    assert judgement.verdict == "pass"
    assert states(judgement)["cpu/exp/fp16"] == "unsupported"
    assert judgement.backends["cpu"].claimed == 2
    assert judgement.backends["cpu"].unsupported == 1


@pytest.mark.parametrize("fields", [{"flaky": "2"}, {"proves": ()}], ids=["flaky", "no proof"])
def test_a_passing_test_that_shows_nothing_only_reaches(project, fields):
    results = Results(project)
    results.session("cpu_fp32", result("proven", **fields))
    assert states(results.judge())["cpu/add/fp32"] == "reached"


def test_a_test_without_an_aim_fails_as_a_test_and_not_as_a_cell(project):
    results = Results(project)
    results.session("cpu_fp32", result("failed", aim=None))
    judgement = results.judge()
    assert blocking(judgement) == {"failure"}
    assert states(judgement)["cpu/add/fp32"] == "untested"


def test_passing_never_makes_a_claim(project):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), result("proven", "cpu/unclaimed/fp32"))
    assert "cpu/unclaimed/fp32" not in states(results.judge())


def test_a_session_earns_nothing_for_another_backend(project):
    results = Results(project, {"cpu": {"dtypes": ["fp32"]}, "card": {"dtypes": ["fp32"]}})
    theirs = (Cell.parse("cpu/relu/fp32"),)
    results.session("cpu_fp32", result("proven"))
    results.session("card_fp32", result("proven", "card/add/fp32", aim=None, entered=theirs, proves=theirs))
    assert states(results.judge())["cpu/relu/fp32"] == "untested"
