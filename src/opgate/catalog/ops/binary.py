"""Elementwise ops of two operands."""

import numpy as np

from opgate.catalog import NUMBERS, Op
from opgate.catalog.samples import binary

OPS = [
    Op("add", np.add, binary(), dtypes=NUMBERS, paddle="_C_ops.add", torch="add", grad=True, pointwise=True),
    Op(
        "multiply",
        np.multiply,
        binary(),
        dtypes=NUMBERS,
        paddle="_C_ops.multiply",
        torch="mul",
        grad=True,
        pointwise=True,
    ),
]
