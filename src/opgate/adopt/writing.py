"""Adds files to a project: all of them, or none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class NewFiles:
    """The files and folders that have been made."""

    def __init__(self) -> None:
        self.made: list[Path] = []

    def write(self, path: Path, text: str) -> bool:
        """Write a file and return True, or return False if something has that name."""
        if os.path.lexists(path):
            return False
        for folder in reversed(path.absolute().parents):
            if not folder.is_dir():
                folder.mkdir()
                self.made.append(folder)
        with path.open("x", encoding="utf-8") as file:
            self.made.append(path.absolute())
            file.write(text)
        return True


@contextmanager
def all_or_none() -> Iterator[NewFiles]:
    """Provide a writer whose files are removed if the block fails."""
    files = NewFiles()
    try:
        yield files
    except BaseException:
        for path in reversed(files.made):
            with suppress(OSError):
                if path.is_dir():
                    path.rmdir()
                else:
                    path.unlink()
        raise
