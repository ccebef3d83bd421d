"""`--repeat` and `--max-failures`, on real Paddle."""

EVERY_THIRD = """
from pathlib import Path

def test_sometimes():
    with Path("count").open("a") as count:
        count.write("x")
    assert Path("count").stat().st_size % 3

def test_always(): pass
def test_other(): assert False
"""


def test_repeating_gives_each_tests_failure_rate(suite):
    project = suite(retries=1, gate={"evidence": "none"})
    project.write("pipelines/tests/test_a.py", EVERY_THIRD)
    tests = ["--test", "unit::tests/test_a.py::test_sometimes", "--test", "*always"]
    ran = project.opgate("run", "cpu", *tests, "--repeat", "12", "-j", "1", "--json")
    assert ran.code == 1
    rates = {each["test"].rpartition("::")[2]: (each["failed"], each["runs"]) for each in ran.json["repeats"]}
    assert rates == {"test_sometimes": (4, 12), "test_always": (0, 12)}
    assert "4 of 12" in ran.err
    assert project.opgate("history", "add", "--db", "h.db").code == 0
    [flaky] = project.opgate("history", "flaky", "--db", "h.db", "--json").json["tests"]
    assert (flaky["flips"], flaky["failed"], flaky["runs"]) == (4, 4, 12)
    assert "#" not in ran.findings("failure")[0]["reproduce"]


def test_a_catalog_case_is_repeated_and_its_waiver_holds_in_every_round(project, paddle):
    test = "catalog::subtract_grad[fp32-same_shape-static]"
    waiver = {"test": test, "exact": True, "fails": "mismatch", "reason": "known", "build": "3.3.1"}
    project.pipeline({"onednn": {"dtypes": ["fp32"], "python": paddle}}, [waiver])
    ran = project.opgate("run", "onednn", "--test", test, "--repeat", "3", "--max-failures", "1", "--json")
    assert ran.code == 0, ran.err
    assert ran.json["totals"]["failed"] == 3


def test_a_run_stops_as_a_failure_says_what_did_not_run_and_resumes(suite):
    project = suite(gate={"evidence": "none"})
    for name in "ab":
        project.write(f"pipelines/tests/test_{name}.py", "".join(f"def test_{n}(): assert False\n" for n in range(4)))
    ran = project.opgate("ci", "--max-failures", "2", "-j", "1", "--json")
    assert ran.code == 1
    assert ran.json["totals"]["tests"] == 2
    assert "2 known test(s) did not run, and 2 job(s) did not end" in ran.findings("stopped")[0]["message"]
    assert project.opgate("ci", "--resume", "--json").json["totals"]["tests"] == 8
