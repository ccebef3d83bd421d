"""One test for each kind of evidence. With BEFORE set, the tolerance of test_honest is tighter."""

import os
import time
from pathlib import Path

import numpy as np
import paddle
import pytest

X = np.linspace(0.25, 0.75, 4, dtype="float32")


@pytest.mark.kernel("gammaincc", dtype="fp32")
def test_honest():
    rtol = 1e-5 if os.getenv("BEFORE") else 1e-4
    got = paddle.gammaincc(paddle.ones([4]), paddle.to_tensor(X)).numpy()
    np.testing.assert_allclose(got, np.exp(-X), rtol=rtol, atol=1e-6)


def test_shape_only():
    assert paddle.polygamma(paddle.to_tensor(X), 1).shape == [4]


def test_flaky():
    tried = Path("tried")
    if not tried.exists():
        tried.touch()
        raise AssertionError("the first try fails")
    assert paddle.mode(paddle.to_tensor(X))[0].numpy().all()


@pytest.mark.parametrize("size", [1, 2])
def test_sizes(size):
    assert size == 1, "every try fails"


def test_skipped():
    time.sleep(int(os.getenv("STALL", "0")))
    pytest.skip("it needs two cards")
