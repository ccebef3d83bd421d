"""A backend whose runner OWN_RUNNER names."""

import os

from opgate.plugin import Detection, Device, DType, RunnerRef, hookimpl


@hookimpl
def opgate_detect(host):
    return Detection.usable([Device(0, "Toy", "gen1", 1024, (DType.FP32,), shared=True)])


@hookimpl
def opgate_runner(framework):
    return RunnerRef(os.environ["OWN_RUNNER"], {"version": "1.0"}, fork=True)
