"""Has a recorded workload run its compiled graphs op by op. What cannot run so leaves the trace incomplete."""

from __future__ import annotations

import functools
import sys
from typing import Any

from opgate.model.spool import Spool
from opgate.worker.recording.dynamo import Function, follow_graphs
from opgate.worker.recording.generated_code import follow_generated_code

FUSER_SWITCHES = (
    "_jit_set_texpr_fuser_enabled",
    "_jit_override_can_fuse_on_cpu",
    "_jit_override_can_fuse_on_gpu",
    "_jit_set_llga_enabled",
)
"""Those of TorchScript, in `torch._C`."""


def record_compiled_graphs(spool: Spool, framework: str) -> None:
    """Call this once the framework is imported."""

    @functools.cache
    def report(kind: str) -> None:
        spool.report_gap(f"it ran {kind}, into which the recorder cannot see; record the model's plain form")

    def run_eagerly(graph: Any, _backend: Any, _compile: Any) -> Function:
        spool.report_compiled_graph()
        forward: Function = graph.forward
        return forward

    follow_generated_code(framework, report)
    if framework == "torch":
        follow_graphs(run_eagerly)
        _keep_fusers_off(sys.modules["torch"]._C)


def _keep_fusers_off(core: Any) -> None:
    for name in FUSER_SWITCHES:
        if hasattr(core, name):
            switch = getattr(core, name)
            switch(False)
            setattr(core, name, lambda _, switch=switch: switch(False))
