"""Claims, names and modes of a Paddle build."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import paddle

from opgate.catalog import Case, Op, Tensor
from opgate.model import Build, Cell, DType, UsageError
from opgate.worker import script
from opgate.worker.paddle import modes
from opgate.worker.paddle.witness import PaddleWitness
from opgate.worker.runner import SEED, Fusion, NoSuchOpError, Runner, Witness, bind


class PaddleRunner(Runner):
    """Options: `device`, as `paddle.set_device` takes it, and `keys`, the backend's names in kernel keys.

    As it stands it serves the CPU, a `gpu` place, and any custom device.
    """

    copies_traced_results = False
    """Whether a function under `to_static` returns copies of the op's outputs."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        self.device: str = options.get("device", "cpu")
        self.keys: Sequence[str] = options.get("keys", ["CPU" if self.device == "cpu" else self.device])

    def device_count(self) -> int | None:
        if self.device == "cpu":
            return None
        core = paddle.base.core
        return int(core.get_cuda_device_count() if self.device == "gpu" else core.get_custom_device_count(self.device))

    def build(self) -> Build:
        return self._build

    @cached_property
    def _build(self) -> Build:
        # The sizes tell apart two builds of one commit without reading gigabytes.
        folder = Path(paddle.__file__).parent
        sizes = sorted((each.name, each.stat().st_size) for each in folder.glob("*/lib[pc]*.so"))
        identity = hashlib.sha256(f"{paddle.version.commit} {sizes}".encode()).hexdigest()
        return Build("paddle", paddle.__version__, identity)

    def cell(self, op: str, key: str) -> Cell | None:
        """The cell of a kernel key such as `(CPU, NCHW, float32)`. None if opgate has no name for its dtype."""
        owner, *_, dtype = key.strip("()").split(", ")
        try:
            return Cell(self.backend if owner in self.keys else owner.lower(), op, DType.parse(dtype))
        except UsageError:
            return None

    def claims(self) -> Iterable[tuple[str, DType]]:
        registry = paddle.base.core._get_registered_phi_kernels("all")
        cells = (self.cell(op, key) for op, keys in registry.items() for key in keys)
        return [(cell.op, cell.dtype) for cell in cells if cell and cell.backend == self.backend]

    def witness(self, cache: Path) -> Witness:
        return PaddleWitness(cache, self.cell)

    def kernel(self, op: Op, gradient: bool) -> str | None:
        if not op.paddle and not op.old_ir:
            return None
        return op.name if not gradient else op.grad if isinstance(op.grad, str) else f"{op.name}_grad"

    def modes(self, case: Case, gradient: bool, every: bool) -> Sequence[str]:
        if case.sample.is_strided:
            return ["eager"] if case.op.paddle else []
        chosen = ["eager", "static"] if case.op.paddle else []
        if chosen and every and case.dtype in (DType.FP32, DType.BF16):
            chosen.append("to_static")
            # A predictor needs inputs, has no gradients, and takes narrower floats only by converting a model.
            if case.sample.inputs and not gradient and case.dtype is DType.FP32:
                chosen.append("inference")
        return [*chosen, "old_ir"] if case.op.old_ir else chosen

    def fusion(self, op: Op, dtype: DType) -> Fusion | None:
        if (self.device, op.name) == ("cpu", "matmul_add") and dtype in (DType.FP32, DType.FP64):
            return Fusion("static", must=["fc"], never=["matmul", "add"], passes=["matmul_add_act_fuse_pass"])
        return None

    def run(self, case: Case, mode: str, gradient: bool) -> list[Tensor]:
        self._set_up(paddle, case)
        function, arguments = self._mode(case, mode, gradient)
        binding = self._binding(case, mode)
        try:
            arrays = function(binding if mode == "old_ir" else partial(binding, paddle), **arguments)
        except ValueError as error:
            if re.fullmatch(r'Operator "\w+" has not been registered\.', str(error)):
                raise NoSuchOpError(str(error)) from None
            raise
        return [Tensor.from_framework(each) for each in arrays]

    def script(self, case: Case, mode: str, gradient: bool) -> str:
        function, arguments = self._mode(case, mode, gradient)
        parts = [script.definitions(function), script.traced("set_up", lambda p: self._set_up(p, case), ["paddle"])]
        names = ["add" if mode == "old_ir" else "paddle"]
        parts.append(script.traced("call", self._binding(case, mode), names, case.inputs))
        if arguments.pop("configure", None):
            parts.append(script.traced("configure", self.configure_predictor, ["config"]))
            arguments["configure"] = script.Code("configure")
        call = "call" if mode == "old_ir" else "lambda *inputs: call(paddle, *inputs)"
        listed = "".join(f"    {key}={script.literal(value)},\n" for key, value in arguments.items())
        return "\n\n".join([*parts, f"set_up(paddle)\ngot = {function.__name__}(\n    {call},\n{listed})\n"])

    def _set_up(self, module: Any, case: Case) -> None:
        module.set_device(self.device)
        # At the default level, an error's message begins with opgate's own stack.
        module.set_flags({"FLAGS_call_stack_level": 0, **self.flags()})
        if case.op.verify:
            module.seed(SEED)

    def _binding(self, case: Case, mode: str) -> Callable[..., Any]:
        """It takes `paddle`, or the old IR's `add`, and then the inputs."""
        if mode != "old_ir":
            return bind(case.op.paddle, case.sample.attrs, lambda _, dtype: dtype.long_name)
        return bind(case.op.old_ir, case.sample.attrs, lambda _, dtype: _old_dtype(dtype))

    def _mode(self, case: Case, mode: str, gradient: bool) -> tuple[Callable[..., Any], dict[str, Any]]:
        """The function of `modes`, and all its arguments but the first."""
        given = case.arrays(gradient)
        if mode == "inference":
            return modes.inference, {"inputs": given["inputs"], "configure": self.configure_predictor}
        if mode == "old_ir":
            return modes.old_ir, {**given, "dtype": case.dtype.long_name, "steering": self.old_ir_attributes(case)}
        if mode == "static":
            fusion = self.fusion(case.op, case.dtype)
            return modes.static, {**given, "passes": list(fusion.passes if fusion else ())}
        if mode == "to_static":
            return modes.to_static, {**given, "copy": self.copies_traced_results}
        return modes.eager, {**given, "strided": case.sample.is_strided}

    def flags(self) -> dict[str, Any]:
        """The flags that steer Paddle to this backend."""
        return {}

    def old_ir_attributes(self, case: Case) -> dict[str, Any]:
        """The attributes that steer an op of the old IR to this backend."""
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
