"""`opgate compare` on torch's CPU, with many planted faults in one run."""

import json
import shutil
import stat
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import Project

TRAIN = """
import torch, planted
from torch import nn
from torch.nn import functional as F

class Block(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale, self.linear, self.act = scale, nn.Linear(24, 24), nn.SiLU()

    def forward(self, x):
        return self.act(self.linear(x) * self.scale)

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(Block(1), Block(1), Block(200))
        self.gate, self.squash = nn.Hardswish(), nn.Tanh()

    def forward(self, x):
        return self.squash(self.gate(self.layers(x) / 50))

torch.manual_seed(0)
model = Model()
optimiser = torch.optim.Adam(model.parameters(), foreach=True)
for step in range(4):
    model(torch.randn(40, 24)).sum().backward()
    optimiser.step()
x = torch.randn(3, 40, 24)
with torch.autocast("cpu"):
    torch.bmm(x, x.mT)
x.erf(), x.erf()
(x * 3).expm1()
x.mT.atan()
torch.log2(x.abs(), out=torch.empty(3, 24, 40).mT)
query, key = torch.randn(1, 6, 5, 8), torch.randn(1, 3, 5, 8)  # with fewer heads of queries, torch crashes
F.scaled_dot_product_attention(query, key, key, is_causal=True, enable_gqa=True)
x.clone().sinh()
torch.randn(300, 300).asinh()
F.hardshrink(x + 30)
x.cosh()
nn.BatchNorm1d(40)(x * 3), F.group_norm(x * 3, 4)
torch.tensor([1, torch.nan]).relu(), torch.tensor([1.0, 200]).exp2()
x.clone().exponential_(), x.clone().exponential_()
torch.full((1000, 100), 0.5).atanh()
huge = torch.ones(2100, 2100)
huge[1234, 567] = 5000
huge.log1p()
print("the end")
raise RuntimeError("the workload's own")
"""
RUN_SCRIPTS = """
import json, runpy, sys

def fails(script):
    if "planted" in sys.modules:
        sys.modules["planted"].calls.clear()
    try:
        runpy.run_path(script)
    except AssertionError:
        return True
    return False

with_fault = {script: fails(script) for script in sys.argv[1:]}
sys.modules["planted"].library._destroy()
print(json.dumps([with_fault, {script: fails(script) for script in sys.argv[1:]}, "opgate" in sys.modules]))
"""
FP32 = {
    *("silu", "tanh_backward", "hardswish", "_foreach_addcdiv", "_scaled_dot_product_flash_attention_for_cpu"),
    *("erf", "expm1", "atan", "log2", "sinh", "asinh", "cosh"),
    *("native_batch_norm", "native_group_norm", "relu", "exp2", "exponential", "atanh", "log1p"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory, torch):
    project = Project(tmp_path_factory.mktemp("compare") / "project")
    project.write("train.py", TRAIN)
    shutil.copy(Path(__file__).with_name("planted.py"), project.path)
    project.pipeline({"cpu": {"dtypes": ["fp32"], "python": torch, "env": {"FAULTS": "on"}}}, framework="torch")
    ran = project.opgate("compare", "cpu", "--json", "--", "train.py", TORCH_HUB_TOKEN="x7q")
    wrong = {kernel["op"]: kernel for kernel in ran.json["wrong"]}
    scripts = {op: Path(kernel["script"]) for op, kernel in wrong.items() if kernel["script"]}
    yield SimpleNamespace(project=project, ran=ran, wrong=wrong, scripts=scripts)
    for folder in {script.parent for script in scripts.values()}:
        shutil.rmtree(folder)


def test_one_run_names_every_wrong_kernel_and_no_other(run):
    found = {(kernel["op"], kernel["dtype"]) for kernel in run.ran.json["wrong"]}
    assert found == {("bmm", "bf16"), *((op, "fp32") for op in FP32)}

    assert run.ran.code == 1
    assert "the end" in run.ran.err
    assert run.ran.json["incomplete"] == ["the script failed, with status 1"]


def test_a_finding_has_its_module_line_and_direction(run):
    def line_of(text):
        return next(number for number, line in enumerate(TRAIN.splitlines()) if text in line)

    file = str(run.project.path / "train.py")
    silu = {"module": "layers.2.act", "file": file, "line": line_of("self.act(self"), "direction": "forward"}
    tanh = {"module": "squash", "file": file, "line": line_of("self.squash(self"), "direction": "backward"}
    assert run.wrong["silu"]["first"] == silu
    assert run.wrong["tanh_backward"]["first"] == tanh


def test_only_the_wrong_calls_are_counted_as_wrong(run):
    assert (run.wrong["erf"]["calls"], run.wrong["erf"]["checked"]) == (1, 2)


def test_only_a_huge_call_is_checked_in_part(run):
    assert run.ran.json["in_part"] == ["fill"]


def test_a_script_holds_no_secret_however_short(run):
    assert "TORCH_HUB_TOKEN" not in run.scripts["silu"].read_text()


def test_the_first_nan_is_named(run):
    assert (run.ran.json["first_nan"]["op"], run.ran.json["first_nan"]["is_wrong"]) == ("expm1", True)


def test_each_script_fails_with_the_fault_and_passes_without_it(run, torch):
    assert run.scripts.keys() == run.wrong.keys() - {"exponential"}
    ran = run.project.run(torch, "-I", "-c", RUN_SCRIPTS, *run.scripts.values())
    assert ran.code == 0, ran.err
    with_fault, mended, has_opgate = json.loads(ran.out.splitlines()[-1])
    assert [script for script, fails in with_fault.items() if not fails] == []
    assert [script for script, fails in mended.items() if fails] == []
    assert not has_opgate


def test_data_is_shrunk_and_what_stays_large_lies_beside_the_script(run):
    large = {op for op, script in run.scripts.items() if script.with_suffix(".npz").exists()}
    assert large == {"asinh", "erf", "atanh", "native_group_norm"}
    assert max(script.stat().st_size for script in run.scripts.values()) < 20_000


def test_a_script_says_what_it_needs(run, torch):
    assert f"FAULTS=on {torch} silu-fp32.py" in run.scripts["silu"].read_text()
    assert "strides" in run.wrong["atan"]["note"]
    assert "did not fail when it was made again" in run.wrong["erf"]["note"]
    assert "did not fail when it was made again" in run.scripts["erf"].read_text()


def test_scripts_are_private_and_are_no_results(run):
    folder = run.scripts["silu"].parent
    files = [folder, *folder.glob("*.py"), *folder.glob("*.npz")]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in files} == {0}
    assert folder.parent.name == "compare"
    assert not run.project.out.exists()
