"""Carries out the controller's requests about cases, whichever source they come from."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import cast

from opgate.catalog.load import NOTHING_TO_CHECK, built_in
from opgate.engine.blame import Blamer
from opgate.engine.case import Case, CaseSource
from opgate.engine.declared import AsDeclared
from opgate.engine.reproduce import script_of
from opgate.engine.run import Bench, if_it_crashes, run_case
from opgate.engine.witness import Witness
from opgate.model import Job, Outcome, Result, Tolerance, UsageError, protocol
from opgate.model.secrets import redact
from opgate.worker.cases.arguments import ArgumentNotes
from opgate.worker.cases.catalog import CatalogSource
from opgate.worker.cases.narrowing import check_modes, narrowed
from opgate.worker.cases.replays import ReplaySource
from opgate.worker.cases.user_code import with_user_code
from opgate.worker.process.log import SHOWN, Log
from opgate.worker.process.reporter import Reporter
from opgate.worker.runner import Runner

LOGGED_LINES = 3


def list_jobs(runner: Runner, request: protocol.ListCases) -> protocol.Listed:
    """Return a job for each op that has cases."""
    source = _source(runner, request.cases, {})
    jobs: dict[str, Job] = {}
    left_out: dict[str, Job] = {}
    modes = dict.fromkeys(runner.mode_names)
    for case in source.cases():
        modes[case.mode.name] = None
        by_name = jobs if narrowed(case, request.cases.narrowing) else left_out
        planned = by_name.setdefault(case.job, Job(request.cases.suite, case.job, {})).tests
        if case.id in planned:
            raise UsageError(f"two catalog cases are both {case.id}; rename one of the samples")
        planned[case.id] = case.target
    check_modes(request.cases.narrowing, modes, runner.backend)
    return protocol.Listed(list(jobs.values()), _uncheckable(runner), source.own_entries(), list(left_out.values()))


def _uncheckable(runner: Runner) -> dict[str, str]:
    if runner.is_check:
        return {}
    with_entry = {runner.kernel(op, False) for op in built_in() if op.name in NOTHING_TO_CHECK}
    return {op: reason for op, reason in NOTHING_TO_CHECK.items() if op not in with_entry}


def run_cases(runner: Runner, witness: Witness | None, request: protocol.RunCases, reporter: Reporter) -> None:
    """Run each case that a request names, and send its result."""
    source = _source(runner, request.cases, request.tolerances, witness)
    declared = AsDeclared(witness) if witness else None
    witness = cast(Witness | None, declared)
    blamer = Blamer(witness, runner.copy_kernel(), runner.mode)
    bench = Bench(witness, blamer)
    argument_notes = ArgumentNotes(runner)
    has_tried_copies = source.runs_kernels_for_reference  # a replay's tensors may be huge
    failed = set(request.failed)
    for case in _named(source, request):
        if case.follows in failed:
            case = replace(case, skip="the plain call has crashed or failed")
        if declared:
            declared.follow(case)
        result = request.do_not_run.skip(case.id, case.target)
        if not (has_tried_copies or result or case.skip):
            blamer.try_copies(case, partial(reporter.start, case.id))
            has_tried_copies = True
        evidence = if_it_crashes(case, blamer.begin(case) or case.evidence)
        announce = partial(reporter.start, case.id, evidence, source.runs_kernels_for_reference)
        announce()
        if result is None:
            with source.room_for(case, announce):
                started = time.perf_counter()
                on_start = partial(reporter.start, case.id) if source.runs_kernels_for_reference else None
                result = run_case(case, bench, on_start)
                if result.outcome is Outcome.ERROR:
                    result = _explained(result, reporter.log, witness)
                result = argument_notes.added(case, result)
                result = replace(source.review(case, result), seconds=time.perf_counter() - started)
        if result.failed or case.follows in failed:
            failed.add(case.id)
        reporter.finish(result, _late_errors(runner))


def write_script(
    runner: Runner, witness: Witness | None, request: protocol.WriteScript, preload: Sequence[str]
) -> protocol.Script:
    """Return the stand-alone script of a case, after some steps of shrinking."""
    script = script_of(_after(runner, request.run, request.steps), request.failure, witness)
    return protocol.Script(with_user_code(script, runner.script_imports(), request.run.cases.modules, preload))


def shrink(runner: Runner, witness: Witness | None, request: protocol.ShrinkCase, reporter: Reporter) -> None:
    """Take each step that keeps the failure, until there is none. A crash ends the process, so each is announced."""
    case = _after(runner, request.run, request.steps)
    candidates = islice(enumerate(case.simpler(case)), request.first_try, None)
    while candidate := next(candidates, None):
        step, case = candidate
        reporter.start(str(step))
        result = run_case(case, Bench(witness))
        reporter.finish(result)
        if result.failure == request.failure:
            candidates = islice(enumerate(case.simpler(case)), None)


def _source(
    runner: Runner,
    cases: protocol.CatalogCases | protocol.RecordedCalls,
    tolerances: Mapping[str, Tolerance],
    witness: Witness | None = None,
) -> CaseSource:
    if isinstance(cases, protocol.CatalogCases):
        return CatalogSource(runner, cases, tolerances)
    return ReplaySource(runner, cases, tolerances, witness)


def _named(source: CaseSource, request: protocol.RunCases) -> Iterator[Case]:
    wanted = set(request.tests)
    # All are listed before any runs, so that no case is charged with a fault in listing. Each is let go after its run.
    cases = [case for case in source.cases(request.op) if case.id in wanted][::-1]
    while cases:
        case = narrowed(cases.pop(), request.cases.narrowing)
        assert case, "only the cases that are not left out are planned"
        without_mode = case.id.rpartition("-")[0]
        if case.other_modes and any(failed.startswith(f"{without_mode}-") for failed in request.failed):
            case = replace(case, skip="a mode has crashed or failed")
        yield case


def _after(runner: Runner, request: protocol.RunCases, steps: tuple[int, ...]) -> Case:
    """Return the case that some steps lead to. A step is a position among the simpler cases."""
    case = next(_named(_source(runner, request.cases, request.tolerances), request), None)
    if case is None:
        raise UsageError("the catalog or the trace has changed since the run; run the session again")
    for step in steps:
        case = next(islice(case.simpler(case), step, None))
    return case


def _late_errors(runner: Runner) -> Iterator[str]:
    """Yield what waiting for the device raises. Work that a case left running must not fail the next case."""
    try:
        runner.wait()
    except Exception as error:
        yield str(error)


def _explained(result: Result, log: Log, witness: Witness | None) -> Result:
    """Return an error with what the library printed, and with its kernel if the message says nothing."""
    if not result.message.endswith("std::exception"):
        return replace(result, detail=result.detail + log.tail())
    kernel = witness.last_kernel() if witness else ""
    message = f"{result.message}, in or after the kernel {kernel}" if kernel else result.message
    logged = redact(log.read(SHOWN)).strip().splitlines()[-LOGGED_LINES:]
    return replace(result, message="\n".join([message, *logged]), detail="")
