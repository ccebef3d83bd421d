"""`compare` on a workload that uses `torch.compile`. One run holds every plant, and the regions that are right."""

import subprocess

import pytest

from harness import Project

BACKENDS = """
import torch
from torch._dynamo.backends.common import aot_autograd
from functorch.compile import make_boxed_func

def swapped(graph, old, new):
    for node in graph.graph.nodes:
        if node.target == old:
            node.target = new
    graph.recompile()
    return graph.forward

def saturating(graph, _):
    return swapped(graph, torch.nn.functional.relu, torch.nn.functional.relu6)

def forgetful(graph, _):
    return swapped(graph, "add_", "add")

def wrong_gradient(graph, inputs):
    def compiler(graph, _):
        return make_boxed_func(swapped(graph, torch.ops.aten.cos.default, torch.ops.aten.cosh.default))

    return aot_autograd(fw_compiler=compiler)(graph, inputs)
"""
WORKLOAD = """
import torch, torch.nn as nn, torch.nn.functional as F
import backends

library = torch.library.Library("aten", "IMPL")
library.impl("erf", lambda x: x.tanh(), "CPU")
library.impl("sinh", lambda x: (x.exp() - (-x).exp()) / 2, "CPU")

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.up = nn.LayerNorm(16), nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, x):
        x = x + F.scaled_dot_product_attention(*self.qkv(self.norm(x)).chunk(3, -1), is_causal=True)
        return self.up(x).relu().float().softmax(-1).square().sum()

class Gate(nn.Module):
    @torch.compile(backend=backends.saturating)
    def forward(self, x):
        return F.relu(x) * 2  # saturates

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = Gate()

    def forward(self, x):
        return self.gate(x)

@torch.compile(backend=backends.wrong_gradient)
def wave(x):
    return x.sin()

@torch.compile(backend=backends.forgetful)
def store(cache, x):
    cache.add_(x)
    return x * 2

@torch.compile(backend="aot_eager")
def with_wrong_kernel(x):
    return x.erf().square()

@torch.compile(backend="aot_eager")
def with_a_break(x):
    y = x.sinh()
    return y.cos() * len(y.tolist())

@torch.compile(backend="aot_eager")
def dropped(x):
    return F.dropout(x, 0.5)

torch.manual_seed(0)
for dtype in (torch.float32, torch.bfloat16):
    block = torch.compile(Block().to(dtype), backend="aot_eager")
    block(torch.randn(2, 8, 16).to(dtype)).backward()
model = Model()
for scale in (1, 2, 30):
    model(torch.rand(64) * scale)
for function in (wave, with_wrong_kernel, with_a_break):
    function(torch.randn(6, requires_grad=True)).sum().backward()
store(torch.zeros(4), torch.randn(4))
torch.vmap(lambda x: torch.where(x < 1, x, 1))(torch.zeros(2, 3, dtype=torch.int32))  # as flex_attention does

assert model(torch.full([64], 9.0))[0] == 12, "it must really run compiled"
x = torch.ones(32)
torch.manual_seed(1)
watched = dropped(x), torch.rand(1)
torch.manual_seed(1)
assert torch.equal(watched[0], F.dropout(x, 0.5)) and watched[1] == torch.rand(1)

torch._C._jit_set_te_must_use_llvm_cpu(False)
with torch.jit.fuser("fuser1"):
    traced = torch.jit.trace(lambda x: x.sin().cos() * x, torch.ones(3))
    for _ in range(4):
        traced(torch.ones(64))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("regions") / "project")


@pytest.fixture(scope="module")
def compared(project, torch):
    project.write("backends.py", BACKENDS)
    project.write("train.py", WORKLOAD)
    ran = project.opgate("compare", "cpu", "--python", torch, "--json", "--", "train.py")
    assert ran.json["script_status"] == 0, ran.err
    return ran.json


def by_name(kernels):
    """Return kernels by their op, less its digits."""
    return {"".join(letter for letter in kernel["op"] if not letter.isdigit()): kernel for kernel in kernels}


def test_each_plant_is_named_and_nothing_else(compared):
    plants = {"compiled::forward_", "compiled::wave__backward", "compiled::store_", "erf"}

    assert by_name(compared["wrong"]).keys() == plants
    assert len(compared["wrong"]) == len(plants)


def test_a_wrong_region_has_its_module_and_line(compared, project):
    first = by_name(compared["wrong"])["compiled::forward_"]["first"]

    assert first["module"] == "gate"
    assert "saturates" in (project.path / "train.py").read_text().splitlines()[first["line"] - 1]


def test_only_what_has_no_answer_is_unchecked(compared):
    unchecked = {op for op in by_name(compared["unchecked"]) if op.startswith("compiled::")}

    assert unchecked == {"compiled::dropped_", "compiled::torchscript"}


def test_the_script_of_a_wrong_gradient_fails(compared, project, torch):
    script = by_name(compared["wrong"])["compiled::wave__backward"]["script"]

    ran = subprocess.run([torch, script], env={"PYTHONPATH": project.path}, capture_output=True, text=True, check=False)

    assert "gradient of input 0: " in ran.stderr.splitlines()[-1]
