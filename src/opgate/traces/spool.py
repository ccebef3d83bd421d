"""Makes one trace of all that the recorded processes have written."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from opgate.model import DType, UsageError
from opgate.model.secrets import Secrets
from opgate.model.spool import Spool
from opgate.model.trace import Argument, Call
from opgate.traces.file import Header, Trace, check_call
from opgate.traces.gradients import with_forward_calls
from opgate.traces.signature import signature


def trace_of(spool: Spool, workload: str, secrets: Secrets) -> Trace:
    """Return the distinct calls in a spool, with their counts added up."""
    calls: dict[bytes, Call] = {}
    without_cell: Counter[str] = Counter()
    for line in _lines(spool):
        try:
            line["dtype"] = DType.parse(line["dtype"])
        except UsageError:
            without_cell[line["op"]] += line["count"]
            continue
        call = _call_of(line, secrets)
        key = signature(call) + call.problem.encode()
        if key in calls:
            first = calls[key]
            call = replace(first, count=first.count + call.count, optional=first.optional and call.optional)
        calls[key] = call

    used = {"torch" if call.overload else "paddle" for call in calls.values()}
    if not used:
        raise UsageError(f"{workload} entered no kernel of Paddle or torch, so there is no trace; record what does")
    if len(used) > 1:
        raise UsageError(f"{workload} calls both Paddle and torch; record a workload of one framework")
    [framework] = used
    header = Header(
        framework=framework,
        version=dict(spool.notes("framework"))[framework],
        workload=secrets.redact(workload),
        lost_tests=tuple(secrets.redact(test) for test in lost_tests(spool)),
        without_cell=dict(without_cell),
    )
    in_order = [calls[key] for key in sorted(calls)]
    return Trace(header, with_forward_calls(in_order) if framework == "paddle" else in_order)


def lost_tests(spool: Spool) -> list[str]:
    """Return the tests that began, and neither passed nor were skipped."""
    return sorted(set(spool.notes("started")).difference(spool.notes("passed"), spool.notes("skipped")))


def _lines(spool: Spool) -> Iterator[dict[str, Any]]:
    for path in spool.calls_files():
        with path.open("rb") as file:
            for line in file:
                if line.endswith(b"\n"):  # or its process was killed as it wrote
                    yield msgspec.json.decode(line)


def _call_of(line: dict[str, Any], secrets: Secrets) -> Call:
    try:
        for tensor in [*line["tensors"], *(tensor for output in line["outputs"] for tensor in output if tensor)]:
            tensor["dtype"] = DType.parse(tensor["dtype"])
            if "values" in tensor:
                tensor["values"] = bytes.fromhex(tensor["values"])
        call = msgspec.convert({**line, "arguments": _cleaned(line["arguments"], secrets)}, Call)
        check_call(call)
    except (UsageError, ValueError):
        bare = {key: line[key] for key in ("op", "dtype", "overload", "count", "optional")}
        return Call(**bare, problem=line.get("problem") or "a tensor has an unknown dtype or no fixed shape")
    return replace(call, outputs=()) if call.problem else call


def _cleaned(argument: Argument, secrets: Secrets) -> Argument:
    """Return an argument with opgate's names for dtypes, and without secrets and paths."""
    match argument:
        case list():
            return [_cleaned(item, secrets) for item in argument]
        case str():
            return "(a path)" if "/" in argument else secrets.redact(argument)
        case {"dtype": name}:
            return {"dtype": DType.parse(name).value}
    return argument
