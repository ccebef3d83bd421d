"""Chooses the recorded calls that a session replays in its dtype."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from opgate.model import DType
from opgate.model.trace import ITEM_BYTES, Call, kind_of, marked
from opgate.traces.merging import merged
from opgate.traces.signature import signature


def calls_for(calls: Iterable[Call], dtype: DType, max_calls: int | None) -> dict[str, list[Call]]:
    """Return the calls that can run in a dtype, by op. After them come those whose arguments were not recorded."""
    fitting: dict[str, list[Call]] = defaultdict(list)
    unrecorded: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        if call.dtype is dtype and dtype not in ITEM_BYTES:
            call = replace(call, problem=call.problem or f"a replay cannot make values of {dtype}")
        if call.problem and (call.dtype is dtype or _distance(call.dtype, dtype) == 1):
            unrecorded[call.op].append(call)
        elif not call.problem and _can_run_in(call, dtype):
            fitting[call.op].append(call)
    return {op: _chosen(fitting[op], dtype, max_calls) + unrecorded[op] for op in {**fitting, **unrecorded}}


def _distance(recorded: DType, dtype: DType) -> int | None:
    """Return 0 for the same dtype, 1 within its kind, 2 from floats to anything else, and None for no conversion."""
    if dtype not in ITEM_BYTES or recorded not in ITEM_BYTES:
        return None
    if recorded is dtype:
        return 0
    if kind_of(recorded) == kind_of(dtype):
        return 1
    return 2 if recorded.is_float else None


def _can_run_in(call: Call, dtype: DType) -> bool:
    if _distance(call.dtype, dtype) is None:
        return False
    if call.dtype is dtype:
        return True
    if call.order > 1 and "pow" in call.op and not (dtype.is_float or dtype.is_complex):
        return False  # it comes to a negative power, at which Paddle's loop for integers never ends
    subject = call.forward or call
    dtypes = [*(tensor.dtype for tensor in subject.tensors), *marked(subject.arguments, "dtype")]
    return call.dtype in dtypes or not subject.tensors


def _chosen(calls: list[Call], dtype: DType, max_calls: int | None) -> list[Call]:
    """Return the calls that differ once they are converted. Under a limit, the nearest dtypes come first."""
    by_distance: dict[int, list[Call]] = defaultdict(list)
    distinct: dict[bytes, Call] = {}
    for call in sorted(calls, key=lambda call: _distance(call.dtype, dtype) or 0):
        key = signature(_relabelled(call, dtype))
        distinct[key] = merged(distinct[key], call) if key in distinct else call
    for call in distinct.values():
        by_distance[_distance(call.dtype, dtype) or 0].append(call)
    chosen: list[Call] = []
    for group in by_distance.values():
        room = len(group) if max_calls is None else min(max_calls - len(chosen), len(group))
        chosen += [group[number * len(group) // room] for number in range(room)]  # spread over all shapes
    return chosen


def _relabelled(call: Call, dtype: DType) -> Call:
    tensors = tuple(replace(tensor, dtype=dtype) if tensor.dtype is call.dtype else tensor for tensor in call.tensors)
    return replace(call, dtype=dtype, tensors=tensors)
