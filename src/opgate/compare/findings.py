"""Merges what a script's processes have told the spool."""

import signal
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec

from opgate.model import DType, UsageError, unknown
from opgate.model.compared import Calls, Compared, FirstNan, Place, UncheckedCalls, WrongKernel
from opgate.model.comparison import Counts, Site, WrongCall
from opgate.model.secrets import redact
from opgate.model.spool import Spool
from opgate.plugin import loader

Kernel = tuple[str, str]
"""An op and a dtype."""


def merged(spool: Spool, status: int) -> Compared:
    """Return the answer for a script that has ended with some status."""
    assert spool.comparing
    totals = _totals(spool)
    wrong = [_wrong_kernel(call, totals[call.op, call.dtype]) for call in _first_wrong_calls(spool)]
    for kernel in wrong:  # a process that was killed has lost its last counts
        total = totals[kernel.op, kernel.dtype]
        total |= Counter(calls=kernel.checked, checked=kernel.checked)
    overall = sum(totals.values(), Counter[str]())
    problems = list(dict.fromkeys(spool.notes("problem")))
    if problems and not overall["calls"]:
        raise UsageError(problems[0])
    is_unknown = spool.notes("unknown_device") and spool.comparing.backend not in loader.installed()
    if is_unknown and not overall["calls"] and not status:
        backend = unknown("backend", spool.comparing.backend, loader.installed())
        raise UsageError(f"{backend} (nor did the script use a device of that name)")
    incomplete = [*_bad_ending(status), *_crashes(spool), *problems, *dict.fromkeys(spool.notes("gap"))]
    unchecked = _unchecked(spool, totals)
    first_nan = _first_nan(spool)
    incomplete += _unchecked_essentials(unchecked, first_nan)
    if not overall["checked"]:
        incomplete += _why_nothing_checked(spool, overall["calls"], status)
    return Compared(
        backend=spool.comparing.backend,
        calls=overall["calls"],
        checked=overall["checked"],
        wrong=wrong,
        unchecked=unchecked,
        in_part=sorted(set(spool.notes("in_part"))),
        fallback=[Calls(*kernel, count) for kernel, count in _most_first(totals, "on_cpu")],
        first_nan=first_nan,
        incomplete=list(map(redact, incomplete)),
        script_status=status,
    )


def _totals(spool: Spool) -> defaultdict[Kernel, Counter[str]]:
    """Return the sums of each kernel's `Counts`."""
    totals: defaultdict[Kernel, Counter[str]] = defaultdict(Counter)
    for file in spool.counts_files():
        for counts in msgspec.json.decode(file.read_bytes(), type=list[Counts]):
            numbers = {name: value for name, value in vars(counts).items() if isinstance(value, int)}
            totals[counts.op, _short(counts.dtype)].update(numbers)
    return totals


def _most_first(totals: Mapping[Kernel, Counter[str]], kind: str) -> list[tuple[Kernel, int]]:
    return Counter({kernel: totals[kernel][kind] for kernel in sorted(totals) if totals[kernel][kind]}).most_common()


def _first_wrong_calls(spool: Spool) -> list[WrongCall]:
    """Return the earliest call of each kernel that is wrong by itself, and not through a kernel that it called."""
    # A call is noted again once it has its script.
    latest_notes = {(call.op, call.dtype, call.time): call for call in _calls(spool, "wrong")}
    calls = list(latest_notes.values())
    own_faults = [call for call in calls if not _has_wrong_helper(call, calls)]
    first: dict[Kernel, WrongCall] = {}
    for call in own_faults or calls:
        first.setdefault((call.op, call.dtype), call)
    return list(first.values())


def _calls(spool: Spool, kind: str) -> list[WrongCall]:
    calls = [replace(call, dtype=_short(call.dtype)) for call in msgspec.convert(spool.notes(kind), list[WrongCall])]
    return sorted(calls, key=lambda call: call.time)


def _short(dtype: str) -> str:
    """Return opgate's name for a framework's dtype, if it has one."""
    try:
        return DType.parse(dtype).value
    except UsageError:
        return dtype


def _has_wrong_helper(call: WrongCall, wrong: Sequence[WrongCall]) -> bool:
    others = [other for other in wrong if (other.op, other.dtype) != (call.op, call.dtype)]
    return any(other.op in call.helpers for other in others)


def _wrong_kernel(call: WrongCall, total: Counter[str]) -> WrongKernel:
    count = max(total["wrong"], 1)
    note = call.note if call.script or call.note else "its process ended before the script was written"
    if call.helpers:
        note = "; ".join(filter(None, [note, f"it calls {', '.join(call.helpers)}, which went unchecked in this call"]))
    checked = max(total["checked"], count)
    # Each line is for one output and shows an element. One is enough: the values are the user's.
    message, *others = redact(call.message).split("\n")
    if others:
        message += f" (and {len(others):,} more of its outputs)"
    return WrongKernel(call.op, call.dtype, count, checked, _place(call.site), message, call.script, redact(note))


def _place(site: Site) -> Place:
    return Place(site.module, site.file, site.line, "backward" if site.is_backward else "forward")


def _unchecked(spool: Spool, totals: Mapping[Kernel, Counter[str]]) -> list[UncheckedCalls]:
    reasons: defaultdict[Kernel, list[str]] = defaultdict(list)
    for op, dtype, reason in spool.notes("unchecked"):
        reasons[op, _short(dtype)].append(redact(reason))
    counts = dict(_most_first(totals, "unchecked"))
    unchecked = []
    for kernel in dict.fromkeys([*counts, *reasons]):
        reason = "; ".join(dict.fromkeys(reasons[kernel])) or "its judging was interrupted, or the CPU gave no result"
        unchecked.append(UncheckedCalls(*kernel, counts.get(kernel, 1), reason))
    return unchecked


def _first_nan(spool: Spool) -> FirstNan | None:
    for call in _calls(spool, "nan"):
        is_wrong = bool(call.message) if call.is_checked else None
        return FirstNan(call.op, call.dtype, _place(call.site), is_wrong)
    return None


def _unchecked_essentials(unchecked: Sequence[UncheckedCalls], first_nan: FirstNan | None) -> Iterator[str]:
    """Yield a reason for the unchecked calls that leave the user's question open. A graph may be the whole model."""
    graphs = list(dict.fromkeys(calls.op for calls in unchecked if calls.op.startswith("compiled::")))
    if graphs:
        yield f"compiled code was not checked ({', '.join(graphs)}); run it uncompiled, or remove the cause below"
    if first_nan and first_nan.is_wrong is None:
        yield f"{first_nan.op} made the first NaN, and that call cannot be checked"


def _bad_ending(status: int) -> Iterator[str]:
    if status > 0:
        yield f"the script failed, with status {status}"
    elif status < 0:
        names = {number.value: number.name for number in signal.Signals}
        yield f"the script was ended by {names.get(-status, f'signal {-status}')}"


def _crashes(spool: Spool) -> Iterator[str]:
    lines = spool.crashes_file.read_text(errors="replace").splitlines() if spool.crashes_file.exists() else []
    for line in dict.fromkeys(lines):
        op, _, was_judged = line.rpartition(" ")
        when = f"while opgate judged {op}, or called it again" if was_judged == "1" else f"inside the kernel {op}"
        yield f"a process crashed {when}"


def _why_nothing_checked(spool: Spool, calls: int, status: int) -> Iterator[str]:
    assert spool.comparing
    if calls:
        yield "none of the script's calls can be judged"
    elif not spool.notes("framework"):
        frameworks = " or ".join(spool.comparing.runners)
        yield f"the script did not import {frameworks}" + ("; --python names its interpreter" if status else "")
    elif not status:
        yield f"the script ran no kernel on {spool.comparing.backend}; opgate does not move it to the device"
