"""From the paths and globs that a user typed to files."""

import glob
from collections.abc import Iterable
from pathlib import Path

from opgate.model import UsageError


def expand(patterns: Iterable[Path]) -> list[Path]:
    """Return the files and folders that paths or globs name, each once however often it is named."""
    by_real_path: dict[Path, Path] = {}
    for pattern in patterns:
        paths = _matching_paths(pattern)
        if not paths:
            raise UsageError(f"there is nothing at {pattern}; check the path, or run the tests that write it")
        for path in paths:
            by_real_path.setdefault(path.resolve(), path)
    return list(by_real_path.values())


def _matching_paths(pattern: Path) -> list[Path]:
    if pattern.exists():
        return [pattern]
    names = glob.glob(str(pattern), recursive=True)  # noqa: PTH207
    return [Path(name) for name in sorted(names)]


def xml_under(folder: Path) -> list[Path]:
    """Return the XML files at any depth under a folder, sorted."""
    return sorted(path for path in folder.rglob("*.[xX][mM][lL]") if path.is_file())
