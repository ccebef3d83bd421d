"""A waiver or a baseline for a small error does not accept a large one."""

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from bare import bare_suite
from numpy_cases import mismatches, plain_reference
from opgate.catalog import Tensor
from opgate.engine.results import mismatched
from opgate.model import DType, Failure, FailureKind
from opgate.model.error_size import ANY_FINITE, NOT_FINITE, has_grown, rounded_down, size_in
from opgate.report.summary import summary
from synthetic import Results, against_baseline, blocking, result

WAIVER = {"op": "add", "fails": "mismatch", "reason": "Known fault.", "build": "3.3.1"}
EXPECTED = Tensor.rounded(np.linspace(-2, 2, 24), DType.FP32)
GROWN = [(1.001, "pass"), (1.0001, "pass"), (1.005, "pass"), (1.01, "fail"), (0, "fail"), (np.nan, "fail")]


def off_by(*factors, test="suite::case"):
    """Return the result of a catalog case whose outputs are the right ones times these factors."""
    check = plain_reference(*[EXPECTED] * len(factors))
    failed = mismatched(test, mismatches(check, [Tensor.rounded(EXPECTED.values * k, DType.FP32) for k in factors]))
    return result("failed", test=test, method="reference", failure=failed.failure, errors=failed.errors)


def with_written_waivers(project, *failures):
    Results(project, waivers=[]).session("cpu_fp32", *failures)
    return Results(project, waivers=yaml.safe_load(project.opgate("waive", "--reason", "Known.").out))


@pytest.mark.parametrize(("factor", "verdict"), GROWN)
def test_a_baseline_accepts_an_error_until_it_has_grown_tenfold(project, factor, verdict):
    assert against_baseline(project, [off_by(1.001)], [off_by(factor)]).verdict == verdict


def test_a_written_waiver_accepts_an_error_until_it_has_grown_tenfold(project):
    results = with_written_waivers(project, off_by(1.001))
    for factor, verdict in GROWN:
        results.session("cpu_fp32", off_by(factor))
        assert results.judge().verdict == verdict, factor


def test_a_large_error_gives_no_room_to_another_output_or_test(project):
    known = [off_by(1.001, 3), off_by(np.nan, test="suite::other")]
    results = with_written_waivers(project, *known)
    results.session("cpu_fp32", *known)
    assert results.judge().verdict == "pass"
    results.session("cpu_fp32", off_by(1.1, 3), known[1])
    assert results.judge().verdict == "fail"
    assert against_baseline(project, known, [off_by(1.1, 3), known[1]]).verdict == "fail"


@pytest.mark.parametrize(
    ("keys", "factor", "verdict"),
    [({}, 50, "pass"), ({}, np.nan, "fail"), ({}, np.inf, "fail"), ({"error": "any"}, np.nan, "pass")],
)
def test_only_error_any_accepts_an_error_that_is_not_finite(project, keys, factor, verdict):
    results = Results(project, waivers=[WAIVER | keys])
    results.session("cpu_fp32", off_by(factor))
    assert results.judge().verdict == verdict


def test_the_baseline_gives_a_size_to_a_waiver_that_has_none(project):
    assert against_baseline(project, [off_by(1.001)], [off_by(2)], waivers=[WAIVER]).verdict == "fail"
    assert against_baseline(project, [off_by(1.001)], [off_by(2)], waivers=[WAIVER | {"error": 1}]).verdict == "pass"


def test_the_message_gives_both_sizes(project):
    results = Results(project, waivers=[WAIVER | {"error": 0.001}])
    results.session("cpu_fp32", off_by(np.nan))
    assert "an error that is not finite, and its waiver is for an error of 0.001" in results.judge().findings[0].message


@pytest.mark.parametrize("keys", [{"error": 0}, {"error": "inf"}, {"rate": 0}, {"rate": 10}], ids=str)
def test_a_size_or_a_rate_that_means_nothing_is_refused(project, keys):
    project.pipeline({"cpu": {"dtypes": ["fp32"]}}, waivers=[WAIVER | keys])
    assert next(iter(keys)) in project.opgate("plan").error


def numpy_message(actual):
    with pytest.raises(AssertionError) as raised:
        np.testing.assert_allclose(actual, [1.0, np.nan, 3.0])
    return str(raised.value)


@pytest.mark.parametrize(
    ("message", "size"),
    [
        (numpy_message([1.25, np.nan, 3.0]), 0.25),
        (numpy_message([np.nan, np.nan, 3.0]), NOT_FINITE),
        (numpy_message([np.inf, np.nan, 3.0]), NOT_FINITE),
        ("Greatest absolute difference: 0.5 at index (1,) (up to 1e-05 allowed)", 0.5),
        ("Greatest absolute difference: nan at index (1,) (up to 1e-05 allowed)", NOT_FINITE),
        ("The difference between got[i] and wanted[i] is 0.002, which exceeds 1e-5, where", 0.002),
        ("Expected equality of these values:\n  a\n    Which is: 1.5\n  b\n    Which is: 1", 0.5),
        ("Expected equality of these values:\n  a\n    Which is: 101\n  100", 1),
        ("Expected equality of these values:\n  100\n  a\n    Which is: 103", 3),
        ("Expected: (error) < (1e-5), actual: 0.25 vs 1e-05", 0.25),
        ("Expected: (cosine) >= (0.75), actual: 0.25 vs 0.75", 0.5),
        ("  Actual: 9 (of type float), which is 8 from 1", 8),
        ("REQUIRE( a == Approx(b) )\nwith expansion:\n  1.5f == Approx( 1.0 )", 0.5),
        ("assert 0.25 > 0.75", 0.5),
        ("0.25 not greater than or equal to 0.75", 0.5),
        (numpy_message([1.0, 2.0]), ANY_FINITE),
        ("The values for attribute 'dtype' do not match: torch.float32 != torch.float16.", ANY_FINITE),
        ("1.0 != 1.5 within 7 places (0.5 difference)", 0.5),
        ("assert np.float32(0.003) < 1e-06", 0.003),
        ("assert tensor(2.0e-03, dtype=torch.float16) <= 1e-06", 0.002),
        ("assert 1.5 == 1.0 ± 1.0e-06", 0.5),
        ("expected:<1.0> but was:<1.25>", 0.25),
        ("assert False\n +  where False = allclose(array([nan, 1.]), array([1., 1.]))", NOT_FINITE),
        ("values differ in information.inf.py, with equal_nan=True", None),
    ],
)
def test_the_size_is_read_from_the_message_of_an_existing_test(message, size):
    assert size_in(message) == size


def test_an_existing_test_is_held_to_the_size_in_its_message(project):
    def failed(actual):
        failure = Failure(FailureKind.MISMATCH, "assert_allclose(got, wanted)")
        return [result("failed", failure=failure, message=numpy_message([actual, np.nan, 3.0]))]

    assert against_baseline(project, failed(1.001), failed(1.002)).verdict == "pass"
    assert against_baseline(project, failed(1.001), failed(1.2)).verdict == "fail"


@pytest.mark.parametrize("second_check", ["a", "b"])
@pytest.mark.parametrize(("size", "status"), [(0.002, 0), (9, 1)])
def test_a_later_failure_of_a_reported_case_has_its_size_too(project, second_check, size, status):
    def report(second_size):
        failures = ""
        for name, difference in (("a", 0.001), (second_check, second_size)):
            failures += f"<failure message='The difference between {name} and c is {difference}, which exceeds 0'/>"
        project.write("report.xml", f"<testsuite><testcase name='conv'>{failures}</testcase></testsuite>")

    report(0.001)
    project.opgate("gate", "report.xml", "--out", "main")
    report(size)
    assert project.opgate("gate", "report.xml", "--baseline", "main").code == status


def test_a_large_known_error_of_one_subtest_does_not_hide_the_growth_of_another(project):
    source = """
import unittest
class Test(unittest.TestCase):
    def test_dtypes(self):
        for dtype, error in dict(half=5, single={}).items():
            with self.subTest(dtype):
                self.assertLess(error, 1e-6)
"""
    bare_suite(project, waivers=[]).write("tests/test_it.py", source.format(0.001))
    project.opgate("run", "cpu_unit")
    bare_suite(project, waivers=yaml.safe_load(project.opgate("waive", "--reason", "Known.").out))
    assert project.opgate("gate", "--partial").code == 0
    project.write("tests/test_it.py", source.format(4))
    assert project.opgate("run", "cpu_unit").code == 1


def test_waive_does_not_take_the_verdict_on_a_report_for_a_run_without_failures(project):
    bare_suite(project).write("report.xml", "<testsuite><testcase name='conv'><failure/></testcase></testsuite>")
    project.opgate("gate", "report.xml")
    assert "`kind: command`" in project.opgate("waive", "--reason", "Known.").error


@given(st.floats(1e-30, 1e30))
def test_an_error_is_its_own_and_its_tenfold_is_not(size):
    assert not has_grown(size * 5, rounded_down(size))
    assert has_grown(size * 10.001, rounded_down(size))


@given(st.text("assert got expected nan inf -+e.0123<=(), \n"))
def test_any_message_gives_a_size_above_zero_or_none(message):
    assert size_in(message) is None or 0 < size_in(message) <= NOT_FINITE


def test_a_change_that_waives_its_own_break_says_so(project):
    judgement = against_baseline(project, [result("proven", test="suite::case")], [off_by(2)], waivers=[WAIVER])
    assert judgement.verdict == "pass"
    assert "New failures, waived" in summary(judgement)


def test_a_waived_failure_that_the_baseline_has_is_no_difference(project):
    assert "Nothing differs" in summary(against_baseline(project, [off_by(2)], [off_by(2)], waivers=[WAIVER]))


def test_waiving_the_only_test_of_a_kernel_waives_its_lost_proof(project):
    before = [result("proven", test="suite::case", aim=None), result("proven", "cpu/relu/fp32")]
    now = [result("failed", test="suite::case", aim=None), before[1]]
    assert blocking(against_baseline(project, before, now)) == {"new_failure", "lost_proof"}
    judgement = against_baseline(project, before, now, waivers=[{"test": "*case", "reason": "r", "build": "3.3.1"}])
    assert judgement.verdict == "pass"
    assert "Lost proofs, waived" in summary(judgement)
