"""Reductions."""

import numpy as np

from opgate.catalog import Op
from opgate.catalog.samples import unary

OPS = [
    Op("squared_l2_norm", lambda x: np.sum(x * x).reshape(1), unary(), paddle="_C_ops.squared_l2_norm", grad=True),
]
