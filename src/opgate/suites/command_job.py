"""Runs the command of a `kind: command` suite, and holds its reports against its exit status."""

import glob
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from opgate.junit.read import Report
from opgate.model import Failure, FailureKind, Outcome, Result, UsageError, matches
from opgate.suites.base import UnfinishedJobError
from opgate.suites.context import JobContext, ProcessEnd

_CTEST_FAILURE = re.compile(r"^\t *\d+ - (.+?) \(([\w ]+)\)(?: {2,}.*)?$", re.MULTILINE)
_CUT_SHORT = range(124, 160)
"""The statuses by which `timeout`, a shell or a container says that a program was stopped or never started."""
_PYTEST_CUT_SHORT = range(2, 5)
"""Interrupted, an internal error, and bad usage."""
_PYTEST_STOPPED = re.compile(r"! stopping after \d+ failures !")
_STOP_FLAG = re.compile(r"--stop-on-failure\b|--gtest_fail_fast(?!=[0fF])")
"""CTest and GoogleTest do not say that they stopped, so their flags must."""


@dataclass(frozen=True)
class _Reported:
    """What the reports of one run of a command hold."""

    results: Sequence[Result] = ()
    hidden: int = 0
    """The failures that only the reports' headers admit."""
    problem: str = ""
    """Why there is no report to read."""


def run_command(context: JobContext, words: Sequence[str], junit: str | None, folder: Path) -> None:
    """Run a command in a folder, and record its results. `junit` is the glob of its reports, if it chooses them."""
    with TemporaryDirectory() as scratch:
        fresh_path = Path(scratch, "junit.xml")
        pattern = glob.escape(str(fresh_path))
        if junit:
            pattern = str(Path(glob.escape(str(folder)), junit))
        before = _file_stamps(pattern)
        end = context.run_command([_fill_in(word, context, fresh_path) for word in words], folder)
        written = [path for path, stamp in _file_stamps(pattern).items() if before.get(path) != stamp]
        reported = _read(context, written)

    ending = f"{words[0]} {end.description}"
    results = [result for result in reported.results if _is_selected(result, context)]
    results = list(_with_ctest_causes(results, end.output))
    contradiction = _contradiction(context.job.stand_in, reported, end, ending, words)
    if contradiction:
        results.append(contradiction)
    context.collect({result.test: result.aim for result in results})
    for result in results:
        context.record(result)
    if all(result.outcome is Outcome.SKIPPED for result in results) and not context.selection.tests:
        raise UnfinishedJobError(f"{ending}, and {reported.problem or 'executed no test'}")


def _fill_in(word: str, context: JobContext, report: Path) -> str:
    """Return a word of the command with values for its placeholders."""

    def value(placeholder: re.Match[str]) -> str:
        if placeholder[1] == "junit":
            return str(report)
        if placeholder[1] == "backend":
            return context.backend
        return str(context.python())

    return re.sub(r"\{(junit|backend|python)\}", value, word)


def _file_stamps(pattern: str) -> dict[Path, tuple[int, int]]:
    """Return the time and the inode of each file that a glob matches, which tell a fresh report from an old one."""
    stamps = {}
    for name in sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207
        path = Path(name)
        if path.is_file():
            stamps[path] = (path.stat().st_mtime_ns, path.stat().st_ino)
    return stamps


def _read(context: JobContext, paths: Sequence[Path]) -> _Reported:
    if not paths:
        return _Reported(problem="wrote no fresh report")
    reports = [Report(path, whole=True) for path in paths]
    try:
        results = list(_with_unique_ids(context, reports))
    except UsageError as error:
        return _Reported(problem=f"its report cannot be read: {error}")
    return _Reported(results, hidden=sum(report.hidden for report in reports))


def _with_unique_ids(context: JobContext, reports: Sequence[Report]) -> Iterator[Result]:
    """Yield the reports' results. Cases may share a name, and the second must not stand in for the first."""
    seen: Counter[str] = Counter()
    for report in reports:
        for result in report:
            group, _, name = result.test.rpartition("::")
            test = context.redact(name if group == name else result.test)  # CTest gives the name twice
            seen[test] += 1
            if seen[test] > 1:
                test += f" ({seen[test]})"
            if result.failed and len(reports) > 1:
                result = replace(result, detail=f"{result.detail}\n(from {report.path})")
            yield replace(result, test=f"{context.name}::{test}")


def _with_ctest_causes(results: Sequence[Result], output: str) -> Iterator[Result]:
    """Yield the results with the causes that CTest prints. Some versions report a crash as they do any failure."""
    causes = dict(_CTEST_FAILURE.findall(output))
    for result in results:
        cause = causes.get(result.test.partition("::")[2], "Failed")
        if result.failed and not result.message and cause != "Failed":
            yield replace(result, message=cause, failure=Failure.of_report(cause, is_error=True))
        else:
            yield result


def _was_cut_short(words: Sequence[str], end: ProcessEnd) -> bool:
    """Return whether an exit status says more than that tests failed."""
    is_pytest = any(Path(word).name == "pytest" for word in words)
    return end.code in _CUT_SHORT or (is_pytest and end.code in _PYTEST_CUT_SHORT)


def _stops_at_failure(words: Sequence[str], end: ProcessEnd) -> bool:
    """Return whether a failure kept the command from going on to any further tests."""
    return bool(_PYTEST_STOPPED.search(end.output) or _STOP_FLAG.search(" ".join(words)))


def _is_selected(result: Result, context: JobContext) -> bool:
    patterns = context.selection.tests
    return not patterns or matches(result.test + context.job.suffix, patterns)


def _contradiction(test: str, reported: _Reported, end: ProcessEnd, ending: str, words: Sequence[str]) -> Result | None:
    """Return a result for the whole command if its exit status and its report disagree."""
    if reported.problem:
        ending += f", and {reported.problem}"
    failed = sum(result.failed for result in reported.results)
    was_killed = end.code is None or end.code < 0
    if reported.hidden:
        message = f"its report admits {reported.hidden} failure(s) that no case shows"
        failure = Failure(FailureKind.ERROR, "the report admits failures that no case shows")
    elif was_killed or _was_cut_short(words, end) or (end.code != 0 and not failed):
        message = f"{ending}, which its report does not account for" if reported.results else ending
        failure = end.failure if was_killed else Failure(FailureKind.ERROR, end.description)
    elif failed and end.code == 0:
        message = f"{ending}, though its report shows {failed} failure(s)"
        failure = Failure(FailureKind.ERROR, "exited with status 0 in spite of failures")
    elif failed and _stops_at_failure(words, end):
        message = f"{words[0]} stopped at a failure, so later tests may not have run; drop the flag that stops it"
        failure = Failure(FailureKind.ERROR, "stopped at a failure")
    else:
        return None
    return Result(test, Outcome.ERROR, message=message, detail=end.output, failure=failure, is_exit_status=True)
