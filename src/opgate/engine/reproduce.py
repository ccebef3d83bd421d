"""Writes a failed case out as a script that needs only the framework and NumPy."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from opgate.engine.bits import from_bf16, from_bits, to_bf16, to_bits
from opgate.engine.case import Case, Check, Mismatch, Run
from opgate.engine.errors import NoReferenceError
from opgate.engine.run import Bench, checks_for, find_mismatches
from opgate.engine.script import with_imports
from opgate.engine.source import definitions, helpers_of
from opgate.engine.witness import Witness
from opgate.model import Failure, FailureKind, UsageError


def script_of(case: Case, failure: Failure, witness: Witness | None = None) -> str:
    """Return a script that fails while the fault is there. Each check that finds the fault writes its own lines."""
    if witness and case.call.is_function:
        witness.leave_room()
    try:
        run = Run(case, case.reference(), partial(Bench().observe, case.call), witness)
    except NoReferenceError as error:
        raise UsageError(f"{case.id} has no reference here ({error}); ask with the build that ran it") from None
    return script_with(run, _checks_to_write(run, failure))


def script_with(run: Run, checks: Mapping[Check, Sequence[Mismatch]]) -> str:
    """Return a script that makes a run's call and then some checks, each for the mismatches that it has found."""
    case = run.case
    prepared = case.mode.prepare(case.call)
    if all(check.calls_again for check in checks):
        prepared = prepared.for_memory_checks()
    try:
        body = prepared.script({need for check in checks for need in check.needs})
        beginning = [line for check, mismatches in checks.items() for line in check.before_the_call(run, mismatches)]
        ending = [line for check, mismatches in checks.items() for line in check.script(run, mismatches)]
    except TypeError as error:
        raise UsageError(f"{case.id} cannot be written out: {error}") from None
    helpers = helpers_of(operand for operand in case.call.given if operand.source in body)
    lines = [*helpers, *beginning, body.rstrip("\n"), *ending, 'print("the results are right")', ""]
    return with_imports(_with_conversions("\n".join(lines)))


def _with_conversions(source: str) -> str:
    """Return a script with the functions that it calls for the floats that NumPy lacks."""
    for function in (to_bits, from_bits, to_bf16, from_bf16):
        if f"{function.__name__}(" in source.partition(f"def {function.__name__}(")[0]:
            source = f"{definitions(function)}\n{source}"
    return source


def _checks_to_write(run: Run, failure: Failure) -> dict[Check, list[Mismatch]]:
    """Return the checks that fail now, with their mismatches. If none does, return all that may have failed."""
    checks = checks_for(run)
    if failure.kind is not FailureKind.MISMATCH:
        return {check: [] for check in checks if check.is_in_every_script}
    found = defaultdict(list)
    with suppress(Exception):  # the script will show it
        for check, mismatch in find_mismatches(run, checks):
            found[check].append(mismatch)
    return found or {check: [] for check in checks}
