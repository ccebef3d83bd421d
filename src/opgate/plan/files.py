"""The files of a pytest suite. Each is a job, named by its path as the pipeline spells it."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from opgate.model import UsageError, matches
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import CommandSuite, PytestSuite

TEST_FILES = ("test_*.py", "*_test.py")


def working_folder(pipeline: Pipeline, suite: PytestSuite | CommandSuite) -> Path:
    folder = pipeline.locate(suite.cwd) if suite.cwd else pipeline.source or Path.cwd()
    if not folder.is_dir():
        fix = "correct the suite's `cwd`" if suite.cwd else "correct `source`, or set OPGATE_SOURCE"
        raise UsageError(f"{pipeline.path}: there is no folder {os.path.normpath(folder)}; {fix}")
    return folder


def suite_folders(pipeline: Pipeline, suite: PytestSuite) -> list[str]:
    bases = list(filter(None, (pipeline.resolve("."), pipeline.source)))
    hits = (base / hit for base in bases for each in suite.paths for hit in glob.glob(each, root_dir=base))  # noqa: PTH207
    return [str(each.absolute()) for each in hits if each.is_dir()]


def suite_files(pipeline: Pipeline, name: str, suite: PytestSuite, more: Sequence[str] = ()) -> list[str]:
    """A folder gives the files that are named as usual, or as the globs in `more` say."""
    found: set[str] = set()
    for pattern in suite.paths:
        for base in filter(None, (pipeline.resolve("."), pipeline.source)):
            hits = glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
            if files := [each for hit in hits for each in _expand(base, hit, {*TEST_FILES, *more})]:
                found.update(map(os.path.normpath, files))
                break
        else:
            places = "beside the pipeline" + (f" or in {pipeline.source}" if pipeline.source else "")
            raise UsageError(f"{pipeline.path}: no test file is at {pattern} {places}; correct `paths` of {name}")
    return sorted(each for each in found if not named(each, suite.exclude))


def named(file: str, patterns: tuple[str, ...]) -> bool:
    """Whether a glob matches its path or its bare name, or names a folder above it."""
    path = Path(file)
    return any(matches(str(each), patterns) for each in (path, path.name, *path.parents[:-1]))


def _expand(base: Path, hit: str, names: set[str]) -> list[Path]:
    if not (base / hit).is_dir():
        return [Path(hit)] if hit.endswith(".py") else []
    inner = (each.relative_to(base / hit) for name in names for each in (base / hit).rglob(name))
    return [hit / each for each in inner if not any(part.startswith(".") for part in each.parts)]
