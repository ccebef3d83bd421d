"""Turns catalog entries into the cases that one runner can run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from opgate.catalog import Case as DrawnSample
from opgate.catalog import Op, Sample
from opgate.catalog.accuracy_sample import for_accuracy
from opgate.catalog.axes import Axes, with_values
from opgate.catalog.enlarge import enlarged
from opgate.catalog.generate import deep_samples, edge_samples, fuzz_samples, operand_cases
from opgate.catalog.generate.redraw import redrawn
from opgate.catalog.own_reference import runs_its_kernel
from opgate.catalog.reference import reference_for
from opgate.catalog.releases import why_too_old
from opgate.catalog.shrink import simpler
from opgate.catalog.small_sample import probed, with_small_sample
from opgate.catalog.vetting import blaming_no_kernel, vet
from opgate.engine.blame import EAGER
from opgate.engine.call import Call
from opgate.engine.case import Axis, Case, CaseSource
from opgate.engine.checks import CHECKS, PARITY
from opgate.engine.checks.accuracy import Accuracy
from opgate.engine.checks.sizes import agrees, answers
from opgate.engine.follow_ups import follow_ups, for_own_op, in_other_sizes
from opgate.engine.mode import IN_PLACE, OUT, Mode
from opgate.model import Cell, DType, Evidence, Tolerance, UsageError
from opgate.model.own_entry import OwnEntry
from opgate.model.protocol import CatalogCases
from opgate.worker.cases import rehearsal
from opgate.worker.cases.axes import axes_of, can_grow
from opgate.worker.cases.entries import built_in_by_name, has_kernel, wanted_entries
from opgate.worker.cases.narrowing import narrowed
from opgate.worker.cases.own import described, entries_on, is_for_unknown_op
from opgate.worker.runner import Runner

RACE_ELEMENTS = 1 << 16
"""Twice the least that torch gives a thread."""


class CatalogSource(CaseSource):
    """The cases of a catalog suite in one dtype. `tolerances` are those that are widened, by kernel."""

    def __init__(self, runner: Runner, suite: CatalogCases, tolerances: Mapping[str, Tolerance]) -> None:
        self._runner = runner
        self._suite = suite
        self._tolerances = tolerances
        self._latest_axes: Axes | None = None
        self._own_entries: list[OwnEntry] = []

    def cases(self, job: str | None = None) -> Iterator[Case]:
        # A pipeline's own case keeps its id when the catalog gains one of the same name.
        own = list(self._own_cases(job))
        own_ids = {case.id for case in own}
        if self._runner.is_check:
            yield from own
            return
        build = self._runner.build()
        entries = built_in_by_name().get(job, []) if job else wanted_entries(self._runner, self._suite.wanted)
        for case in self._of_entries(entries, job):
            if case.id not in own_ids:
                too_old = why_too_old(build, case)
                yield replace(case, skip=too_old) if too_old else case
        yield from own

    def own_entries(self) -> list[OwnEntry]:
        return self._own_entries

    def _own_cases(self, job: str | None) -> Iterator[Case]:
        """Yield the cases of the suite's own entries. A listing also vets each entry, and notes its cases."""
        suite = self._suite
        entries = entries_on(self._runner, suite.modules, job)
        if job:
            yield from self._of_entries(entries, job)
            return
        for op in entries:
            cases = []
            if op.pattern or has_kernel(self._runner, op, suite.wanted.ops or ("*",)):
                vet(op, suite.dtype)
                if suite.rehearse or not is_for_unknown_op(self._runner, op):  # only the card's build may have it
                    cases = list(self._of_entries([op], job))
            kept = [case for case in cases if narrowed(case, suite.narrowing)]
            for entry in described(self._runner, op):
                tests = tuple(case.id for case in kept if case.target.op == entry.kernel)
                self._own_entries.append(replace(entry, suite=suite.suite, tests=tests))
            yield from cases

    def _of_entries(self, ops: Iterable[Op], job: str | None) -> Iterator[Case]:
        for op in ops:
            if job not in (None, op.name) or self._runner.kernel(op, False) is None:
                continue
            for position, drawn in enumerate(self._samples(op)):
                sample = drawn.sample
                only_varies_another_entry = sample.is_edge and op.domain is None
                is_first = position == 0 and not sample.generated and not only_varies_another_entry
                yield from self._in_each_mode(drawn, False, is_first)
                if is_first and not self._suite.rehearse:
                    yield from self._for_accuracy(drawn)
                if op.grad and drawn.dtype.is_float and sample.has_gradient and drawn.differentiated:
                    if not sample.is_edge and self._is_own_op(op):
                        yield from self._in_training(drawn)
                    drawn = probed(drawn) if op.source else drawn
                    yield from self._in_each_mode(drawn, True, is_first)
                    if not sample.is_edge or (self._suite.samples == "deep" and not sample.generated):
                        for alone in drawn.alone():
                            yield from self._in_each_mode(alone, True, False)

    def _in_training(self, drawn: DrawnSample) -> Iterator[Case]:
        """Yield a forward case whose inputs need gradients. An op may then take another path, to save what it needs."""
        sample = replace(drawn.sample, name=f"{drawn.sample.name}+training", in_training=True)
        training = replace(drawn, sample=sample)
        call = self._runner.call(training, False)
        if EAGER in self._runner.without_skipped(self._modes(drawn.op, call, False), call, self._suite.framework):
            case = self._case(training, call, call.kernel, self._runner.mode(EAGER))
            yield _labelled(case, EAGER, [case.mode])

    def _is_own_op(self, op: Op) -> bool:
        """Return whether an entry is a user's, and its kernel too."""
        return bool(op.source and (op.function or self._runner.is_custom(self._runner.kernel(op, False) or "")))

    def _samples(self, op: Op) -> Iterator[DrawnSample]:
        suite = self._suite
        if self._is_own_op(op):
            op = with_small_sample(op, suite.dtype)
        draw = partial(DrawnSample, op, dtype=suite.dtype)
        for sample in op.samples_for(suite.dtype):
            if not sample.is_edge or suite.samples == "deep" or (suite.samples != "ordinary" and not sample.only_deep):
                yield draw(sample)
        try:
            if suite.samples != "ordinary":
                yield from operand_cases(op, suite.dtype, suite.framework)
            if suite.samples != "ordinary" and self._is_own_op(op):
                yield from map(draw, edge_samples(op, suite.dtype, suite.samples == "deep"))
            if suite.samples == "deep":
                yield from map(draw, deep_samples(op, suite.dtype, suite.framework))
            yield from map(draw, fuzz_samples(op, suite.dtype, suite.fuzz, suite.seed))
        except Exception as error:
            fix = "correct its reference or its domain, or give it `domain=None`"
            raise UsageError(f"no samples can be generated for {op.name} in {suite.dtype} ({error!r}); {fix}") from None

    def _in_each_mode(self, drawn: DrawnSample, gradient: bool, is_first: bool) -> Iterator[Case]:
        """Yield a sample's case in each mode, the one that compares those modes, and one for each other form."""
        op = drawn.op
        runner = self._runner
        call = runner.call(drawn, gradient)
        usable = partial(runner.without_skipped, call=call, framework=self._suite.framework)
        names = usable(self._modes(op, call, is_first and not op.pattern))
        fusion = None
        if op.pattern and not self._suite.rehearse:
            fusion = runner.fusion(op, drawn.dtype)
            if fusion is None:
                return
            names = [fusion.mode]
        if not drawn.sample.in_main_modes:
            names = names[:1]
        modes = [runner.mode(name, fusion.passes if fusion else ()) for name in names]
        if not modes:
            return
        kernel = fusion.must[0] if fusion else call.kernel
        first = self._case(drawn, call, kernel, modes[0])
        if self._suite.rehearse:
            modes = [rehearsal.narrowing(mode, drawn, gradient) for mode in modes]
        follow = partial(self._follow_ups, is_first and not op.pattern)
        for mode in modes:
            yield from follow(_labelled(first, mode.name, [mode], fusion=fusion))
        if is_first and self._tries_sizes(drawn):
            plain = _labelled(first, modes[0].name, modes[:1])
            yield from in_other_sizes(plain, self._suite.samples == "deep", DType.FP32 in op.dtypes)
            if self._is_own_op(op) and not gradient:  # along an axis of length 1, many a gradient is only rounding
                yield from for_own_op(plain)
        if is_first and len(modes) > 1 and not op.verify:
            yield _labelled(first, "parity", modes, checks=PARITY, proves=False)
        if is_first and call.shapes and not (op.pattern or op.function or self._suite.rehearse):
            for name in usable([name for name in runner.extra_modes if name in self._suite.narrowing.modes]):
                yield _labelled(first, name, [runner.mode(name)], proves=False)
        if self._runs_in_other_forms(drawn.sample, gradient, is_first) and not (op.pattern or _is_eager_only(op)):
            for form in usable(runner.forms(call)):
                if form != IN_PLACE or _fits_in_place(drawn):
                    yield from follow(_labelled(first, form, [runner.mode(form)], form=form))

    def _modes(self, op: Op, call: Call, every: bool) -> Sequence[str]:
        if op.function:
            return [EAGER]
        modes = self._runner.modes(call, every)
        return [mode for mode in modes if mode == EAGER] if _is_eager_only(op) else modes

    def _runs_in_other_forms(self, sample: Sample, gradient: bool, is_first: bool) -> bool:
        if self._suite.rehearse:
            return False
        if sample.varies_arguments:
            return self._suite.samples == "deep" or not (gradient or sample.generated)
        return not sample.is_edge and (is_first or not gradient)

    def _follow_ups(self, is_first: bool, case: Case) -> Iterator[Case]:
        """Yield a case, and for an entry's first sample the cases that follow it."""
        yield case
        if is_first and self._suite.samples != "ordinary":
            yield from follow_ups(case, self._suite.samples == "deep")

    def _tries_sizes(self, drawn: DrawnSample) -> bool:
        suite = self._suite
        return suite.samples != "ordinary" and can_grow(drawn) and not (drawn.op.pattern or suite.rehearse)

    def _for_accuracy(self, first: DrawnSample) -> Iterator[Case]:
        """Yield the cases of an op's enlarged sample. Only a pointwise op's gradient has a cheap reference."""
        large = for_accuracy(first)
        if large is None:
            return
        op = large.op
        checks = [Accuracy(is_valid_call=op.pointwise or bool(op.domain and op.domain.shapes != "fixed"))]
        has_gradient = op.grad and op.pointwise and large.sample.has_gradient and large.differentiated
        for gradient in (False, True) if has_gradient else (False,):
            call = self._runner.call(large, gradient)
            for name in self._runner.without_skipped(self._modes(op, call, False), call, self._suite.framework)[:1]:
                case = self._case(large, call, call.kernel, self._runner.mode(name))
                yield _labelled(case, name, [case.mode], checks=checks, proves=False)

    def _case(self, drawn: DrawnSample, call: Call, kernel: str, mode: Mode) -> Case:
        """Return a sample's case, with an id that lacks its mode."""
        op = drawn.op
        gradient = bool(call.wanted)
        target = Cell(self._runner.backend, kernel, drawn.dtype)
        skip = ""
        if self._suite.rehearse:
            target = target._replace(dtype=rehearsal.host_dtype(drawn.dtype))
            host_lacks = bool(self._host_claims) and not op.pattern and (kernel, target.dtype) not in self._host_claims
            call = rehearsal.widened(self._runner, drawn, call, unfused=host_lacks or bool(op.unfused))
            if host_lacks and not op.unfused:
                skip = f"this host has no {target}"
        widened = self._tolerances.get(kernel)
        reference = blaming_no_kernel(op, partial(reference_for, drawn, gradient, widened.relative if widened else 0))
        is_own_reference = self._runner.options.get("device", "cpu") == "cpu" and runs_its_kernel(op, call.op)
        like_this = partial(self._like, gradient, kernel, mode)
        return Case(
            id=f"{self._suite.suite}::{op.name}{'_grad' if gradient else ''}[{drawn.dtype}-{drawn.name}",
            job=op.name,
            target=target,
            call=call,
            mode=mode,
            reference=reference,
            rough_reference=partial(reference, is_rough=True),
            checks=CHECKS,
            evidence=Evidence(
                method="reference",
                sample=drawn.sample.name,
                gradient_of=call.op if gradient else "",
                edge=drawn.sample.is_edge,
                weak=f"its reference runs {call.op} too" if is_own_reference else "",
                tolerance_reason=widened.reason if widened else "",
            ),
            # A gradient says nothing of what the forward kernel returned.
            proves=not drawn.sample.generated and not (gradient and kernel == call.op) and not is_own_reference,
            form=op.form,
            skip=skip,
            simpler=partial(self._simpler, drawn),
            with_other_values=lambda: _if_any(redrawn(drawn), like_this),
            with_values=lambda arrays: _if_any(with_values(drawn, arrays), like_this),
            axes=partial(self._axes, drawn, gradient, kernel, mode),
            enlarged=partial(self._enlarged, drawn, gradient),
        )

    def _like(self, gradient: bool, kernel: str, mode: Mode, drawn: DrawnSample) -> Case:
        return self._case(drawn, self._runner.call(drawn, gradient), kernel, mode)

    def _axes(self, drawn: DrawnSample, gradient: bool, kernel: str, mode: Mode) -> Iterator[Axis]:
        """Yield a sample's axes. Its plain forward call finds them, once for all the cases that follow each other."""
        if not can_grow(drawn):
            return
        if self._latest_axes is None or self._latest_axes.base is not drawn:
            plain_mode = self._runner.mode(EAGER) if mode.name in (OUT, IN_PLACE) else mode
            plain = partial(self._like, False, kernel, plain_mode)
            self._latest_axes = Axes(drawn, lambda small: agrees(plain(small)), lambda small: answers(plain(small)))
        yield from axes_of(self._latest_axes, partial(self._like, gradient, kernel, mode), gradient)

    def _enlarged(self, drawn: DrawnSample, gradient: bool) -> Call | None:
        has_indices = any(spec.dtype and not spec.dtype.is_float for spec in drawn.sample.inputs)
        if has_indices and not drawn.op.pointwise:  # more indices would collide, and any of their values may then win
            return None
        if drawn.op.reference_error and not drawn.op.pointwise:  # a reference by differences is called for each element
            return None
        return self._runner.call(enlarged(drawn, RACE_ELEMENTS), gradient)

    def _simpler(self, drawn: DrawnSample, case: Case) -> Iterator[Case]:
        for smaller in simpler(drawn):
            call = self._runner.call(smaller, bool(case.call.wanted))
            plain = self._case(smaller, call, case.target.op, case.mode)
            keys = ("reference", "simpler", "rough_reference", "with_other_values", "axes", "enlarged")
            yield replace(case, call=call, **{key: getattr(plain, key) for key in keys})

    @cached_property
    def _host_claims(self) -> set[tuple[str, DType]]:
        return set(self._runner.claims() or ())


def _is_eager_only(op: Op) -> bool:
    """Return whether an entry needs real tensors, and not the variables of a program."""
    return bool(op.function or op.writes)


def _if_any(drawn: DrawnSample | None, make: Callable[[DrawnSample], Case]) -> Case | None:
    return make(drawn) if drawn else None


def _labelled(case: Case, label: str, modes: list[Mode], **changes: Any) -> Case:
    evidence = replace(case.evidence, mode=" ".join(mode.name for mode in modes))
    return replace(case, id=f"{case.id}-{label}]", mode=modes[0], other_modes=modes[1:], evidence=evidence, **changes)


def _fits_in_place(drawn: DrawnSample) -> bool:
    """Return whether the op's one output has the shape and the dtype of its first input."""
    outputs = [(output.values.shape, output.dtype) for output in drawn.expected]
    return bool(drawn.inputs) and outputs == [(drawn.inputs[0].values.shape, drawn.inputs[0].dtype)]
