"""Subclasses of the abstract Runner and Witness."""

import numpy as np
import paddle

from opgate.catalog import Tensor
from opgate.engine.mode import Mode, Observation, Prepared
from opgate.worker import Build, Cell, DType, Runner, Witness


class WatchingWitness(Witness):
    """Has only `take`."""

    def __init__(self, backend):
        self.backend = backend
        self.entered = set()
        paddle.dispatch = self.dispatch

    def dispatch(self, op, x):
        self.entered.add(Cell(self.backend, op, DType.FP32))
        return paddle.KERNELS[op](x)

    def take(self):
        entered = self.entered
        self.entered = set()
        return entered


class WatchingRunner(Runner):
    """Has only the abstract methods."""

    def build(self):
        return Build("paddle", self.options["version"], "toy")

    def claims(self):
        return [(op, DType.FP32) for op in paddle.KERNELS]

    def witness(self, cache):
        return WatchingWitness(self.backend)

    def kernel(self, op, gradient):
        return op.name if op.name in ("tanh", "exp") and not gradient else None

    def modes(self, call, every):
        return [] if call.wanted else ["eager"]

    def mode(self, name, passes=()):
        return Mode(name, ToyCall)


class ToyCall(Prepared):
    def __init__(self, call):
        self.call = call

    def invoke(self):
        (x,) = self.call.arrays()["inputs"]
        output = paddle.call(self.call.op, x)
        if self.call.op == "exp":  # wrong on purpose
            output = output + 1
        return Observation([Tensor.from_framework(np.asarray(output))])
