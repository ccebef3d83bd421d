"""Makes one trace of all that the recorded processes have written."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from opgate.model import DType, UsageError
from opgate.model.secrets import Secrets
from opgate.model.spool import Spool
from opgate.model.trace import Argument, Call
from opgate.traces.file import Header, Trace, check_call
from opgate.traces.gradients import with_forward_calls
from opgate.traces.merging import merged
from opgate.traces.privacy import without_data
from opgate.traces.signature import signature

_FOLDERS_AND_PARAMETERS = re.compile(r"^[^[]*/|\[.*", re.DOTALL)


def trace_of(spool: Spool, workload: str, secrets: Secrets) -> Trace:
    """Return the distinct calls in a spool, with their counts added up."""
    without_cell: Counter[str] = Counter()
    calls = _merged(_calls(spool, secrets, without_cell))
    used = {call.framework for call in calls}
    if not used:
        reason = "; ".join(spool.notes("gap")) or f"{workload} entered no kernel of Paddle or torch"
        raise UsageError(f"{reason}, so there is no trace; record the script that calls the kernels")
    if len(used) > 1:
        raise UsageError(f"{workload} calls both Paddle and torch; record a workload of one framework")
    [framework] = used
    header = Header(
        framework=framework,
        version=dict(spool.notes("framework"))[framework],
        workload=secrets.redact(workload),
        lost_tests=tuple(secrets.redact(_FOLDERS_AND_PARAMETERS.sub("", test)) for test in lost_tests(spool)),
        without_cell=dict(without_cell),
        gaps=tuple(sorted(set(map(secrets.redact, spool.notes("gap"))))),
        kept_ops=spool.kept_ops,
        compiled_graphs=len(spool.notes("compiled")),
    )
    return Trace(header, _merged(with_forward_calls(calls)) if framework == "paddle" else calls)


def lost_tests(spool: Spool) -> list[str]:
    """Return the tests that began, and neither passed nor were skipped."""
    return sorted(set(spool.notes("started")).difference(spool.notes("passed"), spool.notes("skipped")))


def _merged(calls: Iterable[Call]) -> list[Call]:
    """Return one of each distinct call, in a fixed order."""
    distinct: dict[bytes, Call] = {}
    for call in calls:
        key = signature(call) + call.problem.encode()
        distinct[key] = merged(distinct[key], call) if key in distinct else call
    return [distinct[key] for key in sorted(distinct)]


def _calls(spool: Spool, secrets: Secrets, without_cell: Counter[str]) -> Iterator[Call]:
    """Yield the calls of all processes, and count those in a dtype that has no name."""
    for line in _lines(spool):
        try:
            line["dtype"] = DType.parse(line["dtype"])
        except UsageError:
            without_cell[line["op"]] += line["count"]
        else:
            yield _call_of(line, spool, secrets)


def _lines(spool: Spool) -> Iterator[dict[str, Any]]:
    for path in spool.calls_files():
        with path.open("rb") as file:
            for line in file:
                if line.endswith(b"\n"):  # or its process was killed as it wrote
                    yield msgspec.json.decode(line)


def _call_of(line: dict[str, Any], spool: Spool, secrets: Secrets) -> Call:
    try:
        for tensor in [*line["tensors"], *(tensor for output in line["outputs"] for tensor in output if tensor)]:
            tensor["dtype"] = DType.parse(tensor["dtype"])
            if "values" in tensor:
                tensor["values"] = bytes.fromhex(tensor["values"])
        for tensor, extremes in zip(line["tensors"], line["extremes"], strict=True):
            tensor["extremes"] = extremes
        call = msgspec.convert({**line, "arguments": _with_dtypes(line["arguments"])}, Call)
        call = without_data(call, spool.kept_ops, secrets)
        check_call(call)
    except (UsageError, ValueError):
        bare = {key: line[key] for key in ("op", "dtype", "overload", "count", "optional", "is_setup")}
        return Call(**bare, problem=line.get("problem") or "a tensor has an unknown dtype or no fixed shape")
    return replace(call, outputs=()) if call.problem else call


def _with_dtypes(argument: Argument) -> Argument:
    """Return an argument with opgate's names for dtypes."""
    match argument:
        case list():
            return [_with_dtypes(item) for item in argument]
        case {"dtype": name}:
            return {"dtype": DType.parse(name).value}
    return argument
