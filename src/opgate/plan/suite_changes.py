"""The jobs that a change to a test file touches: the file's own, and those of the files that import it."""

import re
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path

from opgate.model import UsageError
from opgate.model.suffixes import CPP_SUFFIXES
from opgate.pipeline.pipeline import Pipeline
from opgate.suites.imports import imported_names

_TEST = re.compile(r"^\s*((?:async\s+)?(?:def\s+test|class\s+)\w*)", re.MULTILINE)


def gains_tests(before: str, after: str) -> bool:
    """Return whether a test file is new, or defines a test or a class that it did not define before."""
    old = _TEST.findall(before)
    new = _TEST.findall(after)
    return not before or len(new) > len(old) or not set(new) <= set(old)


class SuiteFiles:
    """The test files of a pipeline's suites, and which of them import which."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.jobs: dict[Path, list[str]] = defaultdict(list)
        """The jobs of each file, as `suite::path`."""
        self._import_folders: set[Path] = set()
        self._op_modules: set[Path] = set()
        self._imports = cache(imported_names)
        folders = pipeline.folders
        for name, suite in pipeline.config.suites.items():
            self._import_folders.update(folder.resolve() for folder in suite.import_folders(folders))
            self._op_modules.update(Path(module).resolve() for module in suite.op_modules(folders))
            try:
                for file in suite.test_files(name, folders):
                    self.jobs[folders.locate(file).resolve()].append(f"{name}::{file}")
            except UsageError:
                continue  # the suite has no files here, which planning its session reports

    def is_test_code(self, path: Path) -> bool:
        """Return whether a file is a test, or a module that tests can import by its name."""
        return path.suffix == ".py" and (path.parent in self._test_folders or path.parent in self._import_folders)

    def is_op_code(self, path: Path) -> bool:
        """Return whether a file is code in the folder of an op module, which may import it or build it."""
        is_code = path.suffix == ".py" or path.suffix in CPP_SUFFIXES
        return is_code and any(path.is_relative_to(module.parent) for module in self._op_modules)

    def dependents(self, path: Path) -> set[str] | None:
        """Return the jobs that depend on a file, or None if any job may: a conftest.py or an op module imports it."""
        reached = [path]
        jobs: set[str] = set()
        for file in reached:
            if file.name == "conftest.py" or file in self._op_modules:
                return None
            jobs.update(self.jobs.get(file, ()))
            module = file.parent.name if file.name == "__init__.py" else file.stem
            reached += self._importers(module).difference(reached)
        return jobs

    @cached_property
    def _test_folders(self) -> set[Path]:
        return {file.parent for file in self.jobs}

    def _importers(self, module: str) -> set[Path]:
        """Return the files that import a module. Parsing is slow, so only those that hold its name are parsed."""
        name = module.encode(errors="replace")
        return {path for path, source in self._sources.items() if name in source and module in self._imports(source)}

    @cached_property
    def _sources(self) -> dict[Path, bytes]:
        """Return the tests and their helpers, through which a test may be imported."""
        paths = {path for folder in self._import_folders for path in folder.glob("*.py")}
        paths.update(path for folder in self._test_folders for path in folder.rglob("*.py"))
        return {path: path.read_bytes() for path in paths | self._op_modules if path.is_file()}
