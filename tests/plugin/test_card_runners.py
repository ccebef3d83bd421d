"""The calls that the runners of cards make, on real CPU builds. Scripted frameworks would accept a wrong call."""

import os

import pytest

from harness import ROOT

PATH = os.pathsep.join(map(str, [ROOT / "src", *ROOT.glob("plugins/*/src")]))
ADD = """
import importlib, sys
framework = sys.argv[1]
module = importlib.import_module(f"opgate.worker.{framework}")
print(getattr(module, f"{framework.title()}Runner")("cpu", {}).add(1.5, 2.25))
"""


@pytest.mark.parametrize("framework", ["paddle", "torch"])
def test_the_trial_kernel_is_a_call_that_the_framework_takes(project, request, framework):
    ran = project.run(request.getfixturevalue(framework), "-c", ADD, framework, PYTHONPATH=PATH)
    assert ran.out.split() == ["3.75"], ran.err


# The build poses as the vendor's, starts with each switch the wrong way, and runs one case on its CPU.
TF32 = """
from __future__ import annotations  # as a whole script has, and `exec` inherits
import importlib, sys
from opgate.catalog import Case, DType
from opgate.catalog.load import built_in

vendor, framework = sys.argv[1:]
module = importlib.import_module(f"opgate_{vendor}.runner_{framework}")
if framework == "paddle":
    core = module.paddle.base.core
    def state(): return core.get_cublas_switch(), core.get_cudnn_switch()
    def spoil(): core.set_cublas_switch(True), core.set_cudnn_switch(False)
    real = core.is_compiled_with_cuda
    core.is_compiled_with_cuda = lambda: True
    runner = module.CudaPaddleRunner(vendor, {})
    core.is_compiled_with_cuda = real
else:
    torch = module.torch
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    narrow = [f"allow_{dtype}_reduced_precision_reduction" for dtype in ("fp16", "bf16")]
    def state(): return matmul.allow_tf32, cudnn.allow_tf32, any(getattr(matmul, name) for name in narrow)
    def spoil():
        matmul.allow_tf32, cudnn.allow_tf32 = True, vendor == "dcu"
        for name in narrow: setattr(matmul, name, True)
    torch.version.cuda, torch.version.hip = "13.0", "6" * (vendor == "dcu")
    module._is_hygons_wheel = lambda: True
    runner = getattr(module, f"{vendor.title()}TorchRunner")(vendor, {})

op = next(op for op in built_in() if op.name == "tanh")
prepared = runner.mode("eager").prepare(runner.call(Case(op, op.samples_for(DType.FP32)[0], DType.FP32), False))
for run in (prepared.invoke, prepared.timer, lambda: exec(prepared.script(()), {})):
    spoil()
    run()
    print(*state())
"""


@pytest.mark.parametrize(
    ("vendor", "framework", "switches"),
    [("cuda", "paddle", "False True"), ("cuda", "torch", "False True False"), ("dcu", "torch", "False False False")],
)
def test_a_case_its_timing_and_its_script_set_the_precision_whatever_the_build_had(
    project, request, vendor, framework, switches
):
    ran = project.run(request.getfixturevalue(framework), "-c", TF32, vendor, framework, PYTHONPATH=PATH)
    assert ran.out.splitlines() == [switches] * 3, ran.err
