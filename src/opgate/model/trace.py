"""Recorded kernel calls. The controller reads them from a trace, and sends them to the worker that replays them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opgate.model.cell import DType
from opgate.model.enums import StrEnum

ITEM_BYTES = {
    **dict.fromkeys((DType.BOOL, DType.INT8, DType.UINT8), 1),
    **dict.fromkeys((DType.INT16, DType.FP16, DType.BF16), 2),
    **dict.fromkeys((DType.INT32, DType.FP32), 4),
    **dict.fromkeys((DType.INT64, DType.FP64, DType.COMPLEX64), 8),
    DType.COMPLEX128: 16,
}
"""The dtypes whose values a trace can hold."""
PLUMBING = re.compile(
    r"empty(_like|_strided)?|set|fetch.*|feed.*|data|shadow_.*|py_func|run_program|(save|load)(_combine)?|from_file"
    r"|_?print(_kernel)?|_?(functional_)?assert.*|_?pin_memory|manual_seed|_efficientzerotensor"
)
"""These allocate, hand over, store or report tensors, and compute none."""
TEXT = "(a text)"
"""Stands for a text that a trace does not hold."""
Shape = tuple[int, ...]
Argument = Any
"""None, a bool, a number, a text, a list of arguments, or a dictionary with one of these keys.

`tensor` is a position in the call's `tensors`, `dtype` is a dtype's name, `float` is `inf`, `-inf` or `nan`, `complex`
is the two parts, and `device` stands for whichever device the call runs on.
"""


@dataclass(frozen=True, slots=True)
class Statistics:
    """What is kept of a tensor whose values are drawn again. It roughly describes the first call's finite elements."""

    mean: float
    deviation: float
    low: float
    high: float
    is_mask: bool = False
    """Each element is either `low` or `high`."""

    @classmethod
    def evenly(cls, low: float, high: float) -> Statistics:
        """Return the statistics of values that fill a range."""
        return cls(low / 2 + high / 2, high / 2 - low / 2, low, high)


@dataclass(frozen=True, slots=True)
class Extremes:
    """What a float tensor held over all of the calls. In a trace, each number is zero or a power of two."""

    low: float | None = None
    high: float | None = None
    """With `low`, bounds of the finite elements that no mask hid."""
    least_peak: float | None = None
    """The greatest magnitude within the call where that was least. A call on zeros does not count."""
    hides_with: float | None = None
    """The finite number with which a mask hid some elements."""
    has_nan: bool = False
    has_infinity: bool = False
    has_minus_infinity: bool = False


class Edge(StrEnum):
    """A part of a tensor's `Extremes` that has a replay of its own. The replay's id ends in it."""

    EXTREMES = "extremes"
    SMALL = "small"
    MASKED = "masked"
    MINUS_INFINITE = "minus_infinite"
    INFINITE = "infinite"
    NAN = "nan"


@dataclass(frozen=True, slots=True)
class Operand:
    """A tensor that a call took or gave. With neither `values` nor `statistics`, any values will do."""

    dtype: DType
    shape: Shape
    strides: Shape | None = None
    """In elements. None for a contiguous tensor."""
    values: bytes | None = None
    """The elements in row-major order, little-endian."""
    statistics: Statistics | None = None
    trues: int | None = None
    """The number of a mask's true elements, where that decides a shape."""
    extremes: Extremes | None = None

    @property
    def size(self) -> int:
        """Return the number of elements."""
        return math.prod(self.shape)


@dataclass(frozen=True, kw_only=True, slots=True)
class Call:
    """One distinct call of a kernel."""

    op: str
    dtype: DType
    """With `op`, the cell that did the work."""
    overload: str = ""
    """torch's full name, such as `aten::add_.Tensor`."""
    count: int = 1
    arguments: tuple[Argument, ...] = ()
    tensors: tuple[Operand, ...] = ()
    outputs: tuple[tuple[Operand | None, ...], ...] = ()
    """The tensors of each output. One that the caller did not want is None."""
    optional: bool = False
    """Only the way in which the CPU does its work led to this call, so another device need not have the kernel."""
    only_for_cpu: bool = False
    """Another device does this work with a kernel of another name. Unless `optional`, it is an optimiser's step."""
    is_setup: bool = False
    """Each of these calls came before its process had run a layer, as those do that load or initialise weights."""
    problem: str = ""
    """Why the arguments were not recorded. The call still shows that the kernel is needed."""
    forward: Call | None = None
    """For one of Paddle's gradient kernels, the call that it differentiates."""
    wanted: tuple[int, ...] = ()
    """The positions among the forward call's tensors of those whose gradients were wanted."""

    @property
    def framework(self) -> str:
        """Return `torch` or `paddle`."""
        return "torch" if self.overload else "paddle"

    @property
    def is_plumbing(self) -> bool:
        """Return whether the call computes no tensor, so that nothing is missing if no test checks it."""
        return bool(PLUMBING.fullmatch(self.op)) or not (self.outputs or self.problem)

    @property
    def order(self) -> int:
        """Return how often `forward` is differentiated: 2 for Paddle's `_double_grad` kernels."""
        if self.forward is None:
            return 0
        return 1 + self.op.endswith(("_double_grad", "_grad_grad")) + 2 * self.op.endswith("_triple_grad")

    @property
    def results(self) -> list[Operand]:
        """Return the tensors that the call gave."""
        return [tensor for output in self.outputs for tensor in output if tensor]


@dataclass(frozen=True)
class Demand:
    """How often a workload calls a kernel."""

    op: str
    dtype: DType
    calls: int
    optional: bool
    """A device need not have the kernel."""
    needs_test: bool = True
    """False if nothing is missing when no test checks the kernel."""
    only_for_cpu: bool = False
    """A device that lacks the kernel does its work with kernels that the trace does not name."""
    is_detour: bool = False
    """A card runs the kernel in place of recorded ones, so no call of it can be replayed."""


@dataclass(frozen=True)
class Need:
    """A kernel that a workload needs, and how it stands on one backend."""

    op: str
    dtype: DType
    calls: int
    status: str
    """`missing`, `claimed`, or the cell's state where there are results."""
    note: str = ""


def kind_of(dtype: DType) -> tuple[bool, ...]:
    """Return what is equal for two floats, two integers or two complex types."""
    return dtype.is_float, dtype.is_complex, dtype is DType.BOOL


def leaves(argument: Argument) -> Iterator[Argument]:
    """Yield an argument, or all that a list of arguments holds."""
    if isinstance(argument, list | tuple):
        for item in argument:
            yield from leaves(item)
    else:
        yield argument


def marked(argument: Argument, key: str) -> list[Any]:
    """Return the values of the dictionaries in an argument that have a key, such as the positions of its tensors."""
    return [leaf[key] for leaf in leaves(argument) if isinstance(leaf, dict) and key in leaf]
