"""`opgate waive`."""

import datetime
import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from opgate.cli.common import pipeline_to_judge
from opgate.gate.inputs import gather
from opgate.gate.waivers import WaiverLookup
from opgate.model import UsageError
from opgate.report.text import say
from opgate.results.files import DEFAULT_OUT


def main(arguments: Namespace) -> int:
    """Print waivers for the last run's failures, or for a list of disabled tests."""
    if not arguments.reason.strip():
        raise UsageError("--reason is empty; say why these are accepted")
    until = arguments.until or datetime.date.today() + datetime.timedelta(days=90)
    selectors = list(_disabled(arguments.disabled) if arguments.disabled else _failures(arguments))
    for each in selectors:  # one at a time, so that the list can be appended to a file and read entry by entry
        entry = {**each, "reason": arguments.reason, "until": until}
        print("\n" + yaml.safe_dump([entry], sort_keys=False, width=120), end="")
    say(f"{len(selectors)} waiver(s); append them to the pipeline's waivers file")
    return 0


def _failures(arguments: Namespace) -> Iterator[dict[str, Any]]:
    """Yield a selector for each op or file. It names its tests, so that another test that starts to fail blocks."""
    waivers = WaiverLookup(pipeline_to_judge(arguments).waivers)
    groups: dict[tuple[str, str], set[str]] = defaultdict(set)
    for folder in gather([arguments.out or DEFAULT_OUT]).sessions:
        for result in folder.results():
            if result.fault and not waivers.for_result(result, folder.manifest):
                op_or_file = result.aim.op if result.aim else result.test.split("::")[1]
                groups[folder.manifest.spec.backend, op_or_file].add(result.test)
    for (backend, _), tests in sorted(groups.items()):
        yield {"backend": backend, "test": sorted(tests)}


def _disabled(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a selector for each bare name of a file or a test, also as in a CTest expression: `^test_a$|^test_b$`."""
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    names = dict.fromkeys(word.strip("^$\\\"'").removesuffix(".py") for word in re.split(r"[\s|,;]+", text))
    for name in filter(None, names):
        if not re.fullmatch(r"[\w./:\[\]-]+", name):
            raise UsageError(f"{path}: {name!r} is no test's name; list plain names, one on a line, in UTF-8")
        yield {"test": [f"*/{name}.py*", f"*::{name}.py*", f"*::{name}"], "run": False}
