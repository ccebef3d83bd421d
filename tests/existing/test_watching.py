"""Watching changes nothing: a test sees under opgate what it sees under plain pytest."""

import json

import pytest

from bare import bare_suite
from opgate.gate.loosening import loosenings
from opgate.model.checks import Checks

TEST = """
import builtins, importlib.machinery, json, math, os, unittest, weakref
import _pytest.assertion.rewrite, numpy as np, pytest
from frame import *

def describe(thing):
    code = getattr(thing, "__code__", None)
    return [type(thing).__name__, code and [code.co_filename, code.co_code.hex(), code.co_names]]

def test_what_it_sees():
    assert abs(0.5) < 1
    things = [
        *HELPERS, np.allclose, np.testing.assert_allclose, math.isclose, pytest.approx, test_what_it_sees,
        unittest.TestCase.assertEqual, unittest.TestCase.doCleanups, importlib.machinery.SourceFileLoader.get_code,
        _pytest.assertion.rewrite.rewrite_asserts,
    ]
    seen = {"things": [*map(describe, things)], "builtins": sorted(vars(builtins)), "compiled": compiled()}
    with open(os.environ["SEEN"], "w") as file:
        json.dump(seen, file)

def test_frees_what_it_deletes():
    array, limit = np.zeros(1), 1
    alive = weakref.ref(array)
    assert array[0] < limit
    del array
    assert alive() is None

def test_compares():
    compare()
"""
FRAMES = {
    "torch": """
        import functools, torch
        HELPERS = [torch.equal, torch.allclose, torch.Tensor.equal, torch.testing.assert_close]
        X = torch.ones(2)
        def model(x):
            assert x.shape[0] * 1.0 < 100
            return torch.isclose(x.sin(), x)
        def compiled():
            graphs = []
            def backend(graph, inputs):
                graphs.append(graph.code)
                return lambda *_: [X]
            torch.compile(model, backend=backend, fullgraph=True)(X)
            return [graphs, torch.jit.script(model).code, dict(torch._dynamo.utils.counters["frames"])]
        def compare():
            close = functools.partial(torch.allclose, atol=0.5)
            assert torch.allclose(torch.exp(X), X, atol=2 * X.shape[0]) and X.equal(X)
            assert close(torch.tanh(X), X)
    """,
    "paddle": """
        import paddle
        HELPERS = [paddle.allclose, paddle.equal_all, paddle.Tensor.allclose]
        X = paddle.ones([2])
        def model(x):
            return paddle.isclose(x.sin(), x)
        def compiled():
            return [paddle.jit.to_static(model, full_graph=whole, backend=None)(X).tolist() for whole in (False, True)]
        def compare():
            assert paddle.allclose(paddle.exp(X), X, atol=4.0) and X.equal_all(X)
            assert paddle.tanh(X).allclose(X, atol=0.5)
    """,
}


@pytest.mark.parametrize("framework", FRAMES)
def test_helpers_code_and_compilers_are_those_of_plain_pytest(project, framework, paddle_with_pytest, torch):
    python = torch if framework == "torch" else paddle_with_pytest
    project.write("tests/test_a.py", TEST)
    project.write("tests/frame.py", FRAMES[framework])
    project.write("pipelines/claims.yaml", {"exp": ["fp32"]})
    watched = project.path / "watched.json"
    backend = {"dtypes": ["fp32"], "python": python, "claims": "claims.yaml", "env": {"SEEN": str(watched)}}
    suites = {"unit": {"kind": "pytest", "paths": [str(project.path / "tests")]}}
    project.pipeline({"cpu": backend}, framework=framework, suites=suites, gate={"evidence": "reached"})
    ran = project.opgate("ci")
    assert set(project.outcomes().values()) == {"passed"}, ran.out
    plain = project.run(python, "-m", "pytest", "tests", SEEN="plain.json")
    assert plain.code == 0, plain.out
    assert json.loads(watched.read_text()) == json.loads((project.path / "plain.json").read_text())
    evidence = project.results()["test_compares"].evidence
    assert {cell.op for cell in evidence.entered} == {"exp", "tanh"}
    assert evidence.atol == "0.0*1 0.5*1 4.0*1"


@pytest.mark.parametrize(
    ("before", "is_reported"),
    [
        ("within,0,0,~aa,s*1", False),
        ("within,0.1,0,aa,s*1", False),
        ("within,0,0,~bb,s*1", True),
        ("within,0.1,0,,s*1", True),
    ],
)
def test_a_bound_that_cannot_be_read_passes_only_while_its_code_is_the_same(before, is_reported):
    assert bool(loosenings(Checks.parse(before), Checks.parse("within,0,0,~aa,s*1"))) is is_reported


def test_a_coverage_tool_and_opgate_both_see_a_test(project):
    bare_suite(project)
    project.write(
        "tests/conftest.py",
        """
        import sys
        LINES = []
        def trace(frame, event, argument):
            if event == "line" and frame.f_code.co_name == "check":
                LINES.append(frame.f_lineno)
            return trace
        sys.settrace(trace)
        """,
    )
    project.write(
        "tests/test_a.py",
        """
        from conftest import LINES
        def check(error):
            for limit in (0.25,):
                pass
            assert abs(error) < limit
        def test_a():
            check(0.0)
            assert len(set(LINES)) == 3
        """,
    )
    ran = project.opgate("ci")
    assert ran.code == 0, ran.out
    assert project.results()["test_a"].evidence.checks.startswith("within,0.25,0,")
