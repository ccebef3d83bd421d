"""Planted suites on real frameworks. Each test has a kernel to itself."""

import pytest

from harness import Project

PLANTED = """
import os, unittest
import numpy as np
import pytest
from numpy.testing import assert_allclose
from frame import compare, run

X = np.linspace(0.25, 1, 6, dtype="float32").reshape(2, 3)
calls = []

class TestHonest(unittest.TestCase):
    def test_honest(self):
        assert_allclose(run("exp", X), np.exp(X), rtol=1e-5)

    def test_in_subtests(self):
        for scale in (1, 2):
            with self.subTest(scale):
                self.assertAlmostEqual(abs(run("atan", X * scale) - np.arctan(X * scale)).max(), 0, places=5)

def test_empty():
    pass

def test_loose():
    assert_allclose(run("sin", X), np.sin(X), atol=2)

def test_shape_only():
    assert run("cos", X).shape == (2, 3)

def test_against_itself():
    assert_allclose(run("tan", X), run("tan", X))

def test_zeros_are_right():
    assert not run("floor", X / 2).any()

def test_raises_and_never_asserts():
    1 / float(run("sqrt", X)[0, 0])

def test_crashes_on_a_wrong_value():
    if not run("sinh", X).any():
        os.abort()

def test_fails_whenever_it_runs_again():
    calls.append(run("cosh", X))
    assert len(calls) == 1

def test_with_a_helper():
    compare(X)

@pytest.mark.kernel("tanh", dtype="bf16")
def test_says_bf16_and_runs_fp32():
    assert_allclose(run("tanh", X), np.tanh(X), rtol=1e-5)

@pytest.mark.xfail
def test_expected_to_fail():
    assert_allclose(run("log", X), np.log(X), rtol=1e-5)
"""
FRAMES = {
    "eager": """
        import paddle
        def run(op, x): return getattr(paddle, op)(paddle.to_tensor(x)).numpy()
        def compare(x): assert paddle.allclose(paddle.to_tensor(x), paddle.to_tensor(x))
    """,
    "static": """
        import paddle
        paddle.enable_static()
        def run(op, x):
            with paddle.static.program_guard(paddle.static.Program()):
                out = getattr(paddle, op)(paddle.static.data("x", x.shape, "float32"))
                return paddle.static.Executor().run(feed={"x": x}, fetch_list=[out])[0]
        def compare(x): pass
    """,
    "torch": """
        import torch
        def run(op, x): return getattr(torch, op)(torch.from_numpy(x)).numpy()
        def compare(x): torch.testing.assert_close(torch.from_numpy(x), torch.from_numpy(x + 1e-7))
    """,
}
EXPECTED = {
    **dict.fromkeys(["exp/fp32", "atan/fp32", "tanh/fp32"], "proven"),
    "floor/fp32": "reached",  # zeros are right there, so neither they nor scaling change anything
    **dict.fromkeys(["sin/fp32", "cos/fp32", "tan/fp32", "sqrt/fp32", "sinh/fp32", "cosh/fp32"], "reached"),
    **dict.fromkeys(["log/fp32", "allclose/fp32", "eq/fp32", "abs/fp32"], "untested"),
    "tanh/bf16": "fallback",
}


@pytest.fixture(scope="module", params=FRAMES)
def planted(request, tmp_path_factory, paddle_with_pytest, torch):
    project = Project(tmp_path_factory.mktemp("planted") / "project")
    project.write("pipelines/tests/test_planted.py", PLANTED)
    project.write("pipelines/tests/frame.py", FRAMES[request.param])
    project.write("pipelines/claims.yaml", {cell.split("/")[0]: ["fp32", "bf16"] for cell in EXPECTED})
    framework, python = ("torch", torch) if request.param == "torch" else ("paddle", paddle_with_pytest)
    backend = {"dtypes": ["fp32", "bf16"], "python": python, "claims": "claims.yaml"}
    project.pipeline({"cpu": backend}, framework=framework, suites={"unit": {"kind": "pytest", "paths": ["tests"]}})
    return project.opgate("run", "cpu_unit", "--json")


def test_each_planted_test_gives_its_state(planted):
    assert {cell: planted.states[f"cpu/{cell}"] for cell in EXPECTED} == EXPECTED


def test_findings_name_the_tests(planted):
    assert planted.named("no_kernel") - {"test_with_a_helper"} == {"test_empty"}
    assert planted.named("survives_corruption") >= {"test_loose", "test_shape_only", "test_against_itself"}
    assert planted.named("fallback") == {"test_says_bf16_and_runs_fp32"}


def test_corrupted_runs_are_never_results(planted):
    assert planted.json["totals"] == {"tests": 13, "passed": 12, "failed": 0, "errors": 0, "skipped": 1}


def test_on_the_example_device(suite):
    project = suite({"example": {"dtypes": ["fp32", "bf16"], "env": {"OPGATE_EXAMPLE_CARDS": "1"}}})
    project.write(
        "pipelines/tests/test_card.py",
        """
        import numpy as np, paddle, pytest
        X = np.ones((2, 2), "float32")

        def test_honest(opgate_device):
            paddle.set_device(opgate_device)
            np.testing.assert_allclose(paddle.nn.functional.silu(paddle.to_tensor(X)).numpy(), 0.7310586, rtol=1e-5)

        def test_shape_only():
            assert paddle.tril(paddle.to_tensor(X)).shape == [2, 2]

        def test_falls_back():
            np.testing.assert_allclose(paddle.exp(paddle.to_tensor(X)).numpy(), np.e, rtol=1e-5)

        @pytest.mark.kernel("add", dtype="fp32")
        def test_aims_and_falls_back():
            np.testing.assert_allclose(paddle.add(paddle.to_tensor(X), paddle.to_tensor(X)).numpy(), 2)
        """,
    )
    ran = project.opgate("run", "example", "--json")
    assert ran.states["example/silu/fp32"] == "proven"
    assert ran.states["example/tril/fp32"] == "reached"
    assert ran.named("cpu_only") == {"test_falls_back"}
    assert ran.named("fallback") == {"test_aims_and_falls_back"}


def test_a_view_is_not_proven_by_a_check_of_its_input(suite):
    project = suite()
    project.write(
        "pipelines/tests/test_view.py",
        """
        import numpy as np, paddle
        def test_view():
            x = paddle.to_tensor(np.ones((2, 3), "float32"))
            x.reshape([6])
            assert x.numpy().all()

        def test_many_arguments_and_a_list_of_outputs():
            x = paddle.to_tensor(np.arange(1, 17, dtype="float32").reshape(1, 1, 4, 4))
            assert [row.tolist() for row in paddle.unstack(x[0, 0])] == np.arange(1, 17).reshape(4, 4).tolist()
            assert paddle.nn.functional.max_pool2d(x, 2).numpy().ravel().tolist() == [6, 8, 14, 16]
        """,
    )
    states = project.opgate("run", "cpu", "--json").states
    assert [states[f"cpu/{op}/fp32"] for op in ("reshape", "unstack", "pool2d")] == ["reached", "proven", "proven"]


def test_with_evidence_reached_nothing_is_corrupted(suite):
    project = suite(gate={"evidence": "reached"})
    project.write("pipelines/tests/test_planted.py", PLANTED)
    project.write("pipelines/tests/frame.py", FRAMES["eager"])
    assert project.opgate("run", "cpu", "--test", "*test_honest", "--json").states == {"cpu/exp/fp32": "reached"}


def test_a_test_that_passes_on_a_retry_is_still_tried_so_that_a_weakened_one_shows(suite):
    project = suite(retries=1)
    project.write(
        "pipelines/tests/test_flaky.py",
        """
        import os, numpy as np, paddle
        def test_flaky():
            has_run = os.path.exists("has_run")
            open("has_run", "w").close()
            assert has_run
            x = np.linspace(0.25, 1, 6, dtype="float32")
            np.testing.assert_allclose(paddle.exp(paddle.to_tensor(x)).numpy(), np.exp(x), rtol=1e-5)
            assert paddle.sin(paddle.to_tensor(x)).shape == [6]
        """,
    )
    cells = project.opgate("run", "cpu", "--json").json["cells"]
    flaky_provers = {cell["op"]: len(cell["flaky"]) for cell in cells if cell["state"] == "reached"}
    assert flaky_provers == {"exp": 1, "sin": 0}
