"""What the gate counts: one kernel of one backend in one dtype."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from opgate.model.enums import StrEnum
from opgate.model.errors import UsageError, unknown


class DType(StrEnum):
    """An element type of a kernel."""

    FP64 = "fp64"
    FP32 = "fp32"
    FP16 = "fp16"
    BF16 = "bf16"
    FP8_E4M3 = "fp8_e4m3"
    FP8_E5M2 = "fp8_e5m2"
    INT64 = "int64"
    INT32 = "int32"
    INT16 = "int16"
    INT8 = "int8"
    UINT64 = "uint64"
    UINT32 = "uint32"
    UINT16 = "uint16"
    UINT8 = "uint8"
    BOOL = "bool"
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"
    STRING = "pstring"

    @classmethod
    def parse(cls, text: str) -> DType:
        """Return the dtype of a name in opgate's spelling or a framework's, in any letter case."""
        try:
            return _SPELLINGS[text.strip().lower()]
        except KeyError:
            raise UsageError(unknown("dtype", text, _SPELLINGS)) from None

    @property
    def long_name(self) -> str:
        """Return the name that NumPy and the frameworks use."""
        return _LONG_NAMES.get(self, self.value)

    @property
    def is_float(self) -> bool:
        """Return whether this is a real floating-point type."""
        return self in _LONG_NAMES

    @property
    def is_complex(self) -> bool:
        """Return whether this is a complex type."""
        return self in (DType.COMPLEX64, DType.COMPLEX128)


_LONG_NAMES = {
    DType.FP64: "float64",
    DType.FP32: "float32",
    DType.FP16: "float16",
    DType.BF16: "bfloat16",
    DType.FP8_E4M3: "float8_e4m3fn",
    DType.FP8_E5M2: "float8_e5m2",
}
_SPELLINGS = {
    **{dtype.value: dtype for dtype in DType},
    **{name: dtype for dtype, name in _LONG_NAMES.items()},
    **{"double": DType.FP64, "float": DType.FP32, "half": DType.FP16, "f64": DType.FP64, "f32": DType.FP32},
    **{"f16": DType.FP16, "s8": DType.INT8, "u8": DType.UINT8},
}


class Cell(NamedTuple):
    """One kernel of one backend in one dtype."""

    backend: str
    op: str
    dtype: DType

    def __str__(self) -> str:
        return f"{self.backend}/{self.op}/{self.dtype}"

    @classmethod
    @lru_cache(maxsize=4096)
    def parse(cls, text: str) -> Cell:
        """Return the cell that `backend/op/dtype` names."""
        parts = text.split("/")
        if len(parts) != 3:
            raise UsageError(f"{text!r} is no cell; write backend/op/dtype")
        return cls(parts[0], parts[1], DType.parse(parts[2]))


@dataclass(frozen=True)
class Tolerance:
    """An element may be off by `relative` times the sum of its own size and the output's mean size."""

    relative: float
    reason: str
