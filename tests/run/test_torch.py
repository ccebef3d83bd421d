"""Real CPU torch."""

import pytest

MODULE = """
import numpy as np
from opgate.catalog import Aten, Op, sample, tensor
OPS = [Op("add", np.add, [sample("planted", tensor(8), tensor(8))], torch=Aten("add", lambda t, x, y: {}), grad=True)]
"""


@pytest.fixture
def plant(project, torch):
    def run(call, tests="*::add[*planted*"):
        project.write("pipelines/planted.py", MODULE.format(call))
        project.write("pipelines/claims.yaml", "add: [bf16]\nsilu_backward: [bf16]")
        backend = {"dtypes": ["bf16"], "python": torch, "claims": "claims.yaml"}
        suite = {"kind": "catalog", "modules": ["planted.py"]}
        project.pipeline({"cpu": backend}, framework="torch", suites={"catalog": suite})
        return project.opgate("run", "cpu", "--test", tests, "--json")

    return run


@pytest.mark.parametrize(
    ("call", "state"),
    [("x + y", "proven"), ("x + y + y", "failed"), ("(x + y.float()).bfloat16()", "fallback")],
)
def test_the_witness_sees_the_dtype_that_really_ran(plant, call, state):
    ran = plant(call)
    assert ran.states == {"cpu/add/bf16": state}
    assert "declared claims" in ran.err


def test_a_gradient_proves_its_own_kernel_and_never_the_forward_one(plant):
    assert plant("x + y", "*_grad[*").states == {"cpu/add/bf16": "reached", "cpu/silu_backward/bf16": "proven"}


def test_without_a_claims_file_the_message_asks_for_one(project, torch):
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": torch}}, framework="torch")
    assert "give cpu a `claims` file" in project.opgate("run", "cpu").error
