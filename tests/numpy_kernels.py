"""Runs the cases of an entry in this process. Its `function` is a NumPy kernel."""

from dataclasses import dataclass

import numpy as np

from opgate.catalog import Case, DType, Tensor
from opgate.engine.call import Call
from opgate.engine.mode import Mode, Observable, Observation, Prepared
from opgate.engine.run import Bench, run_case
from opgate.model import Outcome
from opgate.model.protocol import CatalogCases
from opgate.worker import Runner
from opgate.worker.cases.catalog import CatalogSource


@dataclass
class NumpyCall(Prepared):
    """The kernel gets float64 or int64 arrays. Its results are rounded to the dtypes that they must have."""

    call: Call
    drawn: Case

    def invoke(self):
        op, specs = self.drawn.op, self.drawn.sample.inputs
        arrays = [operand.values().copy() for operand in self.call.operands]
        passed = [array for array, spec in zip(arrays, specs, strict=True) if spec.passed]
        with np.errstate(all="ignore"):
            returned = op.function(*passed, **self.drawn.sample.attrs)
        written = [arrays[position] for position in op.writes]
        returned = returned if isinstance(returned, tuple | list) else [returned]
        results = [result for result in returned if not any(result is other for other in [None, *written])] + written
        outputs = [Tensor.rounded(got, right.dtype) for got, right in zip(results, self.drawn.expected, strict=True)]
        after = [Tensor.rounded(array, self.drawn.inputs[position].dtype) for position, array in enumerate(arrays)]
        return Observation(outputs, [tensor.storage() for tensor in after])


class NumpyRunner(Runner):
    def __init__(self):
        super().__init__("numpy", {})
        self.drawn = {}

    def kernel(self, op, gradient):
        return op.name

    def call(self, drawn, gradient):
        call = drawn.call(drawn.op.name, drawn.op.name, {}, gradient)
        self.drawn[id(call.bindings)] = (drawn, call)  # a check of size makes other calls with the same bindings
        return call

    def modes(self, call, every):
        return [] if call.wanted else ["eager"]

    def mode(self, name, passes=()):
        return Mode(name, lambda call: NumpyCall(call, self.drawn[id(call.bindings)][0]), [Observable.INPUTS])

    build = claims = witness = None


def results(op, dtype=DType.FP32, samples="all", fuzz=0):
    """Yield the result of each forward case. Of the checks that call again, only `widths` and `long_axes` run."""
    keys = {"modules": (), "samples": samples, "fuzz": fuzz, "seed": 0, "rehearse": False}
    source = CatalogSource(NumpyRunner(), CatalogCases(suite="llm", framework="numpy", dtype=dtype, **keys), {})
    for case in source._of_entries([op], None):
        yield run_case(case, Bench())


def failures(op, *dtypes, **keys):
    """Return the message of each case that fails, by its id. Some case must pass in each dtype."""
    failed = {}
    for dtype in dtypes or [DType.FP32]:
        found = list(results(op, dtype, **keys))
        failed |= {result.test: result.message for result in found if result.failed}
        assert failed or any(result.outcome is Outcome.PASSED for result in found)
    return failed


def faults(op, dtype=DType.FP32, **keys):
    """Yield the name of each sample whose result is wrong. A kernel that raises is a broken test."""
    for result in results(op, dtype, **keys):
        assert result.outcome is not Outcome.ERROR, result.message
        if result.failed:
            yield result.evidence.sample


def first_fault(op, dtype=DType.FP32, **keys):
    """Return the first of the `faults`, or None."""
    return next(faults(op, dtype, **keys), None)
