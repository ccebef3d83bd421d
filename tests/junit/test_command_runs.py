"""What a command's output, its flags and its exit status add to its reports. CTest is real, the reports synthetic."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from opgate.model import Failure, Filter, Job
from opgate.suites.command_job import run_command
from opgate.suites.context import ProcessEnd

CTEST = "ctest --output-junit $0"
FAILS_ONCE = """
add_test(steady true)
add_test("wob bly" sh -c "test -e a || { touch a; exit 1; }")
add_test(crashes sh -c "test -e b || { touch b; kill -ABRT $$; }")
add_test(broken false)
add_test(skips sh -c "exit 77")
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
"""
PASSES = '<testcase name="a"/>'
FAILS = '<testcase name="b"><failure/></testcase>'
STAND_IN = "(command)"


def run(folder, script, *words, junit=None):
    """Run a shell script as a command suite in this process, and return its results. `$0` is the report's path."""

    def run_process(command, cwd):
        ran = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
        return ProcessEnd(ran.returncode, "ended", Failure.of_exit(ran.returncode), ran.stdout)

    results = []
    context = SimpleNamespace(name="cpp", job=Job("cpp", "", {}, open=True), selection=Filter(tests=("*",)))
    context.__dict__.update(run_command=run_process, redact=str, collect=dict, record=results.append)
    run_command(context, ["sh", "-c", script, "{junit}", *words], junit, Path(folder))
    return {result.test.removeprefix("cpp::"): result for result in results}


def writes(cases, status=0, header=""):
    return f"echo '<testsuite {header}>{cases}</testsuite>' > $0; exit {status}"


def flakes(results):
    return {test for test, result in results.items() if result.evidence.flaky}


@pytest.mark.parametrize("flags", ["", "-Q", "-j 2 -V"])
def test_a_pass_on_ctests_retry_is_flaky(tmp_path, flags):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/CTestTestfile.cmake").write_text(FAILS_ONCE)
    script = f"cd build; {CTEST} --repeat until-pass:2 {flags}"
    results = run(tmp_path, script)
    assert flakes(results) == {"wob bly", "crashes"}
    assert STAND_IN not in results
    assert flakes(run(tmp_path, script)) == set()


def test_a_pass_after_ctests_timeout_is_flaky(tmp_path):
    tests = 'add_test(slow sh -c "test -e a || { touch a; exec sleep 600; }")\nadd_test(broken false)\n'
    (tmp_path / "CTestTestfile.cmake").write_text(tests)
    results = run(tmp_path, f"{CTEST} --timeout 2 --repeat after-timeout:5")
    assert results["slow"].attempts[0].failure.kind == "timeout"
    assert STAND_IN not in results


def test_retries_that_leave_no_trace_are_unchecked(tmp_path):
    assert run(tmp_path, writes(PASSES), "--repeat", "until-pass:2")[STAND_IN].evidence.unchecked


@pytest.mark.parametrize(
    ("order", "flags", "stopped"),
    [("ba", "--stop-on-failure", True), ("ab", "--stop-on-failure", False), ("ba", "--repeat until-fail:2", False)],
)
def test_ctests_output_shows_through_a_script_that_it_stopped(tmp_path, order, flags, stopped):
    tests = {"a": "add_test(a true)\n", "b": "add_test(b false)\n"}
    (tmp_path / "CTestTestfile.cmake").write_text("".join(tests[name] for name in order))
    (tmp_path / "test.sh").write_text(f"ctest --output-junit $1 {flags}")
    assert (STAND_IN in run(tmp_path, "sh test.sh $0")) == stopped


@pytest.mark.parametrize(
    ("script", "words", "stopped"),
    [
        (writes(PASSES + FAILS, 1, 'tests="2"'), [], False),
        (writes(PASSES + FAILS, 1, 'tests="3"'), [], True),
        (writes(PASSES + FAILS, 1, 'tests="3" name="pytest"'), [], False),
        ("echo '!!! Interrupted: Test failed, continuing next run. !!!';" + writes(FAILS, 1), [], True),
        ("echo '!!! xdist.dsession.Interrupted: stopping after 1 failures !!!';" + writes(FAILS, 1), [], True),
        (writes(FAILS, 1), ["--bail"], True),
        (writes(FAILS, 1), ["-m", "xmlrunner", "discover", "-f"], True),
        (writes(FAILS, 1), ["--no-fail-fast", "--gtest_fail_fast=0", "-f"], False),
        (writes(PASSES), ["--bail"], False),
    ],
)
def test_a_command_that_stopped_at_a_failure_has_an_error_of_its_own(tmp_path, script, words, stopped):
    assert (STAND_IN in run(tmp_path, script, *words)) == stopped


@pytest.mark.parametrize(("flag", "outcome"), [("--dry-run", "skipped"), ("--dry-run=false", "passed")])
def test_the_passes_of_a_dry_run_are_unchecked(tmp_path, flag, outcome):
    result = run(tmp_path, writes(PASSES), flag)["a"]
    assert result.outcome == outcome
    assert bool(result.evidence.unchecked) == (outcome == "skipped")


@pytest.mark.parametrize(("others", "status", "is_unchecked"), [(PASSES, 0, False), (FAILS, 1, True)])
def test_the_exit_status_tells_a_set_up_that_skipped_from_one_that_may_have_failed(
    tmp_path, others, status, is_unchecked
):
    case = '<testcase name="c" status="run" result="skipped" time="0" timestamp="1970-01-01T00:00:00.000"/>'
    assert bool(run(tmp_path, writes(others + case, status))["c"].evidence.unchecked) == is_unchecked


def test_cases_that_share_an_id_are_told_apart_by_their_suite_then_their_report_then_their_order(tmp_path):
    reports = {
        "one.xml": f'<testsuite name="x">{PASSES}</testsuite><testsuite name="y">{PASSES * 2}</testsuite>',
        "two.xml": f'<testsuite name="x">{PASSES}<testcase name="alone"/></testsuite>',
    }
    for name, suites in reports.items():
        (tmp_path / name).write_text(f"<testsuites>{suites}</testsuites>")
    results = run(tmp_path, "mkdir out; cp *.xml out", junit="out/*.xml")
    assert set(results) == {"a@x@one.xml", "a@x@two.xml", "a@y", "a@y (2)", "alone"}


def test_a_test_with_a_lasting_id_keeps_ctests_name_and_its_cause(tmp_path):
    name = "Gemm/0  # GetParam() = half"
    (tmp_path / "CTestTestfile.cmake").write_text(f'add_test("{name}" sh -c "kill -SEGV $$")\n')
    result = run(tmp_path, CTEST)["Gemm[half]"]
    assert result.reported_as == f"cpp::{name}"
    assert result.failure.kind == "crash"
