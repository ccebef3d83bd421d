"""The trial calls that find the dtypes of torch's kernels."""

import json

from opgate.model import DType
from opgate.results.manifest import Platform

PLUGIN = """
from opgate.plugin import Detection, Device, DType, RunnerRef, hookimpl

@hookimpl
def opgate_detect(host):
    return Detection.usable([Device(0, "Host", "any", None, (DType.FP32,))])

@hookimpl
def opgate_runner():
    options = {"imports": ["tried_kernels"], "own_sources": ["tried_kernels.py"]}
    return RunnerRef("opgate.worker.torch:TorchRunner", options, fork=True, device_errors=("card fault",))
"""
KERNELS = """
import os, torch
lib = torch.library.Library("tried", "DEF")
poisoned = []

def define(schema, fault=lambda x: None):
    name = schema.partition("(")[0]
    def kernel(x, *others):
        with open(os.environ["CALLS"], "a") as file:
            print(name, file=file)
        fault(x)
        if poisoned:
            raise RuntimeError("card fault")
        if x.dtype != torch.float32:
            raise RuntimeError("unsupported dtype")
        return torch.from_numpy(x.numpy() * 2)
    lib.define(f"{schema} -> Tensor")
    lib.impl(name, kernel, "CPU")

def stub(x):
    raise RuntimeError("stub: ATen not compiled with Acme support")

define("a_poisons(Tensor x)", lambda x: x.dtype == torch.float16 and poisoned.append(1))
define("b_sound(Tensor x, float scale, int dim)")
define("indexed(Tensor x, Tensor indices)")
define("sized(Tensor x, int rows)")
define("stub(Tensor x)", stub)
define("twice(Tensor x, int factor)")
define("unselected(Tensor x)")
"""
ENTRIES = """
from opgate.catalog import Op, sample, tensor
OPS = [Op("twice", lambda x, factor: factor * x, [sample("one", tensor(4), factor=2)], torch="tried::twice")]
"""


def test_a_run_probes_what_it_needs_with_safe_arguments_and_keeps_only_sure_answers(project, torch, tmp_path):
    project.plugin(PLUGIN, "tried")
    project.write("library/tried_kernels.py", KERNELS)
    project.write("pipelines/entries.py", ENTRIES)
    calls = tmp_path / "calls"
    backend = {"dtypes": ["fp32"], "python": torch, "env": {"PYTHONPATH": project.path / "library", "CALLS": calls}}
    suite = {"kind": "catalog", "modules": ["entries.py"]}
    ops = [f"tried::{start}*" for start in "abist"]
    project.pipeline({"tried": {**backend, "ops": ops}}, framework="torch", suites={"catalog": suite})
    ran = project.opgate("run", "tried", "--json")

    report = ran.json["backends"]["tried"]
    assert report["claims"]["tried::a_poisons"] == ["fp32", "fp16"]
    assert report["claims"]["tried::b_sound"] == ["fp32"]
    assert report["claims"]["tried::twice"] == ["fp32"]
    assert "fp32" in report["claims"]["tried::indexed"]
    assert "tried::stub" not in report["claims"]
    assert report["refused"] == {"tried::stub": ["fp32"]}
    assert report["unprobed"] == ["tried::unselected"]
    assert "1 op not probed" in ran.err
    assert "finding the dtypes of 6 op(s)" in ran.err
    assert set(calls.read_text().split()) == {"a_poisons", "b_sound", "stub", "twice"}

    calls.unlink()
    cells = json.loads(project.opgate("claims", "tried", "--json").out)["cells"]
    assert {"op": "tried::b_sound", "dtype": "fp32"} in cells
    assert set(calls.read_text().split()) == {"a_poisons", "unselected"}


def test_the_sessions_of_a_backend_add_up_what_each_has_probed():
    one = Platform(claims={"exp": (DType.FP32,)}, unprobed=("log", "stub", "tanh"))
    other = Platform(claims={"log": (DType.FP32,)}, refused={"stub": (DType.FP32,)}, unprobed=("exp", "tanh"))
    both = {"exp": (DType.FP32,), "log": (DType.FP32,)}
    assert one.completed_by(other) == Platform(claims=both, refused=other.refused, unprobed=("tanh",))
