"""A subclass of PaddleRunner that narrows its claims, and wraps its witness in one of its own."""

from opgate.worker import DType, Witness
from opgate.worker.paddle import PaddleRunner


class WrappingWitness(Witness):
    def __init__(self, inner):
        self.inner = inner

    def take(self):
        return self.inner.take()

    def corrupt(self, cell):
        self.inner.corrupt(cell)

    def changed(self):
        return self.inner.changed()


class NarrowRunner(PaddleRunner):
    def __init__(self, backend, options):
        super().__init__(backend, {"device": "cpu", "keys": ["CPU"]})

    def claims(self):
        return [(op, dtype) for op, dtype in super().claims() if op in ("tanh", "sin") and dtype is DType.FP32]

    def witness(self, cache):
        return WrappingWitness(super().witness(cache))

    def kernel(self, op, gradient):
        return super().kernel(op, gradient) if op.name == "tanh" else None

    def modes(self, case, gradient, every):
        return super().modes(case, gradient, every)

    def run(self, case, mode, gradient):
        return super().run(case, mode, gradient)

    def flags(self):
        return {**super().flags(), "FLAGS_check_nan_inf": False}

    def configure_predictor(self, config):
        super().configure_predictor(config)
