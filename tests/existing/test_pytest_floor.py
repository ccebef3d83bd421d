"""If `python -m pytest FILE` fails, opgate does not pass. If it passes, opgate does not blame the file."""

import random
import sys

from bare import NO_PLUGINS, bare_suite

HEAD = "import atexit, ctypes, os, sys, threading, unittest, uuid, warnings, pytest\n"
# In each part, NAME becomes a name of its own and OK a condition that holds or does not.
TESTS = [
    "def test_NAME(): assert OK",
    "@pytest.mark.skipif(OK, reason='no')\ndef test_NAME(): assert 0",
    "@pytest.mark.xfail(strict=True)\ndef test_NAME(): assert not OK",
    "@pytest.mark.xfail\ndef test_NAME(): assert OK",
    "@pytest.fixture\ndef f_NAME(): assert OK\ndef test_NAME(f_NAME): pass",
    "@pytest.fixture\ndef f_NAME():\n    yield\n    assert OK\ndef test_NAME(f_NAME): pass",
    "@pytest.fixture(scope='session')\ndef f_NAME():\n    yield\n    assert OK\ndef test_NAME(f_NAME): pass",
    "@pytest.mark.parametrize('b', ['1-2', '2'])\n@pytest.mark.parametrize('a', ['4', '1-4'])\n"
    "def test_NAME(a, b): assert OK or (a, b) != ('4', '1-2')",
    "@pytest.mark.parametrize('seed', [uuid.uuid4().hex])\ndef test_NAME(seed): OK or os.abort()",
    "@pytest.mark.parametrize('x', [] if OK else [0])\ndef test_NAME(x): assert x",
    "class TestNAME(unittest.TestCase):\n    def test_a(self):\n        for n in range(3):\n"
    "            with self.subTest(n=n): self.assertTrue(OK or n != 1)",
    "def test_NAME(subtests):\n    with subtests.test('a'): assert OK\n    with subtests.test('b'): pytest.skip()",
    "class TestNAME(unittest.TestCase):\n    @unittest.expectedFailure\n    def test_a(self): assert not OK",
    "class TestNAME(unittest.TestCase):\n    @classmethod\n    def tearDownClass(cls): assert OK\n"
    "    def test_a(self): pass",
    "def test_NAME(): OK or ctypes.string_at(0)",
    "def test_NAME(): OK or sys.exit(0)",
    "def test_NAME(): OK or pytest.exit('enough', 3)",
    "def test_NAME(request): request.session.testsfailed += not OK",
    "@pytest.mark.filterwarnings('error')\ndef test_NAME(): OK or warnings.warn('old')",
    "def test_NAME(): atexit.register(lambda: OK or os._exit(4))",
    "def test_NAME(): OK or atexit.register(os._exit, 4)",
    "def test_NAME(): threading.Timer(0.05, lambda: threading.main_thread().join() or OK or os._exit(5)).start()",
    "class CNAME:\n    def __del__(self, abort=os.abort): OK or abort()\n"
    "def test_NAME(): globals()['kept_NAME'] = CNAME()",
]
OTHER_PARTS = ["assert OK", "class TestNAME:\n    def __init__(self): pass\n    def test_a(self): assert OK"]
CONFTESTS = [
    "def pytest_sessionfinish(session):\n    if not OK: session.exitstatus = 1",
    "def pytest_unconfigure(): assert OK",
    "def pytest_collection_modifyitems(): assert OK",
    "def pytest_sessionfinish(exitstatus): __import__('os')._exit(int(exitstatus) if OK else 7)",
    "def pytest_sessionfinish(exitstatus): raise SystemExit(exitstatus if OK else 7)",
]
# `python -m pytest FILE` for each file, with pytest imported only once. It prints the files that fail.
PLAIN_PYTEST = """
import gc, os, runpy, sys, pytest
gc.freeze()
for path in sys.argv[1:]:
    if os.fork() == 0:
        os.dup2(2, 1)
        sys.argv[1:] = ["-q", "--tb=no", "-p", "no:cacheprovider", path]
        runpy.run_module("pytest", run_name="__main__")
    if os.wait()[1]:
        print(path, flush=True)
"""


def random_folder(generator, faulty_part):
    """Return the texts of a test file and its conftest.py, which fail at most through `faulty_part`."""
    parts = generator.sample(TESTS + OTHER_PARTS, generator.randint(0, 3))
    pieces = [part.replace("OK", "True") for part in parts]
    conftest = generator.choice(CONFTESTS).replace("OK", "True")
    if faulty_part in CONFTESTS:
        conftest = faulty_part.replace("OK", "False")
    elif faulty_part:
        pieces.insert(generator.randint(0, len(pieces)), faulty_part.replace("OK", "False"))
    named = [piece.replace("NAME", f"n{number}") for number, piece in enumerate(pieces)]
    return HEAD + "\n".join(named) + "\n", conftest + "\n"


def test_opgate_blames_the_files_that_plain_pytest_fails(project):
    generator = random.Random(0)
    bare_suite(project)
    faulty_parts = TESTS + OTHER_PARTS + CONFTESTS + [None] * 10
    paths = [f"tests/f{number}/test_{number}.py" for number in range(len(faulty_parts))]
    for number, faulty_part in enumerate(faulty_parts):
        text, conftest = random_folder(generator, faulty_part)
        project.write(paths[number], text)
        project.write(f"tests/f{number}/conftest.py", conftest)
    failed_by_pytest = set(project.run(sys.executable, "-c", PLAIN_PYTEST, *paths, **NO_PLUGINS).out.split())

    findings = project.opgate("ci", "--json").json["findings"]
    said = " ".join(each.get("test") or each["message"] for each in findings if each["blocking"])
    assert 27 <= len(failed_by_pytest) < len(paths) - 5
    assert {path for path in paths if path in said} == failed_by_pytest


def test_each_failed_subtest_is_named_and_all_skipped_is_skipped(project):
    source = """
        import unittest
        class T(unittest.TestCase):
            def test_some(self):
                for dtype in ("fp16", "fp32", "bf16"):
                    with self.subTest(dtype=dtype): self.assertEqual(dtype, "fp32")
            def test_none(self):
                with self.subTest(dtype="bf16"): self.skipTest("no card")
    """
    bare_suite(project).write("tests/test_a.py", source)
    project.opgate("ci")
    assert project.outcomes() == {"test_some": "failed", "test_none": "skipped"}
    assert "fp16" in project.results()["test_some"].failure.signature
    assert "bf16" in project.results()["test_some"].failure.signature


def test_a_crashing_test_with_a_random_id_is_started_once(project):
    source = """
        import os, uuid, pytest
        @pytest.mark.parametrize("seed", [uuid.uuid4().hex])
        def test_fuzz(seed):
            print(file=open("starts", "a"), flush=True)
            os.abort()
        def test_after(): pass
    """
    bare_suite(project).write("tests/test_a.py", source)
    assert project.opgate("ci", "--json").json["totals"]["tests"] == 2
    assert (project.path / "starts").read_text() == "\n"


def test_a_pass_on_a_plugins_rerun_is_flaky(project):
    source = """
        import os, pytest
        @pytest.mark.flaky(reruns=1)
        def test_second_time():
            seen = os.path.exists("seen")
            open("seen", "w").close()
            assert seen
    """
    bare_suite(project, gate={"flaky": "fail"}, args=["-p", "rerunfailures"]).write("tests/test_a.py", source)
    assert project.opgate("ci", "--json").blocking == {"flaky"}


def test_a_file_to_which_a_test_sends_its_output_is_not_touched(project):
    source = """
        import os
        def test_a(): os.dup2(os.open("my.log", os.O_WRONLY | os.O_APPEND), 2)
        def test_b(): print("b's output")
    """
    bare_suite(project).write("tests/test_a.py", source)
    project.write("my.log", "earlier lines")
    project.opgate("ci")
    assert (project.path / "my.log").read_text() == "earlier lines"


def test_tests_in_a_linked_folder_run_once(project):
    bare_suite(project).write("tests/test_a.py", "def test_a(): pass")
    project.write("common/test_b.py", "def test_b(): assert 0")
    (project.path / "tests/common").symlink_to("../common")
    (project.path / "common/back").symlink_to("../tests")
    (project.path / "tests/root").symlink_to("..")
    ran = project.opgate("ci", "--json")
    assert ran.named("failure") == {"test_b"}
    assert ran.json["totals"]["tests"] == 2
