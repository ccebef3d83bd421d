"""Gives some of Paddle's own kernels a fault. The test installs this as `sitecustomize`, before the witness."""

import ctypes
import os

import faults
import numpy as np
import paddle  # noqa: F401 (it registers the kernels)

FAULTS = {
    ("cpu", "float32"): {
        "sin": faults.damages_input(0),
        "cos": faults.overruns,
        "atan": faults.reads_its_output,
        "sinh": faults.changes_its_last_result,
        "cosh": faults.misreads_input(0),
        "asinh": faults.caches_by_address(0),
        "tanh": faults.misplaces_its_output,
        "exp": faults.overwrites_before_it_reads,
        "erf": faults.none,
        "tan_grad": faults.damages_input(1),
        "asin_grad": faults.overruns,
        "acos_grad": faults.reads_its_output,
        "atanh_grad": faults.changes_its_last_result,
        "square_grad": faults.misreads_input(1),
        "log1p_grad": faults.misreads_input(0),
        "log_grad": faults.caches_by_address(0),
        "erf_grad": faults.none,
    },
    ("cpu", "bfloat16"): {"multiply": faults.truncates(np.multiply)},
    ("onednn", "float32"): {
        "tanh": faults.damages_input(0),
        "exp": faults.overruns,
        "sqrt": faults.caches_by_address(0),
        "sigmoid_grad": faults.caches_by_address(1),
        "abs": faults.none,
    },
}


class Memory(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("count", ctypes.c_int64), ("offset", ctypes.c_int64))


def callback(kernel, dtype, fault):
    element = ctypes.c_float if dtype == "float32" else ctypes.c_uint16

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(Memory), ctypes.c_int)
    def after_the_kernel(tensors, count):
        *inputs, out, before = (
            faults.Memory(np.ctypeslib.as_array((element * tensor.count).from_address(tensor.data)), not tensor.offset)
            for tensor in tensors[:count]
        )
        fault(faults.Launch(kernel, inputs, out, before.values))

    return after_the_kernel


hook = ctypes.CDLL(os.environ["PADDLE_HOOK"])
hook.plant.restype = ctypes.c_bool
callbacks = []
for (backend, dtype), by_kernel in FAULTS.items():
    for kernel, fault in by_kernel.items():
        callbacks.append(callback(kernel, dtype, fault))
        assert hook.plant(kernel.encode(), backend.encode(), dtype.encode(), callbacks[-1]), kernel
