"""The calls that the runners of cards make, on real CPU builds. Scripted frameworks would accept a wrong call."""

import os

import pytest

from harness import ROOT

PATH = os.pathsep.join(map(str, [ROOT / "src", *ROOT.glob("plugins/*/src")]))
ADD = """
import importlib, sys, types
framework = sys.argv[1]
for vendor in ("cuda", "dcu", "xpu"):
    module = importlib.import_module(f"opgate_{vendor}.runner_{framework}")
    runner = getattr(module, f"{vendor.title()}{framework.title()}Runner")
    print(runner.add_on_card(types.SimpleNamespace(device="cpu"), 1.5, 2.25))
"""


@pytest.mark.parametrize("framework", ["paddle", "torch"])
def test_the_trial_kernel_is_a_call_that_the_framework_takes(project, request, framework):
    ran = project.run(request.getfixturevalue(framework), "-c", ADD, framework, PYTHONPATH=PATH)
    assert ran.out.split() == ["3.75"] * 3, ran.err
