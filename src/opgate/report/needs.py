"""What `opgate needs` prints."""

import sys
from collections import Counter
from collections.abc import Sequence

from opgate.report.text import Printer, plural
from opgate.traces.answer import Answer, Role, Row, Verdict
from opgate.traces.needs import BLOCKING

MAX_ROWS = 8
MAX_NAMED = 6
COLOURS = {Verdict.YES: "green", Verdict.NO: "red", Verdict.NOT_KNOWN: "yellow"}
PROBLEMS = {"missing": "missing", "unsupported": "unsupported", "fallback": "left to the CPU", "failed": "wrong"}


def show_needs(answer: Answer, workload: str, backend: str, remarks: Sequence[str], lists_all: bool) -> None:
    """Print the answer, the kernels that stop the workload, and what the answer rests on."""
    out = Printer(sys.stdout)
    out.line((f"{answer.verdict.capitalize()}: {_reason(answer, workload, backend)}", COLOURS[answer.verdict]))
    if lists_all:
        _show_rows(out, answer.rows)
    else:
        _show_worst(out, answer)
    counts = Counter(row.need.status for row in answer.rows)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    hint = "" if lists_all else ". --all lists them"
    out.line((f"{workload} needs {plural(len(answer.rows), 'kernel')} on {backend}: {summary}{hint}", "bold"))
    for remark in remarks:
        out.line(remark)


def _reason(answer: Answer, workload: str, backend: str) -> str:
    if answer.stopping:
        counts = Counter(row.need.status for row in answer.stopping)
        problems = ", ".join(f"{counts[status]} {words}" for status, words in PROBLEMS.items() if counts[status])
        return f"{workload} is stopped on {backend} by {plural(counts.total(), 'kernel')}: {problems}."
    if answer.failing_elsewhere:
        kernels = plural(len(answer.failing_elsewhere), "kernel")
        return (
            f"{workload} needs {kernels} that {backend} fails, but only at edges that the trace is not seen to reach."
        )
    if not answer.has_results:
        return f"{backend} claims every kernel that {workload} was seen to need, but no test of them has run."
    if answer.unknowns:
        return f"nothing is known to stop {workload} on {backend}, but not all that it needs was checked."
    return f"every kernel that {workload} needs has passed a test on {backend}."


def _show_worst(out: Printer, answer: Answer) -> None:
    """Print a row for the first kernels that compute, and name the others."""
    stopping = answer.stopping
    leading = _first_of_each_status([row for row in stopping if row.role is stopping[0].role])
    elsewhere = sorted(answer.failing_elsewhere, key=lambda row: row.role)
    room = MAX_ROWS - len(leading)
    _show_rows(out, leading)
    rest = [row for row in stopping if row not in leading]
    groups = {
        "more that compute": [row for row in rest if row.role is Role.COMPUTE],
        "for views and memory": [row for row in rest if row.role is Role.VIEW],
        "only for loading or initialising": [row for row in rest if row.role is Role.SETUP],
    }
    for title, rows in groups.items():
        _name_rows(out, title, rows)
    if stopping and elsewhere[:room]:
        out.line("These fail only at edges:")
    _show_rows(out, elsewhere[:room])
    _name_rows(out, "that fail only at edges", elsewhere[room:])


def _first_of_each_status(rows: Sequence[Row]) -> list[Row]:
    """Return as many rows as fit. The statuses take turns, so that many missing kernels cannot hide a wrong one."""
    seen: Counter[str] = Counter()
    turns = []
    for position, row in enumerate(rows):
        turns.append((seen[row.need.status], position))
        seen[row.need.status] += 1
    chosen = sorted(position for _, position in sorted(turns)[:MAX_ROWS])
    return [rows[position] for position in chosen]


def _name_rows(out: Printer, title: str, rows: Sequence[Row]) -> None:
    if rows:
        names = ", ".join(f"{row.need.op}/{row.need.dtype}" for row in rows[:MAX_NAMED])
        out.line(f"  and {len(rows)} {title}: {names}{', ...' if len(rows) > MAX_NAMED else ''}")


def _show_rows(out: Printer, rows: Sequence[Row]) -> None:
    width = max((len(row.need.op) for row in rows), default=0)
    for row in rows:
        need = row.need
        colour = "red" if row.stops else "yellow" if need.status in BLOCKING else ""
        calls = plural(need.calls, "call")
        out.line((f"{need.status:<11}", colour), f" {need.op:<{width}}  {need.dtype:<6} {calls:>12}  {need.note}")
