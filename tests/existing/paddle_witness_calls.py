"""Runs in Paddle's interpreter. Makes calls under the witness, and prints as JSON what each corruption did to them."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import paddle
from paddle.nn import functional

from opgate.catalog import Tensor
from opgate.engine.corruption import corrupted_list
from opgate.model import Cell
from opgate.model.proof import CORRUPTIONS, Corruption, Output
from opgate.worker.paddle import PaddleRunner, modes

X = np.linspace(-3, 5, 24, dtype="float32").reshape(2, 3, 4)
IMAGE = np.linspace(-1, 2, 2 * 11 * 5 * 5, dtype="float32").reshape(2, 11, 5, 5)
FILTERS = np.linspace(-1, 1, 19 * 11 * 3 * 3, dtype="float32").reshape(19, 11, 3, 3)  # no block size divides 19

witness = PaddleRunner("cpu", {}).witness(Path(sys.argv[1]))


def eager(call, *inputs):
    return modes.eager(call, list(inputs), [], {})


def static(call, *inputs):
    return modes.static(call, list(inputs), [], {}, [])


def onednn(call, *inputs):
    paddle.set_flags({"FLAGS_use_onednn": True, "FLAGS_use_mkldnn": True})
    try:
        return static(call, *inputs)
    finally:
        paddle.set_flags({"FLAGS_use_onednn": False, "FLAGS_use_mkldnn": False})


def differences(cell, run, position=0, results=(0,)):
    """Return the corruptions that do anything but what the catalog's do to the `results` that are one output."""
    right = [Tensor.from_framework(array) for array in run()]
    found = []
    for corruption in CORRUPTIONS:
        expected = list(right)
        for result, wrong in zip(results, corrupted_list([right[each] for each in results], corruption), strict=True):
            expected[result] = wrong
        witness.corrupt_output(Cell.parse(cell), Output(position), corruption)
        actual = [Tensor.from_framework(array) for array in run()]
        witness.stop_corrupting()
        pairs = zip(actual, expected, strict=True)
        if not witness.changed() or not all(np.array_equal(got.values, wanted.values, True) for got, wanted in pairs):
            found.append(corruption)
    return found


def outputs_given(op, run):
    witness.look()
    run()
    (sighting,) = [sighting for sighting in witness.look() if sighting.cell.op == op]
    return None if sighting.outputs is None else [output.position for output in sighting.outputs]


def changes(cell, run, corruption):
    witness.corrupt_output(Cell.parse(cell), Output(), corruption)
    run()
    witness.stop_corrupting()
    return witness.changed()


def in_one_mode(mode):
    def on(call, *inputs):
        return partial(mode, call, *(inputs or [X]))

    def gradient_of_second_input():
        arguments = [paddle.multiply, [X, X], [1], {0: X}]
        return modes.eager(*arguments) if mode is eager else modes.static(*arguments, [])

    top = on(lambda x: paddle.topk(x, 2))
    return {
        "differences": {
            "fp32": differences("cpu/tanh/fp32", on(paddle.tanh)),
            "bf16": differences("cpu/cast/fp32", on(lambda x: x.cast("bfloat16"))),
            "fp16": differences("cpu/cast/fp32", on(lambda x: x.cast("float16"))),
            "int8": differences("cpu/cast/fp32", on(lambda x: x.cast("int8"))),
            "bool": differences("cpu/less_than/fp32", on(paddle.less_than, X, -X)),
            "0-d": differences("cpu/sum/fp32", on(paddle.sum)),
            "first of two": differences("cpu/topk/fp32", top),
            "second of two": differences("cpu/topk/fp32", top, 1, [1]),
            "list": differences("cpu/unstack/fp32", on(paddle.unstack), 0, [0, 1]),
            "list that ends empty": differences("cpu/split/fp32", on(lambda x: x.split([1, 2, 0], 1)), 0, [0, 1]),
            "reshaped, and its input": differences("cpu/reshape/fp32", on(lambda x: [x.reshape([24]), x + 0])),
            "transposed": differences("cpu/transpose/fp32", on(lambda x: [x.transpose([2, 0, 1]), x + 0])),
            "sliced": differences("cpu/slice/fp32", on(lambda x: [paddle.slice(x, [1, 2], [1, 1], [2, 3]), x + 0])),
        },
        "given": {
            "one output": outputs_given("tanh", on(paddle.tanh)),
            "two outputs": outputs_given("topk", top),
            "list": outputs_given("unstack", on(paddle.unstack)),
            "scratch": outputs_given("layer_norm", on(lambda x: functional.layer_norm(x, [4]))),
            "one gradient of two": outputs_given("multiply_grad", gradient_of_second_input),
            "empty": outputs_given("argsort", on(paddle.argsort, X[:0])),
        },
        "changes": {
            "zeros of zeros": changes("cpu/tanh/fp32", on(paddle.tanh, 0 * X), Corruption.ZEROS),
            "scaled zeros": changes("cpu/tanh/fp32", on(paddle.tanh, 0 * X), Corruption.SCALED),
            "one of the zeros": changes("cpu/tanh/fp32", on(paddle.tanh, 0 * X), Corruption.ONE_ELEMENT),
            "empty": changes("cpu/tanh/fp32", on(paddle.tanh, X[:0]), Corruption.ONE_ELEMENT),
        },
    }


def in_other_layouts():
    convolve = partial(onednn, functional.conv2d, IMAGE, FILTERS)
    permute = partial(onednn, lambda x: x.transpose([2, 0, 1]), X)
    overlap = partial(eager, lambda x: paddle.as_strided(x, [3, 4], [0, 1]), X)
    return {
        "convolved": differences("onednn/conv2d/fp32", convolve),
        "permuted": differences("onednn/transpose/fp32", permute),
        "overlapping": differences("cpu/as_strided/fp32", overlap),
    }


def error_of_a_diverted_kernel():
    try:
        eager(functional.nll_loss, X[0], np.array([0, 1, 99]))
    except ValueError as error:
        return str(error)
    return ""


report = {"eager": in_one_mode(eager), "static": in_one_mode(static)}
print(json.dumps({**report, "layouts": in_other_layouts(), "error": error_of_a_diverted_kernel()}))
