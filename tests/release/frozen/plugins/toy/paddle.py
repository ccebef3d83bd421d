"""A framework of four kernels, made of NumPy. Every call goes through `dispatch`, which a witness can replace."""

import numpy as np

__version__ = "1.0"
KERNELS = {"tanh": np.tanh, "sin": np.sin, "cos": np.cos, "exp": np.exp}


def dispatch(op, x):
    return KERNELS[op](x)


def call(op, x):
    return dispatch(op, x)


class Tensor:
    pass
