"""All that an op module imports. A module lists its entries in `OPS`."""

from opgate.catalog.case import Case
from opgate.catalog.domain import Domain
from opgate.catalog.entry import (
    FLOATS,
    INTS,
    NUMBERS,
    QUANTISED,
    REALS,
    Aten,
    Input,
    Op,
    Sample,
    computed,
    old_op,
    sample,
    tensor,
)
from opgate.engine.corruption import corrupted
from opgate.engine.tensors import FP8, Array, Tensor
from opgate.engine.traits import Traits
from opgate.model import DType

__all__ = [
    "FLOATS",
    "FP8",
    "INTS",
    "NUMBERS",
    "QUANTISED",
    "REALS",
    "Array",
    "Aten",
    "Case",
    "DType",
    "Domain",
    "Input",
    "Op",
    "Sample",
    "Tensor",
    "Traits",
    "computed",
    "corrupted",
    "old_op",
    "sample",
    "tensor",
]
