"""Kernels of the example's torch device that use the host, for their result or only for a size or a table."""

import pytest

from harness import Project

KERNELS = """
import numpy as np, pytest, torch

def sends_a_table(x):
    torch.tensor(list(x.shape)).to(x.device)
    return x.relu()

def makes_a_table_there(x):
    torch.tensor(list(x.shape), device=x.device)
    return x.relu()

def reads_lengths(x):
    lengths = torch.tensor([3, 2]).to(x.device).cpu().tolist()
    torch.tensor(lengths * 3).to(x.device)
    return x.relu()

def uses_one_row(x): return torch.from_numpy(np.tile(x[0].cpu().numpy(), (2, 1))).to(x.device).relu()
def sends_a_number(x): return x + torch.tensor(2.0).to(x.device)
def uses_numpy(x): return torch.from_numpy(np.abs(x.cpu().numpy())).to(x.device)
def uses_lists(x): return torch.tensor(x.tolist(), device=x.device)
def copies_back(x): return torch.empty_like(x).copy_(x.cpu().sin())
def finishes_on_the_card(x): return x.cpu().sin().type_as(x).relu()
def reduces_on_the_host(x): return x + x.cpu().sum(1, keepdim=True).to(x.device)
def copies_an_upload(x): return torch.empty_like(x).copy_(torch.from_numpy(np.eye(2, 3, dtype='f')).to(x.device))
def reads_each_element(x): return torch.tensor([each.item() for each in x.view(-1)]).to(x.device).view(2, 3).clone()
def gives_a_scalar(x): return torch.full((), x.cpu().sum().item()).to(x.device)

own = torch.library.Library("own", "DEF")

@pytest.mark.parametrize("name", {names})
def test_call(name):
    own.define(name + "(Tensor x) -> Tensor")
    own.impl(name, globals()[name], "PrivateUse1")
    getattr(torch.ops.own, name)(torch.rand(2, 3).to("example"))
"""
NATIVE = ["sends_a_table", "makes_a_table_there", "reads_lengths", "sends_a_number"]
ON_THE_HOST = [
    "uses_numpy",
    "uses_lists",
    "uses_one_row",
    "copies_back",
    "finishes_on_the_card",
    "reduces_on_the_host",
    "gives_a_scalar",
    "copies_an_upload",
    "reads_each_element",
]


@pytest.fixture(scope="module")
def states(tmp_path_factory, torch):
    folder = tmp_path_factory.mktemp("by_hand")
    project = Project(folder / "project")
    project.env["OPGATE_LEASES"] = str(folder / "leases")
    names = NATIVE + ON_THE_HOST
    project.write("tests/test_kernels.py", KERNELS.format(names=names))
    project.write("pipelines/claims.yaml", {op: ["fp32"] for op in ["relu", *(f"own::{name}" for name in names)]})
    backend = {"dtypes": ["fp32"], "python": torch, "claims": "claims.yaml", "env": {"OPGATE_EXAMPLE_CARDS": "1"}}
    suites = {"unit": {"kind": "pytest", "paths": ["../tests"]}}
    project.pipeline({"example": backend}, framework="torch", suites=suites)
    return project.opgate("run", "example", "--json").states


@pytest.mark.parametrize("name", NATIVE)
def test_a_kernel_that_only_sends_a_table_or_a_number_is_native(states, name):
    assert states[f"example/own::{name}/fp32"] == "reached"


@pytest.mark.parametrize("name", ON_THE_HOST)
def test_a_kernel_whose_result_the_host_computed_is_a_fallback(states, name):
    assert states[f"example/own::{name}/fp32"] == "fallback"
