"""Ops that are right, and ops that are wrong on purpose. With BEFORE set, kron is still right."""

import os

import numpy as np

from opgate.catalog import Op, sample, tensor

SIGN = 1 if os.getenv("BEFORE") else -1
OFFSET = int(os.getenv("TABLE", "0"))


def one(name, reference, call, *inputs):
    modes = ["static", "to_static", "inference"]
    return Op(name, reference, [sample("planted", *inputs)], paddle=call, skip_modes=modes)


OPS = [
    one("i0", np.i0, "i0", tensor(4)),
    one("kron", lambda x, y: SIGN * np.kron(x, y), "kron", tensor(2, 2), tensor(2, 2)),
    one("trace", lambda x: np.trace(x) + 1, "trace", tensor(3, 3)),
    one("diag", np.diag, lambda paddle, x: paddle.diag(x, OFFSET), tensor(3, 3)),
]
