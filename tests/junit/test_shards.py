"""The shards of a session merge into one suite, and other tools' suites stay apart."""

from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from opgate.junit.merge import merge, merging
from opgate.junit.read import Report
from opgate.junit.roots import MERGED_ROOT
from opgate.junit.write import write_session
from opgate.model import Outcome, Result

SHARDS = st.tuples(st.sampled_from(["cpu", "xpu"]), st.lists(st.sampled_from(list(Outcome)), min_size=1, max_size=3))


def suites(path):
    return etree.parse(path).findall("testsuite")


@given(shards=st.lists(SHARDS, max_size=5))
def test_shards_in_any_order_give_one_suite_for_each_session(tmp_path_factory, shards):
    folder = tmp_path_factory.getbasetemp()
    paths = []
    expected = defaultdict(list)
    for number, (session, outcomes) in enumerate(shards):
        results = [Result(f"shard{number}::{index}", outcome, 1) for index, outcome in enumerate(outcomes)]
        paths.append(folder / f"shard{number}.xml")
        write_session(paths[-1], session, results)
        expected[session] += outcomes
    merge(paths, folder / "merged.xml")

    merged = suites(folder / "merged.xml")
    assert [suite.get("name") for suite in merged] == list(expected)
    for suite in merged:
        outcomes = expected[suite.get("name")]
        assert len(suite) == len(outcomes)
        assert int(suite.get("tests")) == len(outcomes)
        assert int(suite.get("failures")) == outcomes.count(Outcome.FAILED)
        assert float(suite.get("time")) == len(outcomes)


def test_large_shards_lose_no_case(tmp_path):
    paths = [tmp_path / "1.xml", tmp_path / "2.xml"]
    for path in paths:
        write_session(path, "cpu", [Result(f"{path.stem}::{n}", Outcome.FAILED, 0, "x" * 4000) for n in range(1000)])
    merge(paths, tmp_path / "merged.xml")
    assert [len(suite) for suite in suites(tmp_path / "merged.xml")] == [2000]


def test_an_unfinished_shard_joins_the_finished_ones(tmp_path):
    write_session(tmp_path / "1.xml", "cpu", [Result("a::one", Outcome.PASSED)])
    with merging(tmp_path / "merged.xml", MERGED_ROOT) as merger:
        list(Report(tmp_path / "1.xml", copy=merger.add))
        merger.add_results("cpu", [Result("a::two", Outcome.FAILED)])
    assert [len(suite) for suite in suites(tmp_path / "merged.xml")] == [2]


def test_suites_of_other_tools_stay_apart_and_name_their_reports(tmp_path):
    paths = [tmp_path / "board_a.xml", tmp_path / "board_b.xml"]
    for path in paths:
        path.write_text('<testsuite name="pytest"><testcase name="a"/></testsuite>')
    merge(paths, tmp_path / "merged.xml")
    named = etree.parse(tmp_path / "merged.xml").xpath("testsuite/properties/property[@name='opgate.report']/@value")
    assert named == [str(path) for path in paths]
