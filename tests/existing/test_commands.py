import sys

import pytest

from bare import NO_PLUGINS

PASSING = '<testsuite><testcase name="a"/></testsuite>'
FAILING = '<testsuite><testcase name="a"><failure message="no"/></testcase><testcase name="a"/></testsuite>'
CTEST = ["ctest", "--output-junit", "{junit}"]


def command(project, run, waivers=None, **settings):
    suites = {"cpp": {"kind": "command", "run": run, **settings}}
    project.pipeline({"cpu": {"dtypes": ["fp32"]}}, waivers, suites=suites, gate={"evidence": "none"})
    return project.opgate("run", "cpu_cpp", "--json")


def writes(xml, status):
    return [sys.executable, "-c", f"import sys; open(sys.argv[1], 'w').write({xml!r}); sys.exit({status})", "{junit}"]


@pytest.mark.parametrize(
    ("tests", "flags", "code", "outcomes"),
    [
        ("add_test(good true)", [], 0, {"good": "passed"}),
        ("add_test(good true)\nadd_test(bad false)", [], 1, {"good": "passed", "bad": "failed"}),
        ("add_test(good true)\nadd_test(unbuilt ./nowhere)", [], 1, {"good": "passed", "unbuilt": "error"}),
        ("add_test(good true)", ["-R", "nothing"], 3, {}),
    ],
    ids=["passes", "fails", "not built", "filter matches nothing"],
)
def test_real_ctest(project, tests, flags, code, outcomes):
    project.write("pipelines/build/CTestTestfile.cmake", tests + "\n")
    assert command(project, [*CTEST, *flags], cwd="build").code == code
    assert project.outcomes() == outcomes


def test_a_failure_keeps_ctests_log(project):
    project.write("CTestTestfile.cmake", 'add_test(bad sh -c "echo wrong by 3; exit 1")\n')
    assert "wrong by 3" in command(project, CTEST).findings("failure")[0]["detail"]


@pytest.mark.parametrize(
    ("xml", "status", "verdict", "kinds"),
    [
        (PASSING, 0, "pass", set()),
        (PASSING, 1, "fail", {"exit_status"}),
        (FAILING, 1, "fail", {"failure"}),
        (FAILING, 0, "fail", {"failure", "exit_status"}),
        ('<testsuite failures="1"><testcase name="a"/></testsuite>', 0, "fail", {"exit_status"}),
        ("<testsuite/>", 0, "incomplete", {"nothing_ran"}),
        (PASSING[:20], 0, "incomplete", {"missing_results"}),
    ],
)
def test_both_the_exit_status_and_the_report_are_judged(project, xml, status, verdict, kinds):
    ran = command(project, writes(xml, status))
    assert ran.json["verdict"] == verdict
    assert ran.blocking == kinds
    first_steps = [finding["next_steps"][0] for finding in ran.json["findings"] if finding["blocking"]]
    assert not any("--resume" in step["command"] for step in first_steps)


def test_a_waived_failure_accounts_for_the_exit_status(project):
    assert (
        command(project, writes(FAILING, 1), [{"test": "cpp::a", "reason": "Known.", "until": "2999-01-01"}]).code == 0
    )


@pytest.mark.parametrize(("status", "words"), [(139, []), (124, []), (2, ["pytest"]), (1, ["--gtest_fail_fast"])])
def test_a_waived_failure_does_not_account_for_a_command_that_was_cut_short(project, status, words):
    waivers = [{"test": "cpp::a", "reason": "Known.", "until": "2999-01-01"}]
    assert command(project, writes(FAILING, status) + words, waivers).blocking == {"exit_status"}


def test_a_waived_failure_does_not_account_for_the_tests_that_pytest_then_left_out(project):
    project.write("test_x.py", "def test_a(): assert 0\ndef test_b(): pass")
    waivers = [{"test": "*test_a", "reason": "Known.", "until": "2999-01-01"}]
    run = [sys.executable, "-m", "pytest", "-qx", "test_x.py", "--junitxml={junit}"]
    assert command(project, run, waivers, env=NO_PLUGINS).blocking == {"exit_status"}


def test_a_waived_failure_does_not_account_for_the_tests_that_ctest_then_left_out(project):
    project.write("CTestTestfile.cmake", "add_test(a false)\nadd_test(b true)\n")
    waivers = [{"test": "cpp::a", "reason": "Known.", "until": "2999-01-01"}]
    assert command(project, [*CTEST, "--stop-on-failure"], waivers).blocking == {"exit_status"}


def test_ctests_crashes_and_timeouts_are_told_from_its_other_failures(project):
    tests = """
        add_test(wrong false)
        add_test(crashes sh -c "kill -SEGV $$")
        add_test(hangs sleep 600)
        set_tests_properties(hangs PROPERTIES TIMEOUT 1)
    """
    project.write("CTestTestfile.cmake", tests)
    kinds = {finding["test"]: finding["failure"]["kind"] for finding in command(project, CTEST).findings("failure")}
    assert kinds == {"cpp::wrong": "mismatch", "cpp::crashes": "crash", "cpp::hangs": "timeout"}


def test_only_a_fresh_report_counts(project):
    project.write("reports/old.xml", PASSING)
    assert "no fresh report" in command(project, ["true"], junit="reports/*.xml").err
    ran = command(project, ["cp", "reports/old.xml", "reports/new.xml"], junit="reports/*.xml")
    assert ran.code == 0
    assert ran.json["totals"]["tests"] == 1


@pytest.mark.parametrize(("run", "cause"), [(["sleep", "600"], "timed out"), (["no-such-tool"], "cannot start")])
def test_a_command_that_hangs_or_is_missing_fails(project, run, cause):
    ran = command(project, run, junit="*.xml", timeout=1)
    assert ran.code == 1
    assert cause in ran.err
