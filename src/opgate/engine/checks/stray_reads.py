"""The kernel reads nothing past the end of an input, as one does that loads a whole tile without a mask."""

import ctypes
import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import arrays_given, assertions, on_another_path, wrong_again
from opgate.engine.checks.layouts import call_with
from opgate.engine.mode import Observable
from opgate.engine.script import literal
from opgate.engine.source import definitions

ALIGNMENT = 64
CLOSED_BYTES = 1 << 16


def before_closed_pages(array: Any) -> Any:
    """Return a copy of an array in memory that ends where it does, as far as its alignment allows."""
    size = -(-array.nbytes // ALIGNMENT) * ALIGNMENT
    end = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, end + CLOSED_BYTES), np.uint8)
    ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + end), ctypes.c_size_t(CLOSED_BYTES), 0)
    copy = pages[end - size : end - size + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class StrayReads(Check):
    """NaN after an input shows a read that reaches a result. Where a tensor can share an array's memory, as on torch's
    CPU, any such read also ends the process."""

    needs = (Observable.DEVICE,)

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        prepared = run.case.mode.prepare(run.case.call)
        arrays = arrays_given(run)
        for position in range(len(arrays)):
            with suppress(Exception):  # `layouts` judges a kernel that refuses an offset
                got, _ = call_with(prepared.steps(), arrays, position, "offset")
                mismatch = wrong_again(run, on_another_path(run.reference), got, run.observation.outputs)
                if mismatch:
                    circumstance = f"with NaN after input {position}"
                    yield mismatch.when(circumstance, circumstance, position)
                    return
        steps = prepared.steps()
        steps.apply([steps.upload(before_closed_pages(array)) for array in arrays])

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        yield run.case.mode.prepare(run.case.call).steps_script()
        yield f"arrays = {literal(arrays_given(run))}"
        for mismatch in mismatches:
            yield definitions(call_with)
            yield f"got, _ = call_with(steps, arrays, {mismatch.variant}, 'offset')"
            yield from assertions(run, on_another_path(run.reference), [mismatch])
        yield definitions(before_closed_pages)
        yield "steps.apply([steps.upload(before_closed_pages(array)) for array in arrays])  # a stray read crashes"
