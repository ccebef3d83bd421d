"""The cells of one backend that are built from a changed C++ file, or whose kernels call code that is.

Calls are followed by name, so two functions of one name select the callers of both. A file selects everything where
that may miss a caller: code outside the kernels' folders uses it, no kernel is seen to call it, the address of one of
its functions is taken, or it cannot be parsed.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from opgate.claims import forms
from opgate.claims.forms import Claim
from opgate.claims.includes import CppTree
from opgate.claims.tree import holds_kernels
from opgate.model import Cell
from opgate.model.suffixes import HEADERS
from opgate.plugin import Source

_REGISTERED_FUNCTION = re.compile(r"PD_REGISTER_\w+\(\s*(\w+)\s*,(?:\s*\w+\s*,)+\s*(?:\w*::)*(\w+)")
_FOR_CPU = re.compile(r"PD_REGISTER_\w+\(\s*\w+\s*,\s*CPU\b")


@dataclass
class Dependents:
    """The cells that depend on one file."""

    built: set[Cell] = field(default_factory=set)
    calling: set[Cell] = field(default_factory=set)
    """Their kernels call a changed function directly, which no witness sees."""
    doubt: str = ""
    """Why the cells are not all that the file touches."""


class DependentsFinder:
    """Follows includes and calls for one backend. A name that two functions share selects the callers of both."""

    def __init__(self, backend: str, source: Source, tree: CppTree, registered: Iterable[Claim]) -> None:
        self._source = source
        self._folders = tuple(f"{folder}/" for folder in source.folders)
        self._tree = tree
        self._cells: dict[str, set[Cell]] = defaultdict(set)
        for claim in registered:
            if claim.dtype:
                self._cells[claim.file].add(Cell(backend, claim.op, claim.dtype))

    def of(self, file: str) -> Dependents:
        """Return the dependents of a file in the working tree."""
        units = {each for each in self._tree.built_from([file]) if not each.endswith(HEADERS)}
        if not units:
            return Dependents(doubt="no source file includes it")
        for unit in sorted(units):
            if self._is_outside(unit):
                return Dependents(doubt=f"{unit} is built from it, and holds no kernels")

        own = {unit for unit in units if unit in self._units}
        for unit in sorted(own):
            doubt = self._unseen_calls(unit) if unit == file or unit not in self._cells else ""
            if doubt:
                return Dependents(doubt=doubt)
        for helper in sorted(own - self._cells.keys()):  # it defines what its header declares
            header = helper.rpartition(".")[0] + ".h"
            users = sorted(each for each in self._tree.built_from([header]) if self._is_outside(each))
            if users:
                return Dependents(doubt=f"{users[0]} may call it, and holds no kernels")
            if header in self._tree.texts:
                own |= self._tree.built_from([header]) & self._cells.keys()
            elif not self._exported([helper]):
                return Dependents(doubt=f"what calls {helper} cannot be told")
        of_cpu = [unit for unit in units - own if _FOR_CPU.search(self._tree.texts.get(unit, ""))]
        exported = self._exported(own)
        callers = self._callers(exported, self._exported(of_cpu))
        for name in sorted(exported | self._exported(callers)):
            user = self._outside_user(name)
            if user:
                return Dependents(doubt=f"{user} may call it through {name}, and holds no kernels")
        built = self._cells_in(own)
        return Dependents(built, self._cells_in(callers) - built)

    def _unseen_calls(self, unit: str) -> str:
        """Return why a source file's functions may have callers that do not name them, or nothing."""
        if not self._tree.definitions(unit).is_exact:
            return f"{unit} cannot be parsed"
        for name, _ in self._tree.definitions(unit).words:
            if not self._leads_to_kernel(name):
                return f"no kernel is seen to call {name}"
            address = re.compile(rf"(?:(?<!&)&|=|\breturn)\s*(?:\w*::)*{name}\s*(?:<[^;(){{}}]*>)?\s*[;,)}}]")
            for file in sorted(self._tree.files_by_word.get(name, ())):
                if address.search(self._tree.code(file)):
                    return f"{file} takes the address of {name}"
        return ""

    def _leads_to_kernel(self, start: str) -> bool:
        """Return whether a name is that of a kernel of any backend, or one that a kernel uses, directly or not."""
        seen = {start}
        pending = [start]
        while pending:
            name = pending.pop()
            if name.endswith("Kernel") or name.isupper():  # a macro may define kernels
                return True
            for file in self._tree.files_by_word.get(name, ()):
                if any(name == function for _, function in _REGISTERED_FUNCTION.findall(self._tree.texts[file])):
                    return True
                definitions = self._tree.definitions(file)
                if definitions.is_exact:
                    users = {user for user, words in definitions.words if name in words}
                    pending += users - seen
                    seen |= users
        return False

    def _outside_user(self, name: str) -> str:
        """Return a file outside the kernels' folders that may call a function of theirs, or nothing."""
        users = self._tree.outside_files_by_word.get(name, set())
        if users and not name.endswith("Kernel"):  # any other name may be another function's
            headers = [file for file in self._tree.files_by_word.get(name, ()) if file.endswith(HEADERS)]
            users = users & self._tree.built_from(headers)
        return min(users, default="")

    def _is_outside(self, file: str) -> bool:
        return not file.endswith(HEADERS) and not file.startswith(self._folders)

    @cached_property
    def _units(self) -> set[str]:
        """Return the source files of the backend's kernels, and the helpers that register none for any backend."""
        units = set(self._cells)
        for file, text in self._tree.texts.items():
            if holds_kernels(file, self._source) and not forms.registers(text):
                units.add(file)
        return units

    @cached_property
    def _visible(self) -> set[str]:
        """Return the files from which the backend's kernels may be built."""
        parts = self._tree.parts_of(self._cells)
        # A helper counts if the kernels can see a declaration of something that it defines.
        helpers = []
        for unit in self._units - self._cells.keys():
            if any(parts & self._tree.files_by_word.get(name, set()) for name, _ in self._tree.definitions(unit).words):
                helpers.append(unit)
        return parts | self._tree.parts_of(helpers)

    def _cells_in(self, files: Iterable[str]) -> set[Cell]:
        return {cell for file in files for cell in self._cells.get(file, ())}

    def _exported(self, units: Iterable[str]) -> set[str]:
        """Return the names by which other files can call what some source files define or register."""
        names: set[str] = set()
        for unit in units:
            names.update(name for name, _ in self._tree.definitions(unit).words if self._is_declared(name))
            for op, function in _REGISTERED_FUNCTION.findall(self._tree.texts.get(unit, "")):
                if not function.islower():  # or it is the parameter of a macro that registers
                    names.update([function, *self._tree.kernel_functions(op)])
            for cell in self._cells.get(unit, ()):
                names |= self._tree.kernel_functions(cell.op)
        return names

    def _is_declared(self, name: str) -> bool:
        return any(file.endswith(HEADERS) for file in self._tree.files_by_word.get(name, ()))

    def _callers(self, changed: set[str], changed_for_cpu: set[str]) -> set[str]:
        """Return the source files that use changed names, or the CPU's version of others, directly or not."""
        callers = set()
        seen = {(name, False) for name in changed} | {(name, True) for name in changed_for_cpu}
        pending = list(seen)
        while pending:
            name, only_for_cpu = pending.pop()
            for file in self._tree.files_by_word.get(name, set()) & self._visible:
                is_header = file.endswith(HEADERS)
                users = [(user, words) for user, words in self._tree.definitions(file).words if name in words]
                found = {(user, only_for_cpu and "CPUContext" not in words) for user, words in users if user != name}
                if not is_header:
                    if only_for_cpu and all(still for _, still in found):
                        continue  # its own context selects the backend's own version
                    callers.add(file)
                    found = {(user, False) for user, _ in found if self._is_declared(user)}
                pending += found - seen
                seen |= found
        return callers
