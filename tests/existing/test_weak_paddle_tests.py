"""Planted tests on Paddle that notice some wrong outputs and not others. Each has a kernel to itself."""

import pytest

from harness import Project

PLANTED = """
import os
import time
import numpy as np
import paddle
from numpy.testing import assert_allclose, assert_array_equal
from frame import run

X = np.array([[0.5, 0.25, 0.875], [0.375, 1, 0.75]], "float32")
WHOLE = np.array([[3, -7, 40], [12, 9, -25]], "int64")
remembered = []

def in_bf16(op):
    return run(lambda x: op(x.cast("bfloat16")).cast("float32"), X)

def test_loose_rtol():
    assert_allclose(run(paddle.cos, X), np.cos(X), rtol=0.3)

def test_one_element():
    assert abs(run(paddle.tan, X)[0, 0] - np.tan(0.5)) < 1e-6

def test_sign():
    assert (run(paddle.exp, X) > 0).all()

def test_that_nan_would_pass():
    assert run(paddle.sqrt, X).any()

def test_blind_to_nan():
    assert not (abs(run(paddle.log, X + 1) - np.log(X + 1)) > 1e-6).any()

def test_without_abs():
    assert (run(paddle.asin, X - 0.5) - np.arcsin(X - 0.5)).max() < 1e-6

def test_one_of_two_outputs():
    assert_array_equal(run(lambda x: paddle.topk(x, 2), X)[0], [[0.875, 0.5], [1, 0.75]])

def test_values():
    assert_array_equal(run(lambda x: paddle.kthvalue(x, 3), X)[0], [0.875, 1])

def test_indices():
    assert_array_equal(run(lambda x: paddle.kthvalue(x, 3), X)[1], [2, 1])

def test_first_element_closely():
    assert_allclose(run(paddle.sin, X)[0, 0], np.sin(0.5), rtol=1e-5)

def test_all_elements_loosely():
    assert_allclose(run(paddle.sin, X), np.sin(X), rtol=0.3)

def test_no_scratch():
    expected = (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5)
    assert_allclose(run(lambda x: paddle.nn.functional.layer_norm(x, [3]), X), expected, rtol=1e-4)

def test_one_gradient_of_two():
    assert_allclose(run(paddle.multiply, X, 2 * X, gradient_of=1), X)

def test_no_gradient_has_values():
    assert run(paddle.multiply, X[:0], X[:0], gradient_of=1).size == 0

def test_integers():
    assert_array_equal(run(paddle.abs, WHOLE), np.abs(WHOLE))

def test_integers_within_a_step():
    assert_allclose(run(paddle.square, WHOLE), WHOLE**2, atol=1)

def test_bf16():
    assert_allclose(in_bf16(lambda x: paddle.minimum(x, x)), X, rtol=0.05)

def test_bf16_loosely():
    assert_allclose(in_bf16(lambda x: paddle.maximum(x, x)), X, rtol=0.15)

def test_quickly_and_blindly():
    assert run(paddle.atan, X).shape == X.shape

def test_slowly_and_only_once():
    time.sleep(0.3)  # so that it is tried after a test that has missed the same corruptions
    run(paddle.atan, X)
    has_run = os.path.exists("has_run")
    open("has_run", "w").close()
    assert not has_run

def test_damaged_by_a_wrong_value():
    remembered.append(run(paddle.sinh, X))
    assert all((each > 0).all() for each in remembered)

def test_after_the_damage():
    assert_allclose(run(paddle.cosh, X), np.cosh(X), rtol=1e-5)
"""
FRAME = """
import numpy as np
from opgate.worker.paddle import modes

def run(call, *inputs, gradient_of=None):
    wanted = [] if gradient_of is None else [gradient_of]
    cotangents = {{0: np.ones_like(inputs[0])}} if wanted else {{}}
    outputs = modes.{mode}(call, list(inputs), wanted, cotangents, [])
    return outputs if len(outputs) > 1 else outputs[0]
"""
PROVEN = {
    "two tests, an output each": "kthvalue/fp32",
    "two tests, a corruption each": "sin/fp32",
    "scratch is exempt": "layer_norm/fp32",
    "an output that no test asks for is not held against the cell": "multiply_grad/fp32",
    "integers": "abs/int64",
    "bf16": "minimum/bf16",
    "a test that follows a damaged one": "cosh/fp32",
}
EVERY_CORRUPTION = ["zeros", "scaled", "one_element", "too_high", "too_low", "nan"]
SURVIVES = {
    "cos/fp32": ["scaled"],
    "tan/fp32": ["one_element", "too_low", "nan"],
    "exp/fp32": ["scaled", "one_element", "too_high"],
    "sqrt/fp32": EVERY_CORRUPTION[1:],
    "log/fp32": ["nan"],
    "asin/fp32": ["too_low"],
    "topk/fp32": EVERY_CORRUPTION,
    "atan/fp32": EVERY_CORRUPTION,
    "square/int64": EVERY_CORRUPTION[1:],
    "maximum/bf16": ["scaled"],
}


def write(project, python, mode, backend):
    project.write("pipelines/tests/frame.py", FRAME.format(mode=mode))
    suites = {"unit": {"kind": "pytest", "paths": ["tests"]}}
    project.pipeline({backend: {"dtypes": ["fp32", "bf16", "int64"], "python": python}}, suites=suites)


def cells_of(ran):
    return {f"{cell['op']}/{cell['dtype']}": cell for cell in ran.json["cells"]}


@pytest.fixture(scope="module", params=["eager", "static"])
def cells(request, tmp_path_factory, paddle_with_pytest):
    project = Project(tmp_path_factory.mktemp("weak") / "project")
    project.write("pipelines/tests/test_planted.py", PLANTED)
    write(project, paddle_with_pytest, request.param, "cpu")
    ran = project.opgate("run", "cpu_unit", "--json")
    assert ran.json["totals"]["passed"] == PLANTED.count("def test_"), ran.err
    return cells_of(ran)


@pytest.mark.parametrize("cell", PROVEN.values(), ids=PROVEN)
def test_a_cell_is_proven_when_every_corruption_is_noticed(cells, cell):
    assert cells[cell]["state"] == "proven"


@pytest.mark.parametrize("cell", SURVIVES)
def test_a_weak_test_only_reaches_its_cell(cells, cell):
    assert cells[cell]["state"] == "reached"


@pytest.mark.parametrize("cell", SURVIVES)
def test_survives_says_what_went_unnoticed(cells, cell):
    assert cells[cell]["survives"] == SURVIVES[cell]


def test_the_unchecked_output_is_named(cells):
    assert cells["topk/fp32"]["open_outputs"] == ["1"]


def test_the_test_to_tighten_is_named(cells):
    assert cells["cos/fp32"]["tighten"].endswith("::test_loose_rtol")


def test_a_failure_that_stems_from_an_earlier_wrong_value_is_no_notice(cells):
    assert "scaled" in cells["sinh/fp32"]["survives"]


TWO_KEYS = """
from opgate.plugin import RunnerRef, hookimpl
from opgate.plugin.cpu import opgate_detect

@hookimpl
def opgate_runner():
    return RunnerRef("opgate.worker.paddle:PaddleRunner", {"keys": ["CPU", "ONEDNN"]}, fork=True)
"""
TWO_IMPLEMENTATIONS = """
import numpy as np
import paddle
import pytest
from frame import run

X = np.linspace(0.25, 1, 6, dtype="float32").reshape(2, 3)

def on(key, op):
    paddle.set_flags({"FLAGS_use_onednn": key == "ONEDNN"})
    return run(getattr(paddle, op), X)

@pytest.mark.parametrize("call", ["CPU tanh", "ONEDNN tanh", "CPU exp", "ONEDNN sqrt", "CPU sin"])
def test_closely(call):
    key, op = call.split()
    np.testing.assert_allclose(on(key, op), getattr(np, op)(X), rtol=1e-5)

def test_shape_only():
    assert on("ONEDNN", "exp").shape == X.shape
"""


@pytest.fixture(scope="module")
def two_keys(tmp_path_factory, paddle_with_pytest):
    project = Project(tmp_path_factory.mktemp("keys") / "project")
    project.plugin(TWO_KEYS, "both")
    project.write("pipelines/tests/test_planted.py", TWO_IMPLEMENTATIONS)
    write(project, paddle_with_pytest, "static", "both")
    project.cells = cells_of(project.opgate("run", "both_unit", "--json"))
    return project


@pytest.mark.parametrize(
    ("cell", "states"),
    [
        ("tanh/fp32", {"CPU": "proven", "ONEDNN": "proven"}),
        ("exp/fp32", {"CPU": "proven", "ONEDNN": "reached"}),
        ("sqrt/fp32", {"CPU": "untested", "ONEDNN": "proven"}),
        ("sin/fp32", {}),
    ],
)
def test_each_implementation_of_a_cell_has_its_own_state(two_keys, cell, states):
    assert two_keys.cells[cell].get("implementations", {}) == states


def test_one_implementations_proof_does_not_count_for_another_that_ran(two_keys):
    assert two_keys.cells["exp/fp32"]["state"] == "reached"


def test_an_implementation_that_nothing_entered_keeps_its_cell_from_proof(two_keys):
    assert two_keys.cells["sqrt/fp32"]["state"] == "reached"


def test_a_cell_is_proven_once_each_implementation_is(two_keys):
    assert two_keys.cells["tanh/fp32"]["state"] == "proven"


def test_explain_names_the_implementation_that_nothing_entered(two_keys):
    assert "nothing entered: CPU" in two_keys.opgate("explain", "both", "sqrt", "fp32").out
