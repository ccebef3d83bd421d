"""A witness is tried on the device before it is trusted. The framework here is made of NumPy."""

import sys

import pytest

PLUGIN = """
from opgate.plugin import Detection, Device, DType, RunnerRef, hookimpl

@hookimpl
def opgate_detect(host):
    return Detection.usable([Device(0, "Synthetic", "gen1", None, (DType.FP32,))])

@hookimpl
def opgate_runner():
    return RunnerRef("planted_runner:PlantedRunner", fork=True)
"""
RUNNER = """
import os
import numpy as np
from opgate.catalog import Tensor
from opgate.engine.mode import Mode, Observation, Prepared
from opgate.worker import Build, Cell, Corruption, DType, Runner, Witness

FAULT = os.environ["FAULT"]
KERNELS = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh}

class PlantedWitness(Witness):
    corruptions = tuple(Corruption)
    entered = set()
    target = None

    def take(self):
        entered, PlantedWitness.entered = PlantedWitness.entered, set()
        return set() if FAULT == "blind" else entered

    def corrupt_output(self, cell, output, corruption): PlantedWitness.target = cell
    def stop_corrupting(self): PlantedWitness.target = PlantedWitness.target if FAULT == "endless" else None
    def changed(self): return True

class PlantedRunner(Runner):
    def build(self): return Build("paddle", "1", "planted")
    def claims(self): return [(op, DType.FP32) for op in KERNELS]
    def witness(self, cache): return PlantedWitness()
    def kernel(self, op, gradient): return op.name if op.name in KERNELS and not gradient else None
    def modes(self, call, every): return [] if call.wanted else ["eager"]
    def mode(self, name, passes=()): return Mode(name, PlantedCall)

class PlantedCall(Prepared):
    def __init__(self, call): self.call = call

    def invoke(self):
        cell = Cell("own", self.call.op, DType.FP32)
        if FAULT == "crashing kernel" and cell.op == "relu":
            os.abort()
        PlantedWitness.entered.add(cell)
        output = KERNELS[cell.op](self.call.operands[0].storage())
        if cell == PlantedWitness.target and FAULT != "no copy":
            output[...] = 7 if FAULT == "junk" else 0
        return Observation([Tensor.from_framework(output)])
"""


def run_with(project, fault):
    project.plugin(PLUGIN, "own")
    project.write("site/planted_runner.py", RUNNER)
    project.write("site/paddle.py", "")
    backend = {"dtypes": ["fp32"], "python": sys.executable, "env": {"FAULT": fault}}
    project.pipeline({"own": backend}, suites={"catalog": {"kind": "catalog", "samples": "ordinary"}})
    return project.opgate("run", "own", "--json")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("blind", "saw nothing"), ("no copy", "cannot corrupt"), ("junk", "cannot corrupt"), ("endless", "goes on")],
)
def test_a_witness_that_fails_its_check_is_none_and_says_why(project, fault, reason):
    ran = run_with(project, fault)
    assert ran.blocking == {"no_witness"}
    assert reason in ran.findings("no_witness")[0]["message"]
    assert "proven" not in ran.states.values()


def test_a_kernel_that_crashes_is_not_held_against_the_witness(project):
    assert run_with(project, "crashing kernel").states == {"own/relu/fp32": "failed", "own/tanh/fp32": "proven"}
