"""Compiles and loads witness.cc."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from opgate.model import Cell
from opgate.worker.native import compile_for_paddle
from opgate.worker.runner import NoWitnessError, Witness

SOURCE = Path(__file__).with_name("witness.cc")


class PaddleWitness(Witness):
    def __init__(self, cache: Path, cell: Callable[[str, str], Cell | None]) -> None:
        self._cell = cell
        try:
            self._library = ctypes.CDLL(str(compile_for_paddle(SOURCE, cache, ["-fno-access-control"])))
        except OSError as error:
            raise NoWitnessError(f"the witness does not load ({error}); delete {cache} and run again") from error
        self._library.opgate_name.restype = ctypes.c_char_p
        self._library.opgate_entered.restype = ctypes.POINTER(ctypes.c_ubyte)
        if (count := self._library.opgate_install()) < 0:
            raise NoWitnessError("this build has more kernels than the witness can wrap; raise MAX_KERNELS")
        self._entered = np.ctypeslib.as_array(self._library.opgate_entered(), (count,))
        self._library.opgate_changed.restype = ctypes.c_bool
        self._cells: dict[int, Cell | None] = {}
        self._by_op: dict[str, list[int]] = defaultdict(list)
        for n in range(count):
            self._by_op[self._name(n)[0]].append(n)

    def take(self) -> set[Cell]:
        indices = np.flatnonzero(self._entered)
        self._entered[indices] = 0
        return {cell for n in indices if (cell := self._cell_of(int(n)))}

    def corrupt(self, cell: Cell | None) -> None:
        kernels = [n for n in self._by_op[cell.op] if self._cell_of(n) == cell] if cell else []
        self._library.opgate_corrupt((ctypes.c_int * len(kernels))(*kernels), len(kernels))

    def changed(self) -> bool:
        return bool(self._library.opgate_changed())

    def _name(self, n: int) -> list[str]:
        return bytes(self._library.opgate_name(n)).decode().split(" ", 1)

    def _cell_of(self, n: int) -> Cell | None:
        if n not in self._cells:
            self._cells[n] = self._cell(*self._name(n))
        return self._cells[n]
