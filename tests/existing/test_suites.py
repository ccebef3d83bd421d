import sys

import pytest


def test_every_setting_reaches_the_tests(suite):
    project = suite(
        {"cpu": {"dtypes": ["fp32", "bf16"]}},
        select={"bf16": "not fp32"},
        exclude=["test_excluded.py", "*::test_left_out"],
        pythonpath=["lib"],
        preload=["shared"],
        setup="shared:before",
        env={"COLOUR": "on"},
        cwd="lib",
        args=["-m", "not slow"],
    )
    project.write("pipelines/lib/shared.py", "import os\nPID, files = os.getpid(), []\nbefore = files.append")
    project.write("pipelines/tests/test_excluded.py", "assert 0")
    project.write(
        "pipelines/tests/deep/test_settings.py",
        """
        import os, pytest, shared
        def test_it(opgate_device, opgate_dtype):
            assert (opgate_device, opgate_dtype, os.environ["COLOUR"]) == ("cpu", "bfloat16", "on")
            assert shared.PID != os.getpid() and os.path.exists("shared.py")
            assert [each.name for each in shared.files] == ["test_settings.py"]
        def test_fp32(): assert 0
        def test_left_out(): assert 0
        @pytest.mark.slow
        def test_slow(): assert 0
        """,
    )
    assert [each["name"] for each in project.opgate("plan", "--json").json["sessions"]] == ["cpu_bf16"]
    ran = project.opgate("run", "cpu_bf16")
    assert ran.code == 0, ran.out
    assert [each.test for each in project.results().values()] == ["unit::tests/deep/test_settings.py::test_it"]


def test_outcomes_are_pytests(suite):
    project = suite()
    project.write("pipelines/tests/test_skipped.py", "import pytest\npytest.importorskip('no_such_module')")
    project.write(
        "pipelines/tests/test_kinds.py",
        """
        import unittest, pytest
        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError
        def test_teardown(bad_teardown): pass
        def test_setup(no_such_fixture): pass
        @pytest.mark.xfail(strict=True)
        def test_strict(): pass
        @pytest.mark.kernel("add", dtype="bf61")
        def test_marker(): pass
        class Case(unittest.TestCase):
            def test_fails(self): self.assertEqual(1, 2)
            def test_skips(self): self.skipTest("no")
            def test_subtest(self):
                with self.subTest(): self.fail()
            @unittest.expectedFailure
            def test_unexpected_success(self): pass
        """,
    )
    assert project.opgate("run", "cpu").code == 1
    assert project.outcomes() == {
        **dict.fromkeys(["test_teardown", "test_setup", "test_marker"], "error"),
        **dict.fromkeys(["test_strict", "test_fails", "test_subtest", "test_unexpected_success"], "failed"),
        **dict.fromkeys(["test_skips", "tests/test_skipped.py"], "skipped"),
    }


def test_a_suite_that_only_skips_is_incomplete(suite):
    project = suite()
    project.write("pipelines/tests/test_one.py", "import pytest\ndef test_one(): pytest.skip('no card')")
    assert project.opgate("run", "cpu", "--json").blocking == {"nothing_ran"}


def test_a_waiver_keeps_a_test_from_running(suite):
    project = suite(waivers=[{"test": "*::test_hangs", "run": False, "reason": "Hangs the card.", "build": "3.*"}])
    project.write("pipelines/tests/test_one.py", "import os\ndef test_hangs(): os.abort()\ndef test_fine(): pass")
    assert project.opgate("ci").code == 0
    assert project.outcomes() == {"test_hangs": "skipped", "test_fine": "passed"}


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"paths": ["test"]}, [], "no test file is at test beside the pipeline"),
        ({"preload": ["no_such_module"]}, [], "check its `pythonpath`"),
        ({}, ["--test", "*::test_none"], "matches no test"),
    ],
)
def test_a_mistake_is_a_usage_error(suite, settings, flags, message):
    project = suite(**settings)
    project.write("pipelines/tests/test_one.py", "def test_one(): pass")
    assert message in project.opgate("run", "cpu", *flags).error


def test_an_interpreter_without_pytest_is_told_so(suite, paddle):
    project = suite()
    project.write("pipelines/tests/test_one.py", "def test_one(): pass")
    assert "cannot import pytest" in project.opgate("run", "cpu", "--python", paddle).error


def test_a_suite_whose_select_matches_nothing_does_not_hide_behind_the_catalog(project, paddle_with_pytest):
    unit = {"kind": "pytest", "paths": ["tests"], "select": {"fp32": "flaot32"}}
    backend = {"dtypes": ["fp32"], "ops": ["tril"], "python": paddle_with_pytest}
    project.pipeline({"cpu": backend}, suites={"catalog": {"kind": "catalog", "samples": "ordinary"}, "unit": unit})
    project.write("pipelines/tests/test_one.py", "def test_float32(): assert 0")
    ran = project.opgate("ci", "--json")
    assert ran.code == 3
    assert ran.blocking == {"nothing_ran"}
    assert ran.states == {"cpu/tril/fp32": "proven"}


def test_the_projects_pytest_settings_choose_the_tests_and_the_shells_do_not(suite):
    project = suite()
    project.write("pipelines/pytest.ini", "[pytest]\npython_files = check_*.py")
    project.write("pipelines/tests/check_one.py", "def test_fine(): pass\ndef test_broken(): assert 0")
    assert project.opgate("run", "cpu", PYTEST_ADDOPTS="-k fine").code == 1
    assert project.outcomes() == {"test_fine": "passed", "test_broken": "failed"}


def test_a_marker_that_leaves_the_aim_open_is_an_error(suite):
    project = suite()
    project.write(
        "pipelines/tests/test_one.py",
        """
        import pytest
        pytestmark = pytest.mark.kernel("exp", dtype="fp32")
        @pytest.mark.kernel("add", dtype="fp32")
        @pytest.mark.kernel("tril", dtype="fp32")
        def test_two(): pass
        @pytest.mark.kernel("add")
        def test_no_dtype(): pass
        @pytest.mark.kernel("add", dtype="fp32")
        def test_own(): pass
        """,
    )
    assert project.opgate("run", "cpu").code == 1
    results = project.results()
    assert "has several" in results["test_two"].message
    assert "names no dtype" in results["test_no_dtype"].message
    assert results["test_own"].aim.op == "add"


@pytest.mark.parametrize("tool", ["nox", "tox"])
def test_a_filter_must_match_in_one_session_and_need_not_in_each(project, paddle_with_pytest, tool):
    suites = {"catalog": {"kind": "catalog", "samples": "ordinary"}, "unit": {"kind": "pytest", "paths": ["tests"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": paddle_with_pytest}}, suites=suites)
    project.write("pipelines/tests/test_one.py", "def test_one(): pass")
    project.write("tox.ini", "[tox]\n")
    project.env["VIRTUALENV_NO_SEED"] = "true"  # tox's environments need no pip
    assert project.run(sys.executable, "-m", tool, "--", "--op", "tril").code == 0
    both = ["-s", "cpu_fp32", "cpu_unit"] if tool == "nox" else []
    assert project.run(sys.executable, "-m", tool, *both, "--", "--test", "*::test_none").code == 1
