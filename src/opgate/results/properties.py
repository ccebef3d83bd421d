"""A result's evidence as named texts: JUnit's `opgate.*` properties, and the notes in a journal of format 1.

Most properties are the fields of `opgate.model.Evidence`, which describes each. The others come from `Result`:

- `aim` is the target cell, and `failure` is `KIND: SIGNATURE`.
- `errors` is a JSON object of error sizes, by signature. The largest float stands for an error that is not finite.
- `attempts` is a JSON list of the other tries, each with `message`, `failure`, `seconds`, `card`, `time` and `drained`.
- `retried` says that the test failed its retries too, and `held` that a waiver kept it from running.
- `finding` says that the result stands for an exit status.
- `card` is `HOST:ID,ID`, and is absent on a CPU. `round` is the round of --repeat. `variant` names the variant.
- `reported_as` is the id that another tool gave the test, where opgate's id differs.

A case's own `timestamp` attribute says when the test ended.
"""

import contextlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from opgate.model import Attempt, Cell, Evidence, Failure, FailureKind, Outcome, Result, UsageError
from opgate.model.job import without_round
from opgate.model.proof import Trial
from opgate.model.speed import Speed

PREFIX = "opgate."

T = TypeVar("T")


@lru_cache(maxsize=4096)
def _cells(text: str) -> tuple[Cell, ...]:
    return tuple(Cell.parse(word) for word in text.split())


@lru_cache(maxsize=4096)
def _trials(text: str) -> tuple[Trial, ...]:
    try:
        return tuple(Trial.parse(word) for word in text.split())
    except ValueError as error:  # were it dropped, `proves` would count by itself
        raise UsageError(f"{PREFIX}trials cannot be read ({error}); drop that property") from None


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# How each field of `Evidence` is read from the property of the same name.
_EVIDENCE: dict[str, Callable[[str], Any]] = {
    "entered": _cells,
    "proves": _cells,
    "survived": _cells,
    "trials": _trials,
    "method": str,
    "relies_on": _cells,
    "shared": _cells,
    "ran_process": lambda text: text == "true",
    "composite": _cells,
    "on_cpu": _cells,
    "helpers_on_cpu": _words,
    "culprits": _cells,
    "suspects": _cells,
    "implementations": _words,
    "siblings": _words,
    "unregistered": str,
    "called": _words,
    "delegated": lambda text: text == "true",
    "refused": str,
    "mode": str,
    "sample": str,
    "arguments": _words,
    "gradient_of": str,
    "edge": lambda text: text == "true",
    "tolerance": float,
    "steps": int,
    "tolerance_reason": str,
    "atol": str,
    "rtol": str,
    "checks": str,
    "verdicts": str,
    "accuracy": float,
    "weak": str,
    "unchecked": str,
    "speed": Speed.parse,
    "flaky": str,
}
NAMES = {
    *_EVIDENCE,
    "aim",
    "failure",
    "errors",
    "attempts",
    "retried",
    "card",
    "variant",
    "round",
    "reported_as",
    "held",
    "finding",
}


def to_properties(result: Result) -> dict[str, str]:
    """Return the properties of a result, without their prefix."""
    properties = {}
    for name in _EVIDENCE:
        value = getattr(result.evidence, name)
        if isinstance(value, tuple):
            # An empty `entered` says that there was a witness.
            if value or name == "entered":
                properties[name] = " ".join(str(item) for item in value)
        elif isinstance(value, bool):
            if value:
                properties[name] = "true"
        elif value == 0:
            properties[name] = "0"
        elif value:
            properties[name] = str(value)
    if result.aim:
        properties["aim"] = str(result.aim)
    if result.failed or (result.failure and result.evidence.unchecked):
        properties["failure"] = str(result.fault or result.failure)
    if result.errors:
        properties["errors"] = msgspec.json.encode(result.errors).decode()
    if result.attempts:
        properties["attempts"] = msgspec.json.encode(result.attempts).decode()
    if result.failed and result.was_retried:
        properties["retried"] = "true"
    if result.card:
        properties["card"] = result.card
    if result.variant:
        properties["variant"] = result.variant
    if without_round(result.test) != result.test:
        properties["round"] = str(result.round)
    if result.reported_as:
        properties["reported_as"] = result.reported_as
    if result.skipped_by_waiver:
        properties["held"] = "true"
    if result.is_exit_status:
        properties["finding"] = "exit_status"
    return properties


@lru_cache(maxsize=4096)
def _evidence(properties: tuple[tuple[str, str], ...]) -> Evidence:
    evidence = {}
    for name, text in properties:
        if name in _EVIDENCE:
            try:
                evidence[name] = _EVIDENCE[name](text)
            except ValueError:
                continue  # another tool's report may hold any text where a number belongs
    return Evidence(**evidence)


def from_properties(test: str, outcome: Outcome, message: str, detail: str, properties: Mapping[str, str]) -> Result:
    """Return the result that has these properties. Their names are without the prefix."""
    aims = _cells(properties.get("aim", ""))
    return Result(
        test,
        outcome,
        message=message,
        detail=detail,
        aim=aims[0] if aims else None,
        evidence=_evidence(tuple(properties.items())),
        failure=_failure(properties["failure"]) if "failure" in properties else None,
        errors=_decoded(properties, "errors", dict[str, float]) if "errors" in properties else {},
        attempts=_attempts(properties, message),
        card=properties.get("card", ""),
        variant=properties.get("variant", ""),
        round=_decoded(properties, "round", int) if "round" in properties else 1,
        reported_as=properties.get("reported_as", ""),
        skipped_by_waiver="held" in properties,
        is_exit_status=properties.get("finding") == "exit_status",
    )


def _failure(text: str) -> Failure | None:
    kind, _, signature = text.partition(": ")
    with contextlib.suppress(ValueError):
        return Failure(FailureKind(kind), signature)
    return None


def _decoded(properties: Mapping[str, str], name: str, expected: type[T]) -> T:
    try:
        return msgspec.json.decode(properties[name], type=expected)
    except ValueError as error:
        raise UsageError(f"{PREFIX}{name} cannot be read ({error}); drop that property") from None


def _attempts(properties: Mapping[str, str], message: str) -> tuple[Attempt, ...]:
    if "attempts" in properties:
        return _decoded(properties, "attempts", tuple[Attempt, ...])
    # Format 1 says only that there was an earlier try.
    if "flaky" in properties:
        return (Attempt(properties["flaky"]),)
    if "retried" in properties:
        return (Attempt(message),)
    return ()
