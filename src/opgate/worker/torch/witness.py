"""Compiles and loads witness.cc.

The witness cannot corrupt an op that gives no tensor or returns its own input. Nor can it corrupt the running
statistics of `native_batch_norm`, which the op's schema does not mark as written.

A call earns its cell, and the cells of the kernels that it calls, if it ran a kernel that is registered for the device.
It is a fallback if it went to the backend's general fallback, called `cpu_fallback`, or had the host compute its
output. A call that only calls an op which fell back earns nothing: that op is the fallback, and holds the caller up.

A composite op earns only its parts, except that views, `clone`, `_to_copy`, `convolution` and custom ops count as
kernels. Where the backend is a library that serves stock kernels, a call earns its cell only if the library did the
work.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from opgate.engine.witness import MemoryReport, Route, Sighting, Witness, cells_by
from opgate.model import Cell, DType, UsageError
from opgate.model.blame import Code, Frame
from opgate.model.proof import CORRUPTIONS, Corruption, Output
from opgate.worker.memory_reports import loading_script, stop_watching
from opgate.worker.native import compile_for_torch, load_library
from opgate.worker.runner import NoWitnessError
from opgate.worker.torch.kernels import kernels_of
from opgate.worker.torch.names import Spelling, label_of, op_of, qualified
from opgate.worker.torch.traits import WRITTEN_UNMARKED

SOURCE = Path(__file__).with_name("witness.cc")
ROUTES = list(Route)
"""By their numbers in calls.h. A higher number there is a kernel that is not the backend's."""
MAY_BE_WRITTEN = f",{','.join(WRITTEN_UNMARKED)},noise,".encode()
"""Older schemas of `rrelu_with_noise` do not mark the last."""
NO_KERNEL = re.compile(r"Could not run '(?P<overload>[^']+)' with arguments from the '(?P<key>\w+)' backend")


class TorchWitness(Witness):
    """Sees every op that the dispatcher reaches, and who did its work."""

    corruptions = CORRUPTIONS

    def __init__(
        self,
        backend: str,
        device: str,
        cache: Path,
        *,
        spelling: Spelling,
        scratch: Mapping[str, Sequence[int]],
        own_sources: Sequence[str],
        work_counter: Any,
    ) -> None:
        """`TorchRunner` explains the last three arguments."""
        self._backend = backend
        self._device = device
        self._spelling = spelling
        self._scratch = scratch
        self._sightings_by_line: dict[tuple[str, tuple[str, ...]], list[Sighting]] = {}
        self._library = load_library(compile_for_torch(SOURCE, cache, ["-O1", "-fno-access-control"]))
        self._library.opgate_install.restype = ctypes.c_bool
        self._library.opgate_look.restype = ctypes.c_char_p
        self._library.opgate_registered_at.restype = ctypes.c_char_p
        self._library.opgate_last_kernel.restype = ctypes.c_char_p
        self._library.opgate_stopped_in.restype = ctypes.c_char_p
        self._library.opgate_changed.restype = ctypes.c_bool
        if not self._library.opgate_install(device.encode(), "\n".join(own_sources).encode(), work_counter):
            raise NoWitnessError(f"torch has no device {device!r}; name its extension in the runner's option `imports`")

    def take(self) -> set[Cell]:
        return cells_by(self.look(), Route.NATIVE)

    def look(self) -> set[Sighting]:
        sightings = set()
        for line in self._library.opgate_look().decode().splitlines():
            kernels = kernels_of(op_of(line.partition(" ")[0]), self._registered_at)
            if (line, kernels) not in self._sightings_by_line:
                self._sightings_by_line[line, kernels] = self._read(line, kernels)
            sightings.update(self._sightings_by_line[line, kernels])
        return sightings

    def corrupt_output(self, cell: Cell, output: Output, corruption: Corruption) -> None:
        op = self._spelling.meant_by(cell.op) if cell.backend == self._backend else None
        if op is None:
            self.stop_corrupting()
            return
        labels = output.implementation.split(",")
        overloads = f",{','.join(map(qualified, labels))}," if output.implementation else ""
        texts = [text.encode() for text in (qualified(op), cell.dtype.long_name, overloads)]
        self._library.opgate_corrupt(*texts, output.position, CORRUPTIONS.index(corruption))

    def stop_corrupting(self) -> None:
        self._library.opgate_corrupt(None, None, None, 0, 0)

    def changed(self) -> bool:
        return bool(self._library.opgate_changed())

    def watch_memory(self) -> bool:
        self._library.opgate_watch_memory(MAY_BE_WRITTEN)
        return True

    def leave_room(self) -> None:
        self._library.opgate_leave_room()

    def check_every_block(self) -> None:
        self._library.opgate_check_every_block()

    def stop_watching_memory(self) -> MemoryReport:
        return stop_watching(self._library, self._cell_of)

    def script_to_watch_memory(self) -> str:
        install = f"witness.opgate_install({self._device.encode()!r}, b'', None)"
        watch = f"witness.opgate_leave_room()\nwitness.opgate_watch_memory({MAY_BE_WRITTEN!r})"
        return f"{loading_script(self._library)}\n{install}\n{watch}"

    def last_kernel(self) -> str:
        return bytes(self._library.opgate_last_kernel()).decode()

    def stopped_in(self, error: Exception | None, target: Cell) -> list[Frame]:
        is_refusal = isinstance(error, NotImplementedError)
        frames = []
        for line in self._library.opgate_stopped_in().decode().splitlines():
            op, owner, dtype_name = line.split()
            backend = self._foreign("cpu") if owner == "cpu" else self._backend
            cell = Cell(backend, self._spelling.as_claimed(op), _dtype_of(dtype_name) or target.dtype)
            code = Code.COMPOSITE if owner == "composite" else Code.KERNEL
            # torch has a stub that raises for each op that it leaves to other devices to override.
            has_no_kernel = owner == "none" or (owner == "composite" and "_overrideable" in op)
            frames.append(Frame(cell, Code.MISSING if is_refusal and has_no_kernel else code))
        # The dispatcher may refuse an op before any callback sees it. Another key means a misplaced tensor.
        found = NO_KERNEL.match(str(error)) if is_refusal else None
        if found and found["key"].lower() in (self._device, "privateuse1"):
            op = self._spelling.as_claimed(op_of(found["overload"]))
            dtype = frames[-1].cell.dtype if frames else target.dtype
            frames.append(Frame(Cell(self._backend, op, dtype), Code.MISSING))
        return frames

    def name_crashes(self, log: int) -> None:
        self._library.opgate_name_crashes(log)

    def _cell_of(self, kernel: str) -> Cell | None:
        overload, dtype_name = kernel.split()
        dtype = _dtype_of(dtype_name)
        return Cell(self._backend, self._spelling.as_claimed(op_of(overload)), dtype) if dtype else None

    def _registered_at(self, overload: str) -> str | None:
        name, _, suffix = overload.partition(".")
        place = self._library.opgate_registered_at(name.encode(), suffix.encode())
        return None if place is None else bytes(place).decode(errors="replace")

    def _read(self, line: str, kernels: tuple[str, ...]) -> list[Sighting]:
        """Return what one line of `opgate_look` says. `kernels` are those of its op."""
        overload, device, dtype_name, route_number, given, possible, *helper = line.split()
        dtype = _dtype_of(dtype_name)
        if dtype is None:
            return []
        op = op_of(overload)
        cell = Cell(self._backend, self._spelling.as_claimed(op), dtype)
        if int(route_number) >= len(ROUTES):
            return [Sighting(cell._replace(backend=self._foreign(device)))]
        route = ROUTES[int(route_number)]
        label = label_of(overload)
        own_kernel = next((kernel for kernel in kernels if label in kernel.split(",")), label)
        siblings = tuple(kernel for kernel in kernels if kernel != own_kernel)
        kernel = own_kernel if len(kernels) > 1 else ""
        outputs = None
        if int(possible) > 1 or int(given) > 1:
            positions = [position for position in range(int(given).bit_length()) if int(given) >> position & 1]
            scratch = self._scratch.get(op, ())
            outputs = tuple(Output(position, kernel) for position in positions if position not in scratch)
        helper_cell = None
        if helper:
            helper_cell = Cell(self._backend, self._spelling.as_claimed(helper[0]), _dtype_of(helper[1]) or dtype)
        return [Sighting(cell, route, label, outputs, kernel, siblings, helper_cell)]

    def _foreign(self, device: str) -> str:
        """Return the backend to name for a kernel that is not this backend's own."""
        return "stock" if device == self._backend else device


@cache
def _dtype_of(name: str) -> DType | None:
    try:
        return DType.parse(name)
    except UsageError:
        return None
