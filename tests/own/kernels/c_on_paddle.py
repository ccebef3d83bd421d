import numpy as np
import paddle
from in_c import entry, kernel

from opgate.catalog import Op, sample, tensor

right = kernel(paddle, "right")


def unless_it_raises(x):
    try:
        return right(x)
    except Exception:
        return paddle.nn.functional.softmax(x)


class Cube(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x * x

    @staticmethod
    def backward(context, grad_output):
        [x] = context.saved_tensor()
        return grad_output * 2 * x * x  # the fault


OPS = [entry(f"c_{fault}", kernel(paddle, fault)) for fault in ("right", "no_tail", "whole_tiles")]
OPS += [
    Op("only_paddle", np.tanh, [sample("row", tensor(8))], function=paddle.tanh, dtypes=["fp32"]),
    entry("never_falls_back", unless_it_raises),
    Op("cube", lambda x: x**3, [sample("row", tensor(8))], function=Cube.apply, dtypes=["fp32"], pointwise=True),
]
