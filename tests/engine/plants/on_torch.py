"""Gives the example device more kernels, most of them with a fault. The test's op module imports this."""

import ctypes

import faults
import numpy as np
import torch

from opgate.worker.torch.modes import to_host, unwatched

FAULTS = {
    "sin": faults.damages_input(0),
    "cos": faults.overruns,
    "atan": faults.reads_its_output,
    "sinh": faults.changes_its_last_result,
    "cosh": faults.misreads_input(0),
    "asinh": faults.caches_by_address(0),
    "tan.out": faults.misplaces_its_output,
    "asin_": faults.misplaces_its_output,
    "exp.out": faults.overwrites_before_it_reads,
    "hypot": faults.truncates(np.hypot),
    "erf": faults.none,
    "tanh_backward": faults.damages_input(0),
    "sigmoid_backward": faults.overruns,
    "silu_backward": faults.reads_its_output,
    "mish_backward": faults.changes_its_last_result,
    "hardswish_backward": faults.misreads_input(0),
    "softplus_backward": faults.caches_by_address(0),
}
kept = []  # a fault may remember an address


def mapped(tensor):
    """The same memory, as a tensor on the CPU."""
    storage = tensor.untyped_storage()
    buffer = torch.frombuffer((ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr()), dtype=tensor.dtype)
    kept.append(storage)
    return buffer.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def memory(tensor):
    return faults.Memory(to_host(mapped(tensor)), tensor.is_contiguous() and not tensor.storage_offset())


def kernel_for(name, fault):
    plain = getattr(torch.ops.aten, name.removesuffix(".out").rstrip("_"))

    def kernel(*arguments, out=None):
        inputs = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
        if out is None:
            out = inputs[0] if name.endswith("_") else inputs[0].new_empty(inputs[0].shape)
        with unwatched():
            right = plain(*map(mapped, inputs), *arguments[len(inputs) :])
            out.resize_(right.shape)
            before = memory(out).values.copy()
            mapped(out).copy_(right)
            fault(faults.Launch(name, [memory(tensor) for tensor in inputs], memory(out), before))
        return out

    return kernel


def keeps_its_generator(x, rate=1, generator=None):
    with unwatched(), torch.random.fork_rng(devices=[]):
        mapped(x).exponential_(rate)
    return x


def has_its_own_seed(x, chance, generator=None):
    with unwatched():
        mapped(x).geometric_(chance, generator=torch.Generator().manual_seed(1))
    return x


library = torch.library.Library("aten", "IMPL")
for name, fault in FAULTS.items():
    library.impl(name, kernel_for(name, fault), "PrivateUse1")
library.impl("exponential_", keeps_its_generator, "PrivateUse1")
library.impl("geometric_", has_its_own_seed, "PrivateUse1")
