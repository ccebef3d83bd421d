"""The cells of one backend that a change to its kernels or its lists touches."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace

from opgate.claims import forms
from opgate.claims.drift import SourceClaims
from opgate.claims.forms import Claim
from opgate.claims.includes import CppTree
from opgate.claims.preprocess import preprocess
from opgate.claims.tree import holds_kernels, read_texts, read_tree
from opgate.model import Cell, Drift, FindingKind, matches
from opgate.model.suffixes import CPP_SUFFIXES, HEADERS
from opgate.plan.changes import Changes
from opgate.plan.dependents import DependentsFinder
from opgate.plugin import Source
from opgate.results.files import home

_DEVICE_SUFFIXES = (".cu", ".kps")


@dataclass
class KernelChanges:
    """What a change does to the kernels of one backend."""

    by_file: dict[str, set[Cell] | None] = field(default_factory=dict)
    """The cells that each file touches, for the files that this backend understands. None stands for all cells."""
    callers: dict[str, set[Cell]] = field(default_factory=dict)
    """Those of a file's cells that are touched only because they call its code."""
    doubts: dict[str, str] = field(default_factory=dict)
    """The files that may touch more than kernels, each with the reason."""
    added: set[Cell] = field(default_factory=set)
    drift: list[Drift] = field(default_factory=list)
    """Only the drift that the change brings in."""


def kernel_changes(backend: str, source: Source, changes: Changes, tree: CppTree) -> KernelChanges:
    """Return the cells that each changed file touches for a backend, and the claims and drift that are new."""
    result = KernelChanges()
    files = []
    for file in changes.files:
        if _is_left_out_device_code(file, source, changes) or matches(file, source.unrelated):
            result.by_file[file] = set()
        if file == source.op_list or file in source.op_yaml or holds_kernels(file, source):
            files.append(file)
    folders = tuple(f"{folder}/" for folder in source.folders)
    suffixes = (*CPP_SUFFIXES, *source.suffixes)
    candidates = [file for file in changes.files if file.endswith(suffixes if file.startswith(folders) else HEADERS)]
    cpp_files = [file for file in candidates if file in tree.texts]
    if not files and not cpp_files:
        return result

    old_texts = {file: changes.before(file) for file in files}
    new_reading = read_tree(changes.root, source, home() / "claims")
    old_reading = new_reading.without(old_texts, read_texts(old_texts, source))
    claims = _ClaimsDiff(backend, old=SourceClaims(backend, old_reading), new=SourceClaims(backend, new_reading))
    result.drift = claims.new_drift(files) + list(_one_branch_drift(backend, source, changes, files))
    result.added = claims.added_cells()

    unreadable_files = {problem.file for problem in new_reading.unreadable}
    for file in files:
        before = old_texts[file]
        after = changes.after(file)
        if file in unreadable_files:
            result.by_file[file] = None
        elif file == source.op_list:
            if _only_entries_differ(before, after, source):
                result.by_file[file] = claims.cells_of_changed_list_entries()
            else:
                result.by_file[file] = None
        elif file in source.op_yaml:
            result.by_file[file] = claims.cells_of_ops(_changed_yaml_ops(before, after))
        elif forms.registers(before + after):
            result.by_file[file] = claims.cells_registered_in(file)

    finder = DependentsFinder(backend, source, tree, new_reading.registered)
    for file in cpp_files:
        cells = result.by_file.get(file, set())
        if cells is None or file == source.op_list or matches(file, source.unrelated):
            continue
        dependents = finder.of(file)
        if dependents.doubt:
            result.doubts[file] = dependents.doubt
        elif not unreadable_files.isdisjoint(tree.built_from([file])):
            result.by_file[file] = None
        else:
            result.by_file[file] = cells | dependents.built | dependents.calling
            result.callers[file] = dependents.calling - cells
    return result


def _one_branch_drift(backend: str, source: Source, changes: Changes, files: list[str]) -> Iterator[Drift]:
    """Yield each dtype that a kernel gains in one of two builds that share its file, and lacks in the other."""
    if not source.twin_defines:
        return
    before = {file: changes.before(file) for file in files if holds_kernels(file, source)}
    after = {file: changes.after(file) for file in before}
    twin = replace(source, defines=source.twin_defines)
    for gainer, other in ((source, twin), (twin, source)):
        old = {(claim.op, claim.dtype) for claim in read_texts(before, gainer).registered}
        others = {(claim.op, claim.dtype) for claim in read_texts(after, other).registered}
        for op, dtype, file, line, _ in read_texts(after, gainer).registered:
            if (op, dtype) not in old | others and any(op == other_op for other_op, _ in others):
                where = f"under {gainer.defines[0]}, and not under {other.defines[0]}"
                message = f"{file}:{line}: {op} has gained {dtype} {where}"
                yield Drift(FindingKind.ONE_BRANCH, False, backend, op, dtype, message, file, line)


def _is_left_out_device_code(file: str, source: Source, changes: Changes) -> bool:
    """Return whether a file registers kernels in device code that this backend's build leaves out."""
    device_source = replace(source, suffixes=_DEVICE_SUFFIXES)
    if not holds_kernels(file, device_source) or holds_kernels(file, source):
        return False
    return forms.registers(changes.before(file) + changes.after(file))


def _only_entries_differ(before: str, after: str, source: Source) -> bool:
    """Return whether two versions of an op list's file have the same code around the entries."""
    expanded, _ = preprocess({"before": before, "after": after}, source.defines)
    return forms.beside_entries(expanded["before"]) == forms.beside_entries(expanded["after"])


def _changed_yaml_ops(before: str, after: str) -> set[str]:
    """Return the ops that were added to a YAML list, removed from the list, or given other settings."""
    old_settings = _yaml_settings(before)
    new_settings = _yaml_settings(after)
    ops = old_settings.keys() | new_settings.keys()
    return {op for op in ops if old_settings.get(op) != new_settings.get(op)}


def _yaml_settings(text: str) -> dict[str, list[str]]:
    return {op: settings for op, (_, settings) in forms.yaml_entries(text).items()}


class _ClaimsDiff:
    """A backend's claims before and after a change."""

    def __init__(self, backend: str, old: SourceClaims, new: SourceClaims) -> None:
        self._backend = backend
        self._old = old
        self._new = new
        self._registered = old.reading.registered + new.reading.registered

    def new_drift(self, changed_files: Collection[str]) -> list[Drift]:
        """Return the drift that the change brings in. Unreadable source is new if its file has changed."""
        known = {(drift.kind, drift.op, drift.dtype) for drift in self._old.drift()}
        new_drift = []
        for drift in self._new.drift():
            if drift.op is None:
                if drift.file in changed_files:
                    new_drift.append(drift)
            elif (drift.kind, drift.op, drift.dtype) not in known:
                new_drift.append(drift)
        return new_drift

    def added_cells(self) -> set[Cell]:
        """Return the cells that are claimed only after the change."""
        added = self._new.cells.keys() - self._old.cells.keys()
        return {Cell(self._backend, op, dtype) for op, dtype in added if dtype}

    def cells_of_changed_list_entries(self) -> set[Cell]:
        """Return the cells of registered kernels that the op list has gained or lost."""
        old_entries = {(entry.op, entry.dtype) for entry in self._old.reading.listed or ()}
        new_entries = {(entry.op, entry.dtype) for entry in self._new.reading.listed or ()}
        registered_ops = {claim.op for claim in self._registered}
        cells = set()
        for name, dtype in old_entries ^ new_entries:
            if dtype is None:
                continue
            for op in self._new.kernels(name) & registered_ops:
                cells.add(Cell(self._backend, op, dtype))
        return cells

    def cells_of_ops(self, listed_names: Iterable[str]) -> set[Cell]:
        """Return every cell that is registered, before or after the change, for the ops that a list names."""
        kernels = set()
        for name in listed_names:
            kernels |= self._new.kernels(name)
        return self._cells(claim for claim in self._registered if claim.op in kernels)

    def cells_registered_in(self, file: str) -> set[Cell]:
        """Return the cells that a file registers before or after the change."""
        return self._cells(claim for claim in self._registered if claim.file == file)

    def _cells(self, claims: Iterable[Claim]) -> set[Cell]:
        return {Cell(self._backend, claim.op, claim.dtype) for claim in claims if claim.dtype}
