"""`opgate waive`."""

import datetime
import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from opgate.cli.common import history_path, pipeline_to_judge
from opgate.document.nodes import read_bytes
from opgate.gate.blame import Blame, Blamed
from opgate.gate.inputs import gather
from opgate.gate.random_samples import RandomSamples, likely_rate, sample_of
from opgate.gate.waivers import WaiverLookup
from opgate.history.database import opened
from opgate.history.flakes import flaky_tests
from opgate.junit.session import SessionFolder
from opgate.model import Cell, Failure, FindingKind, Result, UsageError
from opgate.model.cause import cause_of
from opgate.model.error_size import ANY_FINITE, NOT_FINITE, rounded_down
from opgate.pipeline.load import pipeline_path
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.waiver_index import Subject, WaiverIndex
from opgate.pipeline.waivers import load_waivers
from opgate.report.text import say
from opgate.results.files import DEFAULT_OUT
from opgate.results.manifest import SessionSpec

DAYS = 90
QUARANTINE_DAYS = 30
SPREAD = 1.9
"""Errors that differ by less than this factor share a waiver."""
LEAST_FLIPS = 2
"""A test that has flipped once may simply have broken."""
UNCHECKED = FindingKind.UNCHECKED


def main(arguments: Namespace) -> int:
    """Print waivers for the last run's failures, or for a list of disabled tests."""
    if not arguments.reason.strip():
        raise UsageError("--reason is empty; say why these are accepted")
    if arguments.disabled and arguments.flaky:
        raise UsageError("--disabled and --flaky exclude each other; keep one")
    if arguments.disabled or arguments.flaky:
        has_pipeline = pipeline_path(arguments.pipeline).exists()
        pipeline = pipeline_to_judge(arguments) if has_pipeline else Pipeline.empty()
        selectors = list(_disabled(arguments.disabled) if arguments.disabled else _flakiest(arguments, pipeline))
    else:
        pipeline = pipeline_to_judge(arguments)
        selectors = list(_failures(pipeline, arguments.out or DEFAULT_OUT))

    until = arguments.until or datetime.date.today() + datetime.timedelta(
        days=QUARANTINE_DAYS if arguments.flaky else DAYS
    )
    shared = {"reason": arguments.reason, "until": until, "owner": arguments.owner, "issue": arguments.issue}
    text = ""
    for selector in selectors:
        waiver = {key: value for key, value in (selector | shared).items() if value or value is False}
        text += "\n" + yaml.safe_dump([waiver], sort_keys=False, width=120)
    print(_appendable(text, pipeline), end="")
    say(f"{len(selectors)} waiver(s); append them to the pipeline's waivers file")
    return 0


def _appendable(text: str, pipeline: Pipeline) -> str:
    """Return waivers in a form with which the pipeline's file still loads. After `[]`, say, a list needs `---`."""
    if not text or not pipeline.config.waivers:
        return text
    path = pipeline.waiver_files[-1]
    count = len(load_waivers(path)) + len(load_waivers(path, text.encode()))
    problem = ""
    for candidate in (text, f"\n---{text}"):
        try:
            if len(load_waivers(path, read_bytes(path) + candidate.encode())) == count:
                return candidate
        except UsageError as error:
            problem = str(error)
    raise UsageError(f"no waiver was printed, because the waivers file would no longer load with them: {problem}")


def _failures(pipeline: Pipeline, out: Path) -> Iterator[dict[str, Any]]:
    """Yield a selector for each failure of each op or file. It names its tests, so that any other still blocks."""
    waivers = WaiverLookup(pipeline.waivers)
    groups: dict[tuple[str, str, str, str, str], dict[str, float]] = defaultdict(dict)
    random_samples = RandomSamples()
    sessions = gather([out]).sessions
    if not sessions:
        raise UsageError(
            f"{out} holds no session of a run; name a run's folder with --out, "
            "or run the other tool as a `kind: command` suite"
        )
    for folder in sessions:
        spec = folder.manifest.spec
        for job in folder.jobs() if spec.seed is not None else ():
            random_samples.plan(job.tests)
    of_holders: dict[tuple[Cell, str, str], float] = defaultdict(float)
    for result, manifest, holders in _blamed(sessions):
        spec = manifest.spec
        failure = result.fault
        if result.aim and result.evidence.unchecked:
            failure = result.failure  # of a replay's reference
            if not failure and not waivers.for_finding(UNCHECKED, Subject.of(result, manifest)).waiver:
                groups[spec.backend, "", result.aim.op, UNCHECKED.value, ""][result.name] = 0
        if failure is None or waivers.for_failure(result, failure, manifest).waiver:
            continue
        for holder in holders:  # the waiver for a holder's own test serves the tests that it holds up
            if not holder.test and not waivers.for_failure(replace(result, aim=holder.cell), failure, manifest).waiver:
                for fails, size in _fails_and_sizes(result, failure):
                    key = (holder.cell, fails, cause_of(result))
                    of_holders[key] = max(size, of_holders[key])
        if holders:
            continue
        if spec.seed is not None and result.aim and sample_of(result.test):
            random_samples.add_failure(result, failure)
            continue
        op_or_file = result.aim.op if result.aim else result.test.split("::")[1]
        session = _session_to_name(pipeline, spec, result)
        for fails, size in _fails_and_sizes(result, failure):
            sizes = groups[spec.backend, session, op_or_file, fails, cause_of(result)]
            sizes[result.name] = max(size, sizes.get(result.name, 0))

    for (backend, session, _, fails, cause), sizes in sorted(groups.items()):
        for size, tests in _by_size(sizes).items():
            selector = {"backend": backend, "session": session, "test": sorted(tests), "fails": fails}
            yield selector | {"cause": cause, "error": _error_key(size), "exact": True}
    for (cell, fails, cause), size in sorted(of_holders.items()):
        selector = {"backend": cell.backend, "op": cell.op, "dtype": cell.dtype.value, "fails": fails}
        yield selector | {"cause": cause, "error": _error_key(rounded_down(size)), "exact": True}
    yield from _random_faults(random_samples)


def _blamed(sessions: Sequence[SessionFolder]) -> Iterator[Blamed]:
    """Yield every result, each with the other kernels that are at fault in it."""
    blame = Blame()
    for folder in sessions:
        for result in folder.results():
            if not (result.fault and blame.waits(result, folder.manifest)):
                yield Blamed(result, folder.manifest, [])
    yield from blame.settle()


def _fails_and_sizes(result: Result, failure: Failure) -> list[tuple[str, float]]:
    """Return a failure as `fails`, with the size of its error or 0. Parts that were measured each have their own."""
    if result.lacks_signature:
        return [(failure.kind.value, 0)]
    if result.errors:
        return [(str(part), result.error_size(part) or 0) for part in failure.parts()]
    return [(str(failure), max(result.error_size(part) or 0 for part in failure.parts()))]


def _by_size(sizes: Mapping[str, float]) -> dict[float, list[str]]:
    """Group tests whose errors are about as large. Each group has its least error, so that no test gets more room."""
    groups: dict[float, list[str]] = {}
    least = -1.0
    for test in sorted(sizes, key=sizes.__getitem__):
        if sizes[test] > least * SPREAD:
            least = rounded_down(sizes[test])
        groups.setdefault(least, []).append(test)
    return groups


def _random_faults(samples: RandomSamples) -> Iterator[dict[str, Any]]:
    """Yield a selector for each fault in `fuzz` samples. The next seed draws others, so it has a rate and no names."""
    for name, faults in sorted(samples.faults().items()):
        cell = Cell.parse(name)
        for fails, fault in sorted(faults.items()):
            selector = {"backend": cell.backend, "op": cell.op, "dtype": cell.dtype.value, "test": "*+fuzz*"}
            yield selector | {"fails": fails, "error": _error_key(fault.error), "rate": likely_rate(fault)}


def _error_key(size: float | None) -> float | str | None:
    if size == ANY_FINITE:
        return None
    return "any" if size == NOT_FINITE else size


def _flakiest(arguments: Namespace, pipeline: Pipeline) -> Iterator[dict[str, Any]]:
    """Yield a selector for each of the history's flakiest tests, for the ways in which it has failed."""
    with opened(history_path(arguments)) as database:
        tests = [test for test in flaky_tests(database) if test.flips >= LEAST_FLIPS and not test.doubtful]
    waivers = WaiverIndex([waiver for waiver in pipeline.waivers if waiver.accepts(FindingKind.FLAKY)])
    tests = [test for test in tests if not waivers.selecting(Subject(test.backend, "", test.session, test.test, None))]
    for test in tests[: arguments.flaky]:
        fails = [*test.failures, FindingKind.FLAKY.value]
        selector = {"backend": test.backend, "session": test.session, "test": test.test, "fails": fails}
        yield selector | {"error": _error_key(test.error and rounded_down(test.error)), "exact": True}


def _session_to_name(pipeline: Pipeline, spec: SessionSpec, result: Result) -> str:
    """Return the result's session if another dtype's session may have a test of the same id, and otherwise nothing."""
    suite = result.test.partition("::")[0]
    if spec.dtype and suite in pipeline.config.suites and pipeline.suite(suite).has_test_files:
        return spec.session
    return ""


def _disabled(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a selector for each bare name of a file or a test, also as in a CTest expression: `^test_a$|^test_b$`."""
    text = re.sub(r"(?<![\w\]])#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    names = dict.fromkeys(word.strip("^$\\\"'").removesuffix(".py") for word in re.split(r"[\s|,;]+", text))
    for name in filter(None, names):
        if not re.fullmatch(r"[\w./:#\[\]-]+", name):
            raise UsageError(f"{path}: {name!r} is no test's name; list plain names, one on a line, in UTF-8")
        # A file; a test; and a test with parameters, a class's tests, or a test in a variant.
        globs = [f"*/{name}.py*", f"*::{name}.py*", f"*::{name}", f"*::{name}[*", f"*::{name}::*", f"*::{name}@*"]
        yield {"test": globs, "run": False}
