"""Turns catalog entries into the tests that one runner can run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opgate.catalog import Case
from opgate.catalog.load import entries
from opgate.model import Cell, DType, Job, UsageError
from opgate.worker.rehearsal import host_dtype
from opgate.worker.runner import Fusion, Runner


@dataclass(frozen=True)
class CatalogTest:
    id: str
    aim: Cell
    case: Case
    modes: Sequence[str]
    """One, or those whose parity is tested."""
    gradient: bool
    fusion: Fusion | None = None


def tests(runner: Runner, request: dict[str, Any]) -> Iterator[CatalogTest]:
    """The suite's tests in the session's dtype: those of the op `target`, or all."""
    dtype = DType(request["dtype"])
    for op in entries(request["modules"]):
        if request.get("target", op.name) != op.name or runner.kernel(op, False) is None:
            continue
        samples = [each for each in op.samples_for(dtype) if request["edges"] or not each.is_edge]
        for n, sample in enumerate(samples):
            case = Case(op, sample, dtype)
            has_gradient = bool(op.grad and dtype.is_float and sample.has_gradient and case.differentiated)
            for gradient in (False, True) if has_gradient else (False,):
                yield from _of_case(runner, request, case, gradient, first=n == 0)


def _of_case(runner: Runner, request: dict[str, Any], case: Case, gradient: bool, first: bool) -> Iterator[CatalogTest]:
    op, rehearse, fusion = case.op, request["rehearse"], None
    kernel = runner.kernel(op, gradient) or op.name
    modes = [
        mode
        for mode in runner.modes(case, gradient, first and not op.pattern)
        if {mode, f"{runner.backend}:{mode}", f"{request['framework']}:{mode}"}.isdisjoint(op.skip_modes)
    ]
    if op.pattern and not rehearse:
        if (fusion := runner.fusion(op, case.dtype)) is None:
            return
        kernel, modes = fusion.must[0], [fusion.mode]
    aim = Cell(runner.backend, kernel, host_dtype(case.dtype) if rehearse else case.dtype)
    groups = {mode: [mode] for mode in modes[: None if case.sample.in_main_modes else 1]}
    if first and len(groups) > 1 and not op.verify:
        groups["parity"] = modes
    for label, group in groups.items():
        name = f"{op.name}{'_grad' * gradient}[{case.dtype}-{case.sample.name}-{label}]"
        yield CatalogTest(f"{request['suite']}::{name}", aim, case, group, gradient, fusion)


def jobs(runner: Runner, request: dict[str, Any]) -> list[Job]:
    by_op: dict[str, dict[str, Cell | None]] = defaultdict(dict)
    for test in tests(runner, request):
        if test.id in by_op[test.case.op.name]:
            raise UsageError(f"two catalog cases are both {test.id}; rename one of the samples")
        by_op[test.case.op.name][test.id] = test.aim
    return [Job(request["suite"], op, planned) for op, planned in by_op.items()]
