"""Turns catalog entries into the tests that one runner can run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from opgate.catalog import Case, Op, Sample
from opgate.catalog.generate import deep_samples, fuzz_samples
from opgate.catalog.load import NOTHING_TO_CHECK, built_in, own_entries
from opgate.model import Cell, Job, UsageError
from opgate.model.protocol import CatalogCases, Listed
from opgate.worker.cases.rehearsal import host_dtype
from opgate.worker.runner import Fusion, Runner


@dataclass(frozen=True)
class CatalogTest:
    """One case in one mode, forward or backward."""

    id: str
    aim: Cell
    case: Case
    modes: Sequence[str]
    """One mode, or those whose parity is tested."""
    gradient: bool
    fusion: Fusion | None = None
    form: str = ""
    """The form of the op that the test is about, such as `in_place`, if a device need not have it."""

    @property
    def is_parity(self) -> bool:
        """Return whether the test compares modes with each other."""
        return len(self.modes) > 1


def list_jobs(runner: Runner, cases: CatalogCases) -> Listed:
    """Return a job for each op that has tests."""
    by_op: dict[str, dict[str, Cell | None]] = defaultdict(dict)
    for test in list_tests(runner, cases):
        planned = by_op[test.case.op.name]
        if test.id in planned:
            raise UsageError(f"two catalog cases are both {test.id}; rename one of the samples")
        planned[test.id] = test.aim
    jobs = [Job(cases.suite, op, planned) for op, planned in by_op.items()]
    own = {op.name: runner.kernel(op, False) for op in own_entries(cases.modules) if not op.pattern}
    return Listed(jobs, NOTHING_TO_CHECK, own)


def list_tests(runner: Runner, cases: CatalogCases, op_name: str | None = None) -> Iterator[CatalogTest]:
    """Yield the suite's tests in the session's dtype: those of one op, or all."""

    def tests_of(ops: Iterable[Op]) -> Iterator[CatalogTest]:
        for op in ops:
            if op_name in (None, op.name) and runner.kernel(op, False) is not None:
                yield from _tests_of_op(runner, cases, op)

    # A pipeline's own case keeps its id when the catalog gains one of the same name.
    own = list(tests_of(own_entries(cases.modules)))
    own_ids = {test.id for test in own}
    yield from (test for test in tests_of(built_in()) if test.id not in own_ids)
    yield from own


def without_skipped(modes: Sequence[str], op: Op, backend: str, framework: str) -> list[str]:
    """Return the modes, less those in which the framework does not use the op's kernel."""
    return [mode for mode in modes if {mode, f"{backend}:{mode}", f"{framework}:{mode}"}.isdisjoint(op.skip_modes)]


def _tests_of_op(runner: Runner, cases: CatalogCases, op: Op) -> Iterator[CatalogTest]:
    for position, sample in enumerate(_samples(cases, op)):
        case = Case(op, sample, cases.dtype)
        is_first = position == 0 and not sample.generated
        yield from _tests_of_case(runner, cases, case, False, is_first)
        if op.grad and cases.dtype.is_float and sample.has_gradient and case.differentiated:
            yield from _tests_of_case(runner, cases, case, True, is_first)
            if not sample.is_edge or (cases.samples == "deep" and not sample.generated):
                for alone in case.alone():
                    yield from _tests_of_case(runner, cases, alone, True, False)


def _samples(cases: CatalogCases, op: Op) -> Iterator[Sample]:
    for sample in op.samples_for(cases.dtype):
        if cases.samples != "ordinary" or not sample.is_edge:
            yield sample
    try:
        if cases.samples == "deep":
            yield from deep_samples(op, cases.dtype, cases.framework)
        yield from fuzz_samples(op, cases.dtype, cases.fuzz, cases.seed)
    except Exception as error:
        fix = "correct its reference or its domain, or give it `domain=None`"
        raise UsageError(f"no samples can be generated for {op.name} in {cases.dtype} ({error!r}); {fix}") from None


def _tests_of_case(
    runner: Runner, cases: CatalogCases, case: Case, gradient: bool, is_first: bool
) -> Iterator[CatalogTest]:
    op = case.op
    kernel = runner.kernel(op, gradient) or op.name

    modes = without_skipped(
        runner.modes(case, gradient, is_first and not op.pattern), op, runner.backend, cases.framework
    )
    fusion = None
    if op.pattern and not cases.rehearse:
        fusion = runner.fusion(op, case.dtype)
        if fusion is None:
            return
        kernel = fusion.must[0]
        modes = [fusion.mode]
    if not case.sample.in_main_modes:
        modes = modes[:1]

    modes_by_label = {mode: [mode] for mode in modes}
    if is_first and len(modes) > 1 and not op.verify:
        modes_by_label["parity"] = modes
    forms = []
    if modes and (is_first or not gradient) and not op.pattern and not cases.rehearse:
        offered = runner.gradient_forms(case) if gradient else runner.forms(case)
        forms = without_skipped(offered, op, runner.backend, cases.framework)
    modes_by_label |= {form: [form] for form in forms}
    aim = Cell(runner.backend, kernel, host_dtype(case.dtype) if cases.rehearse else case.dtype)
    name = f"{op.name}_grad" if gradient else op.name
    for label, its_modes in modes_by_label.items():
        test = f"{cases.suite}::{name}[{case.dtype}-{case.name}-{label}]"
        yield CatalogTest(test, aim, case, its_modes, gradient, fusion, form=label if label in forms else op.form)
