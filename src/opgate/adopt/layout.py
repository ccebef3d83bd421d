"""Finds a project's tests, and how they import its code."""

import glob
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opgate.adopt.settings import read_settings, texts_at, value_at
from opgate.check.framework import FRAMEWORKS
from opgate.run.project.sources import Source, is_test_code

PYTEST_SECTIONS = (
    ("pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool", "pytest", "ini_options"),
    ("pyproject.toml", "tool", "pytest"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
)
USUAL_NAMES = ("test_*.py", "*_test.py")
COMPILING_BACKENDS = ("scikit_build", "meson", "maturin")


@dataclass(frozen=True)
class Layout:
    """The sources of a project, sorted by their roles. Paths are relative to `root`."""

    root: Path
    sources: Sequence[Source]

    @cached_property
    def test_paths(self) -> list[str]:
        """Return globs for what plain pytest would collect."""
        configured = [path for path in self._pytest_words("testpaths") if path.strip("./")]
        places = [Path(match) for path in configured for match in glob.glob(path, root_dir=self.root)]  # noqa: PTH207
        paths = []
        for source in self.sources:
            names = [name for name in self._pytest_words("python_files") or USUAL_NAMES if source.path.match(name)]
            if not names or not re.search(r"def test|class \w*Test|^Test|^test", source.text, re.MULTILINE):
                continue
            if places:
                paths += [glob.escape(str(place)) for place in places if source.path.is_relative_to(place)]
            else:
                paths.append(glob.escape(source.path.parts[0]) if source.path.parent != Path() else names[0])
        return list(dict.fromkeys(paths))

    @cached_property
    def test_code(self) -> list[Source]:
        """Return the test files and their helpers."""
        return [source for source in self.sources if is_test_code(source)]

    @cached_property
    def build_folder(self) -> Path | None:
        """Return the folder from which pip compiles the project's extension, if it has one."""
        backend = value_at(read_settings(self.root / "pyproject.toml"), "build-system", "build-backend")
        if str(backend).startswith(COMPILING_BACKENDS):
            return Path()
        for source in sorted(self.sources, key=lambda source: len(source.path.parts)):
            if source.path.name == "setup.py" and "ext_modules" in source.text and not is_test_code(source):
                return source.path.parent
        return None

    @cached_property
    def imported(self) -> dict[str, Path]:
        """Return the project's top-level modules that its tests or entries import, each with its folder."""
        entry_files = [source for source in self.sources if source.has_import("opgate")]
        wanted = {name for source in (*self.test_code, *entry_files) for name in source.imports}
        wanted -= {*FRAMEWORKS, *sys.stdlib_module_names}  # a folder of stubs must not take their place
        found: dict[str, Path] = {}
        for source in self.sources:
            folder, module = self.module_of(source)
            name = module.partition(".")[0]
            if name in wanted and not is_test_code(source):
                found.setdefault(name, folder)
        return found

    def module_of(self, source: Source) -> tuple[Path, str]:
        """Return the folder from which a file is imported, and its dotted name, which is empty if it has none."""
        packages = [folder for folder in source.path.parents[:-1] if folder in self._packages]
        if source.path.parts[0] == "src" and Path("src") not in packages:
            folder = Path("src")
        else:
            folder = packages[-1].parent if packages else Path()
        parts = source.path.relative_to(folder).with_suffix("").parts
        if not source.is_python or not all(part.isidentifier() for part in parts):
            return folder, ""
        return folder, ".".join(parts).removesuffix(".__init__")

    @cached_property
    def _packages(self) -> set[Path]:
        return {source.path.parent for source in self.sources if source.path.name == "__init__.py"}

    @cached_property
    def _pytest_settings(self) -> object:
        sections = (value_at(read_settings(self.root / file), *keys) for file, *keys in PYTEST_SECTIONS)
        return next(filter(None, sections), None)

    def _pytest_words(self, key: str) -> list[str]:
        if isinstance(value_at(self._pytest_settings, key), list):
            return texts_at(self._pytest_settings, key)
        return " ".join(texts_at(self._pytest_settings, key)).split()
