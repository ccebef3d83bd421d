"""Makes a wrong call again on the device, and then with fewer and fewer of its values."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from opgate.engine.case import Case, Check, Mismatch, Run
from opgate.engine.checks.inputs_unchanged import InputsUnchanged
from opgate.engine.mode import Observation
from opgate.engine.run import checks_for, find_mismatches
from opgate.engine.tensors import Array
from opgate.model import trace
from opgate.worker.live.capture import Captured
from opgate.worker.live.framework import LiveFramework
from opgate.worker.live.judge import MAX_ELEMENTS, Judge
from opgate.worker.live.layouts import Laid, laid_out
from opgate.worker.live.replay import LiveReplay

MAX_SECONDS = 20
"""After so long, a call stays as small as it is."""
MAX_GUESSES = 8

Dimensions = Sequence[int | None]
"""One dimension in each of a call's inputs, or None in those that are kept whole."""


@dataclass(frozen=True)
class Failing:
    """A call, and the checks that it fails."""

    replay: LiveReplay
    run: Run
    found: Sequence[tuple[Check, Mismatch]]
    laid: Laid | None
    """How its inputs lay when it failed again. None if it failed only in the workload."""

    @property
    def mismatch(self) -> Mismatch:
        """Return the first thing that is wrong."""
        return self.found[0][1]

    @property
    def right(self) -> Array:
        """Return the right values of the wrong output, or else of the first."""
        return self.run.reference.outputs[self.mismatch.output or 0].values


class Shrinker:
    """Shrinks one wrong call. It must do so during that call, while the call's tensors are there."""

    def __init__(self, framework: LiveFramework, judge: Judge) -> None:
        self._framework = framework
        self._judge = judge
        self._deadline = time.monotonic() + MAX_SECONDS
        self._host_is_right = False
        """Whether the CPU's kernel, in the call's own dtype, passes the first call that fails again."""

    def smallest(self, whole: Captured, judged: LiveReplay) -> Failing:
        """Return the least of a call that fails again. If none does, return what the workload got."""
        fits = whole.size <= MAX_ELEMENTS
        attempts = [(judged.captured, Laid.DENSE)]
        if fits and judged.captured.size < whole.size:
            attempts.append((whole, Laid.DENSE))
        if self._framework.on_device.has_strides:
            has_strides = any(operand.strides for operand in whole.call.tensors)
            attempts += [(whole, Laid.STRIDED)] if fits and has_strides else []
            attempts.append((whole if fits else judged.captured, Laid.SHIFTED))
        for captured, laid in attempts:
            failing = self._again(captured, laid)
            if failing:
                return self._shrunk(failing)
        seen = self._as_seen(self._judge.replay(whole)) if fits else None
        return seen if seen and seen.found else self._as_seen(judged)

    def _shrunk(self, failing: Failing) -> Failing:
        self._host_is_right = self._host_passes(failing)
        for captured in _single_items(failing):
            failing = self._again(captured, failing.laid) or failing
        is_complex = failing.run.reference.outputs[failing.mismatch.output or 0].is_complex
        for axis in np.argsort(failing.right.shape[: -1 if is_complex else None])[::-1]:
            failing = next(self._cuts(failing, int(axis)), failing)
        return failing

    def _cuts(self, failing: Failing, axis: int) -> Iterator[Failing]:
        """Yield the calls that fail in the same way with few places along one axis of the wrong output."""
        captured = failing.replay.captured
        right = failing.right
        wrong_place = int(np.unravel_index(failing.mismatch.element, right.shape)[axis]) if right.size else 0
        for dimensions in self._guesses(captured, right.shape, axis):
            for window in _windows(wrong_place, right.shape[axis]):
                if time.monotonic() > self._deadline:
                    return
                replay = self._judge.replay(_sliced(captured, dimensions, window))
                if not _gives(replay, failing.mismatch.output or 0, right[(slice(None),) * axis + (window,)]):
                    continue
                smaller = self._again(replay.captured, failing.laid)
                is_same = smaller and smaller.mismatch.signature == failing.mismatch.signature
                # Few elements get a tighter tolerance, and the script must pass once the kernel is mended.
                if smaller and is_same and (not self._host_is_right or self._host_passes(smaller)):
                    yield smaller

    def _guesses(self, captured: Captured, shape: tuple[int, ...], axis: int) -> Iterator[Dimensions]:
        """Yield the inputs' dimensions that an axis of an output may come from. Broadcasting's come first."""
        length = shape[axis]
        options: list[list[int | None]] = []
        for held in captured.inputs:
            alike = [dimension for dimension, size in enumerate(held.array.shape) if size == length]
            alike.sort(key=lambda dimension: dimension - held.array.ndim != axis - len(shape))
            options.append([*alike, None])
        guesses = islice(product(*options), MAX_GUESSES)
        if not self._framework.may_cut(captured.call):
            guesses = islice(guesses, 1 if _is_plain_axis(captured, shape, length) else 0)
        return (guess for guess in guesses if any(dimension is not None for dimension in guess))

    def _again(self, captured: Captured, laid: Laid | None) -> Failing | None:
        """Make a call on the device, and return it if it is wrong."""
        with suppress(Exception):  # the CPU or the device refuses it
            replay = self._judge.replay(captured)
            case = self._case(replay)
            reference = case.reference()
            case = replace(case, call=laid_out(case.call, captured, laid or Laid.DENSE))
            observation = case.mode.prepare(case.call).invoke()
            run = Run(case, reference, lambda _: observation)
            found = find_mismatches(run, checks_for(run))
            if found:
                return Failing(replay, run, found, laid)
        return None

    def _as_seen(self, replay: LiveReplay) -> Failing:
        case = self._case(replay)
        observation = Observation(replay.got(), [operand.storage() for operand in case.call.operands])
        run = Run(case, case.reference(), lambda _: observation)
        found = find_mismatches(run, checks_for(run))
        changed = [position for position in replay.captured.changed if position not in replay.traits.writes]
        found += [(InputsUnchanged(), Mismatch("changed", "", input=position)) for position in changed]
        if self._framework.on_device.has_strides:
            run = replace(run, case=replace(case, call=laid_out(case.call, replay.captured, Laid.STRIDED)))
        return Failing(replay, run, found, None)

    def _case(self, replay: LiveReplay) -> Case:
        case = self._judge.case(replay)
        return replace(case, checks=(*case.checks, InputsUnchanged())) if replay.captured.changed else case

    def _host_passes(self, failing: Failing) -> bool:
        replay = failing.replay
        call = replay.call(self._framework.on_host, replay.dtype)
        try:
            observation = Observation(self._framework.run_on_host(replay.recorded, call))
        except Exception:
            return False
        run = Run(self._judge.case(replay), failing.run.reference, lambda _: observation)
        return not find_mismatches(run, checks_for(run))


def _is_plain_axis(captured: Captured, shape: tuple[int, ...], length: int) -> bool:
    """Return whether a length of an output may change, even for a kernel that trusts its shapes and indices.

    Such a kernel can crash the workload, as attention does if it has fewer heads of queries than of keys.
    """
    shapes = [held.array.shape for held in captured.inputs if held.array.size > 1]
    stands_in_every_input = all(given == shape or given.count(length) == 1 for given in shapes)
    has_indices = any(held.array.dtype.kind in "iu" and not held.dtype.is_float for held in captured.inputs)
    numbers = [leaf for leaf in trace.leaves(captured.call.arguments) if isinstance(leaf, int) and leaf > 1]
    may_have_groups = any(length % number == 0 for number in numbers)
    return stands_in_every_input and not (has_indices or may_have_groups or "::" in captured.call.op)


def _windows(place: int, length: int) -> Iterator[slice]:
    """Yield ever longer runs of places that have some place. Odd lengths keep a fault in a vector's tail."""
    count = 1
    while count < length:
        start = max(place + 1 - count, 0)
        yield slice(start, start + count)
        count = max(2 * count - 1, count + 1)
    if place + 1 < length:
        yield slice(0, place + 1)


def _sliced(captured: Captured, dimensions: Dimensions, window: slice) -> Captured:
    """Return a call with less of its inputs. Its outputs stay, since only their places are read again."""
    tensors = captured.tensors
    for position, dimension in enumerate(dimensions):
        if dimension is not None:
            array = tensors[position].array[(slice(None),) * dimension + (window,)]
            tensors[position] = replace(tensors[position], array=array, extremes=())
    return captured.with_tensors(tensors)


def _gives(replay: LiveReplay, output: int, right: Array) -> bool:
    """Return whether a smaller call has the same right values, so that only a free axis was cut."""
    try:
        values = replay.reference(0, is_rough=True).outputs[output].values
    except Exception:
        return False
    return values.shape == right.shape and np.allclose(values, right, rtol=1e-4, atol=0, equal_nan=True)


def _single_items(failing: Failing) -> Iterator[Captured]:
    """Of a call that works through lists of tensors, as an optimiser's does, yield the wrong item alone."""
    captured = failing.replay.captured
    count = max(map(len, captured.outputs), default=0)
    lists = [argument for argument in captured.call.arguments if isinstance(argument, list) and argument]
    is_parallel = all(len(items) == count for items in (*lists, *filter(None, captured.outputs)))
    if count < 2 or not is_parallel or not trace.marked(lists, "tensor") or failing.mismatch.output is None:
        return
    _, index = failing.replay.outputs.places[failing.mismatch.output]
    item = slice(index, index + 1)
    arguments = [argument[item] if isinstance(argument, list) else argument for argument in captured.call.arguments]
    kept = trace.marked(arguments, "tensor")
    call = replace(captured.call, arguments=tuple(_renumbered(argument, kept) for argument in arguments))
    single = Captured(call, [captured.inputs[position] for position in kept], [each[item] for each in captured.outputs])
    yield single.with_tensors(single.tensors)


def _renumbered(argument: trace.Argument, kept: list[int]) -> trace.Argument:
    match argument:
        case list():
            return [_renumbered(item, kept) for item in argument]
        case {"tensor": position}:
            return {"tensor": kept.index(position)}
    return argument
