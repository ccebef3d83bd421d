"""Pytest suites on a scripted framework that runs no kernel. They start quickly."""

import sys

TORCH = """
import os, types
def ns(**members): return types.SimpleNamespace(**members)
__version__ = "2.13.0"
version = ns(git_version="scripted", hip=None, cuda=None)
class Tensor: pass
card = ns(device_count=lambda: len(os.environ["CARDS"].split(",")))
"""
CARD_PLUGIN = """
from opgate.plugin import Detection, Device, DType, RunnerRef, hookimpl

@hookimpl
def opgate_detect(host):
    return Detection.usable(Device(n, "Synthetic", "gen1", None, (DType.FP32,)) for n in range(int(host.env["COUNT"])))

@hookimpl
def opgate_runner():
    return RunnerRef("opgate.worker.torch:TorchRunner", {"device": "card"}, fork=True, device_errors=("card fault",))

@hookimpl
def opgate_pin(devices):
    return {"CARDS": ",".join(str(device.index) for device in devices)}
"""
# The development environment's own pytest plugins would only slow each job down.
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def bare_suite(project, cards=0, waivers=None, gate=None, **settings):
    """Write a pipeline whose suite `unit` holds the files in tests/, on the cpu backend or on some synthetic cards."""
    project.write("scripted/torch/__init__.py", TORCH)
    project.write("scripted/torch/testing/__init__.py", "")
    project.write("scripted/torch/testing/_comparison.py", "")
    env = {"PYTHONPATH": project.path / "scripted", "COUNT": str(cards), **NO_PLUGINS}
    if cards:
        project.plugin(CARD_PLUGIN, "card")
    project.pipeline(
        {"card" if cards else "cpu": {"dtypes": ["fp32"], "python": sys.executable, "env": env}},
        waivers,
        framework="torch",
        suites={"unit": {"kind": "pytest", "paths": ["../tests"], **settings}},
        gate={"evidence": "none", **(gate or {})},
    )
    return project
