"""What CTest prints and logs, and leaves out of its report: why a test failed, and that it passed on a retry."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from opgate.model import Attempt, Failure, Outcome, Result

_LOG = "Testing/Temporary/LastTest*.log"
_BEGINNING = "Test project "
_SUMMARY = "% tests passed"
_PRINTED_END = re.compile(
    r"^ *(?:(?P<done>\d+)/(?P<total>\d+))? +(?:Test|MemCheck) +#(?P<index>\d+): (?P<name>.+?) \.+"
    r"(?:   Passed|(?P<signal>[A-Z][\w ]*)?\*\*\*(?:Exception: )?(?P<cause>[A-Za-z]*))",
    re.MULTILINE,
)
_PRINTED_CAUSE = re.compile(r"^\t *\d+ - (.+?) \(([\w ]+)\)(?: {2,}.*)?$", re.MULTILINE)
_LOGGED_END = re.compile(r'"(.*)" end time: ')
_LOGGED_VERDICT = re.compile(r"Test (Pass|Fail)(ed\.| Reason:)$")
_RETRIES = re.compile(r"--repeat[ =](until-pass|after-timeout)")
_FAILED = "Failed"


def log_patterns(words: Sequence[str], folder: Path) -> list[str]:
    """Return globs for the log of a CTest that a command may start, in the folders that it names or just below."""
    named = [folder / word.rpartition("=")[2] for word in words]
    patterns = [f"{glob.escape(str(path))}/{_LOG}" for path in named if os.path.isdir(path)]  # noqa: PTH112
    return patterns + [f"{glob.escape(str(folder))}/{below}{_LOG}" for below in ("", "*/", "*/*/")]


def with_ctest_facts(results: Sequence[Result], output: str, logs: Sequence[Path]) -> Iterator[Result]:
    """Yield results whose ids are CTest's names, each with its cause and its failed tries. `logs` are fresh ones."""
    causes = dict(_PRINTED_CAUSE.findall(output))
    tries = list(_printed_failures(output))
    if _BEGINNING not in output:  # CTest was quiet, or printed more than is kept. Other runs may share the log.
        tries += _logged_failures(logs)
    failed_tries: dict[str, str] = {}
    for name, cause in tries:
        failed_tries.setdefault(name, cause)
    still_failing = {_name(result) for result in results if result.failed}  # two tests may share a name

    for result in results:
        name = _name(result)
        cause = causes.get(name, _FAILED)
        if result.failed and not result.message and cause != _FAILED:
            yield replace(result, message=cause, failure=Failure.of_report(cause, is_error=True))
        elif result.outcome is Outcome.PASSED and name in failed_tries and name not in still_failing:
            yield _as_flaky(result, failed_tries[name])
        else:
            yield result


def hides_retries(words: Sequence[str], output: str, logs: Sequence[Path]) -> bool:
    """Return whether CTest was told to retry, and left nothing that says whether it did."""
    return bool(_RETRIES.search(" ".join(words))) and _BEGINNING not in output and not logs


def stopped_early(output: str) -> bool:
    """Return whether a run of CTest ended fewer tests than it set out to run."""
    for run in output.split(_SUMMARY)[:-1]:
        ends = list(_PRINTED_END.finditer(run))
        counted = [end for end in ends if end["total"]]  # a line of a repeated test may have no count
        if counted and max(int(counted[-1]["done"]), len({end["index"] for end in ends})) < int(counted[-1]["total"]):
            return True
    return False


def _name(result: Result) -> str:
    return result.reported_as or result.test


def _as_flaky(result: Result, cause: str) -> Result:
    attempt = Attempt(cause, Failure.of_report(cause, is_error=cause != _FAILED))
    evidence = replace(result.evidence, flaky=f"it passed only on CTest's retry, after: {cause}")
    return replace(result, evidence=evidence, attempts=(attempt,))


def _printed_failures(output: str) -> Iterator[tuple[str, str]]:
    """Yield the test of each failed try, with CTest's word for how the try failed."""
    for end in _PRINTED_END.finditer(output):
        cause = end["signal"] or end["cause"] or ""
        if cause not in ("", "Skipped", "Not"):
            yield end["name"], cause


def _logged_failures(logs: Iterable[Path]) -> Iterator[tuple[str, str]]:
    for log in logs:
        cause = ""
        with log.open(errors="replace") as lines:
            for line in lines:
                if verdict := _LOGGED_VERDICT.match(line):
                    cause = _FAILED if verdict[1] == "Fail" else ""
                elif cause and (end := _LOGGED_END.match(line)):
                    yield end[1], cause
