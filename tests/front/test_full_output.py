import sys

import pytest


@pytest.fixture
def report(project):
    return project.write("r.xml", '<testsuite><testcase name="a"/></testsuite>')


@pytest.mark.parametrize("arguments", ["gate r.xml", "gate r.xml --json", "merge r.xml -o all.xml"])
def test_a_full_standard_output_is_named(project, report, arguments):
    ran = project.run("bash", "-c", f'"$0" -m opgate {arguments} >/dev/full', sys.executable, PYTHONUNBUFFERED="")
    assert ran.code == 2
    assert "cannot write standard output" in ran.err.splitlines()[-1]


def test_a_full_standard_error_gives_the_same_status(project, report):
    assert project.run("bash", "-c", '"$0" -m opgate gate r.xml --json 2>/dev/full', sys.executable).code == 2
