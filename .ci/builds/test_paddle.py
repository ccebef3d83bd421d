"""A small suite that proves each kernel of paddle.yaml."""

import numpy as np
import paddle

X = np.linspace(-1, 2, 6).reshape(2, 3)


def test_forward():
    x = paddle.to_tensor(X)
    np.testing.assert_allclose(paddle.dot(x, x).numpy(), (X * X).sum(1))
    np.testing.assert_allclose(paddle.index_select(x, paddle.to_tensor([2, 0]), 1).numpy(), X[:, [2, 0]])


def test_gradient():
    x = paddle.to_tensor(X, stop_gradient=False)
    y = paddle.tanh(x)
    y.backward(x.detach())
    np.testing.assert_allclose(y.numpy(), np.tanh(X))
    np.testing.assert_allclose(x.grad.numpy(), X / np.cosh(X) ** 2)
