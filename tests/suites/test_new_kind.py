"""A kind of suite is one module and one line of registration, here in a copy of opgate's source."""

import shutil
from pathlib import Path

import pytest

from harness import ROOT

REGISTRATION = '    "sums": "opgate.suites.toy:SumsSuite",\n'
OUTCOMES = {"fives": "passed", "fours": "failed", "ten": "passed"}


@pytest.fixture
def toy(project, tmp_path):
    package = shutil.copytree(ROOT / "src/opgate", tmp_path / "src/opgate")
    shutil.copy(Path(__file__).with_name("toy.py"), package / "suites")
    registry = package / "suites/__init__.py"
    registry.write_text(registry.read_text().replace("KINDS = {\n", "KINDS = {\n" + REGISTRATION))
    project.env = {"PYTHONPATH": str(package.parent), "HOST": "client"}
    suite = {"kind": "sums", "sums": {"fives": [5, 5], "fours": [4, 4], "ten": [10]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"]}}, suites={"toy": suite}, gate={"evidence": "none"})
    return project


def test_it_runs_locally(toy):
    assert toy.opgate("ci", "--json").blocking == {"failure"}
    assert toy.outcomes() == OUTCOMES


def test_it_runs_in_shards(toy):
    for index in "12":
        assert toy.opgate("run", "cpu_toy", "--shard", f"{index}/2", "--json").json["totals"]["tests"] < 3
    assert toy.opgate("gate", "--json").blocking == {"failure"}
    assert toy.outcomes() == OUTCOMES


def test_it_runs_on_dask(toy, dask):
    address = dask.scheduler()
    dask.worker(address, HOST="worker")
    ran = toy.opgate("ci", "--scheduler", address, "--json")
    assert [finding["message"] for finding in ran.findings("failure")] == ["worker got 8"]
    assert toy.outcomes() == OUTCOMES


def test_its_keys_are_checked_and_are_in_the_schema(toy):
    assert '"sums"' in toy.opgate("export", "schema").out
    toy.pipeline({"cpu": {"dtypes": ["fp32"]}}, suites={"toy": {"kind": "sums", "sum": {}}})
    assert "did you mean 'sums'" in toy.opgate("plan").error
