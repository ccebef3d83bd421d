"""Matrix products of just over 16³ multiplications. torch hands no smaller one to a library, in a narrow dtype."""

from dataclasses import replace

import numpy as np

from opgate.catalog import Array, Aten, Op, sample, tensor
from opgate.catalog.ops.matmul import addmm, matmul, pair

LARGE = pair("large", (19, 13), (13, 17))
LARGE_BATCHES = pair("large", (2, 19, 13), (2, 13, 17))
# All terms are positive, since a sum of thousands that cancel has no precision to check.
LARGE_VECTORS = sample("large", tensor(4099, low=0.25), tensor(4099, low=0.25)).forward_only()

ADDMM = sample("large", tensor(19, 17), *LARGE.inputs, beta=0.75, alpha=-1.5).forward_only()
BIASED = sample("large_bias", tensor(17), *LARGE.inputs).forward_only()
ADDMV = sample("large", tensor(67), tensor(67, 63), tensor(63), beta=0.75, alpha=-1.5).forward_only()
BATCHES = sample("large", tensor(19, 17), *LARGE_BATCHES.inputs, beta=0.75, alpha=-1.5).forward_only()


def addmm_relu(addend: Array, x: Array, y: Array) -> Array:
    return np.asarray(np.maximum(addmm(addend, x, y), 0))


LARGE_OPS = [
    Op("mm", matmul, [LARGE, LARGE.strided()], torch="mm", grad=True),
    Op("bmm", matmul, [LARGE_BATCHES.forward_only(), LARGE_BATCHES.strided()], torch="bmm"),
    Op("dot", matmul, [LARGE_VECTORS], torch="dot"),
    Op("addmm", addmm, [ADDMM, BIASED], torch=Aten("addmm", "addmm")),
    Op("_addmm_activation", addmm_relu, [BIASED], torch="_addmm_activation"),
    Op("addmv", addmm, [ADDMV], torch=Aten("addmv", "addmv")),
    Op("baddbmm", addmm, [BATCHES], torch=Aten("baddbmm", "baddbmm")),
]
# Their samples are large already, and the entries for small matrices generate all else.
OPS = [replace(op, domain=None) if op.name in ("mm", "bmm", "dot", "addmm") else op for op in LARGE_OPS]
