"""Learns by importing modules which ops they define, and says which definitions stay unread."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from opgate.model import UsageError
from opgate.model.protocol import Described
from opgate.run.project.definition import Definition
from opgate.run.project.own_ops import Lines, OwnOps


@dataclass
class Imported:
    """What importing some modules has shown."""

    ops: set[str] = field(default_factory=set)
    defining_lines: set[tuple[str, int]] = field(default_factory=set)
    failures: dict[str, str] = field(default_factory=dict)
    """The error of each module that cannot be imported."""

    def add(self, described: Described) -> None:
        """Add what one worker says."""
        self.ops.update(described.imported_ops)
        self.defining_lines.update(described.defining_lines)


def import_for_ops(modules: Sequence[str], describe_after: Callable[[Sequence[str]], Described]) -> Imported:
    """Import the modules together. If that fails, import each alone, to tell which ones fail."""
    imported = Imported()
    with suppress(UsageError):
        if modules:
            imported.add(describe_after(modules))
        return imported
    for module in modules:
        try:
            imported.add(describe_after([module]))
        except UsageError as error:
            imported.failures[module] = str(error).partition("; ")[0]
    return imported


def unread_files(own_ops: OwnOps, claimed: Collection[str], imported: Imported, preloaded: Lines) -> dict[str, str]:
    """Return the files that define ops which could not be claimed, each with its first such place and the fix."""
    files: dict[str, str] = {}
    for definition in own_ops.unnamed(claimed, imported.defining_lines):
        errors = [error for module, error in imported.failures.items() if _is_module_of(module, definition)]
        reason = errors[0] if errors else "no import on this host registers it"
        fix = "add its full name to `own_ops`, or have a `preload` module register it"
        files.setdefault(str(definition.source.path), f"{_place(definition)} is unknown, because {reason}; {fix}")
    for definition in own_ops.unloaded_overloads(preloaded):
        problem = f"{_place(definition)} is missing from the proof of {definition.name}"
        files.setdefault(str(definition.source.path), f"{problem}; add its module to the suite's `preload`")
    return files


def _is_module_of(module: str, definition: Definition) -> bool:
    dotted = ".".join(definition.source.path.with_suffix("").parts).removesuffix(".__init__")
    return f".{dotted}".endswith(f".{module}")


def _place(definition: Definition) -> str:
    line = f" in line {definition.lines[0]}" if definition.lines else ""
    return f"{definition.overload or definition.name}{line}"
