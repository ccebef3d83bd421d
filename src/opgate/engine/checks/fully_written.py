"""The result does not depend on what the allocator's memory held. Fresh memory is often zeros, which hides that."""

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opgate.engine.bits import stored_as
from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import are_identical, assertions, first_wrong, right_outputs
from opgate.engine.memory import M_PERTURB, restore_host_poison
from opgate.engine.mode import Observable, Steps
from opgate.engine.source import definitions

POISONS = (0xFF, 0x5A)
"""The first is NaN in every float, which `0 * old` keeps. The second is a large number, which `max(old, x)` keeps."""
SPARE_BLOCKS = 2
"""For each output, since a gradient's forward call takes blocks too."""
PROBED_ELEMENTS = 256


def poison_host(byte: int) -> None:
    """Have glibc's malloc fill each new block with a byte."""
    ctypes.pythonapi.mallopt(M_PERTURB, 0x100 | (byte ^ 0xFF))


def poison(steps: Any, byte: int, blocks: list[tuple[int, str]]) -> None:
    """Fill some blocks on the device and free them, so that a caching allocator hands them out next."""
    poison_host(byte)
    dtypes = [(count, stored_as(name)) for count, name in blocks]
    arrays = [np.full(count * dtype.itemsize, byte, np.uint8).view(dtype) for count, dtype in dtypes]
    tensors = [steps.upload(array) for array in arrays]
    tensors.clear()


class FullyWritten(Check):
    """Makes the call again after each poison."""

    calls_again = True

    def __init__(self, need: Observable = Observable.DEVICE) -> None:
        self.needs = (need,)
        self._takes_poison: dict[str, bool] = {}
        """By backend."""

    def is_conclusive(self, run: Run) -> bool:
        case = run.case
        if case.target.backend not in self._takes_poison:
            self._takes_poison[case.target.backend] = _takes_poison(case.mode.prepare(case.call).steps())
        return self._takes_poison[case.target.backend]

    def applies(self, run: Run) -> bool:
        return not run.case.call.traits.uninitialised

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        if run.case.follows:
            right_outputs(run, run.case.mode)
        prepared = run.case.mode.prepare(run.case.call).for_memory_checks()
        blocks = _blocks(run)
        for byte in POISONS:
            try:
                poison(prepared.steps(), byte, blocks)
                outputs = prepared.invoke().outputs
            finally:
                restore_host_poison()
            is_same = are_identical(outputs, run.observation.outputs)
            mismatch = None if is_same else first_wrong(run, run.reference, outputs)
            if mismatch:
                yield mismatch.when("in used memory", f"when new memory holds bytes of {byte:#x}", variant=byte)
                return

    def before_the_call(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        yield run.case.mode.prepare(run.case.call).steps_script()
        yield definitions(poison)
        yield f"poison(steps, {mismatches[0].variant if mismatches else POISONS[0]:#x}, {_blocks(run)})"

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        return assertions(run, run.reference, mismatches)


def _takes_poison(steps: Steps) -> bool:
    """Return whether the device's next new tensor holds the poison. An allocator may clear it, or never reuse it."""
    try:
        poison(steps, POISONS[0], [(PROBED_ELEMENTS, "float32")] * SPARE_BLOCKS)
        # An allocator may keep its own notes in the first bytes of a free block.
        return bool(np.isnan(steps.unwritten(PROBED_ELEMENTS)).mean() > 0.5)
    except Exception:
        return False
    finally:
        restore_host_poison()


def _blocks(run: Run) -> list[tuple[int, str]]:
    """Return the size and the dtype of each block that the call will ask for. Its inputs take theirs first."""
    sizes = [(int(np.prod(operand.shape)), operand.dtype) for operand in run.case.call.given]
    sizes += [(output.values.size, output.dtype) for output in run.observation.outputs] * SPARE_BLOCKS
    return [(count, dtype.long_name) for count, dtype in sizes if count]
