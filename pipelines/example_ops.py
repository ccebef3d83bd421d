"""The catalog's entry for the custom op of the example device."""

import numpy as np

from opgate.catalog import Op
from opgate.catalog.samples import unary

OPS = [Op("squared_relu", lambda x: np.maximum(x, 0) ** 2, unary(), torch="example::squared_relu")]
