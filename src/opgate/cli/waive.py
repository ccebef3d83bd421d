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
from opgate.model import UsageError
from opgate.report.progress import say
from opgate.results.files import DEFAULT_OUT


def main(arguments: Namespace) -> int:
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
    """One for each op or file, naming its tests, so that another test that starts to fail still blocks."""
    waivers = [each for each in pipeline_to_judge(arguments).waivers if not each.expired(datetime.date.today())]
    groups: dict[tuple[str, str], set[str]] = defaultdict(set)
    for folder in gather([arguments.out or DEFAULT_OUT]).sessions:
        backend, version = folder.manifest.backend, folder.manifest.build.version if folder.manifest.build else ""
        filters = [each.filter for each in waivers if each.applies(backend, version)]
        for result in folder.results():
            if (result.failed or result.fell_back) and not any(
                each.selects(result.test, result.aim) for each in filters
            ):
                groups[backend, result.aim.op if result.aim else result.test.split("::")[1]].add(result.test)
    return ({"backend": backend, "test": sorted(tests)} for (backend, _), tests in sorted(groups.items()))


def _disabled(path: Path) -> Iterator[dict[str, Any]]:
    """Bare names of files or tests, also as in a CTest expression: `^test_a$|^test_b$`."""
    text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    names = dict.fromkeys(word.strip("^$\\\"'").removesuffix(".py") for word in re.split(r"[\s|,;]+", text))
    for name in filter(None, names):
        if not re.fullmatch(r"[\w./:\[\]-]+", name):
            raise UsageError(f"{path}: {name!r} is no test's name; list plain names, one on a line, in UTF-8")
        yield {"test": [f"*/{name}.py*", f"*::{name}.py*", f"*::{name}"], "run": False}
