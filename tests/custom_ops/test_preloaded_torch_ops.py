"""`preload` is enough to claim a torch custom op that the pipeline or an entry names."""

LIBRARY = """
import torch

library = torch.library.Library("mylib", "DEF")
for name in ("named", "entered", "unnamed"):
    library.define(f"{name}(Tensor x) -> Tensor")
    library.impl(name, lambda x: x * 2, "CPU")
"""
ENTRIES = """
from opgate.catalog import Op, sample, tensor

OPS = [Op("entered", lambda x: 2 * x, [sample("matrix", tensor(2, 3))], torch="mylib::entered", dtypes=["fp32"])]
"""


def test_the_preloaded_ops_that_are_named_are_claimed(project, torch):
    project.write("library/mylib.py", LIBRARY)
    project.write("pipelines/ops.py", ENTRIES)
    env = {"PYTHONPATH": project.path / "library"}
    backend = {"dtypes": ["fp32"], "ops": ["mylib::named", "mylib::entered"], "python": torch, "env": env}
    suite = {"kind": "catalog", "samples": "ordinary", "modules": ["ops.py"], "preload": ["mylib"]}
    project.pipeline({"cpu": backend}, framework="torch", suites={"catalog": suite})
    ran = project.opgate("ci", "--json", "-j", "1")
    assert ran.states == {"cpu/mylib::named/fp32": "untested", "cpu/mylib::entered/fp32": "proven"}
    assert "mylib::unnamed" not in ran.json["backends"]["cpu"]["claims"]


def test_an_entry_for_an_op_that_nothing_loads_blames_no_kernel(project, torch):
    project.write("pipelines/ops.py", ENTRIES)
    backend = {"dtypes": ["fp32"], "own_ops": ["mylib::*"], "python": torch}
    project.pipeline(
        {"cpu": backend}, framework="torch", suites={"catalog": {"kind": "catalog", "modules": ["ops.py"]}}
    )
    ran = project.opgate("ci", "--json", "-j", "1")
    assert (ran.code, ran.states) == (1, {"cpu/mylib::entered/fp32": "untested"})
    [finding] = ran.findings("unused_entry")
    assert "unknown op 'mylib::entered'" in finding["message"]
