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
