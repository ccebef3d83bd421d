"""Compiles and loads witness.cc."""

from __future__ import annotations

import contextlib
import ctypes
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opgate.engine.tensors import Array
from opgate.engine.witness import MemoryReport, Route, Sighting, Witness
from opgate.model import Cell, DType, UsageError
from opgate.model.blame import Code, Frame
from opgate.model.proof import CORRUPTIONS, Corruption, Output
from opgate.model.stray_writes import Place
from opgate.worker.custom_libraries import wrap_when_loaded
from opgate.worker.memory_reports import loading_script, stop_watching
from opgate.worker.native import compile_for_paddle, load_library
from opgate.worker.paddle.traits import checked_positions, may_write
from opgate.worker.runner import NoWitnessError

SOURCE = Path(__file__).with_name("witness.cc")
CUSTOM, BY_HOST = "custom", "by_host"
"""What a custom op's key has in place of a layout. With the second, the op had the host do a device's work."""
NO_KERNEL = (
    re.compile(r"(?:with key \(.*, (?P<dtype>\w+)\) of )?kernel `(?P<op>\w+)` is not registered"),
    re.compile(r"Check data type error for op: (?P<op>\w+), .*?\.dtype: (?P<dtype>\w+)"),  # while a program is built
)


def owner_of(key: str) -> str:
    """Return the backend's name in a kernel key such as `(CPU, NCHW, float32)`."""
    return key.strip("()").partition(", ")[0]


class _Kernel(NamedTuple):
    """An entry of Paddle's registry, or a custom op in one dtype and place."""

    number: int
    cell: Cell
    owner: str
    output_count: int


class PaddleWitness(Witness):
    """Wraps every kernel in Paddle's registry, to record which are entered and to corrupt outputs on request."""

    corruptions = CORRUPTIONS

    def __init__(self, cache: Path, cell: Callable[[str, str], Cell | None], owners: tuple[str, str]) -> None:
        """`owners` are the keys of a custom op's calls on the host, and of its calls on a device."""
        self._library = _load(cache)
        if self._library.opgate_install() < 0:
            raise NoWitnessError("this build has more kernels than the witness can wrap; raise MAX_KERNELS")
        self._cell = cell
        self._custom_owners = tuple(owner.encode() for owner in owners)
        self._entered: Array = np.zeros(0, np.uint8)
        self._kernels: dict[int, _Kernel] = {}
        self._cells: dict[str, Cell] = {}
        self._by_cell: dict[Cell, list[_Kernel]] = defaultdict(list)
        self._without_cell: set[str] = set()
        """The keys whose dtypes opgate lacks."""
        self._corruption: tuple[Cell, Output, Corruption] | None = None
        self._corrupted: list[_Kernel] = []
        self._shared: set[Cell] = set()
        """The cells that have several implementations."""
        self._followed: set[Cell] = set()
        """The cells of whose calls the outputs are recorded."""
        self._add_new_kernels()
        wrap_when_loaded(self._library, self._add_new_kernels)

    def take(self) -> set[Cell]:
        return {sighting.cell for sighting in self.look()}

    def look(self) -> set[Sighting]:
        numbers = np.flatnonzero(self._entered)
        self._entered[numbers] = 0
        return {self._sighting(self._kernels[number]) for number in numbers.tolist() if number in self._kernels}

    def corrupt_output(self, cell: Cell, output: Output, corruption: Corruption) -> None:
        self.stop_corrupting()
        self._corruption = (cell, output, corruption)
        for kernel in self._by_cell.get(cell, ()):
            if output in self._outputs(kernel):
                self._library.opgate_corrupt(kernel.number, 1 << output.position, CORRUPTIONS.index(corruption))
                self._corrupted.append(kernel)

    def stop_corrupting(self) -> None:
        self._corruption = None
        while self._corrupted:
            self._library.opgate_corrupt(self._corrupted.pop().number, 0, 0)

    def changed(self) -> bool:
        return bool(self._library.opgate_changed())

    def watch_memory(self) -> bool:
        self._library.opgate_watch_memory()
        return True

    def check_every_block(self) -> None:
        self._library.opgate_check_every_block()

    def stop_watching_memory(self) -> MemoryReport:
        report = stop_watching(self._library, self._cells.get)
        writes = {}
        for write, lines in report.writes.items():
            if write.place is not Place.INPUT or not may_write(write.cell.op, write.position):
                writes[write] = lines
        return replace(report, writes=writes)

    def script_to_watch_memory(self) -> str:
        calls = ["opgate_install()", f"opgate_wrap_custom_ops{self._custom_owners}", "opgate_watch_memory()"]
        return "\n".join([loading_script(self._library), *(f"witness.{call}" for call in calls)])

    def last_kernel(self) -> str:
        return bytes(self._library.opgate_last_kernel()).decode()

    def stopped_in(self, error: Exception | None, target: Cell) -> list[Frame]:
        kernel = self._kernels.get(self._library.opgate_stopped_in())
        frames = [Frame(kernel.cell)] if kernel else []
        for found in filter(None, (pattern.search(str(error)) for pattern in NO_KERNEL)):
            with contextlib.suppress(UsageError):  # a dtype that opgate lacks
                dtype = DType.parse(found["dtype"]) if found["dtype"] else target.dtype
                frames.append(Frame(Cell(target.backend, found["op"], dtype), Code.MISSING))
        return frames

    def name_crashes(self, log: int) -> None:
        self._library.opgate_name_crashes(log)

    def _add_new_kernels(self) -> None:
        """Wrap the custom ops that have been loaded, and learn the cells of all kernels that are new."""
        count = self._library.opgate_wrap_custom_ops(*self._custom_owners)
        cells = set()
        for number in range(len(self._entered), count):
            name = bytes(self._library.opgate_name(number)).decode()
            op, key = name.split(" ", 1)
            cell = None if key in self._without_cell else self._cell(op, key)
            if cell is None:
                self._without_cell.add(key)
                continue
            kind = key.split(", ")[1]
            owner = kind if kind in (CUSTOM, BY_HOST) else owner_of(key)
            self._kernels[number] = _Kernel(number, cell, owner, self._library.opgate_output_count(number))
            self._cells[name] = cell
            if owner != BY_HOST:
                self._by_cell[cell].append(self._kernels[number])
                cells.add(cell)
        self._entered = np.ctypeslib.as_array(self._library.opgate_entered(), (count,))
        for cell in cells:
            self._follow_if_needed(self._by_cell[cell])
        if self._corruption:  # a test may load its op only as it runs
            self.corrupt_output(*self._corruption)

    def _follow_if_needed(self, kernels: list[_Kernel]) -> None:
        """Have the outputs of one cell's kernels recorded, unless `Output()` says all."""
        cell = kernels[0].cell
        if any(kernel.owner != kernels[0].owner for kernel in kernels):
            self._shared.add(cell)
        # A caller may drop some tensors of a list, as it may drop one of several outputs.
        has_parts = any(each.output_count > 1 or self._library.opgate_gives_list(each.number) for each in kernels)
        if cell in self._shared or has_parts:
            self._followed.add(cell)
            for kernel in kernels:
                self._library.opgate_follow(kernel.number)

    def _sighting(self, kernel: _Kernel) -> Sighting:
        if kernel.owner == BY_HOST:
            return Sighting(kernel.cell, Route.FALLBACK)
        if kernel.cell not in self._followed:
            return Sighting(kernel.cell)
        given = self._library.opgate_given(kernel.number)
        outputs = tuple(output for output in self._outputs(kernel) if given & 1 << output.position)
        siblings = sorted({other.owner for other in self._by_cell[kernel.cell]} - {kernel.owner})
        name = self._implementation(kernel)
        return Sighting(kernel.cell, name=name, outputs=outputs, kernel=name, siblings=tuple(siblings))

    def _outputs(self, kernel: _Kernel) -> list[Output]:
        """Return the outputs that a kernel may give, less the scratch."""
        positions = checked_positions("" if kernel.owner == CUSTOM else kernel.cell.op, kernel.output_count)
        return [Output(position, self._implementation(kernel)) for position in positions]

    def _implementation(self, kernel: _Kernel) -> str:
        return kernel.owner if kernel.cell in self._shared else ""


def _load(cache: Path) -> ctypes.CDLL:
    library = load_library(compile_for_paddle(SOURCE, cache, ["-fno-access-control", "-O1"]))
    library.opgate_name.restype = ctypes.c_char_p
    library.opgate_last_kernel.restype = ctypes.c_char_p
    library.opgate_entered.restype = ctypes.POINTER(ctypes.c_ubyte)
    library.opgate_given.restype = ctypes.c_uint64
    library.opgate_corrupt.argtypes = [ctypes.c_int, ctypes.c_uint64, ctypes.c_int]
    library.opgate_gives_list.restype = ctypes.c_bool
    library.opgate_changed.restype = ctypes.c_bool
    return library
