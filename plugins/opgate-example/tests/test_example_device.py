"""The accelerator path, end to end, on real Paddle."""

import json
import signal

import pytest

from harness import ROOT, finish, wait_for
from opgate.plugin.kit import Conformance

# Each case notes when it held which card, and may then wait for a file or break its card.
MODULE = """
import os, pathlib, time
import numpy as np
from opgate.catalog import DType, Op, sample, tensor

def call(p, x):
    cards = os.environ["EXAMPLE_VISIBLE_DEVICES"]
    with open("log", "a", buffering=1) as log:
        print("enter", cards, os.getpid(), file=log)
        time.sleep(0.1)
        while os.environ.get("STALL"):
            time.sleep(0.1)
        print("leave", cards, os.getpid(), file=log)
    if cards in os.environ.get("FLIMSY", "").split():
        fault = pathlib.Path("host/proc/example", cards, "fault")
        fault.parent.mkdir(parents=True, exist_ok=True)
        fault.write_text("ECC error")
    if cards in os.environ.get("FLIMSY", "").split() or os.environ.get("ERROR") == str(x.shape[0]):
        raise RuntimeError("example card fault")
    return p.nn.functional.silu(x)

OPS = [
    Op("silu", lambda x: x / (1 + np.exp(-x)), [sample(f"planted{n}", tensor(n + 1)) for n in range(3)], paddle=call)
]
"""
RUN = ("run", "example_fp32", "--test", "*planted*-eager]*", "--json")


class TestExample(Conformance):
    backend = "example"

    def equip(self, host):
        host.env["OPGATE_EXAMPLE_CARDS"] = "3"


@pytest.fixture
def cards(project, paddle):
    """A pipeline with one job for each of four suites."""

    def write(count=2, devices=1, **config):
        project.write("pipelines/planted.py", MODULE)
        suite = {"kind": "catalog", "modules": ["planted.py"], "devices": devices}
        backend = {"dtypes": ["fp32"], "python": paddle, "env": {"OPGATE_EXAMPLE_CARDS": str(count)}, **config}
        project.pipeline({"example": backend}, suites=dict.fromkeys("abcd", suite))
        project.env["OPGATE_SYSROOT"] = str(project.path / "host")
        return project

    return write


def log(project):
    path = project.path / "log"
    if not path.exists():
        return []
    return [line.split() for line in path.read_text().splitlines()]


def most_at_once(entries):
    """The most jobs that were on one card at a time."""
    inside = []
    most = 0
    for event, held, _ in entries:
        for card in held.split(","):
            inside.append(card) if event == "enter" else inside.remove(card)
            most = max(most, inside.count(card))
    return most


def test_native_wrong_and_fallen_back_kernels_through_nox(project, paddle):
    project.pipeline({"cpu": {"dtypes": ["fp32"]}})
    ran = project.nox("-s", "example_fp32", "gate", OPGATE_PIPELINE=ROOT / "pipelines/example.yaml")
    states = {cell["op"]: cell["state"] for cell in json.loads((project.out / "gate.json").read_text())["cells"]}
    assert ran.code == 1
    assert states == {"silu": "proven", "tril": "failed", "add": "fallback"}
    assert "kernel that ran: cpu/add/fp32" in ran.out


def test_a_fallback_is_seen_although_the_place_names_the_device(cards):
    project = cards(claims="claims.yaml")
    project.write("pipelines/claims.yaml", "add: [fp32]")
    project.write(
        "pipelines/planted.py",
        """
        from opgate.catalog import Op, sample, tensor
        def add(p, x):
            assert "example" in str((out := p.add(x, x)).place)
            return out
        OPS = [Op("add", lambda x: 2 * x, [sample("planted", tensor(4))], paddle=add)]
        """,
    )
    assert project.opgate(*RUN).states == {"example/add/fp32": "fallback"}


@pytest.mark.parametrize(
    ("config", "masks", "most"),
    [
        ({}, {"0", "1"}, 1),
        ({"count": 1, "jobs_per_device": 2}, {"0"}, 2),
        ({"count": 3, "devices": "all"}, {"0,1,2"}, 1),
    ],
)
def test_jobs_spread_over_the_cards(cards, config, masks, most):
    project = cards(**config)
    assert project.opgate(*RUN).code == 0
    assert {held for _, held, _ in log(project)} == masks
    assert most_at_once(log(project)) == most


def test_a_mask_that_is_already_set_is_honoured(cards):
    project = cards(count=4)
    assert project.opgate(*RUN, EXAMPLE_VISIBLE_DEVICES="2").code == 0
    assert {held for _, held, _ in log(project)} == {"2"}


def test_too_few_cards_is_incomplete(cards):
    ran = cards(devices=3).opgate(*RUN)
    assert ran.code == 3
    assert "it needs 3 example card(s), and 2 here are fit" in ran.err


def test_two_runs_never_share_a_card_also_after_a_third_was_killed(cards):
    project = cards()
    stalled = project.background(*RUN, "--out", "stalled", STALL=1)
    wait_for(lambda: len(log(project)) == 2)
    runs = [project.background(*RUN, "--out", folder) for folder in "ab"]
    # Each waits for a card on which to try its witness.
    wait_for(lambda: len(list((project.path.parent / "leases/queue").glob("[0-9]*"))) >= 2)
    assert len(log(project)) == 2
    stalled.send_signal(signal.SIGKILL)
    assert [finish(run).code for run in (stalled, *runs)] == [-signal.SIGKILL, 0, 0]
    assert len({pid for _, _, pid in log(project)}) == 2 + 2 * 4  # the stalled jobs, and each run's four
    assert most_at_once(log(project)[2:]) == 1


def test_a_bad_card_is_drained_and_its_jobs_move(cards):
    ran = cards().opgate(*RUN, FLIMSY="0")
    assert ran.code == 0
    assert ran.json["totals"]["passed"] == 12
    assert "card 0" in ran.findings("drained")[0]["message"]
    assert "ECC error" in ran.err


def test_a_test_that_breaks_every_card_is_not_green(cards):
    ran = cards().opgate(*RUN, FLIMSY="0 1")
    assert ran.code == 1
    assert ran.states == {"example/silu/fp32": "failed"}
    assert len(ran.findings("drained")) == 2


def test_after_a_device_error_on_a_fit_card_the_rest_go_on_in_a_fresh_process(cards):
    project = cards()
    ran = project.opgate("run", "example_fp32", "--test", "a::*planted*-eager]", "--json", ERROR=1)
    assert ran.code == 1
    assert ran.json["totals"]["passed"] == 2
    assert ran.findings("drained") == []
    assert log(project)[0][2] != log(project)[-1][2]
