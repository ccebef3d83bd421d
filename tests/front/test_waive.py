"""`opgate waive`, and what its waivers excuse."""

import pytest
import yaml

from bare import bare_suite
from opgate.model import Failure
from synthetic import Results, result

TESTS = """
import os, pytest
@pytest.mark.parametrize("op", ["+", "*", "?", "t", "T"])
def test_op(op):
    if os.environ.get("ABORT") == op:
        os.abort()
    assert op not in "*?t" + os.environ.get("ALSO", "")
"""
ENTRY = "- {test: x, reason: r, until: 2099-01-01}"


def waive(project):
    ran = project.opgate("waive", "--reason", "Adopted.")
    with (project.path / "pipelines/waivers.yaml").open("a") as file:
        file.write(ran.out)
    return ran


def test_written_waivers_excuse_those_tests_and_those_failures_alone(project):
    bare_suite(project, waivers=[]).write("tests/test_a.py", TESTS)
    project.opgate("ci")
    waive(project)
    assert project.opgate("gate").code == 0
    findings = project.opgate("ci", "--json", ALSO="+T", ABORT="t").findings("failure")
    blocked = {finding["test"].rpartition("::")[2] for finding in findings if finding["blocking"]}
    assert blocked == {"test_op[+]", "test_op[T]", "test_op[t]"}


def test_unchecked_replays_are_waived_by_name_and_a_crash_as_a_crash(project):
    results = Results(project, waivers=[])
    sparse = result("untested", test="model::sparse", unchecked="it is sparse")
    crash = result("untested", test="model::crash", unchecked="no reference", failure=Failure.of_exit(-11))
    results.plan()
    results.session("cpu_fp32", result("proven"), sparse, crash)
    written = {waiver["fails"]: waiver["test"] for waiver in yaml.safe_load(waive(project).out)}
    assert written == {"unchecked": ["model::sparse"], "crash: killed by SIGSEGV": ["model::crash"]}
    assert [finding["blocking"] for finding in project.opgate("gate", "--json").findings("unchecked")] == [False] * 2
    assert not waive(project).out


def test_the_waivers_file_still_loads_whatever_its_shape(project):
    bare_suite(project, waivers=[]).write("tests/test_a.py", TESTS)
    project.opgate("ci")
    for text in ("", "# none", "[]\n", "null", f"  {ENTRY}\n", ENTRY, f"\ufeff{ENTRY}\r\n", f"{ENTRY}\n...\n"):
        (project.path / "pipelines/waivers.yaml").write_bytes(text.encode())
        waive(project)
        assert project.opgate("gate").code == 0, text


def test_waive_refuses_where_appending_would_break_the_file(project):
    bare_suite(project, waivers=[]).write("tests/test_a.py", TESTS)
    project.opgate("ci")
    (project.path / "pipelines/waivers.yaml").write_bytes(f"{ENTRY}\n".encode("utf-16"))
    assert "waivers.yaml" in waive(project).error


@pytest.mark.parametrize(("until", "tries"), [("2099-01-01", 1), ("2020-01-01", 2)])
def test_only_a_waiver_in_force_holds_back_retries(project, until, tries):
    bare_suite(project, waivers=[{"test": "*", "fails": "mismatch", "reason": "r", "until": until}], retries=1)
    project.write("tests/test_a.py", "def test_a():\n    print(file=open('tries', 'a'), flush=True)\n    assert 0\n")
    project.opgate("ci")
    assert (project.path / "tries").read_text().count("\n") == tries


def test_a_disabled_name_keeps_its_parameters_and_its_class_from_running(project):
    tests = """
    import pytest
    @pytest.mark.parametrize("dtype", ["fp32"])
    def test_hangs(dtype): pass
    def test_hangs_not(): pass
    class TestCard:
        def test_a(self): pass
    """
    bare_suite(project, waivers=[]).write("tests/test_a.py", tests)
    disabled = project.write("disabled.txt", "test_hangs  # since March\nTestCard\n")
    project.write("pipelines/waivers.yaml", project.opgate("waive", "--reason", "Hangs.", "--disabled", disabled).out)
    project.opgate("ci")
    assert project.outcomes() == {"test_hangs[fp32]": "skipped", "test_hangs_not": "passed", "test_a": "skipped"}
