"""Compiles and loads witness.cc."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from opgate.model import Cell
from opgate.worker.native import compile_for_paddle
from opgate.worker.runner import NoWitnessError
from opgate.worker.witness import Witness

SOURCE = Path(__file__).with_name("witness.cc")


class PaddleWitness(Witness):
    """Wraps every kernel in Paddle's registry, to record which are entered and to corrupt outputs on request."""

    def __init__(self, cache: Path, cell: Callable[[str, str], Cell | None]) -> None:
        self._parse_cell = cell
        try:
            self._library = ctypes.CDLL(str(compile_for_paddle(SOURCE, cache, ["-fno-access-control"])))
        except OSError as error:
            raise NoWitnessError(f"the witness does not load ({error}); delete {cache} and run again") from error
        self._library.opgate_name.restype = ctypes.c_char_p
        self._library.opgate_entered.restype = ctypes.POINTER(ctypes.c_ubyte)
        count = self._library.opgate_install()
        if count < 0:
            raise NoWitnessError("this build has more kernels than the witness can wrap; raise MAX_KERNELS")
        self._entered = np.ctypeslib.as_array(self._library.opgate_entered(), (count,))
        self._library.opgate_changed.restype = ctypes.c_bool
        self._cells: dict[int, Cell | None] = {}
        self._indices_by_op: dict[str, list[int]] = defaultdict(list)
        for index in range(count):
            op = self._op_and_key(index)[0]
            self._indices_by_op[op].append(index)

    def take(self) -> set[Cell]:
        indices = np.flatnonzero(self._entered)
        self._entered[indices] = 0
        cells = set()
        for index in indices:
            cell = self._cell_of(int(index))
            if cell:
                cells.add(cell)
        return cells

    def corrupt(self, cell: Cell | None) -> None:
        indices = []
        if cell:
            indices = [index for index in self._indices_by_op[cell.op] if self._cell_of(index) == cell]
        array_type = ctypes.c_int * len(indices)
        self._library.opgate_corrupt(array_type(*indices), len(indices))

    def changed(self) -> bool:
        return bool(self._library.opgate_changed())

    def _op_and_key(self, index: int) -> list[str]:
        return bytes(self._library.opgate_name(index)).decode().split(" ", 1)

    def _cell_of(self, index: int) -> Cell | None:
        if index not in self._cells:
            self._cells[index] = self._parse_cell(*self._op_and_key(index))
        return self._cells[index]
