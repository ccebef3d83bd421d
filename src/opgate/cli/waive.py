"""`opgate waive`."""

import datetime
import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from opgate.cli.common import history_path, pipeline_to_judge
from opgate.document.nodes import read_bytes
from opgate.gate.inputs import gather
from opgate.gate.waivers import WaiverLookup
from opgate.history.database import opened
from opgate.history.tests import flaky_tests
from opgate.model import FindingKind, Result, UsageError
from opgate.model.job import without_round
from opgate.pipeline.load import pipeline_path
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.waiver_index import Subject, WaiverIndex
from opgate.pipeline.waivers import load_waivers
from opgate.report.text import say
from opgate.results.files import DEFAULT_OUT
from opgate.results.manifest import SessionSpec

DAYS = 90
QUARANTINE_DAYS = 30
LEAST_FLIPS = 2
"""A test that has flipped once may simply have broken."""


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
    shared = {key: value for key, value in shared.items() if value}
    text = ""
    for selector in selectors:
        text += "\n" + yaml.safe_dump([selector | shared], sort_keys=False, width=120)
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
    groups: dict[tuple[str, str, str, str], set[str]] = defaultdict(set)
    for folder in gather([out]).sessions:
        spec = folder.manifest.spec
        for result in folder.results():
            failure = result.fault
            if failure is None or waivers.for_failure(result, failure, folder.manifest).waiver:
                continue
            fails = failure.kind.value if result.lacks_signature else str(failure)
            op_or_file = result.aim.op if result.aim else result.test.split("::")[1]
            session = _session_to_name(pipeline, spec, result)
            groups[spec.backend, session, op_or_file, fails].add(without_round(result.test))

    for (backend, session, _, fails), tests in sorted(groups.items()):
        selector = {"backend": backend, "session": session, "test": sorted(tests), "fails": fails, "exact": True}
        yield {key: value for key, value in selector.items() if value}


def _flakiest(arguments: Namespace, pipeline: Pipeline) -> Iterator[dict[str, Any]]:
    """Yield a selector for each of the history's flakiest tests, for the ways in which it has failed."""
    with opened(history_path(arguments)) as database:
        tests = [test for test in flaky_tests(database) if test.flips >= LEAST_FLIPS]
    waivers = WaiverIndex([waiver for waiver in pipeline.waivers if waiver.accepts(FindingKind.FLAKY)])
    tests = [test for test in tests if not waivers.selecting(Subject(test.backend, "", test.session, test.test, None))]
    for test in tests[: arguments.flaky]:
        fails = [*test.failures, FindingKind.FLAKY.value]
        selector = {"backend": test.backend, "session": test.session, "test": test.test, "fails": fails, "exact": True}
        yield {key: value for key, value in selector.items() if value}


def _session_to_name(pipeline: Pipeline, spec: SessionSpec, result: Result) -> str:
    """Return the result's session if another dtype's session may have a test of the same id, and otherwise nothing."""
    suite = result.test.partition("::")[0]
    if spec.dtype and suite in pipeline.config.suites and pipeline.suite(suite).has_test_files:
        return spec.session
    return ""


def _disabled(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a selector for each bare name of a file or a test, also as in a CTest expression: `^test_a$|^test_b$`."""
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    names = dict.fromkeys(word.strip("^$\\\"'").removesuffix(".py") for word in re.split(r"[\s|,;]+", text))
    for name in filter(None, names):
        if not re.fullmatch(r"[\w./:\[\]-]+", name):
            raise UsageError(f"{path}: {name!r} is no test's name; list plain names, one on a line, in UTF-8")
        yield {"test": [f"*/{name}.py*", f"*::{name}.py*", f"*::{name}"], "run": False}
