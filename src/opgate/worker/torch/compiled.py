"""A call in the `compile` mode."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from opgate.engine import script
from opgate.engine.call import MAIN, Binding
from opgate.engine.errors import SkipCaseError
from opgate.engine.mode import Observation
from opgate.worker.torch import modes
from opgate.worker.torch.prepared import TorchCall

COMPILE = "compile"


@dataclass(frozen=True)
class CompiledCall(TorchCall):
    """`compiler` is the backend of `torch.compile`."""

    compiler: str = "inductor"

    def invoke(self) -> Observation:
        try:
            return TorchCall.invoke(replace(self, call=replace(self.call, bindings={MAIN: self._straight_binding()})))
        except torch._dynamo.exc.Unsupported as error:
            # A model would have a graph break here, and run the eager kernel.
            reason = str(error).strip().partition("\n")[0]
            raise SkipCaseError(f"torch.compile does not capture this call: {reason}") from None

    def _straight_binding(self) -> Binding:
        """Return the binding as the script has it, so that dynamo traces the op and none of opgate's code."""
        try:
            source = script.traced("call", self.call.bindings[MAIN], ["torch"], self.call.operands)
        except TypeError:
            return self.call.bindings[MAIN]
        names: dict[str, Any] = {"np": np, "inf": math.inf, "nan": math.nan}
        exec(source, names)
        binding: Binding = names["call"]
        return binding

    def _function(self) -> tuple[Callable[..., Any], dict[str, Any]]:
        return modes.compiled, {"compiler": self.compiler, **super()._function()[1]}
