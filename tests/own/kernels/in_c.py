"""A C kernel through ctypes, right and with planted faults. The tests compile it beside this file."""

import ctypes
from pathlib import Path

import numpy as np

from opgate.catalog import Op, sample, tensor

LIBRARY = ctypes.CDLL(str(Path(__file__).with_name("softmax.so")))
LIBRARY.softmax.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long, ctypes.c_long, ctypes.c_int]
FAULTS = ["right", "no_maximum", "maximum_from_zero", "whole_tiles", "no_tail", "last_unwritten", "rows_in_16_bits"]
FAULTS.append("loads_tiles")


def reference(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def kernel(framework, fault, dense=True):
    def softmax(x):
        x = x.contiguous() if dense else x
        out = framework.empty(list(x.shape), dtype=x.dtype)
        if 0 not in x.shape:
            LIBRARY.softmax(x.data_ptr(), out.data_ptr(), *x.shape, FAULTS.index(fault))
        return out

    return softmax


def entry(name, function):
    return Op(name, reference, [sample("rows", tensor(4, 16))], function=function, dtypes=["fp32"])
