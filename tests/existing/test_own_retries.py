"""A test that tries again by itself is flaky. One that catches an error for another reason is not."""

import pytest

from bare import bare_suite
from harness import Project

LIBRARY = """
import functools
def second_chance(test):
    @functools.wraps(test)
    def wrapper(*args, **kwargs):
        try: return test(*args, **kwargs)
        except Exception: return test(*args, **kwargs)
    return wrapper
retry = second_chance
def in_each_dtype(test):
    def wrapper():
        for dtype in ("fp8", "fp32"):
            try: test(dtype)
            except RuntimeError: pass
    return wrapper
"""
HEAD = """
import contextlib, functools, queue, unittest, weakref, library, pytest
tries = []
@pytest.fixture(autouse=True)
def fresh(): tries.clear()
def second_time(error=AssertionError):
    tries.append(1)
    if len(tries) == 1: raise error("wrong value")
def persist(function):
    @functools.wraps(function)
    def wrapper():
        for attempt in range(3):
            try: return function()
            except AssertionError:
                if attempt == 2: raise
    return wrapper
"""
RETRIED = {
    "own_decorator": "@persist\ndef NAME(): second_time()",
    "installed_decorator": "@library.second_chance\ndef NAME(): second_time(ValueError)",
    "decorated_method": "class T(unittest.TestCase):\n @library.second_chance\n def NAME(self): second_time()",
    "decorated_helper": "@library.retry\ndef helper(): second_time()\ndef NAME(): helper()",
    "for": "def NAME():\n for _ in range(3):\n  try: second_time(); break\n  except AssertionError: pass",
    "while": "def NAME():\n while True:\n  try: second_time(RuntimeError)\n  except Exception: continue\n  return",
    "flag": "def NAME():\n ok = 0\n while not ok:\n  with contextlib.suppress(AssertionError): second_time(); ok = 1",
    "written_twice": "def NAME():\n try: second_time()\n except AssertionError: second_time()",
}
NOT_RETRIED = {
    "first_try": "@persist\ndef NAME(): pass",
    "raises": "def NAME():\n with pytest.raises(AssertionError): second_time()\n second_time()",
    "raises_by_call": "def NAME():\n unittest.TestCase().assertRaises(AssertionError, second_time)\n second_time()",
    "expected_by_hand": "def NAME():\n for _ in range(1):\n  try: second_time()\n"
    "  except AssertionError: continue\n  else: pytest.fail('no')\n  break",
    "either_answer": "def NAME():\n for answer in (1, 2):\n  try: assert answer == 2; return\n"
    "  except AssertionError: pass",
    "each_input": "def NAME():\n for _ in range(2):\n  try: second_time(RuntimeError)\n  except RuntimeError: pass",
    "each_dtype": "@library.in_each_dtype\ndef NAME(dtype): second_time(RuntimeError)",
    "waits": "def NAME():\n while True:\n  try: second_time(queue.Empty); break\n  except queue.Empty: pass",
    "frees": "def NAME():\n x = queue.Queue(); ref = weakref.ref(x)\n try: second_time()\n"
    " except AssertionError: pass\n del x\n assert ref() is None",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    project = bare_suite(Project(tmp_path_factory.mktemp("retries") / "project"), pythonpath=["../site-packages"])
    project.write("site-packages/library.py", LIBRARY)
    tests = [source.replace("NAME", f"test_{name}") for name, source in (RETRIED | NOT_RETRIED).items()]
    project.write("tests/test_a.py", HEAD + "\n".join(tests))
    ran = project.opgate("ci")
    assert ran.code == 0, ran.out
    return project.results()


@pytest.mark.parametrize("name", RETRIED)
def test_a_pass_on_a_tests_own_retry_is_flaky(results, name):
    assert "wrong value" in results[f"test_{name}"].evidence.flaky


@pytest.mark.parametrize("name", NOT_RETRIED)
def test_another_use_of_an_error_is_no_retry(results, name):
    assert results[f"test_{name}"].evidence.flaky == ""
