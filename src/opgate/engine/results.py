"""Makes the results of cases."""

import re
import traceback
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from opgate.engine.case import Case, Mismatch
from opgate.engine.errors import NoSuchOpError
from opgate.engine.witness import Sighting, evidence_of
from opgate.model import Evidence, Failure, FailureKind, Outcome, Result
from opgate.model.error_size import stored
from opgate.model.failure import SEPARATOR
from opgate.model.proof import Trial, cells_proven_by
from opgate.model.secrets import redact

# Paddle begins some messages with the Python stack that built the op, which is opgate's own.
_FRAMES = re.compile(r'In (user|transformed) code:|^ *File ".*", line \d+, in .*\n.*', re.MULTILINE)
MAX_MESSAGE = 300


def mismatched(test: str, mismatches: Sequence[Mismatch]) -> Result:
    """Return the result of a test whose check failed."""
    signature = SEPARATOR.join(mismatch.signature for mismatch in mismatches)
    message = "\n".join(mismatch.message for mismatch in mismatches)
    errors = {mismatch.signature: stored(mismatch.error) for mismatch in mismatches if mismatch.error}
    failure = Failure(FailureKind.MISMATCH, signature)
    return Result(test, Outcome.FAILED, message=message, failure=failure, errors=errors)


def raised(test: str, error: Exception) -> Result:
    """Return the result of a test for the exception that is being handled."""
    name = type(error).__name__
    text = " ".join(_FRAMES.sub("", redact(str(error))).split())
    message = f"{name}: {text[:MAX_MESSAGE]}"
    detail = traceback.format_exc()
    if isinstance(error, NoSuchOpError):
        return Result(test, Outcome.SKIPPED, message=message, detail=detail)
    return Result(test, Outcome.ERROR, message=message, detail=detail, failure=Failure.of_exception(name, text))


def raised_in_function(test: str, error: Exception) -> Result:
    """Do as `raised` does, with a traceback that shows only the user's code and what that has called."""
    own_folder = str(Path(__file__).parents[1])
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(own_folder)]
    lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
    return replace(raised(test, error), detail="".join(lines) if frames else "")


def of_compiled_form(result: Result) -> Result:
    """Return the result of a compiled case. The checks that it passed say nothing of the cell's own kernel."""
    evidence = replace(result.evidence, verdicts="", accuracy=None, weak="")
    if not result.failed:
        return replace(result, evidence=evidence)
    return replace(result, evidence=evidence, message=f"in its compiled form, {result.message}")


def unchecked(case: Case, reason: str) -> Result:
    """Return the result of a case that could check nothing, which leaves the run incomplete."""
    reason = redact(reason)[:MAX_MESSAGE]
    return Result(
        case.id, Outcome.SKIPPED, message=reason, aim=case.target, evidence=replace(case.evidence, unchecked=reason)
    )


def with_sightings(
    evidence: Evidence, sightings: Collection[Sighting], tried: Sequence[Trial], backend: str
) -> Evidence:
    """Return evidence with all that the witness saw, and the trials of the test's aim."""
    seen = evidence_of(sightings, backend)
    trials = {(trial.cell, trial.output): trial for trial in (*seen.trials, *tried)}
    return replace(
        evidence,
        entered=seen.entered,
        composite=seen.composite,
        on_cpu=seen.on_cpu,
        helpers_on_cpu=seen.helpers_on_cpu,
        implementations=seen.implementations,
        trials=tuple(trials.values()),
        proves=cells_proven_by(tuple(trials.values())),
    )
