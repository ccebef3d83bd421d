"""Runs the command of a `kind: command` suite, and holds its reports against its exit status."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from opgate.junit.counting import RERUN_TAGS, declared, is_from_pytest
from opgate.junit.read import Report
from opgate.junit.scan import Piece
from opgate.junit.unstarted import NEVER_STARTED, ONLY_LISTED
from opgate.model import Failure, FailureKind, Outcome, Result, UsageError, matches
from opgate.suites.base import NoTestError, UnfinishedJobError
from opgate.suites.command_ctest import hides_retries, log_patterns, with_ctest_facts
from opgate.suites.command_ids import with_unique_ids, without_doubled_name
from opgate.suites.command_stops import is_dry_run, stops_at_failure, was_cut_short
from opgate.suites.context import JobContext, ProcessEnd

_UNSEEN_RETRIES = "CTest may have retried tests, and neither its output nor its log says which; drop its -Q"

_Stamps = dict[Path, tuple[int, int]]


@dataclass(frozen=True)
class _Reported:
    """What the reports of one run of a command hold."""

    results: Sequence[Result] = ()
    reports: Sequence[str] = ()
    """The file of each result."""
    lacks_cases: bool = False
    """A header counts more tests than its report holds."""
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
        patterns = [pattern, *log_patterns(words, folder)]
        before = _file_stamps(patterns)
        end = context.run_command([_fill_in(word, context, fresh_path) for word in words], folder)
        reported = _read(_written(patterns[:1], before), _fixed_folder(folder / junit if junit else fresh_path))
        logs = _written(patterns[1:], before)

    ending = f"{words[0]} {end.description}"
    results = [_as_run(result, words, end) for result in with_ctest_facts(reported.results, end.output, logs)]
    results = with_unique_ids(results, reported.reports, lambda test: f"{context.name}::{context.redact(test)}")
    results = [result for result in results if _is_selected(result, context)]
    contradiction = _contradiction(context.job.stand_in, reported, end, ending, words)
    if contradiction:
        results.append(contradiction)
    elif hides_retries(words, end.output, logs):
        results.append(_unchecked(Result(context.job.stand_in, Outcome.SKIPPED), _UNSEEN_RETRIES))
    context.collect({result.test: result.aim for result in results})
    for result in results:
        context.record(result)
    if all(result.outcome is Outcome.SKIPPED for result in results) and not context.selection.tests:
        if reported.problem:
            raise UnfinishedJobError(f"{ending}, and {reported.problem}")
        raise NoTestError(f"{ending}, and executed no test")


def _fill_in(word: str, context: JobContext, report: Path) -> str:
    """Return a word of the command with values for its placeholders."""

    def value(placeholder: re.Match[str]) -> str:
        if placeholder[1] == "junit":
            return str(report)
        if placeholder[1] == "backend":
            return context.backend
        return str(context.python())

    return re.sub(r"\{(junit|backend|python)\}", value, word)


def _file_stamps(patterns: Iterable[str]) -> _Stamps:
    """Return the time and the inode of each file that the globs match, which tell a fresh file from an old one."""
    stamps = {}
    for pattern in patterns:
        for name in sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207
            path = Path(name)
            if path.is_file():
                stamps[path] = (path.stat().st_mtime_ns, path.stat().st_ino)
    return stamps


def _written(patterns: Iterable[str], before: _Stamps) -> list[Path]:
    return [path for path, stamp in _file_stamps(patterns).items() if before.get(path) != stamp]


def _fixed_folder(pattern: Path) -> Path:
    """Return the folder that holds all that a glob can match."""
    return Path(*takewhile(lambda part: glob.escape(part) == part, pattern.parent.parts))


def _read(paths: Sequence[Path], folder: Path) -> _Reported:
    if not paths:
        return _Reported(problem="wrote no fresh report")
    results = []
    reports = []
    hidden = 0
    lacks_cases = False
    for path in paths:
        headers = _Headers()
        report = Report(path, whole=True, copy=headers.add)
        try:
            found = [without_doubled_name(result) for result in report]
        except UsageError as error:
            return _Reported(problem=f"its report cannot be read: {error}")
        for result in found:
            names_report = result.failed and len(paths) > 1
            results.append(replace(result, detail=f"{result.detail}\n(from {path})") if names_report else result)
        reports += [os.path.relpath(path, folder)] * len(found)
        hidden += report.hidden
        lacks_cases |= headers.most_tests > len(found) + headers.reruns
    return _Reported(results, reports, lacks_cases, hidden)


@dataclass
class _Headers:
    """How many tests the headers of one report count."""

    most_tests: int = 0
    reruns: int = 0
    """Surefire counts these as tests."""

    def add(self, piece: Piece) -> None:
        if not is_from_pytest(piece.suite):  # pytest counts subtests
            self.most_tests = max(self.most_tests, declared(piece.suite, "tests"))
        self.reruns += len(list(piece.holder.iter(*RERUN_TAGS)))


def _as_run(result: Result, words: Sequence[str], end: ProcessEnd) -> Result:
    """Return a result with what only the command and its end can say about whether the test ran."""
    if result.outcome is Outcome.PASSED and is_dry_run(words):
        return _unchecked(result, ONLY_LISTED)
    no_set_up_failed = end.code == 0 and "[  FAILED  ]" not in end.output
    if result.evidence.unchecked == NEVER_STARTED and no_set_up_failed:  # so a set-up skipped the test
        return replace(result, evidence=replace(result.evidence, unchecked=""))
    return result


def _unchecked(result: Result, reason: str) -> Result:
    return replace(result, outcome=Outcome.SKIPPED, message=reason, evidence=replace(result.evidence, unchecked=reason))


def _is_selected(result: Result, context: JobContext) -> bool:
    patterns = context.selection.tests
    ids = filter(None, (result.test, result.reported_as))
    return not patterns or any(matches(test + context.job.suffix, patterns) for test in ids)


def _contradiction(test: str, reported: _Reported, end: ProcessEnd, ending: str, words: Sequence[str]) -> Result | None:
    """Return a result for the whole command if its exit status and its report disagree."""
    if reported.problem:
        ending += f", and {reported.problem}"
    failed = sum(result.failed for result in reported.results)
    was_killed = end.code is None or end.code < 0
    if reported.hidden:
        message = f"its report admits {reported.hidden} failure(s) that no case shows"
        failure = Failure(FailureKind.ERROR, "the report admits failures that no case shows")
    elif was_killed or was_cut_short(words, end) or (end.code != 0 and not failed):
        message = f"{ending}, which its report does not account for" if reported.results else ending
        failure = end.failure if was_killed else Failure(FailureKind.ERROR, end.description)
    elif failed and end.code == 0:
        message = f"{ending}, though its report shows {failed} failure(s)"
        failure = Failure(FailureKind.ERROR, "exited with status 0 in spite of failures")
    elif failed and (reported.lacks_cases or stops_at_failure(words, end)):
        message = f"{words[0]} stopped at a failure, so later tests may not have run; drop the flag that stops it"
        failure = Failure(FailureKind.ERROR, "stopped at a failure")
    else:
        return None
    return Result(test, Outcome.ERROR, message=message, detail=end.output, failure=failure, is_exit_status=True)
