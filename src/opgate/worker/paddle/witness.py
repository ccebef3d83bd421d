"""Compiles and loads witness.cc."""

from __future__ import annotations

import ctypes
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

    def take(self) -> set[Cell]:
        indices = np.flatnonzero(self._entered)
        self._entered[indices] = 0
        cells = (self._cell(*self._library.opgate_name(int(n)).decode().split(" ", 1)) for n in indices)
        return {cell for cell in cells if cell}
