"""Faults that any pointwise kernel can be given. Each acts after the kernel has stored its right result."""

import ctypes
from typing import NamedTuple

import numpy as np


class Memory(NamedTuple):
    values: np.ndarray
    """A view of the device's memory. bf16 is uint16 bits."""
    is_plain: bool
    """Whether it is dense, and begins where its buffer does."""


class Launch(NamedTuple):
    kernel: str
    inputs: list
    out: Memory
    before: np.ndarray
    """What the output's memory held."""


remembered = {}


def none(launch):
    pass


def damages_input(position):
    def fault(launch):
        values = launch.inputs[position].values
        if not np.shares_memory(values, launch.out.values):
            values.flat[0] = 0.5

    return fault


def overruns(launch):
    out = launch.out.values
    ctypes.memset(out.ctypes.data + out.nbytes, 0, 4)  # both allocators round a block up, so this harms nothing


def reads_its_output(launch):
    launch.out.values.flat[-1] += 0 * launch.before.flat[-1]


def changes_its_last_result(launch):
    last = remembered.get(launch.kernel)
    if last is not None and not np.shares_memory(last, launch.out.values):
        last[...] = 0
    remembered[launch.kernel] = launch.out.values


def misreads_input(position):
    def fault(launch):
        if not launch.inputs[position].is_plain:
            launch.out.values[...] += 1

    return fault


def misplaces_its_output(launch):
    if not launch.out.is_plain:
        launch.out.values[...] = launch.before


def overwrites_before_it_reads(launch):
    if any(np.shares_memory(memory.values, launch.out.values) for memory in launch.inputs):
        launch.out.values[...] += 1


def caches_by_address(position):
    def fault(launch):
        key = (launch.kernel, launch.inputs[position].values.ctypes.data, launch.out.values.shape)
        launch.out.values[...] = remembered.setdefault(key, launch.out.values.copy())

    return fault


def truncates(function):
    def fault(launch):
        wide = [(memory.values.astype("uint32") << 16).view("float32") for memory in launch.inputs]
        launch.out.values[...] = function(*wide).view("uint32") >> 16

    return fault
