"""What `opgate compare` prints."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from opgate.model.compared import Calls, Compared, FirstNan, Place, WrongKernel
from opgate.report.text import Printer, plural

NAMED = 6


def show_compared(compared: Compared) -> None:
    """Print the answer, then each wrong kernel, and then what was not judged."""
    out = Printer(sys.stdout)
    checked = f"{compared.checked:,} of {plural(compared.calls, 'call')} checked"
    out.line(_answer(compared), f": {checked} on {compared.backend}")
    for kernel in compared.wrong:
        _show_wrong(out, kernel)
    if compared.wrong:
        out.line()
    for reason in compared.incomplete:
        out.line(("incomplete", "yellow"), f": {reason}")
    if compared.first_nan:
        out.line(_first_nan(compared.first_nan))
    if compared.fallback:
        out.line(f"fell back to the CPU: {_some(compared.fallback)}")
    if compared.in_part:
        out.line(f"checked in some rows or columns only: large calls of {_first_few(compared.in_part)}")
    by_reason: dict[str, list[Calls]] = defaultdict(list)
    for calls in compared.unchecked:
        by_reason[calls.reason].append(calls)
    for reason, kernels in list(by_reason.items())[:NAMED]:
        out.line(f"not checked ({reason}): {_some(kernels)}")
    if len(by_reason) > NAMED:
        out.line(f"not checked for {plural(len(by_reason) - NAMED, 'other reason')}; --json lists all")


def _answer(compared: Compared) -> tuple[str, str]:
    if compared.wrong:
        return plural(len(compared.wrong), "wrong kernel"), "red"
    if not compared.checked:
        return "nothing was checked", "yellow"
    return ("no wrong kernel so far", "yellow") if compared.incomplete else ("no wrong kernel", "green")


def _show_wrong(out: Printer, kernel: WrongKernel) -> None:
    out.line()
    counts = f"wrong in {kernel.calls:,} of {plural(kernel.checked, 'checked call')}"
    out.line((f"{kernel.op} {kernel.dtype}", "red"), f": {counts}")
    out.line(f"  first {_where(kernel.first)}")
    out.line(f"  {kernel.message}")
    if kernel.script:
        out.line(f"  script: {_short(kernel.script)}")
    if kernel.note:
        out.line(f"  {kernel.note}" if kernel.script else f"  no script: {kernel.note}")


def _first_nan(nan: FirstNan) -> str:
    verdicts = {True: "the call is wrong", False: "the CPU makes it too", None: "the call was not checked"}
    return f"first NaN: made by {nan.op} {nan.dtype} {_where(nan.first)}; {verdicts[nan.is_wrong]}"


def _where(place: Place) -> str:
    module = f"in {place.module}" if place.module else ""
    line = f"at {_short(place.file)}:{place.line}" if place.file else ""
    return " ".join(filter(None, [module, line, f"({place.direction})"]))


def _short(file: str) -> str:
    path = Path(file)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _some(kernels: Sequence[Calls]) -> str:
    return _first_few([f"{kernel.op} {kernel.dtype} ({kernel.calls:,})" for kernel in kernels])


def _first_few(names: Sequence[str]) -> str:
    text = ", ".join(names[:NAMED])
    return f"{text} and {len(names) - NAMED:,} more" if len(names) > NAMED else text
