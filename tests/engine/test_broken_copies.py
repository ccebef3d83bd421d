"""A fault on the way to the device or back is not the fault of the op under test. The device here is NumPy."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from numpy_cases import NO_CALL, plain_reference
from opgate.engine.blame import Blamer
from opgate.engine.call import MAIN, Call, Operand
from opgate.engine.case import Case
from opgate.engine.checks import CHECKS
from opgate.engine.mode import Mode, Observation, Prepared
from opgate.engine.run import Bench, run_case
from opgate.engine.tensors import Tensor
from opgate.model import Cell, DType, Evidence

GIVEN = Tensor.rounded([1.0, 2.0], DType.FP32)


@dataclass
class OnDevice(Prepared):
    call: Call
    upload: object
    download: object

    def invoke(self):
        inputs = [self.upload(operand.storage()) for operand in self.call.operands]
        outputs = self.call.bindings[MAIN](np, *inputs)
        return Observation([Tensor.from_framework(self.download(output)) for output in outputs])


def fail(_):
    raise RuntimeError("broken")


def culprits(kernel=np.negative, upload=np.copy, download=np.copy, mode="eager", given=GIVEN):
    def make(name):
        return Mode(name, lambda call: OnDevice(call, upload, download))

    call = replace(NO_CALL, bindings={MAIN: lambda _, x: [kernel(x)]}, draw_operands=lambda: [Operand.of(given)])
    reference = plain_reference(Tensor(-GIVEN.values, DType.FP32))
    keys = {"call": call, "mode": make(mode), "reference": lambda: reference, "checks": CHECKS, "evidence": Evidence()}
    case = Case(id="own", job="own", target=Cell("card", "own", DType.FP32), **keys)
    result = run_case(case, Bench(None, Blamer(None, "copy", make)))
    assert result.failed
    return [cell.op for cell in result.evidence.culprits]


@pytest.mark.parametrize("direction", ["upload", "download"])
@pytest.mark.parametrize("copy", [fail, np.zeros_like])
def test_a_broken_copy_is_blamed(direction, copy):
    assert culprits(**{direction: copy}) == ["copy"]


@pytest.mark.parametrize("kernel", [fail, np.zeros_like])
def test_a_broken_kernel_is_not_excused_by_sound_copies(kernel):
    assert culprits(kernel) == []


def slightly_wrong(array):
    return array * np.float32(1.001)


def test_a_slightly_wrong_copy_explains_a_small_error():
    assert culprits(upload=slightly_wrong) == ["copy"]


def test_a_slightly_wrong_copy_does_not_hide_a_broken_kernel():
    assert culprits(np.zeros_like, upload=slightly_wrong) == []


@pytest.mark.parametrize(("upload", "blamed"), [(np.flip, ["copy"]), (np.copy, [])])
def test_an_error_is_blamed_on_the_copies_only_if_they_change_the_indices(upload, blamed):
    assert culprits(fail, upload, given=Tensor.rounded([1, 2], DType.INT64)) == blamed


def test_a_mode_that_raises_with_no_op_is_blamed():
    assert culprits(upload=fail, mode="static") == ["mode:static"]


def test_a_kernel_that_leaves_the_device_broken_is_not_excused_by_the_copies_after_it():
    launched = []

    def launch(array):
        launched.append(array)
        return array

    def upload(array):
        if launched:
            raise RuntimeError("illegal address")
        return array

    def download(_):
        raise RuntimeError("illegal address")

    assert culprits(launch, upload, download) == []
