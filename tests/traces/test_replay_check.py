"""The check of a replay, with NumPy in the place of a framework."""

from types import SimpleNamespace

import numpy as np
import pytest

from numpy_cases import mismatches
from opgate.catalog import Tensor, Traits
from opgate.engine.call import MAIN
from opgate.engine.mode import Observation
from opgate.engine.tensors import CHUNK
from opgate.model import DType
from opgate.model.trace import Call, Operand, Statistics
from opgate.worker.replay.call import Replay
from opgate.worker.replay.expectations import reference_from
from opgate.worker.replay.reference import run_on_host
from opgate.worker.replay.size import fitted
from opgate.worker.replay.structure import structured
from opgate.worker.replayer import Replayer


def replayed(function, dtype, *numbers, tensors=1, size=20000, result=None):
    """Return the inputs of a recorded call of a NumPy function, and its check."""
    operand = Operand(dtype, (size,), statistics=Statistics(0, 1, -4, 4))
    arguments = (*({"tensor": number} for number in range(tensors)), *numbers)
    outputs = ((Operand(result or dtype, (size,)),),)
    recorded = Call(op="own", dtype=dtype, arguments=arguments, tensors=(operand,) * tensors, outputs=outputs)

    class OfNumPy(Replayer):
        traits = why_not = device = None

        def apply(self, module, call, arguments, dtype):
            return function(*arguments)

    def prepare(call):
        [values] = call.bindings[MAIN](np, *(operand.values() for operand in call.operands))
        return SimpleNamespace(invoke=lambda: Observation([Tensor(values, result or call.dtype)]))

    host = SimpleNamespace(replayer=OfNumPy, mode=lambda _: SimpleNamespace(prepare=prepare))
    replay = Replay(OfNumPy(), recorded, "name", dtype, Traits())
    reference = reference_from(replay, run_on_host(replay, host, None), 0, True)
    call = replay.call(OfNumPy(), dtype)
    check = SimpleNamespace(mismatches=lambda got: mismatches(reference, got, call), unchecked=reference.unchecked)
    return [operand.values() for operand in replay.inputs], check


def held(values, dtype):
    return Tensor.rounded(values, dtype).values


JUMPS = {
    "remainder": (np.remainder, 0.3),
    "fmod": (np.fmod, 0.7),
    "floor_divide": (np.floor_divide, 0.1),
    "threshold": (lambda x, limit: np.where(x > limit, x, 9.0), 0.3),
    "quantise": (lambda x, step: np.rint(x / step) * step, 0.3),
}


@pytest.mark.parametrize("dtype", [DType.FP16, DType.BF16])
@pytest.mark.parametrize("name", JUMPS)
def test_a_kernel_may_round_its_number_and_land_beyond_a_jump(name, dtype):
    function, number = JUMPS[name]
    [x], check = replayed(function, dtype, number)
    for taken in (number, held(number, dtype)):
        assert check.mismatches([Tensor.rounded(function(x, taken), dtype)]) == []


@pytest.mark.parametrize("dtype", [DType.FP16, DType.BF16])
def test_a_kernel_may_round_a_quotient_and_land_beyond_a_jump(dtype):
    (x, y), check = replayed(np.floor_divide, dtype, tensors=2)
    assert check.mismatches([Tensor.rounded(np.floor(held(x / y, dtype)), dtype)]) == []


def test_a_comparison_may_round_its_number_and_nothing_else():
    [x], check = replayed(np.greater, DType.BF16, 0.3, result=DType.BOOL)
    assert (x == held(0.3, DType.BF16)).any()
    assert check.mismatches([Tensor(x > held(0.3, DType.BF16), DType.BOOL)]) == []
    assert check.mismatches([Tensor(x > 0.297, DType.BOOL)])


@pytest.mark.parametrize("dtype", [DType.FP32, DType.FP16, DType.BF16])
@pytest.mark.parametrize("wrong", [lambda x: np.fmod(x, 0.3), lambda x: x % 0.32, lambda x: x % 0.3 * 1.2])
def test_a_wrong_kernel_with_jumps_is_still_caught(dtype, wrong):
    [x], check = replayed(np.remainder, dtype, 0.3)
    assert check.mismatches([Tensor.rounded(wrong(x), dtype)])


def test_the_error_of_a_large_output_is_that_of_its_worst_piece():
    [x], check = replayed(np.exp, DType.FP32, size=CHUNK + 9)
    got = np.exp(x) * 1.001
    [small] = check.mismatches([Tensor(got, DType.FP32)])
    got[-1] = np.nan
    [huge] = check.mismatches([Tensor(got, DType.FP32)])
    assert small.error < 0.002
    assert huge.error == np.inf


def test_an_update_that_was_not_made_has_a_size():
    [x], check = replayed(lambda x: x * (1 + 2e-6), DType.FP32)
    [mismatch] = check.mismatches([Tensor(x, DType.FP32)])
    assert 0 < mismatch.error < 1e-5


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_reference_of_nan_alone_checks_nothing():
    assert replayed(lambda x: np.log(x - 9), DType.FP32)[1].unchecked
    assert not replayed(np.log, DType.FP32)[1].unchecked


def torch_call(op, *arguments):
    tensors = [each for each in arguments if isinstance(each, Operand)]
    numbers = iter(range(len(tensors)))
    marked = [{"tensor": next(numbers)} if isinstance(each, Operand) else each for each in arguments]
    return Call(op=op, dtype=DType.FP32, overload=f"aten::{op}", arguments=tuple(marked), tensors=tuple(tensors))


def test_a_drawn_scatter_writes_no_element_twice():
    index = structured(torch_call("scatter", Operand(DType.FP32, (9, 6)), -1, Operand(DType.INT64, (9, 6))), 1, 0)
    assert (np.sort(index) == np.arange(6)).all()


def test_drawn_labels_are_classes_or_are_ignored():
    call = torch_call("nll_loss_forward", Operand(DType.FP32, (99, 3)), Operand(DType.INT64, (99,)), None, 1, 255)
    assert set(structured(call, 1, 0)) == {0, 1, 2, 255}


def test_a_drawn_maximum_lies_in_its_window():
    gradient, image = Operand(DType.FP32, (2, 4, 4)), Operand(DType.FP32, (2, 8, 8))
    settings = ([2, 2], [], [0, 0], [1, 1], False)
    call = torch_call("max_pool2d_with_indices_backward", gradient, image, *settings, Operand(DType.INT64, (2, 4, 4)))
    rows, columns = np.divmod(structured(call, 2, 0), 8)
    assert (np.stack([rows // 2, columns // 2]) == np.indices((2, 4, 4))[1:]).all()


def test_the_indices_of_a_huge_call_fit_its_cut_axis():
    index = Operand(DType.INT64, (7,), statistics=Statistics(9e4, 9e4, 1, 131072))
    table, cut_index = fitted(torch_call("index_select", Operand(DType.FP32, (150000, 8192)), 0, index)).tensors
    assert cut_index.statistics.high < table.shape[0] < 150000
