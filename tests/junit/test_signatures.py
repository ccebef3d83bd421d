"""Two faults of one case have two signatures, wherever the tool puts the words that tell them apart."""

import pytest

from opgate.junit.merge import merge
from opgate.junit.read import Report

CASES = {
    '<failure message="t.cc:4&#10;Expected equality of these values:&#10;  sum&#10;  2"/>': (
        "mismatch: Expected equality of these values: sum"
    ),
    '<failure message="src/t.cc:9&#10;Value of: out.empty()&#10;  Actual: true"/>': "mismatch: Value of: out.empty()",
    '<failure message="unknown file&#10;Unknown C++ exception thrown"/>': "mismatch: Unknown C++ exception thrown",
    '<failure message="x is off"/><failure message="y is off"/>': "mismatch: x is off; y is off",
    '<failure message="x is off"/><error message="leak"/>': "error: mismatch: x is off; leak",
    '<error type="java.lang.OutOfMemoryError"/>': "error: java.lang.OutOfMemoryError",
    '<failure type="java.lang.AssertionError" message="x is off"/>': "mismatch: x is off",
    '<failure message="Test failed">wrong sum</failure>': "mismatch: wrong sum",
    """<error message='failed on setup with "OSError: no card"'/>""": "error: in setup: OSError: no card",
    '<error message="collection failure">a.py:1: in f\nE   OSError: no card</error>': "error: OSError: no card",
}


def write(folder, inside):
    path = folder / "report.xml"
    path.write_text(f'<testsuite><testcase name="a">{inside}</testcase></testsuite>')
    return path


@pytest.mark.parametrize("inside", CASES)
def test_a_signature_holds_the_words_that_tell_the_fault(tmp_path, inside):
    [result] = Report(write(tmp_path, inside))
    assert str(result.fault) == CASES[inside]


@pytest.mark.parametrize("inside", CASES)
def test_merging_keeps_a_signature(tmp_path, inside):
    merge([write(tmp_path, inside)], tmp_path / "merged.xml")
    [result] = Report(tmp_path / "merged.xml")
    assert str(result.fault) == CASES[inside]


FAILS = "[ RUN      ] Gemm.Half\nt.cc:4: Failure\n[  FAILED  ] Gemm.Half (3 ms)\n"
CTEST_LOGS = {
    "": "mismatch: no message",
    "starting\nwrong by 0.25\n": "mismatch: wrong by #",
    "starting\n": "mismatch: starting",
    FAILS + "[ RUN      ] Gemm.Int\n[       OK ] Gemm.Int\n[  FAILED  ] Gemm.Half\n": "mismatch: Gemm.Half failed",
    FAILS + "[ RUN      ] Gemm.Int\n": "crash: mismatch: Gemm.Half failed; crashed or timed out in Gemm.Int",
}


@pytest.mark.parametrize("log", CTEST_LOGS)
def test_the_log_tells_apart_the_failures_that_ctest_reports_alike(tmp_path, log):
    inside = f'<failure message=""/><system-out>{log}</system-out>'
    path = tmp_path / "report.xml"
    path.write_text(f'<testsuite><testcase name="a" classname="a" status="fail">{inside}</testcase></testsuite>')
    [result] = Report(path)
    assert str(result.fault) == CTEST_LOGS[log]
