"""A real run proves the kernels that a `verify` judges, and writes out their faults as scripts."""

import pytest

from harness import Project
from planted_runs import result_of

ENTRIES = """
import torch

from opgate.catalog import llm

def route(logits, weights, ids, k):
    best = logits.softmax(1).topk(k, sorted=False)
    weights.copy_(best.values)
    ids.copy_(best.indices)

def route_by_sigmoid(logits, k):
    best = logits.sigmoid().topk(k)
    return best.values, best.indices.int()

def draw(probabilities, p, extra=0):
    ranked, order = probabilities.sort(descending=True)
    kept = ranked * (ranked.cumsum(1) - ranked < p[:, None] + extra)
    return order.gather(1, torch.multinomial(kept, 1))[:, 0]

SOFTMAX = {"scoring": "softmax", "renormalize": False}
OPS = [
    llm.routing(name="own_router", function=route, output_buffers=True, **SOFTMAX),
    llm.routing(name="own_wrong_router", function=route_by_sigmoid, **SOFTMAX),
    llm.top_p_sampling(name="own_sampler", function=draw, takes="probabilities"),
    llm.top_p_sampling(name="own_wrong_sampler", function=lambda x, p: draw(x, p, 0.4), takes="probabilities"),
]
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory, torch):
    project = Project(tmp_path_factory.mktemp("llm") / "project")
    project.write("pipelines/entries.py", ENTRIES)
    suites = {"catalog": {"kind": "catalog", "modules": ["entries.py"], "samples": "ordinary"}}
    project.pipeline({"cpu": {"dtypes": ["fp32"], "ops": ["own_*"]}}, framework="torch", suites=suites)
    return project, project.opgate("run", "cpu", "--python", torch, "--json").json


def test_a_right_router_and_a_right_sampler_are_proven(run):
    states = {cell["op"]: cell["state"] for cell in run[1]["cells"] if cell["op"].startswith("own_")}
    wrong = {"own_wrong_router": "failed", "own_wrong_sampler": "failed"}
    assert states == {"own_router": "proven", "own_sampler": "proven", **wrong}


def test_the_script_of_a_failure_holds_the_verify(run, torch):
    project, _ = run
    result = result_of(project, "*::own_wrong_router[fp32-tokens-eager]")
    written = project.opgate("explain", *map(str, result.aim), "--script", "--test", result.test)
    ran = project.run(torch, project.write("script.py", written.out))
    assert "has the weights" in ran.err.partition("AssertionError: ")[2], ran.err
