"""Claims, names and modes of a Paddle build."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import paddle

from opgate.catalog import Case, Op, Tensor
from opgate.model import Build, Cell, DType, UsageError
from opgate.worker.paddle import modes
from opgate.worker.paddle.witness import PaddleWitness
from opgate.worker.runner import Runner, Witness


class PaddleRunner(Runner):
    """Options: `device`, as `paddle.set_device` takes it, and `keys`, the backend's names in kernel keys.

    As it stands it serves the CPU, a `gpu` place, and any custom device.
    """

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
        chosen = ["eager", "static"] if case.op.paddle else []
        if chosen and every:
            chosen.append("to_static")
            # A predictor needs inputs, has no gradients, and takes narrower floats only by converting a model.
            if case.sample.inputs and not gradient and case.dtype is DType.FP32:
                chosen.append("inference")
        return [*chosen, "old_ir"] if case.op.old_ir else chosen

    def run(self, case: Case, mode: str, gradient: bool) -> list[Tensor]:
        place = paddle.set_device(self.device)
        paddle.set_flags({"FLAGS_call_stack_level": 0})  # or an error's message begins with opgate's own stack
        if mode == "old_ir":
            return modes.old_ir(case, gradient, place, self.old_ir_attributes(case))
        if mode == "inference":
            return modes.inference(case, place, self.configure_predictor)
        if mode == "static":
            return modes.static(case, gradient, place)
        return modes.dynamic(case, gradient, self.traced_result if mode == "to_static" else None)

    def traced_result(self, output: Any) -> Any:
        """What a function under `to_static` returns for an output of the op."""
        return output

    def old_ir_attributes(self, case: Case) -> dict[str, Any]:
        """The attributes that steer an op of the old IR to this backend."""
        return {}

    def configure_predictor(self, config: Any) -> None:
        """Point a `paddle.inference.Config` at this backend."""
        config.disable_mkldnn()
        if self.device == "gpu":
            config.enable_use_gpu(64, 0)
        elif self.device != "cpu":
            config.enable_custom_device(self.device, 0)
