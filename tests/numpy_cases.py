"""Cases whose framework is NumPy, so that the engine is tested without one."""

from opgate.catalog import DType
from opgate.engine.call import MAIN, Call
from opgate.engine.case import Case, Run
from opgate.engine.checks import CHECKS
from opgate.engine.mode import Mode, Observation
from opgate.engine.reference import Expected, Reference
from opgate.engine.run import checks_for, find_mismatches
from opgate.engine.tolerance import ToleranceModel
from opgate.model import Cell, Evidence

NO_CALL = Call(op="own", kernel="own", dtype=DType.FP32, bindings={MAIN: None}, shapes=[], draw_operands=list)


def plain_reference(*tensors, **tolerance):
    return Reference([Expected.of(f"output {n}", each) for n, each in enumerate(tensors)], ToleranceModel(**tolerance))


def mismatches(reference, outputs, call=NO_CALL):
    """Return what the checks find in some outputs."""
    target = Cell("cpu", "own", call.dtype)
    keys = {"mode": Mode("given", None), "reference": lambda: reference, "checks": CHECKS, "evidence": Evidence()}
    run = Run(Case(id="own", job="own", target=target, call=call, **keys), reference, lambda _: Observation(outputs))
    return [mismatch for _, mismatch in find_mismatches(run, checks_for(run))]
