"""The jobs that a change to a test file touches: its own, and those of the files that import it."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import PytestSuite
from opgate.plan.files import suite_files

_IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+)?import\s+(\([^)]*\)|.*)", re.MULTILINE)
_TEST = re.compile(r"^\s*(?:async\s+)?(?:def\s+test|class\s+)\w*", re.MULTILINE)


def gains_tests(before: str, after: str) -> bool:
    old, new = ([each.strip() for each in _TEST.findall(text)] for text in (before, after))
    return not before or len(new) > len(old) or not set(new) <= set(old)


class SuiteFiles:
    def __init__(self, pipeline: Pipeline) -> None:
        self.jobs: dict[Path, list[str]] = defaultdict(list)
        """The jobs of each file, as `suite::path`."""
        self._folders: set[Path] = set()
        for name, suite in pipeline.config.suites.items():
            if isinstance(suite, PytestSuite):
                self._folders |= {pipeline.locate(each).resolve() for each in suite.pythonpath}
                try:
                    for file in suite_files(pipeline, name, suite):
                        self.jobs[pipeline.locate(file).resolve()].append(f"{name}::{file}")
                except UsageError:
                    continue  # it has no files here, which planning its session reports

    @cached_property
    def _importers(self) -> dict[str, set[Path]]:
        """By the name of a module. Helpers are among them, because a test may be imported through one."""
        importers: dict[str, set[Path]] = defaultdict(set)
        for path in (
            each for folder in self._folders | {file.parent for file in self.jobs} for each in folder.glob("*.py")
        ):
            for parts in _IMPORT.findall(path.read_text(encoding="utf-8", errors="replace")):
                for word in re.findall(r"\w+", " ".join(parts)):
                    importers[word].add(path)
        return importers

    def dependents(self, path: Path) -> set[str] | None:
        """None if a conftest.py imports it, so that any test may depend on it."""
        reached = [path]
        for each in reached:
            reached += self._importers.get(each.stem, set()).difference(reached)
        if any(each.name == "conftest.py" for each in reached):
            return None
        return {job for each in reached for job in self.jobs.get(each, ())}
