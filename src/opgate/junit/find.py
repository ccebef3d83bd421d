"""From the paths and globs that a user typed to files."""

import glob
from collections.abc import Iterable
from pathlib import Path

from opgate.model import UsageError


def expand(patterns: Iterable[Path]) -> list[Path]:
    """Each file or folder once, however often it is named."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        names = [str(pattern)] if pattern.exists() else sorted(glob.glob(str(pattern), recursive=True))  # noqa: PTH207
        if not names:
            raise UsageError(f"there is nothing at {pattern}; check the path, or run the tests that write it")
        for name in names:
            found.setdefault(Path(name).resolve(), Path(name))
    return list(found.values())


def xml_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*.[xX][mM][lL]") if path.is_file())
