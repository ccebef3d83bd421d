"""Paddle's side of `opgate compare`."""

from __future__ import annotations

import ctypes
import gc
import pkgutil
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntFlag
from functools import partial
from pathlib import Path
from typing import Any

import paddle

from opgate.engine.call import MAIN, Call
from opgate.engine.mode import Mode, Observable, Observation, Prepared
from opgate.engine.tensors import Tensor
from opgate.engine.tolerance import RELATIVE
from opgate.model import DType, UsageError, trace
from opgate.model.comparison import Site
from opgate.model.spool import Spool
from opgate.worker.custom_libraries import wrap_when_loaded
from opgate.worker.live.framework import LiveFramework
from opgate.worker.live.sites import Sites
from opgate.worker.native import compile_for_paddle, load_library
from opgate.worker.paddle.live_replay import DeviceReplayer, HostReplayer, Setting
from opgate.worker.paddle.runner import PaddleRunner
from opgate.worker.paddle.traits import checked_positions
from opgate.worker.runner import NoWitnessError

SOURCE = Path(__file__).with_name("watcher.cc")
PLUMBING = re.compile(
    rf"{trace.PLUMBING.pattern}|strided_copy|as_strided|view_.*|share_.*|full_int_array|memcpy.*|transfer_layout"
    r"|onednn_to_paddle_layout|coalesce_tensor|depend|nop|sync_calc_stream"
)
IGNORES_INPUTS = re.compile(r"fill|full_like|shape(64)?|numel|(uniform|gaussian)_inplace|exponential")
TAKES_STRIDES = re.compile(r"index_elementwise_.*")
READS_SCRATCH = re.compile(r"(rnn|lstm|gru|gru_unit|lrn|einsum)_grad")
"""Each backend has its own meaning for what these get from their forward calls."""


class Role(IntFlag):
    """What watcher.cc must know of a kernel. The bits from `FIRST_SCRATCH` on stand for outputs that are scratch."""

    PLUMBING = 1
    IGNORES_INPUTS = 2
    OF_BACKEND = 4
    OWN_GRADIENT = 8
    """A backward pass calls the same kernel for the op's gradient."""
    KEEPS_STATE = 16
    """Its outputs after the first update its inputs. One that lies elsewhere may be left unwritten."""
    FIRST_SCRATCH = 256


class _Hooks(ctypes.Structure):
    _fields_ = (
        ("judge", ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)),
        ("role", ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int)),
        ("note_site", ctypes.CFUNCTYPE(ctypes.c_int64)),
        ("is_on_device", ctypes.CFUNCTYPE(ctypes.c_bool)),
        ("is_in_backward", ctypes.CFUNCTYPE(ctypes.c_bool)),
    )


class Live(LiveFramework):
    """Starts watcher.cc for the kernels of the backend's runner."""

    module_class = paddle.nn.Layer
    on_device: DeviceReplayer

    def __init__(self, spool: Spool) -> None:
        assert spool.comparing
        if "paddle" not in spool.comparing.runners:
            raise UsageError(f"the backend {spool.comparing.backend} does not run Paddle")
        runner = spool.comparing.runners["paddle"]
        self._runner: PaddleRunner = pkgutil.resolve_name(runner["path"])(spool.comparing.backend, runner["options"])
        library = compile_for_paddle(SOURCE, spool.cache, ["-O1", "-fno-access-control"])
        self.library = load_library(library)
        self.library.opgate_start_watching.restype = ctypes.c_bool
        self.library.opgate_is_input.restype = ctypes.c_bool
        self.on_host = HostReplayer(str(library))
        self.on_device = DeviceReplayer(str(library))
        decorator = sys.modules.get("decorator")  # 3.0 wraps its functions with it
        helpers = [str(decorator.__file__)] if decorator else []
        self._sites = Sites(paddle, self.module_class, self.named_modules, *helpers)
        self._site_numbers = {Site(): 0}
        self._is_in_backward = _backward_switch()
        self._has_met_channels_last = False

    def start(self, judge: Callable[[bytes], int]) -> None:
        functions: list[Any] = [judge, self._role, self._note_site, self._is_on_device, self._is_in_backward]
        self._hooks = _Hooks(*(field[1](function) for field, function in zip(_Hooks._fields_, functions, strict=True)))
        if not self.library.opgate_start_watching(ctypes.byref(self._hooks)):
            raise NoWitnessError("this build has more kernels than opgate can wrap; raise MAX_KERNELS")
        wrap_when_loaded(self.library, self.library.opgate_wrap_new_kernels)
        _after_each_library(self.library.opgate_wrap_new_kernels)

    def named_modules(self, module: Any) -> Iterable[tuple[str, Any]]:
        return list(module.named_sublayers(include_self=True))

    def site(self, origin: int) -> Site:
        if origin > 0:
            return replace(list(self._site_numbers)[origin], is_backward=True)
        site = self._sites.here()
        if not site.file:  # one of the executor's threads has no Python, and the script waits for it
            site = self._sites.at(sys._current_frames()[threading.main_thread().ident or 0])
        if origin < 0:
            site = self._sites.with_parameter(site)
        return replace(site, module=site.module or self._owner_of_an_input(), is_backward=origin == 0)

    def why_not(self, call: trace.Call) -> str:
        backend = Setting.of(call).backend
        if TAKES_STRIDES.fullmatch(call.op):
            return "its arguments are places in the device's memory"
        if backend != "CPU" and READS_SCRATCH.fullmatch(call.op):
            return "it reads a workspace that only its forward call can fill"
        if backend == "ONEDNN" and call.dtype in (DType.INT8, DType.UINT8):
            return "oneDNN keeps its scales apart from its arguments"
        self._has_met_channels_last |= backend == "ONEDNN" and any(text in ("NHWC", "NDHWC") for text in call.arguments)
        return "oneDNN turns the axes of a model with its channels last" if self._has_met_channels_last else ""

    def is_own_reference(self, call: trace.Call) -> bool:
        setting = Setting.of(call)
        return setting.backend == "CPU" and setting.is_stock

    def may_cut(self, call: trace.Call) -> bool:
        return Setting.of(call).whole(call).names() is not None

    def run_on_host(self, recorded: trace.Call, call: Call) -> Sequence[Tensor]:
        return _run(call)

    def device_mode(self, recorded: trace.Call) -> Mode:
        prepare = partial(_LiveCall, self._runner, recorded, self.on_device.has_function(recorded))
        return Mode("eager", prepare, (Observable.INPUTS,) if self._runner.has_eager_kernels else ())

    def least_tolerance(self, call: trace.Call) -> float:
        if self._runner.device != "gpu" or call.dtype is not DType.FP32 or not re.search("conv|matmul|mm|rnn", call.op):
            return 0
        core = paddle.base.core
        library = "cudnn" if re.search("conv|rnn", call.op) else "cublas"
        flag = f"FLAGS_{library}_allow_tf32"
        uses_tf32 = core.globals()[flag] if flag in core.globals() else getattr(core, f"get_{library}_switch")()
        return RELATIVE[DType.FP16] if uses_tf32 else 0  # fp16 has as many digits

    def _role(self, name: bytes, backend: bytes, output_count: int) -> int:
        op = name.decode()
        role = Role(0)
        if (backend.decode() or "CPU") in self._runner.keys:
            role |= Role.OF_BACKEND
        if PLUMBING.fullmatch(op):
            role |= Role.PLUMBING
        if IGNORES_INPUTS.fullmatch(op):
            role |= Role.IGNORES_INPUTS
        if op in ("scale", "cast"):
            role |= Role.OWN_GRADIENT
        if op == "batch_norm":
            role |= Role.KEEPS_STATE
        scratch = set(range(output_count)).difference(checked_positions(op, output_count))
        return int(role) + sum(int(Role.FIRST_SCRATCH) << position for position in scratch)

    def _owner_of_an_input(self) -> str:
        """Return the path of the layer whose parameter the running call takes. A program keeps no other trace of it."""
        layers = [value for value in gc.get_objects() if issubclass(type(value), self.module_class)]
        paths = [""]
        for layer in layers:
            with suppress(Exception):  # it is half built, or its parameters are a program's variables
                for path, parameter in layer.named_parameters():
                    address = parameter.data_ptr() if parameter._is_initialized() else 0
                    if address and self.library.opgate_is_input(ctypes.c_size_t(address)):
                        paths.append(path.rpartition(".")[0])
        return max(paths, key=len)

    def _note_site(self) -> int:
        """Return the number of the running forward call's site, or 0 if the call will have no gradient."""
        if not paddle.is_grad_enabled() or (self._is_in_backward() and not self._sites.is_in_a_module()):
            return 0
        return self._site_numbers.setdefault(self._sites.here(), len(self._site_numbers))

    def _is_on_device(self) -> bool:
        """Return whether the script has the backend's device as its own. Asking `get_device` would choose one."""
        place = paddle.base.framework._global_expected_place_
        return self._runner.device == "cpu" or not (place is None or "cpu" in str(place))


@dataclass(frozen=True)
class _LiveCall(Prepared):
    """Runs past Paddle's Python, which is in the midst of the workload's call. Its script is the runner's."""

    runner: PaddleRunner
    recorded: trace.Call
    has_function: bool
    call: Call

    def invoke(self) -> Observation:
        if not self.runner.has_eager_kernels:
            raise UsageError("only a program reaches this backend's kernels")
        return Observation(_run(self.call), [operand.storage() for operand in self.call.operands])

    def script(self, observed: Collection[Observable]) -> str:
        if not self.runner.has_eager_kernels and not self.has_function:
            raise UsageError(
                "only a program reaches this backend's kernels, and no function adds this one to a program"
            )
        mode = self.runner.mode("eager" if self.runner.has_eager_kernels else "static")
        source = mode.prepare(self.call).script(observed)
        setting = Setting.of(self.recorded)
        if setting.backend == "CPU" and setting.library:
            loading = f"import paddle\nimport ctypes\nctypes.CDLL({setting.library!r})  # it holds the kernel\n"
            return source.replace("import paddle\n", loading, 1)
        return source


def _run(call: Call) -> list[Tensor]:
    arrays = [operand.storage() for operand in call.operands]
    return [Tensor.from_framework(output) for output in call.bindings[MAIN](paddle, *arrays)]


def _backward_switch() -> Callable[[], bool]:
    """Return a function that tells whether Paddle's autograd is running. The wheels have no header for its class."""
    library = ctypes.PyDLL(paddle.base.libpaddle.__file__)
    instance, is_in_backward = library._ZN3egr10Controller8InstanceEv, library._ZNK3egr10Controller15GetIsInBackwardEv
    instance.restype, is_in_backward.restype = ctypes.c_void_p, ctypes.c_bool
    return partial(is_in_backward, ctypes.c_void_p(instance()))


def _after_each_library(then: Callable[[], object]) -> None:
    """Call a function whenever `ctypes` has loaded a library, which may have registered kernels."""
    load = ctypes.CDLL.__init__

    def load_and_go_on(*arguments: Any, **options: Any) -> None:
        load(*arguments, **options)
        then()

    ctypes.CDLL.__init__ = load_and_go_on  # type: ignore[method-assign]
