"""Reads what a compiled witness says of the memory that it has watched. opgate/memory.h writes the lines."""

import ctypes
from collections import defaultdict
from collections.abc import Callable

from opgate.engine.witness import MemoryReport
from opgate.model import Cell
from opgate.model.stray_writes import Place, StrayWrite

PLACES = list(Place)
UNKNOWN = len(PLACES)
WATCHED = UNKNOWN + 1


def stop_watching(library: ctypes.CDLL, cell_of: Callable[[str], Cell | None]) -> MemoryReport:
    """Return the report of a witness's library. `cell_of` takes that library's name for a kernel."""
    library.opgate_stray_writes.restype = ctypes.c_char_p
    writes = defaultdict(list)
    cells = defaultdict(set)
    outside = {}
    for line in library.opgate_stray_writes().decode().splitlines():
        place, position, kernel = line.split(" ", 2)
        if kernel == "outside":
            outside[int(place)] = line
            continue
        cell = cell_of(kernel)
        if cell is None:
            continue
        cells[int(place)].add(cell)
        if int(place) < UNKNOWN:
            writes[StrayWrite(cell, PLACES[int(place)], int(position))].append(line)
    overruns = {PLACES[place]: line for place, line in outside.items() if place < UNKNOWN}
    return MemoryReport(dict(writes), cells[WATCHED] - cells[UNKNOWN], overruns, UNKNOWN not in outside)


def loading_script(library: ctypes.CDLL) -> str:
    """Return Python source that leaves a library in `witness`."""
    return f"import ctypes\nwitness = ctypes.CDLL({library._name!r})"
