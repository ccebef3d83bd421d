"""Finds the files of a pytest suite. A file is named by its path as the pipeline spells it."""

import glob
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from opgate.model import UsageError, matches
from opgate.model.folders import Folders

USUAL_NAMES = ("test_*.py", "*_test.py")


def find_folders(folders: Folders, patterns: Sequence[str]) -> tuple[str, ...]:
    """Return the folders that a suite's `paths` match."""
    found = []
    for root in folders.roots:
        for pattern in patterns:
            for match in glob.glob(pattern, root_dir=root):  # noqa: PTH207
                if (root / match).is_dir():
                    found.append(str((root / match).absolute()))
    return tuple(found)


def find_files(
    folders: Folders, suite: str, patterns: Sequence[str], exclude: Sequence[str], more_names: Sequence[str] = ()
) -> list[str]:
    """Return the test files that a suite's `paths` match. A folder gives the usual names and `more_names`."""
    names = {*USUAL_NAMES, *more_names}
    found: set[str] = set()
    for pattern in patterns:
        files = _in_first_root(folders, pattern, names)
        if not files:
            places = "beside the pipeline"
            if folders.source:
                places += f" or in {folders.source}"
            raise UsageError(f"{folders.pipeline}: no test file is at {pattern} {places}; correct `paths` of {suite}")
        found.update(os.path.normpath(file) for file in files)
    return sorted(file for file in found if not is_named(file, exclude))


def is_named(file: str, patterns: Sequence[str]) -> bool:
    """Return whether a glob matches a file's path, its bare name, or a folder above it."""
    path = Path(file)
    candidates = (path, path.name, *path.parents[:-1])
    return any(matches(str(candidate), patterns) for candidate in candidates)


def _in_first_root(folders: Folders, pattern: str, names: Collection[str]) -> list[Path]:
    files: list[Path] = []
    for root in folders.roots:
        for match in glob.glob(pattern, root_dir=root, recursive=True):  # noqa: PTH207
            if (root / match).is_dir():
                files += [match / file for file in _files_under(root / match, names)]
            elif match.endswith(".py"):
                files.append(Path(match))
        if files:
            break
    return files


def _files_under(folder: Path, names: Collection[str]) -> list[Path]:
    """Return the files with these names that are not hidden. Links to folders are followed, as pytest follows them."""
    files = []
    for place, inner_folders, file_names in os.walk(folder, followlinks=True):
        parent = Path(place)
        inner_folders[:] = [name for name in inner_folders if name[0] != "." and not _leads_back(parent / name)]
        for file_name in file_names:
            file = parent.relative_to(folder) / file_name
            if file_name[0] != "." and any(file.match(name) for name in names):
                files.append(file)
    return files


def _leads_back(folder: Path) -> bool:
    """Return whether a folder is a link to one that lies on the way to it."""
    return folder.is_symlink() and any(folder.samefile(parent) for parent in folder.absolute().parents)
