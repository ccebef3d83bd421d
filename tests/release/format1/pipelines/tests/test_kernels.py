"""One test for each kind of evidence. With BEFORE set, the tolerance of test_honest is tighter."""

import math
import os
from pathlib import Path

import numpy as np
import paddle
import pytest

X = np.linspace(0.25, 0.75, 4, dtype="float32")


@pytest.mark.kernel("lgamma", dtype="fp32")
def test_honest():
    rtol = 1e-5 if os.getenv("BEFORE") else 1e-3
    got = paddle.lgamma(paddle.to_tensor(X)).numpy()
    np.testing.assert_allclose(got, [math.lgamma(x) for x in X], rtol=rtol, atol=1e-6)


def test_shape_only():
    assert paddle.digamma(paddle.to_tensor(X)).shape == [4]


def test_flaky():
    tried = Path("tried")
    if not tried.exists():
        tried.touch()
        raise AssertionError("the first try fails")
    assert paddle.erfinv(paddle.to_tensor(X)).numpy().all()


def test_always_fails():
    raise AssertionError("every try fails")


def test_hangs_the_card():
    raise AssertionError("a waiver keeps this test from running")
