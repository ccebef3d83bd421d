"""Claims, names and modes of a Paddle build."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import paddle

from opgate.catalog import Case, Op, Tensor
from opgate.engine import script
from opgate.engine.witness import Witness
from opgate.model import Build, Cell, DType, UsageError
from opgate.worker.paddle import modes, plain_script, timing
from opgate.worker.paddle.witness import PaddleWitness, owner_of
from opgate.worker.replayer import Replayer
from opgate.worker.runner import SEED, Fusion, NoSuchOpError, Runner, bind


class PaddleRunner(Runner):
    """Runs ops on Paddle. Without a subclass, this serves the CPU, a `gpu` place, and any custom device.

    The options are `device`, as `paddle.set_device` takes it, and `keys`, the backend's names in kernel keys.
    """

    copies_traced_results = False
    """Whether a function under `to_static` returns copies of the op's outputs."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        self.device: str = options.get("device", "cpu")
        default_key = "CPU" if self.device == "cpu" else self.device
        self.keys: Sequence[str] = options.get("keys", [default_key])

    def device_count(self) -> int | None:
        if self.device == "cpu":
            return None
        if self.device == "gpu":
            return int(paddle.base.core.get_cuda_device_count())
        return int(paddle.base.core.get_custom_device_count(self.device))

    def add(self, left: float, right: float) -> float:
        operands = [paddle.to_tensor([number], dtype="float32", place=self.device) for number in (left, right)]
        return float(paddle.add(*operands).item())

    def build(self) -> Build:
        return self._build

    @cached_property
    def _build(self) -> Build:
        # The sizes tell apart two builds of one commit without reading gigabytes.
        libraries = Path(paddle.__file__).parent.glob("*/lib[pc]*.so")
        sizes = sorted((library.name, library.stat().st_size) for library in libraries)
        identity = hashlib.sha256(f"{paddle.version.commit} {sizes}".encode()).hexdigest()
        return Build("paddle", paddle.__version__, identity)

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
        return PaddleWitness(cache, self.cell)

    def kernel(self, op: Op, gradient: bool) -> str | None:
        if not op.paddle and not op.old_ir:
            return None
        if not gradient:
            return op.name
        if isinstance(op.grad, str):
            return op.grad
        return f"{op.name}_grad"

    def modes(self, case: Case, gradient: bool, every: bool) -> Sequence[str]:
        if case.sample.is_strided:
            return ["eager"] if case.op.paddle else []
        chosen = ["eager", "static"] if case.op.paddle else []
        if chosen and every and case.dtype in (DType.FP32, DType.BF16):
            chosen.append("to_static")
            # A predictor needs inputs, has no gradients, and takes narrower floats only by converting a model.
            if case.sample.inputs and not gradient and case.dtype is DType.FP32:
                chosen.append("inference")
        if case.op.old_ir:
            chosen.append("old_ir")
        return chosen

    def fusion(self, op: Op, dtype: DType) -> Fusion | None:
        if self.device == "cpu" and op.name == "matmul_add" and dtype in (DType.FP32, DType.FP64):
            return Fusion("static", must=["fc"], never=["matmul", "add"], passes=["matmul_add_act_fuse_pass"])
        return None

    def run(self, case: Case, mode: str, gradient: bool) -> list[Tensor]:
        self._set_up(paddle, case)
        function, arguments = self._mode(case, mode, gradient)
        binding = self._binding(case, mode)
        if mode != "old_ir":
            binding = partial(binding, paddle)
        try:
            arrays = function(binding, **arguments)
        except ValueError as error:
            if re.fullmatch(r'Operator "\w+" has not been registered\.', str(error)):
                raise NoSuchOpError(str(error)) from None
            raise
        return [Tensor.from_framework(array) for array in arrays]

    def timed(self, case: Case, mode: str, gradient: bool) -> Callable[[int], None]:
        self._set_up(paddle, case)
        if mode not in ("eager", "static"):
            raise NoSuchOpError(f"only eager and static mode can be timed, and this kernel needs {mode}")
        prepare = timing.eager if mode == "eager" else timing.static
        wanted = case.differentiated if gradient else []
        once = prepare(partial(self._binding(case, mode), paddle), case.arrays(False)["inputs"], wanted)

        def run(count: int) -> None:
            for _ in range(count):
                once()
            if self.device != "cpu":
                paddle.device.synchronize()

        return run

    def replayer(self) -> Replayer:
        from opgate.worker.paddle.replay import PaddleReplayer  # it builds on this module

        return PaddleReplayer(self)

    def script(self, case: Case, mode: str, gradient: bool) -> str:
        source = self._script(case, mode, gradient)
        libraries = os.environ.get("CUSTOM_DEVICE_ROOT")
        if libraries and self.device in paddle.device.get_all_custom_device_type():
            return f"import os\nos.environ.setdefault('CUSTOM_DEVICE_ROOT', {libraries!r})\n{source}"
        return source

    def _script(self, case: Case, mode: str, gradient: bool) -> str:
        function, arguments = self._mode(case, mode, gradient)
        is_plain = not arguments.get("passes") and not case.sample.is_strided
        if is_plain and mode in ("eager", "static"):
            write = plain_script.eager if mode == "eager" else plain_script.static
            set_up = script.statements(lambda module: self._set_up(module, case), ["paddle"])
            return "\n".join(
                [
                    "import numpy as np",
                    "import paddle",
                    "",
                    *set_up,
                    *write(case, gradient, self._binding(case, mode)),
                    "",
                ]
            )
        if mode == "old_ir":
            first_parameter = "add"
            call = "call"
        else:
            first_parameter = "paddle"
            call = "lambda *inputs: call(paddle, *inputs)"
        parts = [
            script.definitions(function),
            script.traced("set_up", lambda module: self._set_up(module, case), ["paddle"]),
            script.traced("call", self._binding(case, mode), [first_parameter], case.inputs),
        ]
        if "configure" in arguments:
            parts.append(script.traced("configure", self.configure_predictor, ["config"]))
            arguments["configure"] = script.Code("configure")
        argument_lines = "".join(f"    {key}={script.literal(value)},\n" for key, value in arguments.items())
        parts.append(f"set_up(paddle)\ngot = {function.__name__}(\n    {call},\n{argument_lines})\n")
        return "\n\n".join(parts)

    def _set_up(self, module: Any, case: Case) -> None:
        module.set_device(self.device)
        # At the default level, an error's message begins with opgate's own stack.
        module.set_flags({"FLAGS_call_stack_level": 0, **self.flags()})
        if case.op.verify:
            module.seed(SEED)

    def _binding(self, case: Case, mode: str) -> Callable[..., Any]:
        """Return the op as a function that takes `paddle`, or the old IR's `add`, and then the inputs."""
        if mode != "old_ir":
            return bind(case.op.paddle, case.sample.attrs, lambda _, dtype: dtype.long_name)
        return bind(case.op.old_ir, case.sample.attrs, lambda _, dtype: _old_dtype(dtype))

    def _mode(self, case: Case, mode: str, gradient: bool) -> tuple[Callable[..., Any], dict[str, Any]]:
        """Return the function in `modes` that implements `mode`, and all its arguments but the first."""
        arrays = case.arrays(gradient)
        if mode == "inference":
            return modes.inference, {"inputs": arrays["inputs"], "configure": self.configure_predictor}
        if mode == "old_ir":
            return modes.old_ir, {**arrays, "dtype": case.dtype.long_name, "steering": self.old_ir_attributes(case)}
        if mode == "static":
            fusion = self.fusion(case.op, case.dtype)
            passes = list(fusion.passes) if fusion else []
            return modes.static, {**arrays, "passes": passes}
        if mode == "to_static":
            return modes.to_static, {**arrays, "copy": self.copies_traced_results}
        return modes.eager, {**arrays, "strided": case.sample.is_strided}

    def flags(self) -> dict[str, Any]:
        """Return the flags that steer Paddle to this backend."""
        return {}

    def old_ir_attributes(self, case: Case) -> dict[str, Any]:
        """Return the attributes that steer an op of the old IR to this backend."""
        return {"use_onednn": False, "use_mkldnn": False}  # in 3.0.0 some ops have it on by default

    def configure_predictor(self, config: Any) -> None:
        """Point a `paddle.inference.Config` at this backend."""
        config.disable_mkldnn()
        if self.device == "gpu":
            config.enable_use_gpu(64, 0)
        elif self.device != "cpu":
            config.enable_custom_device(self.device, 0)


def _old_dtype(dtype: DType) -> int:
    return int(paddle.base.framework.convert_to_proto_type(dtype.long_name))
