"""One test is never taken for another, and stays itself from one build to the next."""

from dataclasses import replace
from xml.sax.saxutils import quoteattr

import pytest
import yaml

from opgate.gate.inputs import gather
from opgate.gate.judge import judge
from opgate.junit.read import Report
from opgate.pipeline.load import load_pipeline
from opgate.pipeline.pipeline import Pipeline
from synthetic import Results, against_baseline, blocking, result


def case(name, fails=False, classname="Gemm", **attributes):
    words = " ".join(
        f"{key}={quoteattr(value)}" for key, value in dict(name=name, classname=classname, **attributes).items()
    )
    failure = '<failure message="values differ"/>' if fails else ""
    return f"<testcase {words}>{failure}</testcase>"


def suite(name, *cases):
    return f'<testsuite name="{name}">{"".join(cases)}</testsuite>'


def judged(project, folder, reports, baseline=None, pipeline=None):
    for name, text in reports.items():
        project.write(f"{folder}/{name}", text)
    return judge(pipeline or Pipeline.empty(), gather([project.path / folder]), full=True, baseline=baseline)


def compared(project, before, now):
    return judged(project, "now", now, judged(project, "before", before))


def numbered(*parameters, failing, key="value_param"):
    cases = []
    for number, parameter in enumerate(parameters):
        names = (
            {"name": f"Matches/{number}"} if key == "value_param" else {"name": "Matches", "classname": f"G/{number}"}
        )
        cases.append(case(fails=parameter == failing, **names, **{key: parameter}))
    return {"r.xml": suite("all", *cases)}


@pytest.mark.parametrize("key", ["value_param", "type_param"])
@pytest.mark.parametrize(("now", "failing", "verdict"), [("bc", "b", "fail"), ("zabc", "a", "pass")])
def test_a_failure_follows_its_parameter_and_not_its_number(project, key, now, failing, verdict):
    before = numbered(*"abc", failing="a", key=key)
    assert compared(project, before, numbered(*now, failing=failing, key=key)).verdict == verdict


@pytest.mark.parametrize(
    ("name", "parameter", "lasting"),
    [
        ("Grows/0  # GetParam() = 0x55d0c8a12f40", None, "Grows/0"),
        ("Grows/0  # GetParam() = (3, 4)", None, "Grows[(3, 4)]"),
        ("Grows/0", '0x4a3f10 pointing to "fp16"', 'Grows["fp16"]'),
        ("Grows/0", "8-byte object <40-2F A1-C8 D0-55 00-00>", "Grows/0"),
        ("Grows/fp16", "1", "Grows/fp16"),
        ("test[<Conv object at 0x7f3a2c1b9d50>]", None, "test[<Conv object at ...>]"),
        ("run[Shape@1b6d3586]", None, "run[Shape@...]"),
        (
            "mask[0xdeadbeef-0x7fffffffffff-0x7ff8000000000000]",
            None,
            "mask[0xdeadbeef-0x7fffffffffff-0x7ff8000000000000]",
        ),
        ("conv#2", None, "conv#2"),
    ],
)
def test_a_lasting_id_has_no_address_and_keeps_constants(project, name, parameter, lasting):
    path = project.write("r.xml", suite("s", case(name, **({"value_param": parameter} if parameter else {}))))
    assert [each.test for each in Report(path)] == [f"Gemm::{lasting}"]


@pytest.mark.parametrize(("failing", "verdict"), [(0, "pass"), (1, "fail")])
def test_tests_that_differ_only_in_their_addresses_stay_apart(project, failing, verdict):
    def report(base, failing):
        return {"r.xml": suite("s", *(case(f"t[<A at {base + 64 * n:#x}>]", n == failing) for n in range(2)))}

    assert compared(project, report(0x7F3A2C1B9D50, 0), report(0x7F99AA1B9D50, failing)).verdict == verdict


@pytest.mark.parametrize(
    "places",
    [[("a.xml", "old"), ("b.xml", "new")], [("old/junit.xml", "pytest"), ("new/junit.xml", "pytest")]],
    ids=["two suites", "two reports"],
)
@pytest.mark.parametrize(("failing", "verdict"), [(0, "pass"), (1, "fail")])
def test_one_name_in_two_places_is_two_tests(project, places, failing, verdict):
    def reports(failing):
        return {file: suite(name, case("conv", number == failing)) for number, (file, name) in enumerate(places)}

    assert compared(project, reports(0), reports(failing)).verdict == verdict


def test_a_test_that_moves_to_another_shard_or_night_is_the_same(project):
    before = {"1.xml": suite("run-20260301120000", case("conv", True)), "2.xml": suite("run", case("add"))}
    now = {"1.xml": suite("run", case("add")), "2.xml": suite("run-20260302130501", case("conv", True))}
    assert [finding.kind for finding in compared(project, before, now).findings] == ["old_failure"]


@pytest.mark.parametrize(
    ("keys", "blocked"),
    [
        ({"test": "Gemm::Matches[fp16]"}, []),
        ({"test": "Gemm::Matches/0"}, []),
        ({"test": "Gemm::Matches[fp16]", "session": "Old"}, ["New"]),
    ],
)
def test_a_waiver_names_either_id_and_may_name_the_suite(project, keys, blocked):
    waivers = [{"fails": "mismatch", "reason": "r", "until": "2999-01-01", **keys}]
    pipeline = load_pipeline(project.pipeline({"cpu": {"dtypes": ["fp32"]}}, waivers=waivers))
    reports = {f"{name}.xml": suite(name, case("Matches/0", True, value_param="fp16")) for name in ("Old", "New")}
    findings = judged(project, "now", reports, pipeline=pipeline).findings
    assert [finding.suite for finding in findings if finding.blocking] == blocked


def conv(failing):
    return [result("failed" if n in failing else "reached", test=f"suite::conv{n}") for n in ("", "#1", "#2")]


@pytest.mark.parametrize(("before", "now"), [("#1", "#2"), ("#2", ""), ("", "#2")])
def test_a_name_that_ends_like_a_round_is_a_test_of_its_own(project, before, now):
    assert blocking(against_baseline(project, conv([before]), conv([before]))) == set()
    assert blocking(against_baseline(project, conv([before]), conv([before, now]))) == {"new_failure"}
    Results(project, waivers=[]).session("cpu_fp32", *conv([before]))
    results = Results(project, waivers=yaml.safe_load(project.opgate("waive", "--reason", "Known.").out))
    results.session("cpu_fp32", *conv([before, now]))
    assert [finding.test for finding in results.judge().findings if finding.blocking] == [f"suite::conv{now}"]


def test_a_later_round_is_the_same_test(project):
    again = result("failed", test="suite::conv#1#2", round=2)
    assert against_baseline(project, conv(["#1"]), [*conv(["#1"]), again]).verdict == "pass"


def test_a_numbered_test_of_an_older_baseline_is_not_simply_called_gone(project):
    older = replace(judged(project, "before", {"r.xml": suite("all", case("Matches/0"))}), format=2)
    (lost,) = judged(project, "now", numbered("fp16", failing=None), older).findings
    assert "has a new id" in lost.message
