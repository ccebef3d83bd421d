"""One training step in the framework that the argument names, for `opgate record`."""

import sys

if sys.argv[1] == "torch":
    import torch

    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.Tanh())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    images = torch.randn(2, 3, 8, 8)
else:
    import paddle

    model = paddle.nn.Sequential(paddle.nn.Conv2D(3, 4, 3), paddle.nn.BatchNorm2D(4), paddle.nn.Tanh())
    optimizer = paddle.optimizer.SGD(parameters=model.parameters())
    images = paddle.randn([2, 3, 8, 8])
model(images).mean().backward()
optimizer.step()
