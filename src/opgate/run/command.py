"""Runs a command that writes JUnit. Neither its exit status nor its report is believed alone."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from opgate.junit.read import Report
from opgate.model import Filter, Outcome, Result, UsageError
from opgate.pipeline.schema import CommandSuite
from opgate.plan.files import working_folder
from opgate.run.job import JobRun
from opgate.run.leases import NoCardError


def run_command(run: JobRun) -> str | None:
    """Record the report's results. If there are none to be had, say why."""
    suite, own = run.suite, run.job.stand_in
    assert isinstance(suite, CommandSuite)
    if run.held_whole():
        return None
    folder = working_folder(run.bench.pipeline, suite)
    with TemporaryDirectory() as scratch:
        report = Path(scratch, "junit.xml")
        pattern = os.path.join(glob.escape(str(folder)), suite.junit) if suite.junit else glob.escape(str(report))  # noqa: PTH118
        before = _stamps(pattern)
        request = {"task": "command", "cwd": str(folder), "command": [_fill(run, word, report) for word in suite.run]}
        try:
            with run.bench.lease(run.devices) as lease:
                with run.bench.worker(run.job.suite, lease.devices, run.job.variant).fork(request, lease.locks) as fork:
                    for _ in fork.watch(run.timeout):
                        pass
                    ending, output = f"{suite.run[0]} {fork.ending()}", fork.output()
                if fork.code != 0:
                    run.bench.drain_unfit(lease, fork.stuck)
        except NoCardError as error:
            return f"{run.job.suite}: {error}"
        reports = [Report(path, whole=True) for path, stamp in _stamps(pattern).items() if before.get(path) != stamp]
        try:
            results, lack = list(_named(run.job.suite, reports)), "" if reports else "wrote no fresh report"
        except UsageError as error:
            results, lack = [], f"its report cannot be read: {error}"
    wanted = Filter(tests=run.manifest.selection.tests)
    results += _contradictions(own, results, reports, fork.code, ending + (f", and {lack}" if lack else ""), output)
    results = [each for each in results if each.test == own or wanted.selects(each.test + run.job.suffix, None)]
    run.collect({each.test: each.aim for each in results})
    for result in results:
        run.record(result)
    if all(each.outcome is Outcome.SKIPPED for each in results) and not wanted.tests:
        return run.redact(f"{ending}, and {lack or 'executed no test'}")
    return None


def _fill(run: JobRun, word: str, report: Path) -> str:
    def value(found: re.Match[str]) -> str:
        return str({"junit": report, "backend": run.bench.name}.get(found[1]) or run.bench.python)

    return re.sub(r"\{(junit|backend|python)\}", value, word)


def _stamps(pattern: str) -> dict[Path, tuple[int, int]]:
    paths = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207
    return {path: (path.stat().st_mtime_ns, path.stat().st_ino) for path in paths if path.is_file()}


def _named(suite: str, reports: list[Report]) -> Iterator[Result]:
    """Cases may share a name, and the second must not stand in for the first."""
    seen: Counter[str] = Counter()
    for result in (each for report in reports for each in report):
        group, _, name = result.test.rpartition("::")
        test = name if group == name else result.test  # CTest gives the name twice
        seen[test] += 1
        yield replace(result, test=f"{suite}::{test}" + (f" ({seen[test]})" if seen[test] > 1 else ""))


def _contradictions(
    test: str, results: list[Result], reports: list[Report], code: int | None, ending: str, output: str
) -> list[Result]:
    failed = sum(each.failed for each in results)
    if hidden := sum(report.hidden for report in reports):
        message = f"its report admits {hidden} failure(s) that no case shows"
    elif code is None or code < 0 or (code and not failed):
        message = ending if not results else f"{ending}, which its report does not account for"
    elif failed and not code:
        message = f"{ending}, though its report shows {failed} failure(s)"
    else:
        return []
    return [Result(test, Outcome.ERROR, 0, message, output, notes={"finding": "exit_status"})]
