"""A trace on disk: a zip archive of two JSON files.

`header.json` has the `format` and the `Header`. `calls.json` is a list of the records in `opgate.model.trace`, with
values in base64. A trace of format 1 still opens, and may hold private data.
"""

import re
import zipfile
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from opgate.model import DType, UsageError
from opgate.model.trace import ITEM_BYTES, Argument, Call, Extremes, Operand
from opgate.results.files import replacing

FORMAT = 2
HEADER = "header.json"
CALLS = "calls.json"
MAX_BYTES = {HEADER: 16 << 20, CALLS: 512 << 20}
"""Of each member, unpacked."""
MAX_NESTING = 3
MAX_RANK = 32
SMALLER = "record the workload in several parts"
NAME = re.compile(r"\w{1,200}(::\w{1,200})?(\.\w{1,200})?", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Header:
    """What a trace says of itself."""

    format: int = FORMAT
    framework: str
    version: str
    workload: str
    """The name of the script, module or suite, without its arguments."""
    lost_tests: tuple[str, ...] = ()
    """The tests that failed or crashed, whose calls are left out."""
    without_cell: dict[str, int] = field(default_factory=dict)
    """The number of calls of each op in a dtype that opgate has no name for."""
    gaps: tuple[str, ...] = ()
    """Why the trace is incomplete: a sentence for each part of the workload that could not be recorded."""
    kept_ops: tuple[str, ...] = ()
    """The globs of `--keep-values`."""
    compiled_graphs: int = 0
    """How many graphs of `torch.compile` ran op by op instead."""


@dataclass(frozen=True)
class Trace:
    """The distinct kernel calls of one workload."""

    header: Header
    calls: list[Call]

    def unrecorded(self) -> dict[str, Counter[str]]:
        """Return the calls that cannot be replayed, counted by reason and by op."""
        by_reason: dict[str, Counter[str]] = {}
        for call in self.calls:
            if call.problem:
                by_reason.setdefault(call.problem, Counter())[call.op] += call.count
        if self.header.without_cell:
            by_reason["opgate has no name for its dtype"] = Counter(self.header.without_cell)
        return by_reason


class _Version(msgspec.Struct):
    format: int


def write_trace(path: Path, trace: Trace) -> None:
    """Replace a file with a trace."""
    calls = msgspec.json.encode(trace.calls)
    if len(calls) > MAX_BYTES[CALLS]:
        raise UsageError(f"the calls take more than {MAX_BYTES[CALLS] >> 20} MB; {SMALLER}")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # With no dates, equal traces are equal files.
        for name, data in ((HEADER, msgspec.json.encode(trace.header)), (CALLS, calls)):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def set_aside(path: Path) -> Path | None:
    """Rename a trace that is to be recorded again, and return its new path. Any other file stays where it is."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_trace = {HEADER, CALLS} <= set(archive.namelist())
    except (zipfile.BadZipFile, OSError):
        return None
    return path.replace(path.with_name(f"{path.name}.previous")) if is_trace else None


def read_trace(path: Path) -> Trace:
    """Return the trace in a file, once all of it has been checked."""
    if not path.is_file():
        raise UsageError(f"there is no trace at {path}; name one file that `opgate record` has written")
    with suppress(MemoryError):  # the calls that were read must be freed before a message can be made
        return _read(path)
    raise UsageError(f"{path} does not fit in this host's memory; {SMALLER}, or use a larger host")


def _read(path: Path) -> Trace:
    try:
        with zipfile.ZipFile(path) as archive:
            header = _member(archive, HEADER)
            version = msgspec.json.decode(header, type=_Version).format
            if version > FORMAT:
                raise UsageError(f"{path} has format {version} and this opgate reads up to {FORMAT}; upgrade opgate")
            calls = msgspec.json.decode(_member(archive, CALLS), type=list[Call])
        trace = Trace(msgspec.json.decode(header, type=Header), calls)
        if trace.header.framework not in ("paddle", "torch") or not calls:
            raise ValueError("it has no calls of Paddle or torch")
        for call in calls:
            check_call(call)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError) as error:
        raise UsageError(f"{path} is damaged or is no trace ({str(error)[:200]}); record it again") from None
    return trace


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_BYTES[name]:
        megabytes = MAX_BYTES[name] >> 20
        raise UsageError(f"{archive.filename} is too large: its {name} has more than {megabytes} MB; {SMALLER}")
    with archive.open(name) as member:
        return member.read(MAX_BYTES[name])


def check_call(call: Call) -> None:
    """Raise ValueError unless a call is one that a recorder could have written."""
    if not NAME.fullmatch(call.op) or not NAME.fullmatch(call.overload or call.op) or call.count < 1:
        raise ValueError(f"{call.op[:60]!r} has no valid name or count")
    for tensor in (*call.tensors, *call.results):
        if not _is_valid(tensor):
            raise ValueError(f"a tensor of {call.op} does not fit its shape")
    if not _is_argument(list(call.arguments), len(call.tensors), MAX_NESTING):
        raise ValueError(f"{call.op} has an argument of no known kind")
    if call.forward:
        check_call(call.forward)
        if not call.wanted or not all(0 <= position < len(call.forward.tensors) for position in call.wanted):
            raise ValueError(f"{call.op} wants the gradient of a tensor that is not there")


def _is_valid(tensor: Operand) -> bool:
    strides = tensor.shape if tensor.strides is None else tensor.strides
    if len(tensor.shape) > MAX_RANK or len(strides) != len(tensor.shape):
        return False
    if not all(0 <= number < 2**63 for number in (*tensor.shape, *strides)):
        return False
    if tensor.statistics and (tensor.statistics.deviation < 0 or tensor.statistics.low > tensor.statistics.high):
        return False
    if tensor.extremes and not _are_valid(tensor.extremes):
        return False
    if not 0 <= (tensor.trues or 0) <= tensor.size:
        return False
    return tensor.values is None or len(tensor.values) == tensor.size * ITEM_BYTES.get(tensor.dtype, -1)


def _are_valid(extremes: Extremes) -> bool:
    if (extremes.least_peak or 0) < 0 or (extremes.hides_with or 0) > 0:
        return False
    if extremes.low is None or extremes.high is None:
        return extremes.low is extremes.high
    return extremes.low <= extremes.high


def _is_argument(argument: Argument, tensors: int, nesting: int) -> bool:
    match argument:
        case list():
            return nesting > 0 and all(_is_argument(item, tensors, nesting - 1) for item in argument)
        case dict() if len(argument) != 1:
            return False
        case {"tensor": int(position)}:
            return 0 <= position < tensors
        case {"dtype": str(name)}:
            return name in set(DType)
        case {"complex": [real, imaginary]}:
            return _is_float(real) and _is_float(imaginary)
        case dict():
            return argument == {"device": None} or _is_float(argument)
    return True


def _is_float(argument: Argument) -> bool:
    return isinstance(argument, float) or argument in ({"float": "inf"}, {"float": "-inf"}, {"float": "nan"})
