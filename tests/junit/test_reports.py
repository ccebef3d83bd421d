"""The reports written here are synthetic."""

import json
from collections import Counter
from dataclasses import asdict

import junitparser
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.junit.merge import merge
from opgate.junit.names import xml_safe
from opgate.junit.read import Report
from opgate.junit.write import write_session
from opgate.model import Outcome, Result

CASES = {
    '<testcase name="a"/>': "passed",
    '<testcase name="a"><flakyFailure/></testcase>': "passed",
    '<testcase name="a"><skipped/><failure/></testcase>': "failed",
    '<testcase name="a"><failure/><error/></testcase>': "error",
    '<testcase name="a" status="disabled"/>': "skipped",
    '<testcase name="a" status="disabled"><failure/></testcase>': "failed",
    '<testcase name="a" result="suppressed"/>': "skipped",
    '<testcase name="a" status="notrun"><skipped message="Unable to find executable"/></testcase>': "error",
    '<testcase time="0"/>': "error",
    "<error/>": "error",
}
TREES = st.recursive(st.sampled_from(list(CASES)), lambda inner: st.lists(inner, max_size=4), max_leaves=12)


def render(tree):
    return tree if isinstance(tree, str) else f"<testsuite>{''.join(map(render, tree))}</testsuite>"


def leaves(tree):
    if isinstance(tree, str):
        return [tree]
    return [leaf for branch in tree for leaf in leaves(branch)]


@given(tree=st.lists(TREES, max_size=4))
def test_each_case_has_one_outcome_at_any_depth_before_and_after_merging(tmp_path_factory, tree):
    path, merged = (tmp_path_factory.getbasetemp() / name for name in ("tree.xml", "merged.xml"))
    path.write_text(render(tree))
    expected = sorted(CASES[leaf] for leaf in leaves(tree))
    assert merge([path], merged).tests == len(expected)
    assert sorted(result.outcome for result in Report(path)) == expected
    assert sorted(result.outcome for result in Report(merged)) == expected


@given(text=st.text(st.characters(codec=None)))
def test_any_text_stays_text(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.xml"
    write_session(path, "cpu_fp32", [Result("a::b", Outcome.FAILED, 0, text, text)])
    (result,) = Report(path)
    assert result.message == xml_safe(text)
    assert result.detail == xml_safe(text)


def test_a_suite_larger_than_a_block_loses_no_case(tmp_path):
    cases = "".join(CASES) * 3000
    path = tmp_path / "large.xml"
    merged = tmp_path / "merged.xml"
    path.write_text(f'<testsuite xmlns:x="x" x:y="a>b">{cases}<testsuite>{cases}</testsuite>{cases}</testsuite>')
    totals = merge([path], merged)
    assert totals.tests == 9000 * len(CASES)
    assert totals.passed == 18_000
    assert Counter(each.outcome for each in Report(merged)) == Counter([*CASES.values()] * 9000)


def test_the_samples_give_their_totals(samples, tmp_path):
    expected = json.loads((samples / "junit/expected.json").read_text())
    assert len(expected) == len(list(samples.glob("junit/*.xml")))
    # The samples' totals count elements, and three of this report's six are attempts that were run again.
    expected["pytest-reruns.xml"] |= {"tests": 3, "passed": 2}
    for name, totals in expected.items():
        counted = asdict(merge([samples / "junit" / name], tmp_path / "merged.xml"))
        assert counted == {key: totals[key] for key in counted}, name
        assert sum(each.failed for each in Report(samples / "junit" / name)) == totals["failed"] + totals["errors"], (
            name
        )


def test_merging_keeps_backends_apart_and_loses_nothing(project):
    case = """<testcase classname="c" name="t"><properties><property name="k" value="{0}"/></properties>
        <failure message="m">text of {0}</failure><system-out>log of {0}</system-out></testcase>"""
    for name in ("xpu", "dcu"):
        project.write(f"{name}.xml", f'<testsuite name="{name}">{case.format(name)}</testsuite>')
    ran = project.opgate("merge", "xpu.xml", "dcu.xml", "-o", "all.xml", "--json")
    assert ran.code == 0
    assert ran.json["failed"] == 2
    suites = list(junitparser.JUnitXml.fromfile(str(project.path / "all.xml")))
    kept = [(suite.name, case.result[0].text, case.system_out) for suite in suites for case in suite]
    assert kept == [(name, f"text of {name}", f"log of {name}") for name in ("xpu", "dcu")]
    assert [each.properties for each in Report(project.path / "all.xml", whole=True)] == [
        (("k", "xpu"),),
        (("k", "dcu"),),
    ]


@pytest.mark.parametrize("command", [["gate"], ["merge", "-o", "all.xml"]], ids=["gate", "merge"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        '<testsuite><testcase name="a"/>',
        "<html/>",
        None,
        '<!DOCTYPE a [<!ENTITY e SYSTEM "secret.txt">]><testsuite><testcase name="a">&e;</testcase></testsuite>',
        "<testsuite>" * 100 + '<testcase name="a"/>' + "</testsuite>" * 100,
    ],
    ids=["empty", "truncated", "not JUnit", "missing", "entity", "too deep"],
)
def test_an_unreadable_report_exits_2_and_is_named(project, command, text):
    if text is not None:
        project.write("report.xml", text)
    assert "report.xml" in project.opgate(*command, "report.xml").error
    assert not (project.path / "all.xml").exists()


def test_a_glob_that_matches_nothing_exits_2(project):
    assert "reports/*.xml" in project.opgate("gate", "reports/*.xml").error


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('<testsuite><testcase name="a"/></testsuite>', 0),
        ('<testsuite><testcase name="a"><skipped/></testcase></testsuite>', 3),
        ("<testsuites/>", 3),
        ('<testsuite errors="1"><testcase name="a"/></testsuite>', 1),
        ('<testsuites failures="1"><testsuite><testcase name="a"/></testsuite></testsuites>', 1),
        ('<testsuite failures="2"><testcase name="a"><failure/></testcase></testsuite>', 1),
        (f'<testsuite><testcase name="a"><system-out>{"x" * (20 << 20)}</system-out></testcase></testsuite>', 0),
    ],
    ids=["passes", "only skips", "no test", "hidden", "hidden in the root", "one hidden", "20 MB log"],
)
def test_the_verdict_on_a_bare_report_survives_merging(project, text, code):
    project.write("report.xml", text)
    assert project.opgate("gate", "report.xml").code == code
    assert project.opgate("merge", "report.xml", "-o", "all.xml").code == 0
    report = Report(project.path / "all.xml")
    failures = [result for result in report if result.failed]
    has_failures = bool(failures) or report.hidden > 0
    assert has_failures == (code == 1)
