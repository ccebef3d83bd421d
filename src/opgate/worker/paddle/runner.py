"""Claims, names and modes of a Paddle build."""

from __future__ import annotations

import hashlib
import linecache
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import paddle

from opgate.catalog import Case, Op
from opgate.engine.call import MAIN, Call, Layout
from opgate.engine.mode import IN_PLACE, Mode, Observable
from opgate.engine.witness import Fusion, Witness
from opgate.model import Build, Cell, DType, UsageError
from opgate.worker.bindings import bind
from opgate.worker.paddle import modes
from opgate.worker.paddle.arguments import passed_by
from opgate.worker.paddle.custom_ops import calling_custom_op, is_custom, loaded_custom_ops
from opgate.worker.paddle.in_place import has_in_place_form, in_place
from opgate.worker.paddle.prepared import PaddleCall
from opgate.worker.paddle.replay import PaddleReplayer
from opgate.worker.paddle.witness import PaddleWitness, owner_of
from opgate.worker.replayer import Replayer
from opgate.worker.runner import SEED, Runner

CALLED_DIRECTLY = ("contiguous", "strided_copy")
"""Paddle looks these kernels up only for a custom device. On its own devices, the witness cannot see them run."""


def _installed_build() -> Build:
    # The sizes tell apart two builds of one commit without reading gigabytes.
    libraries = Path(paddle.__file__).parent.glob("*/lib[pc]*.so")
    sizes = sorted((library.name, library.stat().st_size) for library in libraries)
    identity = hashlib.sha256(f"{paddle.version.commit} {sizes}".encode()).hexdigest()
    return Build("paddle", paddle.__version__, identity)


class PaddleRunner(Runner):
    """Runs ops on Paddle. Without a subclass, this serves the CPU, a `gpu` place, and any custom device.

    The options are `device`, as `paddle.set_device` takes it, and `keys`, the backend's names in kernel keys.
    """

    mode_names = ("eager", "static", "to_static", "inference", "old_ir", IN_PLACE)
    has_eager_kernels = True
    """Whether eager mode reaches the backend's kernels. If not, a call is repeated through each program instead."""
    copies_traced_results = False
    """Whether a function under `to_static` returns copies of the op's outputs."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        self.device: str = options.get("device", "cpu")
        default_key = "CPU" if self.device == "cpu" else self.device
        self.keys: Sequence[str] = options.get("keys", [default_key])
        self._passed: dict[str, list[tuple[str, Any]]] = {}
        # Here, so that no job has to. Paddle quotes a line of these modules for each op that they add to a program.
        self._build = _installed_build()
        for module in ("base/framework.py", "base/executor.py", "static/input.py"):
            linecache.getlines(str(Path(paddle.__file__).parent / module))

    def device_count(self) -> int | None:
        if self.device == "cpu":
            return None
        if self.device == "gpu":
            return int(paddle.base.core.get_cuda_device_count())
        return int(paddle.base.core.get_custom_device_count(self.device))

    def wait(self) -> None:
        kind, _, _ = self.device.partition(":")
        for index in range(self.device_count() or 0):
            paddle.device.synchronize(f"{kind}:{index}")

    def add(self, left: float, right: float) -> float:
        operands = [paddle.to_tensor([number], dtype="float32", place=self.device) for number in (left, right)]
        return float(paddle.add(*operands).item())

    def build(self) -> Build:
        return self._build

    def cell(self, op: str, key: str) -> Cell | None:
        """Return the cell of a kernel key such as `(CPU, NCHW, float32)`, or None for a dtype that opgate lacks."""
        owner, *_, dtype = key.strip("()").split(", ")
        backend = self.backend if owner in self.keys else owner.lower()
        try:
            return Cell(backend, op, DType.parse(dtype))
        except UsageError:
            return None

    def claims(self) -> Iterable[tuple[str, DType]]:
        return [(cell.op, cell.dtype) for cell in self._owners()]

    def implementations(self) -> Mapping[str, Sequence[str]]:
        return {f"{cell.op}/{cell.dtype}": sorted(owners) for cell, owners in self._owners().items() if len(owners) > 1}

    def _owners(self) -> dict[Cell, set[str]]:
        """Return the backend's registered cells, each with the `keys` under which it has a kernel."""
        owners = defaultdict(set)
        for op, keys in paddle.base.core._get_registered_phi_kernels("all").items():
            for key in keys:
                cell = self.cell(op, key)
                if cell and cell.backend == self.backend:
                    owners[cell].add(owner_of(key))
        return owners

    def witness(self, cache: Path) -> Witness:
        owners = (self.keys[0], "device") if self.device == "cpu" else ("CPU", self.keys[0])
        return PaddleWitness(cache, self.cell, owners)

    def is_unknown(self, kernel: str) -> bool:
        core = paddle.base.core
        if is_custom(kernel) or kernel in core.get_all_op_names():
            return False
        return kernel not in core._get_registered_phi_kernels("all")

    def is_custom(self, kernel: str) -> bool:
        return is_custom(kernel)

    def custom_ops(self) -> Sequence[str]:
        return loaded_custom_ops()

    def kernel(self, op: Op, gradient: bool) -> str | None:
        return op.kernel_name(gradient) if op.function or op.paddle or op.old_ir else None

    def bindings(self, op: Op, attrs: Mapping[str, Any]) -> Mapping[str, Callable[..., Any]]:
        bindings = {}
        if op.paddle:
            is_custom_op = isinstance(op.paddle, str) and op.source and is_custom(op.paddle)
            bindings[MAIN] = bind(
                calling_custom_op(str(op.paddle)) if is_custom_op else op.paddle,
                attrs,
                lambda _, dtype: dtype.long_name,
            )
        if op.old_ir:  # it takes the function that adds an op, in the module's place
            bindings["old_ir"] = bind(op.old_ir, attrs, lambda _, dtype: _old_dtype(dtype))
        return bindings

    def call(self, drawn: Case, gradient: bool) -> Call:
        call = super().call(drawn, gradient)
        if call.traits.writes and is_custom(call.op):  # Paddle gives the op a dense copy of a view, and drops the copy
            call = replace(call, traits=replace(call.traits, dense=call.traits.writes))
        return call

    def modes(self, call: Call, every: bool) -> Sequence[str]:
        if call.kernel in CALLED_DIRECTLY and self.device not in paddle.device.get_all_custom_device_type():
            return []
        if call.has_fp8 and call.layout is not Layout.EVERY_OTHER:  # a program cannot take or return it
            return ["eager"] if MAIN in call.bindings and self.has_eager_kernels else []
        if call.layout is Layout.EVERY_OTHER:
            takes_views = self.has_eager_kernels and not (call.traits.writes and is_custom(call.op))
            return ["eager"] if MAIN in call.bindings and takes_views else []
        chosen = ["eager", "static"] if MAIN in call.bindings else []
        if chosen and every and call.dtype in (DType.FP32, DType.BF16):
            chosen.append("to_static")
            # A predictor needs inputs, has no gradients, and takes narrower floats only by converting a model.
            if call.shapes and not call.wanted and call.dtype is DType.FP32:
                chosen.append("inference")
        if "old_ir" in call.bindings:
            chosen.append("old_ir")
        return [mode for mode in chosen if mode != "eager" or self.has_eager_kernels]

    def arguments(self, call: Call) -> Iterable[tuple[str, object]]:
        # A gradient has the arguments of its forward call.
        key = repr((call.op, call.form, call.dtype, call.attributes, call.shapes, list(call.bindings)))
        if key not in self._passed:
            self._passed[key] = passed_by(call)
        return self._passed[key]

    def forms(self, call: Call) -> Sequence[str]:
        is_plain = not call.wanted and not call.traits.writes and call.layout is Layout.CONTIGUOUS
        return [IN_PLACE] if is_plain and has_in_place_form(call.op) and "eager" in self.modes(call, False) else []

    def mode(self, name: str, passes: Sequence[str] = ()) -> Mode:
        observes: Sequence[Observable] = (Observable.KERNELS,)
        if name in ("eager", IN_PLACE):
            observes = tuple(Observable)
        elif name in ("static", "inference") and not self.has_eager_kernels:
            # Not the old IR: its kernels for deployed models take their weights as constant, by design.
            observes = (Observable.KERNELS, Observable.RERUNS)
        return Mode(name, partial(self._prepare, name, passes), observes)

    def fusion(self, op: Op, dtype: DType) -> Fusion | None:
        if self.device == "cpu" and op.name == "matmul_add" and dtype in (DType.FP32, DType.FP64):
            return Fusion("static", must=["fc"], never=["matmul", "add"], passes=["matmul_add_act_fuse_pass"])
        return None

    def copy_kernel(self) -> str:
        return "memcpy"

    def replayer(self) -> Replayer:
        return PaddleReplayer()

    def on_host(self) -> Runner:
        names = list(self.flags())
        return _PlainCpu("cpu", {"flags": paddle.get_flags(names) if names else {}})

    def _set_up(self, call: Call, module: Any) -> None:
        module.set_device(self.device)
        # At the default level, an error's message begins with opgate's own stack.
        module.set_flags({"FLAGS_call_stack_level": 0, **self.flags()})
        super()._set_up(call, module)

    def script_head(self) -> str:
        libraries = os.environ.get("CUSTOM_DEVICE_ROOT")
        if libraries and self.device in paddle.device.get_all_custom_device_type():
            return f"import os\nos.environ.setdefault('CUSTOM_DEVICE_ROOT', {libraries!r})\n"
        return ""

    def script_imports(self) -> str:
        return f"{self.script_head()}import numpy as np\nimport paddle\n"

    def _seed(self, module: Any) -> None:
        module.seed(SEED)

    def _prepare(self, mode: str, passes: Sequence[str], call: Call) -> PaddleCall:
        options: dict[str, Any] = {"strided": call.layout is Layout.EVERY_OTHER}
        if mode == IN_PLACE:
            options = {"op": call.op}
        elif mode == "static":
            options = {"passes": list(passes)}
        elif mode == "to_static":
            options = {"copy": self.copies_traced_results}
        elif mode == "inference":
            options = {"configure": self.configure_predictor}
        elif mode == "old_ir":
            options = {"dtype": call.dtype.long_name, "steering": self.old_ir_attributes(call)}
        binding = call.bindings["old_ir" if mode == "old_ir" else MAIN]
        function = in_place if mode == IN_PLACE else getattr(modes, mode)
        set_up = partial(self._set_up, call)
        return PaddleCall(call, binding, function, options, set_up, self.script_imports, self.device)

    def flags(self) -> dict[str, Any]:
        """Return the flags that steer Paddle to this backend."""
        return {}

    def old_ir_attributes(self, call: Call) -> dict[str, Any]:
        """Return the attributes that steer an op of the old IR to this backend."""
        return {"use_onednn": False, "use_mkldnn": False}  # in 3.0.0 some ops have it on by default

    def configure_predictor(self, config: Any) -> None:
        """Point a `paddle.inference.Config` at this backend."""
        config.disable_mkldnn()
        if self.device == "gpu":
            config.enable_use_gpu(64, 0)
        elif self.device != "cpu":
            config.enable_custom_device(self.device, 0)


class _PlainCpu(PaddleRunner):
    """The CPU, with another runner's flags put back as they were."""

    def flags(self) -> dict[str, Any]:
        return dict(self.options["flags"])


def _old_dtype(dtype: DType) -> int:
    return int(paddle.base.framework.convert_to_proto_type(dtype.long_name))
