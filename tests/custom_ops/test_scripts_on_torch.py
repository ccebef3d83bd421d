"""The script for a user's torch op runs by itself, in an interpreter that lacks opgate."""

PACKAGE = """
import torch

@torch.library.custom_op("vend::twice", mutates_args=(), device_types="cpu")
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * {factor}
"""
OP_MODULE = """
import beside
from opgate.catalog import Aten, DType, Op, sample, tensor

binding = Aten("vend::twice", lambda _, x: beside.twice(x))
OPS = [Op("twice", lambda x: 2 * x, [sample("m", tensor(2))], dtypes=[DType.FP32], domain=None, torch=binding)]
"""


def test_a_script_fails_until_the_op_in_a_sibling_file_is_mended(project, torch, tmp_path):
    project.write("pipelines/beside.py", PACKAGE.format(factor=3))
    project.write("pipelines/ops.py", OP_MODULE)
    backend = {"python": torch, "dtypes": ["fp32"], "ops": ["vend::*"]}
    suite = {"kind": "catalog", "modules": ["ops.py"], "samples": "ordinary"}
    project.pipeline({"cpu": backend}, framework="torch", suites={"catalog": suite})
    project.opgate("run", "cpu", "-j", "1")
    script = project.write("script.py", project.opgate("explain", "cpu", "vend::twice", "fp32", "--script").out)
    elsewhere = ["env", "-C", tmp_path, torch, "-I", script]
    assert "AssertionError: result 0 is wrong" in project.run(*elsewhere).err
    project.write("pipelines/beside.py", PACKAGE.format(factor=2.0))
    assert project.run(*elsewhere).out == "the results are right\n"
