"""torch's side of `opgate compare`."""

from __future__ import annotations

import ctypes
import importlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from opgate.engine.call import MAIN, Call
from opgate.engine.mode import Mode, Observable
from opgate.engine.tensors import Tensor
from opgate.model import DType, UsageError, trace
from opgate.model.comparison import Site
from opgate.model.spool import Spool
from opgate.worker.live.capture import Captured
from opgate.worker.live.framework import LiveFramework
from opgate.worker.live.judge import HasRegions, Verdict
from opgate.worker.live.sites import Sites
from opgate.worker.native import compile_for_torch, load_library
from opgate.worker.recording.dynamo import untraced
from opgate.worker.runner import UnfitBuildError
from opgate.worker.torch import modes
from opgate.worker.torch.names import find
from opgate.worker.torch.prepared import TorchCall
from opgate.worker.torch.regions.verdict import verdict_of_region
from opgate.worker.torch.regions.watching import NAMESPACE, Regions
from opgate.worker.torch.registry import TORCH_NAMESPACES
from opgate.worker.torch.replay import TorchReplayer
from opgate.worker.torch.traits import SAVES_FOR_GRADIENT, SCRATCH

SOURCE = Path(__file__).with_name("watcher.cc")
CHECKS_ITS_SHAPES = re.compile(
    r"(add|b|badd)?mm|(add)?mv|convolution|_(safe_|log_)?softmax(_backward_data)?|copy|fill|zero|cat|where|masked_fill"
    r"|index_select|embedding.*|gather|sum|mean|amax|amin|max|min|arg(max|min)|cumsum|native_layer_norm"
)
"""These, and all pointwise ops, raise for tensors that do not fit each other. Others may read out of bounds."""
TF32 = 2.0**-8
"""The tolerance of fp16, which has as many digits."""
MAX_FORWARD_CALLS = 200_000


class Live(LiveFramework, HasRegions):
    """Starts watcher.cc for the device of the backend's runner."""

    module_class = torch.nn.Module

    def __init__(self, spool: Spool) -> None:
        assert spool.comparing
        if "torch" not in spool.comparing.runners:
            raise UsageError(f"the backend {spool.comparing.backend} does not run torch")
        self._spool = spool
        self._is_spare_device = False
        self._options = spool.comparing.runners["torch"]["options"]
        self._device: str = self._options.get("device", "cpu")
        scratch = {**SCRATCH, **self._options.get("scratch", {})}
        self.on_host = TorchReplayer("cpu", scratch, str)
        self.on_device = TorchReplayer(self._device, scratch, str)
        self.library = load_library(compile_for_torch(SOURCE, spool.cache, ["-O1", "-fno-access-control"]))
        self.library.opgate_start_watching.restype = ctypes.c_bool
        self.library.opgate_is_overridden.restype = ctypes.c_bool
        self._sites = Sites(torch, self.module_class, self.named_modules)
        self._regions = Regions(self.library, self._sites, self._device)
        self._forward_sites: dict[int, Site] = {}
        """By autograd's sequence number. The nodes that a composite op makes have the numbers after its own."""

    def start(self, judge: Callable[[bytes], int]) -> None:
        for module in self._options.get("imports", ()):
            try:
                importlib.import_module(module)
            except ImportError as error:
                raise UnfitBuildError(f"torch {torch.__version__} cannot import {module} ({error})") from None
        self._callbacks = (
            ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)(untraced(partial(_outside_jit_trace, judge))),
            ctypes.CFUNCTYPE(None, ctypes.c_int64)(untraced(self._note_forward_call)),
        )
        if not self.library.opgate_start_watching(self._device.encode(), *self._callbacks):
            # The workload may yet import the extension that gives this name to torch's spare device.
            self._spool.report_unknown_device()
            self._is_spare_device = True
            self.library.opgate_start_watching(b"privateuseone", *self._callbacks)

    def named_modules(self, module: Any) -> Iterable[tuple[str, Any]]:
        return list(module.named_modules())

    def site(self, origin: int) -> Site:
        if region := self._regions.running:
            return self._regions.site(region)
        if origin < 0 or self._sites.is_in_a_module():
            return self._sites.with_parameter(self._sites.here())
        earlier = max((number for number in self._forward_sites if number <= origin), default=None)
        return replace(self._forward_sites[earlier] if earlier is not None else Site(), is_backward=True)

    def why_not(self, call: trace.Call) -> str:
        if self._is_spare_device and torch._C._get_privateuse1_backend_name() != self._device:
            return f"its device is called {torch._C._get_privateuse1_backend_name()}, and not {self._device}"
        if TORCH_NAMESPACES.match(call.op):
            return "it is torch's own machinery"
        if "::" not in call.op:
            return ""
        # A custom op's code may take any tensor for one of the dtype that it was written for.
        if self._device == "cpu" or not torch._C._dispatch_has_kernel_for_dispatch_key(call.overload, "CPU"):
            return "it is a custom op, and the CPU has no other kernel for it; check it with `opgate check`"
        return ""

    def is_own_reference(self, call: trace.Call) -> bool:
        name, _, overload = call.overload.partition(".")
        return self._device == "cpu" and not self.library.opgate_is_overridden(name.encode(), overload.encode())

    def may_cut(self, call: trace.Call) -> bool:
        if "::" in call.op:
            return False
        return bool(CHECKS_ITS_SHAPES.fullmatch(call.op)) or torch.Tag.pointwise in find(call.overload).tags

    def run_on_host(self, recorded: trace.Call, call: Call) -> Sequence[Tensor]:
        tensors = [modes.to_device(operand.storage(), "cpu") for operand in call.operands]
        self.library.opgate_use_stock_kernels(True)
        try:
            return [Tensor.from_framework(modes.to_host(output)) for output in call.bindings[MAIN](torch, *tensors)]
        finally:
            self.library.opgate_use_stock_kernels(False)

    def device_mode(self, recorded: trace.Call) -> Mode:
        imports = "".join(f"import {module}\n" for module in ("torch", *self._options.get("imports", ())))
        prepare = partial(TorchCall, forms=None, set_up=lambda _: None, head=lambda: imports, device=self._device)
        return Mode("eager", prepare, (Observable.INPUTS,))

    def providers(self, call: trace.Call) -> Sequence[str]:
        key = re.escape(torch._C._dispatch_key_for_device(self._device))
        files = re.findall(rf"(?m)^{key}: registered at (.*\.py):\d+", torch._C._dispatch_dump(call.overload))
        if self._is_spare_device:
            files.append(getattr(getattr(torch, self._device, None), "__file__", ""))
        return [file for file in files if file and not Path(file).is_relative_to(Path(torch.__file__).parent)]

    def verdict_of_region(self, captured: Captured) -> Verdict | None:
        if not captured.call.op.startswith(NAMESPACE):
            return None
        region = self._regions.running
        has_convolution = region is not None and any("conv" in name for name in region.form.names)
        ops = ("mm", "convolution") if has_convolution else ("mm",)
        floor = max(self.least_tolerance(replace(captured.call, op=op)) for op in ops)
        return verdict_of_region(region, captured, floor, self.library, self._device, self._options.get("imports", ()))

    def saves_for_gradient(self, call: trace.Call) -> bool:
        is_training = self.on_host.attributes(call).get("training", True)
        has_own_form = call.op in self._options.get("scratch", {})
        return bool(SAVES_FOR_GRADIENT.fullmatch(call.op) and is_training and not has_own_form)

    def least_tolerance(self, call: trace.Call) -> float:
        if self._device != "cuda" or call.dtype is not DType.FP32:
            return 0
        if re.search("conv|rnn", call.op):
            return TF32 if torch.backends.cudnn.allow_tf32 else 0
        return TF32 if re.search("mm|mv", call.op) and torch.backends.cuda.matmul.allow_tf32 else 0

    def _note_forward_call(self, sequence_number: int) -> None:
        if len(self._forward_sites) >= MAX_FORWARD_CALLS:
            self._forward_sites = dict(list(self._forward_sites.items())[MAX_FORWARD_CALLS // 2 :])
        self._forward_sites[sequence_number] = self._sites.here()


def _outside_jit_trace(judge: Callable[[bytes], int], call: bytes) -> int:
    """Judge a call, and keep the reference out of the graph that `torch.jit.trace` may be recording."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        return judge(call)
    finally:
        torch._C._set_tracing_state(state)
