"""The Paddle witness on a device's memory, which it reaches only by copying."""

import os
from pathlib import Path

import pytest

import opgate_example
from harness import ROOT, Project

HOST_TO_DEVICE = "api.memory_copy_h2d = api.memory_copy_d2h = api.memory_copy_d2d = Copy;"
DEAF = """
  api.memory_copy_h2d = [](C_Device device, void* to, const void* from, size_t size) {
    return std::getenv("DEAF") ? C_SUCCESS : Copy(device, to, from, size);
  };
"""
CALLS = """
import json, os, sys
from pathlib import Path
from opgate.worker import compile_for_paddle

cache = Path(sys.argv[1])
library = compile_for_paddle(Path("device.cc"), cache, ["-DPADDLE_WITH_CUSTOM_DEVICE"])
os.environ["CUSTOM_DEVICE_ROOT"] = str(library.parent)

import paddle
from opgate.model import Cell
from opgate.model.proof import Corruption, Output
from opgate.worker.paddle import PaddleRunner

witness = PaddleRunner("example", {"device": "example"}).witness(cache)
paddle.set_device("example")
x = paddle.to_tensor([[25.0, 50.0], [75.0, 100.0]])

def call(corruption):
    witness.corrupt_output(Cell.parse("example/tril/fp32"), Output(), corruption)
    out = paddle.tril(x)
    return {"values": out.numpy().round(3).tolist(), "changed": witness.changed(), "place": str(out.place)}

report = {corruption: call(corruption) for corruption in Corruption}
os.environ["DEAF"] = "1"
print(json.dumps({**report, "deaf": call(Corruption.SCALED)}))
"""


@pytest.fixture(scope="module")
def calls(tmp_path_factory, paddle):
    """What each corruption gave, and then what one gave when copies to the device did nothing and said nothing."""
    project = Project(tmp_path_factory.mktemp("device") / "project")
    source = Path(opgate_example.__file__).with_name("device.cc").read_text()
    project.write("device.cc", source.replace(HOST_TO_DEVICE, HOST_TO_DEVICE + DEAF))
    script = project.write("calls.py", CALLS)
    cache = Path(os.environ["OPGATE_HOME"], "witness")
    return project.run(paddle, script, cache, PYTHONPATH=ROOT / "src", EXAMPLE_VISIBLE_DEVICES=0).json


@pytest.mark.parametrize(
    ("corruption", "values"),
    [("zeros", [[0, 0], [0, 0]]), ("scaled", [[24, 0], [72, 96]]), ("one_element", [[25, 0], [75, 200]])],
)
def test_a_corruption_reaches_the_devices_memory(calls, corruption, values):
    assert calls[corruption] == {"values": values, "changed": True, "place": "Place(example:0)"}


def test_a_copy_that_does_not_arrive_is_no_change(calls):
    assert not calls["deaf"]["changed"]


def test_a_copy_that_does_not_arrive_leaves_the_output_right(calls):
    assert calls["deaf"]["values"] == [[25, 0], [75, 100]]
