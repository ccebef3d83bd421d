"""A small suite that proves each kernel of torch.yaml."""

import numpy as np
import torch

X = np.linspace(-1, 2, 6).reshape(2, 3)


def test_forward():
    x = torch.tensor(X)
    np.testing.assert_allclose(torch.mm(x, x.T).numpy(), X @ X.T)
    np.testing.assert_allclose(torch.gather(x, 1, torch.tensor([[2, 0], [2, 0]])).numpy(), X[:, [2, 0]])


def test_gradient():
    x = torch.tensor(X, requires_grad=True)
    y = torch.tanh(x)
    y.backward(x.detach())
    np.testing.assert_allclose(y.detach().numpy(), np.tanh(X))
    np.testing.assert_allclose(x.grad.numpy(), X / np.cosh(X) ** 2)
