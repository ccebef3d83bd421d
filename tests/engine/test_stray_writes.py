"""Kernels that give right results and write where they must not, in unmodified tests."""

import pytest

from harness import Project
from opgate.junit.read import Report

# Each tensor has 16 bytes, after which malloc leaves 8 unused. So the overruns harm nothing.
TORCH_FAULTS = """
import ctypes, torch

library = torch.library.Library("aten", "IMPL")

def overruns(x):
    out = torch.empty_like(x)
    ctypes.memset(out.data_ptr() + out.nbytes, 0, 4)
    return torch.mul(x, -1, out=out)

def damages_its_input(x):
    out = x.exp() - 1
    ctypes.memset(x.data_ptr(), 1, 1)
    return out

library.impl("neg", overruns, "CPU")
library.impl("expm1", damages_its_input, "CPU")
"""
TORCH_TESTS = """
import numpy as np, pytest, torch
from numpy.testing import assert_allclose
import faults

X = np.linspace(1, 2, 4, dtype="float32")

def test_overrun():
    assert_allclose(torch.tensor(X).neg().numpy(), -X, rtol=1e-5)

@pytest.mark.kernel("sin", dtype="fp32")
def test_damaged_by_a_helper():
    assert_allclose(torch.tensor(X).expm1().sin().numpy(), np.sin(np.expm1(X)), rtol=1e-5)

def test_writes_on_purpose():
    x, mean, variance = torch.tensor(X), torch.zeros(1), torch.ones(1)
    torch.nn.functional.batch_norm(x[:, None], mean, variance, training=True)
    torch.cos(x, out=x)
    assert_allclose(x.numpy(), np.cos(X), rtol=1e-5)
"""


@pytest.fixture(scope="module")
def unmodified(tmp_path_factory, torch):
    project = Project(tmp_path_factory.mktemp("unmodified") / "project")
    project.write("pipelines/tests/faults.py", TORCH_FAULTS)
    project.write("pipelines/tests/test_it.py", TORCH_TESTS)
    project.write("pipelines/claims.yaml", {op: ["fp32"] for op in ("neg", "expm1", "sin", "cos")})
    backend = {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml"}
    project.pipeline({"cpu": backend}, framework="torch", suites={"unit": {"kind": "pytest", "paths": ["tests"]}})
    return project, project.opgate("run", "cpu_unit", "--json")


def test_an_unmodified_test_fails_the_kernel_that_wrote(unmodified):
    _, ran = unmodified
    expected = {"neg": "failed", "expm1": "failed", "sin": "held_up", "cos": "proven"}
    assert {op: ran.states[f"cpu/{op}/fp32"] for op in expected} == expected


def test_the_failure_of_an_unmodified_test_says_where(unmodified):
    project, _ = unmodified
    assert {result.failure.signature for result in Report(project.out / "junit.xml") if result.failure} == {
        "neg wrote past the end of its output 0",
        "expm1 wrote to its input 0",
    }
