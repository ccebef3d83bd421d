"""Decides which ops a backend's `own_ops` stand for, from the project's source as it is at this run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opgate.model import matches
from opgate.model.patterns import is_glob
from opgate.plan.origin import repository_root
from opgate.run.project.definition import ANY, Definition
from opgate.run.project.ops import find_definitions
from opgate.run.project.sources import Source, is_test_code, read_sources

Lines = Collection[tuple[str, int]]
"""Each file and line through which an import has defined an op."""


@dataclass(frozen=True)
class OwnOps:
    """A glob that names no namespace, such as `*`, stands only for ops that the project defines."""

    patterns: Sequence[str]
    framework: str
    pipeline_folder: Path

    def claimed(self, loaded: Iterable[str], of_build: Iterable[str] = ()) -> set[str]:
        """Return the ops that need a proof. A plain name counts even if only a test, or no code, registers it.

        The pipeline's modules have `loaded` some ops. Those `of_build` may also be the framework's or its device's.
        """
        named = {pattern for pattern in self.patterns if not is_glob(pattern)}
        namespaces = [pattern for pattern in self.patterns if "::" in pattern and not is_glob(_namespace(pattern))]
        known = [op for op in loaded if matches(op, namespaces) or self._is_own(op)]
        known += [op for op in of_build if matches(op, namespaces) or _namespace(op) in self._namespaces]
        return named.union(op for op in (*self._spelled_out, *known) if matches(op, self.patterns))

    @property
    def left_out(self) -> list[str]:
        """Return the ops that the patterns leave out, and those in folders such as `examples` and `third_party`."""
        aside = sorted({definition.name for definition in self._aside if ANY not in definition.name})
        return [op for op in self._spelled_out if not matches(op, self.patterns)] + aside

    def unnamed(self, claimed: Collection[str], defining: Lines = ()) -> Iterator[Definition]:
        """Yield the definitions with incomplete names for which no op was found. Nothing could prove those.

        Python code counts as found only if an import ran it, or the patterns have a plain name for it alone.
        """
        found_by_loading = set(claimed).difference(self._spelled_out)
        spare_names = sorted(found_by_loading.intersection(self.patterns))
        incomplete = [one for one in self._definitions if ANY in one.name and self._may_claim(one.name)]
        for definition in sorted(incomplete, key=lambda one: -len(one.name)):
            if definition.is_computed:
                if not (self._has_run(definition, defining) or _take_name(spare_names, definition)):
                    yield definition
                continue
            is_namespace = definition.name.endswith(f"::{ANY}")
            if is_namespace and definition.source.is_python:
                continue  # a `Library` object or a helper; each of its ops has a definition of its own
            if not any(matches(op, [definition.name]) for op in (claimed if is_namespace else found_by_loading)):
                yield definition

    def unloaded_overloads(self, defining: Lines) -> Iterator[Definition]:
        """Yield the overloads that `preload` leaves out of an op that it loads. The op's proof would not know them."""
        spelled_out = [one for one in self._definitions if one.overload and matches(one.name, self.patterns)]
        loaded = [one for one in spelled_out if not one.is_computed and self._has_run(one, defining)]
        for definition in spelled_out:
            overloads = {one.overload for one in loaded if one.name == definition.name}
            if overloads and definition.overload not in overloads:
                yield definition

    @property
    def with_gradient(self) -> list[str]:
        """Return the torch ops for which the source registers a gradient."""
        return sorted({definition.name for definition in self._definitions if definition.has_gradient})

    def modules_to_ask(self, import_folders: Sequence[Path]) -> Iterator[str]:
        """Yield the modules that compute the names of their ops, or import code with ops that is set aside.

        Only importing them can tell which ops they have.
        """
        paths = {definition.source.path for definition in self._definitions if definition.is_computed}
        packages = {one.source.path.parts[0] for one in self._aside if one.source.is_python}
        for source in self._own_sources:
            is_of_packages = source.path.parts[0] in packages
            if not is_of_packages and not is_test_code(source) and any(map(source.has_import, packages)):
                paths.add(source.path)
        for path in sorted(paths) if any(map(is_glob, self.patterns)) else ():
            yield _module_name(self._root / path, import_folders)

    def _has_run(self, definition: Definition, defining: Lines) -> bool:
        """Return whether a definition's lines have defined an op, in the project or in an installed copy of it."""
        file = self._root / definition.source.path
        installed = Path("site-packages", file.relative_to(_above_package(file)))
        ran = [Path(name).resolve() for name, line in defining if line in definition.lines]
        return any(path == file.resolve() or path.parts[-len(installed.parts) :] == installed.parts for path in ran)

    def _may_claim(self, name: str) -> bool:
        """Return whether a glob among the patterns may stand for an op with this incomplete name."""
        namespace = _namespace(name)
        globs = [_namespace(pattern) for pattern in self.patterns if is_glob(pattern)]
        return any(matches(namespace, [glob]) or matches(glob, [namespace]) for glob in globs)

    def _is_own(self, op: str) -> bool:
        """Return whether a loaded op is the project's, and not that of a library which the project uses."""
        if matches(op, [one.name for one in self._aside if _namespace(one.name) != ANY]):
            return True
        if "::" not in op:
            return matches(op.removesuffix("_grad").removesuffix("_grad"), [one.name for one in self._definitions])
        namespace = _namespace(op)
        if namespace in self._namespaces:
            return True
        return matches(namespace, self._namespaces) and not self._is_library(namespace)

    def _is_library(self, name: str) -> bool:
        is_imported = any(source.has_import(name) for source in self._own_sources)
        return is_imported and not any(name in source.path.with_suffix("").parts for source in self._own_sources)

    @cached_property
    def _root(self) -> Path:
        folder = self.pipeline_folder.resolve()
        # One repository may hold several projects, each with the folder that `opgate init` writes.
        return folder.parent if folder.name == "pipelines" else repository_root(folder) or folder

    @cached_property
    def _sources(self) -> list[Source]:
        return read_sources(self._root)

    @cached_property
    def _own_sources(self) -> list[Source]:
        return [source for source in self._sources if not source.is_aside]

    @cached_property
    def _definitions(self) -> list[Definition]:
        return [found for found in find_definitions(self._own_sources) if found.framework == self.framework]

    @cached_property
    def _aside(self) -> list[Definition]:
        """Return the ops in folders such as `examples`. They count once the project loads them."""
        definitions = find_definitions([source for source in self._sources if source.is_aside])
        return [found for found in definitions if found.framework == self.framework]

    @cached_property
    def _namespaces(self) -> list[str]:
        return sorted({_namespace(definition.name) for definition in self._definitions})

    @property
    def _spelled_out(self) -> list[str]:
        return sorted({definition.name for definition in self._definitions if ANY not in definition.name})


def _take_name(names: list[str], definition: Definition) -> bool:
    """Remove the first name that fits a definition, and return whether there was one."""
    fitting = [name for name in names if matches(name, [definition.name])]
    if fitting:
        names.remove(fitting[0])
    return bool(fitting)


def _module_name(file: Path, import_folders: Sequence[Path]) -> str:
    """Return the dotted name of a file. Outside the import folders, its package must be installed."""
    folders = [folder.resolve() for folder in import_folders if file.is_relative_to(folder.resolve())]
    parts = file.relative_to(max(folders, default=_above_package(file))).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def _above_package(file: Path) -> Path:
    return next(folder for folder in file.parents if not (folder / "__init__.py").exists())


def _namespace(op: str) -> str:
    return op.partition("::")[0]
