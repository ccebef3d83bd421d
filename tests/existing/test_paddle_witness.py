"""The Paddle witness by itself: what it says of a call, and just what each corruption does."""

import os
from pathlib import Path

import pytest

from harness import ROOT, Project

CALLS = Path(__file__).with_name("paddle_witness_calls.py")
MODES = ["eager", "static"]


@pytest.fixture(scope="module")
def report(tmp_path_factory, paddle):
    project = Project(tmp_path_factory.mktemp("witness") / "project")
    cache = Path(os.environ["OPGATE_HOME"], "witness")
    # Under this cap, oneDNN stores a convolution's channels in padded blocks.
    return project.run(paddle, CALLS, cache, PYTHONPATH=ROOT / "src", ONEDNN_MAX_CPU_ISA="SSE41").json


@pytest.mark.parametrize("mode", MODES)
def test_a_corruption_does_what_the_catalogs_does_to_one_output_and_to_nothing_else(report, mode):
    assert {call: found for call, found in report[mode]["differences"].items() if found} == {}


def test_a_corruption_follows_blocked_permuted_and_overlapping_layouts(report):
    assert report["layouts"] == {"convolved": [], "permuted": [], "overlapping": []}


@pytest.mark.parametrize("mode", MODES)
def test_a_sighting_holds_the_outputs_that_the_call_gave(report, mode):
    assert report[mode]["given"] == {
        "one output": None,
        "two outputs": [0, 1],
        "list": [0],
        "scratch": [0],
        "one gradient of two": [1],
        "empty": [],
    }


@pytest.mark.parametrize("mode", MODES)
def test_a_corruption_that_changes_no_value_is_no_change(report, mode):
    assert [call for call, changed in report[mode]["changes"].items() if changed] == ["one of the zeros"]


def test_a_kernels_exception_reaches_its_caller(report):
    assert "label should not be out of bounds" in report["error"]
