"""A project's own pytest settings and hooks fail under opgate what they fail under plain pytest, and nothing else."""

from bare import bare_suite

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


def test_the_suites_own_filter_may_leave_a_file_without_tests(project):
    bare_suite(project, select={"fp32": "fp32"}).write("tests/test_a.py", "def test_fp32(): pass")
    project.write("tests/test_b.py", "def test_fp16(): pass")
    assert project.opgate("ci").code == 0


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
