"""While a shard is missing, the advice is to run it."""

import pytest

from opgate.model import Cell
from opgate.model.proof import Corruption, Output, Trial
from opgate.results.manifest import Shard
from synthetic import Results, result

WEAK = result("reached", trials=(Trial(Cell.parse("cpu/add/fp32"), Output(), (), (Corruption.SCALED,)),))


@pytest.fixture
def results(project):
    results = Results(project, history="history.db")
    add_shard(results, 1, WEAK)
    return results


def add_shard(results, index, test):
    started = f"2030-01-01T0{index}:00:00+00:00"
    results.session("cpu_fp32", test, folder=f"cpu_fp32.{index}of2", shard=Shard(index, 2), started=started)


def test_no_test_is_to_be_tightened_until_every_shard_has_run(results):
    assert "survives_corruption" not in {finding.kind for finding in results.judge().findings}
    add_shard(results, 2, result("proven", "cpu/relu/fp32"))
    assert "survives_corruption" in {finding.kind for finding in results.judge().findings}


@pytest.mark.parametrize(("op", "state"), [("add", "reached"), ("relu", "not_run")])
def test_explain_gives_the_gates_state_and_the_shards_command(project, results, op, state):
    project.opgate("gate")
    said = project.opgate("explain", "cpu", op, "fp32").out
    assert f"is {state}" in said
    assert "--shard 2/2" in said


def test_the_whole_run_replaces_its_part_in_the_history(project, results):
    project.opgate("gate")
    add_shard(results, 2, result("proven", "cpu/relu/fp32"))
    assert [trend["verdict"] for trend in project.opgate("gate", "--json").json["trends"]] == ["pass"]
