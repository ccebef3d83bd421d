"""Keeps the replay of a huge call within bounded memory."""

from __future__ import annotations

import contextlib
import fcntl
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from opgate.model import DType
from opgate.model.trace import Argument, Call, Operand, Statistics

MAX_WEIGHT = 240_000_000
"""About 2 GB in fp64."""
HUGE = MAX_WEIGHT // 10
"""A host replays one such call at a time."""
POLL_SECONDS = 0.1


def weight_of(call: Call) -> int:
    """Return about how many elements the replay of a call holds at once. It has three copies of each result."""
    subject = call.forward or call
    held = sum(tensor.size for tensor in subject.tensors) + 3 * sum(tensor.size for tensor in call.results)
    return held + (2 * sum(tensor.size for tensor in subject.results) if call.forward else 0)


def fitted(call: Call, limit: int = MAX_WEIGHT) -> Call:
    """Return the call, with its longest axes halved until it fits."""
    while weight_of(call) > limit:
        tensors = [*(call.forward or call).tensors, *call.results]
        longest = max(max(tensor.shape, default=0) for tensor in tensors)
        if longest <= 1:
            break
        call = _halved(call, longest)
    return call


def _halved(call: Call, length: int) -> Call:
    def cut(tensor: Operand) -> Operand:
        if tensor.dtype in (DType.INT32, DType.INT64):  # it may index the axis that is cut
            tensor = replace(tensor, values=None, statistics=_below(tensor.statistics, length // 2))
        if length not in tensor.shape:
            return tensor
        shape = tuple(size // 2 if size == length else size for size in tensor.shape)
        return replace(tensor, shape=shape, strides=None, values=None, trues=None)

    def cut_argument(argument: Argument) -> Argument:
        if isinstance(argument, list):
            return [cut_argument(item) for item in argument]
        return length // 2 if type(argument) is int and argument == length else argument

    return replace(
        call,
        tensors=tuple(map(cut, call.tensors)),
        arguments=tuple(map(cut_argument, call.arguments)),
        outputs=tuple(tuple(tensor and cut(tensor) for tensor in output) for output in call.outputs),
        forward=call.forward and _halved(call.forward, length),
    )


def _below(statistics: Statistics | None, limit: int) -> Statistics | None:
    if statistics is None:
        return None
    return replace(statistics, low=min(statistics.low, limit - 1), high=min(statistics.high, limit - 1))


@contextlib.contextmanager
def alone_if_huge(call: Call, lock: str, keep_alive: Callable[[], None]) -> Iterator[None]:
    """Wait until no other job of this host replays a huge call, if this is one."""
    if weight_of(call) < HUGE:
        yield
        return
    with Path(lock).open("w") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                keep_alive()
                time.sleep(POLL_SECONDS)
        yield
