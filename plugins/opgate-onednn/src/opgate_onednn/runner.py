"""Steers Paddle to its oneDNN kernels."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import paddle

from opgate.catalog import Op
from opgate.engine.call import Call
from opgate.worker import DType, Fusion, UnfitBuildError
from opgate.worker.paddle import PaddleRunner

DATA_TYPES = {DType.BF16: "bfloat16", DType.INT8: "int8", DType.UINT8: "int8"}


class OneDnnRunner(PaddleRunner):
    """Runs Paddle's oneDNN kernels, in every mode that can reach them."""

    # Eager mode runs the plain CPU kernel whatever the flags say.
    has_eager_kernels = False
    # Paddle 3.3.1 reads freed memory when the oneDNN pass replaces the op that gives a traced function's result.
    copies_traced_results = True

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        if not paddle.base.core.is_compiled_with_mkldnn():
            raise UnfitBuildError(f"paddle {paddle.__version__} was built without oneDNN", may_lack=True)

    def configure(self, module: Any) -> None:
        # Paddle turns oneDNN's errors into a bare `std::exception`, so oneDNN must print the cause itself. It is set
        # here, so that existing tests print what they always do.
        os.environ.setdefault("ONEDNN_VERBOSE", "error,check")

    def fusion(self, op: Op, dtype: DType) -> Fusion | None:
        if op.name == "matmul_add" and dtype is DType.FP32:
            return Fusion("inference", must=["fc"], never=["matmul", "add"])
        return None

    def flags(self) -> dict[str, Any]:
        # Two separate flags, of which older builds have only the second.
        known = paddle.base.core.globals()
        return {flag: True for flag in ("FLAGS_use_onednn", "FLAGS_use_mkldnn") if flag in known}

    def old_ir_attributes(self, call: Call) -> dict[str, Any]:
        data_type = DATA_TYPES.get(call.dtype, "float32")
        return {"use_onednn": True, "use_mkldnn": True, "onednn_data_type": data_type, "mkldnn_data_type": data_type}

    def configure_predictor(self, config: Any) -> None:
        config.enable_mkldnn()
