"""The cells of one backend that a change to its kernels or its lists touches."""

from dataclasses import dataclass, field, replace

from opgate.claims import forms
from opgate.claims.drift import SourceClaims
from opgate.claims.preprocess import preprocess
from opgate.claims.tree import holds_kernels, read_texts, read_tree
from opgate.model import Cell, Drift, matches
from opgate.plan.changes import Changes
from opgate.plugin import Source
from opgate.results.files import home


@dataclass
class KernelChanges:
    by_file: dict[str, set[Cell] | None] = field(default_factory=dict)
    """For the files that this backend understands. None stands for all of its cells."""
    added: set[Cell] = field(default_factory=set)
    drift: list[Drift] = field(default_factory=list)
    """Only what the change brings in."""


def kernel_changes(backend: str, source: Source, changes: Changes) -> KernelChanges:
    found = KernelChanges({file: set() for file in changes.files if matches(file, source.unrelated)})
    anywhere = replace(source, suffixes=(".cu", ".kps"))
    for file in (each for each in changes.files if holds_kernels(each, anywhere) and not holds_kernels(each, source)):
        if forms.registers(changes.before(file) + changes.after(file)):
            found.by_file[file] = set()  # device code that this backend's build leaves out
    files = [each for each in changes.files if each in (source.op_list, *source.op_yaml) or holds_kernels(each, source)]
    if not files:
        return found
    old_texts = {file: changes.before(file) for file in files}
    reading = read_tree(changes.root, source, home() / "claims")
    new = SourceClaims(backend, reading)
    old = SourceClaims(backend, reading.without(old_texts, read_texts(old_texts, source)))
    known = {(each.kind, each.op, each.dtype) for each in old.drift()}
    found.drift = [
        each
        for each in new.drift()
        if (each.file in files if each.op is None else (each.kind, each.op, each.dtype) not in known)
    ]
    found.added = {Cell(backend, op, dtype) for op, dtype in new.cells.keys() - old.cells.keys() if dtype}
    registered = [*old.reading.registered, *new.reading.registered]
    for file in files:
        before, after = old_texts[file], changes.after(file)
        if any(each.file == file for each in reading.unreadable):
            found.by_file[file] = None
        elif file == source.op_list:
            rest = [
                forms.beside_entries(each) for each in preprocess({"a": before, "b": after}, source.defines)[0].values()
            ]
            was, now = ({(each.op, each.dtype) for each in side.reading.listed or ()} for side in (old, new))
            ops = {each.op for each in registered}
            cells = {Cell(backend, op, dtype) for name, dtype in was ^ now for op in new.kernels(name) & ops if dtype}
            found.by_file[file] = cells if rest[0] == rest[1] else None
        elif file in source.op_yaml:
            sides = ({(op, *words) for op, (_, words) in forms.yaml_entries(text).items()} for text in (before, after))
            ops = {op for name, *_ in next(sides) ^ next(sides) for op in new.kernels(name)}
            found.by_file[file] = {
                Cell(backend, each.op, each.dtype) for each in registered if each.op in ops and each.dtype
            }
        elif forms.registers(before + after):
            cells = {Cell(backend, each.op, each.dtype) for each in registered if each.file == file and each.dtype}
            found.by_file[file] = cells
    return found
