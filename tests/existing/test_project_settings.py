"""A project's own pytest settings and hooks fail under opgate what they fail under plain pytest, and nothing else."""

import signal

import pytest

from bare import bare_suite
from harness import finish, wait_for

SLOW = """
import pytest
@pytest.mark.slow
def test_fp32(): pass
@pytest.mark.slow
def test_fp16(): pass
"""
HALF_SLOW = SLOW.replace("@pytest.mark.slow\ndef test_fp16", "def test_fp16")
FAILS_FIRST = "def test_first(): assert 0\ndef test_second(): pass"
OWN_LOOP = """
def pytest_runtestloop(session):
    for item, following in zip(session.items, [*session.items[1:], None]):
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
    {then}
"""


def write_folders(project, **folders):
    for folder, files in folders.items():
        for name, text in files.items():
            project.write(f"tests/{folder}/{name}", text)


def with_options(options, text=SLOW):
    return {"pytest.ini": f"[pytest]\naddopts = {options}", "test_a.py": text}


def with_conftest(conftest, text="def test_a(): pass"):
    return {"conftest.py": conftest, "test_a.py": text}


def test_a_projects_filters_capture_and_own_loop_fail_what_they_fail_under_pytest(project):
    counted = "def test_a(): print(file=open('runs', 'a'), flush=True)\ndef test_b(): pass"
    reads = "import sys\ndef test_captured(): sys.stdin.read()"
    write_folders(
        bare_suite(project),
        marker=with_options('-m "not slow"'),
        hook=with_conftest("def pytest_collection_modifyitems(items): items.clear()"),
        half=with_options('-m "not slow"', HALF_SLOW),
        captured={"test_a.py": reads},
        uncaptured=with_options("-s", reads.replace("captured", "free")),
        leak=with_conftest(OWN_LOOP.format(then="raise RuntimeError('leak')")),
        behind_a_failure=with_conftest("def pytest_runtestloop(session): raise session.Failed('no')", FAILS_FIRST),
        runs_them=with_conftest(OWN_LOOP.format(then="return True"), counted),
        has_a_failure=with_conftest(OWN_LOOP.format(then="return True"), FAILS_FIRST),
    )
    files = {f"../tests/{folder}/test_a.py" for folder in ("marker", "hook", "leak", "behind_a_failure")}
    assert project.opgate("ci", "--json").named("failure") == files | {"test_captured", "test_first"}
    assert (project.path / "runs").read_text() == "\n"


def blamed(ran, kind="failure"):
    """The tests and files that findings name, each as `FOLDER` or `FOLDER::TEST`."""
    return {finding["test"].partition("tests/")[2].replace("/test_a.py", "") for finding in ran.findings(kind)}


@pytest.mark.parametrize("own_filter", [{"select": {"fp32": "fp32"}}, {"args": ["-m", "not half"]}])
def test_only_the_suites_own_filter_may_leave_a_file_without_tests(project, own_filter):
    half = "import pytest\n@pytest.mark.half\ndef test_fp16(): pass\n"
    drops_fp32 = "def pytest_collection_modifyitems(items): items[:] = [i for i in items if 'fp32' not in i.name]"
    write_folders(
        bare_suite(project, **own_filter),
        runs={"test_a.py": "def test_fp32(): pass"},
        by_suite={"test_a.py": half},
        by_both=with_conftest(drops_fp32, f"{half}def test_fp32(): pass"),
        by_option=with_options('-m "not slow"' if "select" in own_filter else "-k nothing"),
        by_name=with_options("--deselect test_a.py"),
        by_hook=with_conftest(drops_fp32, "def test_fp32(): pass"),
    )
    assert blamed(project.opgate("ci", "--json")) == {"by_option", "by_name", "by_hook"}


AROUND_EACH = """
import os
from _pytest.runner import runtestprotocol
def pytest_runtestloop(session):
    for item in {items}:
        os.environ["AROUND"] = item.name
        {run}
        {after}
    return True
"""
BY_HOOK = "item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)"


def with_loop(text, items="session.items", run=BY_HOOK, after=""):
    return with_conftest(AROUND_EACH.format(items=items, run=run, after=after), f"import os\n{text}")


def test_a_projects_own_loop_runs_the_tests(project):
    needs_loop = "def test_a(): assert os.environ['AROUND'] == 'test_a'\n"
    leaks = "def test_a(): os.environ['LEAK'] = '1'\n"
    fails_once = "runs = []\ndef test_a():\n    runs.append(1)\n    assert len(runs) != 2\ndef test_b(): pass"
    write_folders(
        bare_suite(project),
        prepares=with_loop(needs_loop),
        directly=with_loop(f"{needs_loop}def test_b(): assert 0", run="runtestprotocol(item)"),
        checks=with_loop(leaks, after="assert 'LEAK' not in os.environ"),
        crashes=with_loop(f"{leaks}def test_b(): pass", after="'LEAK' in os.environ and os.abort()"),
        repeats=with_loop(fails_once, items="session.items * 3"),
        drops=with_loop(f"{needs_loop}def test_b(): pass", items="session.items[:1]"),
    )
    ran = project.opgate("ci", "--json")
    assert blamed(ran) == {"directly::test_b", "checks", "crashes::test_a", "repeats::test_a"}
    assert blamed(ran, "unchecked") == {"drops::test_b"}


def test_leaving_with_pytests_own_status_after_the_last_test_is_no_fault(project):
    in_hook = "import os\ndef pytest_sessionfinish(session, exitstatus):\n    {}"
    own_status = in_hook.format("os._exit(int(exitstatus))")
    at_exit = in_hook.format("import atexit; atexit.register(os._exit, exitstatus)")
    sets_status = in_hook.format("session.exitstatus = 1; os._exit(session.exitstatus)")
    write_folders(
        bare_suite(project),
        passes=with_conftest(own_status),
        fails=with_conftest(own_status, FAILS_FIRST),
        fails_at_exit=with_conftest(at_exit, FAILS_FIRST),
        empty=with_conftest(own_status, ""),
        hides=with_conftest(in_hook.format("os._exit(0)"), FAILS_FIRST),
        checks=with_conftest(sets_status, FAILS_FIRST),
        raises=with_conftest(in_hook.format("raise ValueError"), FAILS_FIRST),
        early=with_conftest("import os\ndef pytest_collection_finish(): os._exit(0)"),
    )
    files = {name for name in blamed(project.opgate("ci", "--json")) if "::" not in name}
    assert files == {"empty", "hides", "checks", "raises", "early"}


def test_a_check_at_the_end_sees_the_tests_that_ran_before_a_crash(project):
    source = """
        import os
        def test_before():
            print(__name__, file=open("runs", "a"), flush=True)
            os.environ["LEAK"] = "{}"
        def test_crash(): os.abort()
        def test_crash_again(): os.abort()
        def test_after(): pass
    """
    hook = "import os\ndef pytest_sessionfinish(session):\n    if os.getenv('LEAK'): session.exitstatus = 1"
    fixture = "import os, pytest\n@pytest.fixture(scope='session', autouse=True)\n"
    fixture += "def no_leak():\n    yield\n    assert not os.getenv('LEAK')"
    write_folders(
        bare_suite(project),
        hook=with_conftest(hook, source.format("1")),
        fixture=with_conftest(fixture, source.format("1")),
        at_exit=with_conftest(
            "import atexit, os\natexit.register(lambda: os.getenv('LEAK') and os._exit(9))", source.format("1")
        ),
        clean=with_conftest(hook, source.format("")),
        no_check={"test_a.py": source.format("1")},
    )
    ran = project.opgate("ci", "--json")
    assert {name for name in blamed(ran) if "crash" not in name} == {"hook", "fixture", "at_exit"}
    assert len((project.path / "runs").read_text().split()) == 4 * 2 + 1


def test_a_check_at_the_end_sees_the_tests_that_ran_before_an_interruption(project):
    source = """
        import os, time
        def test_before(): os.environ["LEAK"] = "1"
        def test_stalls(): time.sleep(int(os.getenv("STALL", 0)))
    """
    conftest = "import os\ndef pytest_unconfigure(): assert 'LEAK' not in os.environ"
    write_folders(bare_suite(project), leak=with_conftest(conftest, source))
    run = project.background("ci", STALL=600)
    journal = project.out / "cpu_unit/journal.jsonl"
    wait_for(lambda: journal.exists() and b'test_before","outcome' in journal.read_bytes())
    run.send_signal(signal.SIGTERM)
    finish(run)
    assert blamed(project.opgate("ci", "--resume", "--json")) == {"leak"}


def test_mocks_and_unprintable_exceptions_do_not_crash_the_worker(project):
    source = """
        import pytest
        from unittest import mock
        NAMES = (
            "json.dumps time.perf_counter builtins.open dataclasses.fields "
            "os.write os.getpid os.dup2 os.ftruncate os.fstat os.pread os.uname os._exit"
        )
        @pytest.fixture(scope="module", autouse=True)
        def mocked():
            patches = [mock.patch(name) for name in NAMES.split()]
            for patch in patches: patch.start()
            yield
            for patch in patches: patch.stop()
        class Odd(Exception):
            def __str__(self): raise TypeError
        def boom(): raise Odd
        def test_expected(): pytest.raises(Odd, boom)
        def test_odd(): boom()
        def test_bad(): raise ValueError("wrong")
        def test_fault(): raise ValueError("card fault")
        def test_last(): pass
    """
    bare_suite(project, cards=1).write("tests/test_a.py", source)
    findings = project.opgate("ci", "--json").findings("failure")
    signatures = {each["failure"]["signature"] for each in findings}
    assert signatures == {"Odd: <exception str() failed>", "ValueError: wrong", "ValueError: card fault"}
    assert project.outcomes()["test_last"] == "passed"
