"""A device whose caching allocator starts with zeros, and kernels that do or do not clear their output."""

import weakref

import numpy as np
import pytest

from numpy_cases import NO_CALL, plain_reference
from opgate.engine.case import Case
from opgate.engine.checks import CHECKS
from opgate.engine.mode import Mode, Observable, Observation, Prepared
from opgate.engine.run import Bench, run_case
from opgate.engine.tensors import Tensor
from opgate.model import Cell, DType, Evidence

RIGHT = np.float32([1, 2, 3])


class CachingDevice(Prepared):
    def __init__(self, kernel):
        self.kernel = kernel
        self.freed = []

    def steps(self):
        return self

    def upload(self, array):
        tensor = array.copy()
        weakref.finalize(tensor, self.freed.append, array)
        return tensor

    def invoke(self):
        block = self.freed.pop() if self.freed else np.zeros(3, np.float32)
        return Observation([Tensor.from_framework(self.kernel(block))])


def failure_of(kernel):
    device = CachingDevice(kernel)
    case = Case(
        id="own",
        job="own",
        target=Cell("card", "own", DType.FP32),
        call=NO_CALL,
        mode=Mode("eager", lambda _: device, [Observable.DEVICE]),
        reference=lambda: plain_reference(Tensor.from_framework(RIGHT)),
        checks=CHECKS,
        evidence=Evidence(),
    )
    return run_case(case, Bench()).failure


@pytest.mark.parametrize(
    "kernel",
    [lambda old: old + RIGHT, lambda old: 0 * old + RIGHT, lambda old: np.fmax(old, RIGHT)],
    ids=["adds to it", "scales it by zero", "takes the larger"],
)
def test_a_kernel_that_reads_its_fresh_output_fails(kernel):
    assert failure_of(kernel).signature == "output 0: wrong value in used memory"


def test_a_kernel_that_writes_every_element_passes():
    assert failure_of(lambda old: RIGHT) is None


def test_a_kernel_that_is_always_wrong_is_not_blamed_on_the_memory():
    assert failure_of(lambda old: old + 2 * RIGHT).signature == "output 0: wrong value"
