"""A waiver or a baseline excuses only the failure that it was written for."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import ROOT, Project
from opgate.model import Failure, FailureKind
from opgate.pipeline.waivers import load_waivers
from synthetic import Results, against_baseline, blocking, result

WAIVER = {"op": "add", "reason": "Known fault.", "build": "3.3.1"}
WRONG_DY = Failure(FailureKind.MISMATCH, "gradient of input 1: wrong value")
WRONG_DX = Failure(FailureKind.MISMATCH, "gradient of input 0: wrong value")
ABORT = Failure(FailureKind.CRASH, "killed by SIGABRT")
RAISES = Failure(FailureKind.ERROR, "RuntimeError: std::exception")
FAILURES = [WRONG_DY, WRONG_DX, ABORT, RAISES]


def failing(failure):
    return result("failed", test="suite::case", failure=failure)


def kinds(judgement):
    return [finding.kind for finding in judgement.findings]


@pytest.mark.parametrize(
    ("fails", "verdict"),
    [
        ("mismatch", "pass"),
        ("Mismatch", "pass"),
        (str(WRONG_DY), "pass"),
        (WRONG_DY.signature, "pass"),
        ("mismatch: gradient of input ?: *", "pass"),
        (["crash", str(WRONG_DY)], "pass"),
        ("crash", "fail"),
        (str(WRONG_DX), "fail"),
        (f"error: {WRONG_DY.signature}", "fail"),
        ("lost_proof", "fail"),
    ],
)
def test_fails_names_a_kind_or_a_signature(project, fails, verdict):
    results = Results(project, waivers=[{**WAIVER, "fails": fails}])
    results.session("cpu_fp32", failing(WRONG_DY))
    assert results.judge().verdict == verdict


def test_the_message_shows_the_failure_and_what_the_waiver_is_for(project):
    results = Results(project, waivers=[{**WAIVER, "fails": str(WRONG_DY)}])
    results.session("cpu_fp32", failing(ABORT))
    message = results.judge().findings[0].message
    assert str(ABORT) in message
    assert str(WRONG_DY) in message


def test_a_waived_finding_names_its_owner_and_issue(project):
    results = Results(project, waivers=[{**WAIVER, "fails": "crash", "owner": "kernels", "issue": "T-8"}])
    results.session("cpu_fp32", failing(ABORT))
    [finding] = results.judge().findings
    assert (finding.owner, finding.issue) == ("kernels", "T-8")


@pytest.mark.parametrize("failure", [ABORT, RAISES, Failure(FailureKind.TIMEOUT, "timed out")], ids=str)
def test_a_waiver_without_fails_excuses_no_crash_error_or_timeout(project, failure):
    results = Results(project, waivers=[WAIVER])
    results.session("cpu_fp32", failing(failure))
    assert blocking(results.judge()) == {"failure"}


def test_a_waiver_without_fails_excuses_no_lost_proof(project):
    before, now = result("proven", test="suite::a"), result("reached", test="suite::a")
    assert blocking(against_baseline(project, [before], [now], waivers=[WAIVER])) == {"lost_proof"}


def test_waivers_without_fails_excuse_mismatches_with_one_note(project):
    results = Results(project, waivers=[WAIVER, {**WAIVER, "op": "relu"}])
    results.session("cpu_fp32", failing(WRONG_DY), result("failed", "cpu/relu/fp32"))
    assert results.judge().verdict == "pass"
    assert kinds(results.judge()).count("broad_waiver") == 1


@settings(max_examples=40)
@given(before=st.sets(st.sampled_from(FAILURES), min_size=1), now=st.sets(st.sampled_from(FAILURES), min_size=1))
def test_a_failure_is_excused_exactly_when_each_of_its_parts_was_known(before, now):
    old = Failure.combined(sorted(before, key=str))
    new = Failure.combined(sorted(now, key=str))
    with TemporaryDirectory() as folder:
        waived = Results(Project(Path(folder, "a")), waivers=[{**WAIVER, "fails": str(old), "exact": True}])
        waived.session("cpu_fp32", failing(new))
        compared = against_baseline(Project(Path(folder, "b")), [failing(old)], [failing(new)])
        assert (waived.judge().verdict == "pass") == (now <= before)
        assert (compared.verdict == "pass") == (now <= before)


def test_a_flake_does_not_block_through_its_lost_proof(project):
    flake = result("proven", test="suite::case", flaky="it passed on a retry")
    judgement = against_baseline(project, [result("proven", test="suite::case")], [flake])
    assert judgement.verdict == "pass"
    assert "lost_proof" in kinds(judgement)


def test_a_test_that_no_longer_proves_its_cell_blocks(project):
    judgement = against_baseline(project, [result("proven", test="suite::a")], [result("reached", test="suite::a")])
    assert blocking(judgement) == {"lost_proof"}


def test_tests_that_passed_and_are_gone_or_skipped_are_reported(project):
    before = [result("proven", test=f"suite::{name}") for name in ("kept", "gone", "skipped")]
    now = [result("proven", test="suite::kept"), result("untested", test="suite::skipped")]
    findings = against_baseline(project, before, now).findings
    lost = {finding.test: finding.message.split()[-1] for finding in findings if finding.kind == "lost_test"}
    assert lost == {"suite::gone": "gone", "suite::skipped": "skipped"}


@pytest.mark.parametrize("path", sorted((ROOT / "pipelines").glob("*waivers.yaml")), ids=lambda path: path.name)
def test_every_shipped_waiver_names_its_failures(path):
    assert [str(waiver) for waiver in load_waivers(path) if not waiver.fails] == []


def raising(text, statement="y = conv(x)"):
    stack = f'  File "/tests/test_a.py", line 3, in test_a\n    {statement}\n'
    failure = Failure.of_exception("RuntimeError", text)
    return result("failed", test="suite::case", failure=failure, message=f"RuntimeError: {text}", detail=stack)


LONG = "the kernel could not be launched, " * 5


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        (raising("no kernel for 'conv'"), raising("no kernel for 'matmul'"), "fail"),
        (raising("launch failed with error 2"), raising("launch failed with error 700"), "fail"),
        (raising(LONG + "out of memory"), raising(LONG + "illegal address"), "fail"),
        (raising("std::exception"), raising("std::exception", "x = matmul(a, b)"), "fail"),
        (raising("'conv' wants 12 bytes at 0x7f10"), raising("'conv' wants 4096 bytes at 0x55a0"), "pass"),
        (raising("max error 0.25 in 'tmp4f2a'"), raising("max error 0.5 in 'tmp77c1'"), "pass"),
    ],
)
def test_errors_with_one_signature_are_told_apart_by_their_cause(project, before, now, verdict):
    assert before.failure == now.failure
    assert against_baseline(project, [before], [now]).verdict == verdict
    Results(project, waivers=[]).session("cpu_fp32", before)
    results = Results(project, waivers=yaml.safe_load(project.opgate("waive", "--reason", "Known.").out))
    results.session("cpu_fp32", now)
    assert results.judge().verdict == verdict


@pytest.mark.parametrize(("kind", "verdict"), [(FailureKind.MISMATCH, "pass"), (FailureKind.CRASH, "fail")])
def test_a_stored_waiver_for_a_silent_ctest_failure_holds_unless_the_log_shows_a_crash(project, kind, verdict):
    results = Results(project, waivers=[{**WAIVER, "fails": "mismatch: no message", "exact": True}])
    results.session("cpu_fp32", failing(Failure(kind, "in Gemm.Matches")))
    assert results.judge().verdict == verdict
