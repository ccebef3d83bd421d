"""Says whether a trace comes to the edge at which a kernel has failed a test. The test's id names that edge."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

from opgate.model import DType
from opgate.model.samples import class_of
from opgate.model.trace import Call, Edge, Extremes, Operand
from opgate.traces.signature import call_name

Test = Callable[[Operand], bool | None]
"""Says whether a tensor is at an edge, or gives None if a trace cannot tell."""


@dataclass(frozen=True)
class FailedTest:
    """A test of a kernel that has failed, or that a waiver keeps from running."""

    id: str
    is_edge: bool
    signature: str = ""


class Reach(IntEnum):
    """How near a trace comes to a failure, the nearest first."""

    OWN_CALL = 0
    ORDINARY = 1
    REACHED = 2
    UNKNOWN = 3
    NOT_REACHED = 4


@dataclass(frozen=True, order=True)
class Encounter:
    """Where a kernel fails, and what that means for one trace."""

    reach: Reach
    edge: str = ""

    def __str__(self) -> str:
        return {
            Reach.OWN_CALL: f"on this trace's own calls{self.edge}",
            Reach.ORDINARY: "on ordinary input",
            Reach.REACHED: f"on {self.edge}, which this trace reaches",
            Reach.UNKNOWN: f"on {self.edge}, which this trace may reach",
            Reach.NOT_REACHED: f"on {self.edge}, which this trace does not reach",
        }[self.reach]


def _of_values(test: Callable[[Extremes], bool | None]) -> Test:
    def on_tensor(tensor: Operand) -> bool | None:
        if not (tensor.dtype.is_float or tensor.dtype.is_complex) or not tensor.size:
            return False
        return test(tensor.extremes) if tensor.extremes else None

    return on_tensor


def _is_as_large(least: float, extremes: Extremes) -> bool:
    return max(-(extremes.low or 0), extremes.high or 0, -(extremes.hides_with or 0)) >= least


def _is_as_small(greatest: float, extremes: Extremes) -> bool | None:
    if extremes.low is None or extremes.high is None:
        return False
    magnitudes = [abs(end) for end in (extremes.low, extremes.high, extremes.least_peak) if end]
    if min(magnitudes, default=1) <= greatest:
        return True
    return None if extremes.low <= 0 <= extremes.high else False  # some element may lie near zero


def _is_masked(extremes: Extremes) -> bool:
    return extremes.has_minus_infinity or extremes.hides_with is not None


def _is_infinite(extremes: Extremes) -> bool:
    return extremes.has_infinity or extremes.has_minus_infinity


def _is_as_long(never: int, surely: int, tensor: Operand) -> bool | None:
    longest = max(tensor.shape, default=1)
    return longest >= surely if not never < longest < surely else None


def _has_length(length: int, tensor: Operand) -> bool | None:
    """Return True for an axis of that very length. Any other may have the same tail, or be as far beyond a limit."""
    return length in tensor.shape or None


def _has_strides(tensor: Operand) -> bool:
    return tensor.strides is not None


def _edges(dtype: DType) -> dict[str, tuple[str, Test]]:
    """Return each edge in words and its test, by a pattern for its label. The limits are those of the samples."""
    bottom, tiny, huge, top = (4e-3, 0.02, 4e3, 6e4) if dtype is DType.FP16 else (1e-20, 1e-4, 1e4, 1e12)
    return {
        r"(.*_)?nan(_.*)?": ("NaN", _of_values(lambda extremes: extremes.has_nan)),
        r"minus_infinite.*": ("minus infinity", _of_values(lambda extremes: extremes.has_minus_infinity)),
        r"masked": ("masked values", _of_values(_is_masked)),
        r"infinite.*": ("infinities", _of_values(_is_infinite)),
        r"special": ("NaN or infinities", _of_values(lambda extremes: extremes.has_nan or _is_infinite(extremes))),
        r"large_counts": ("over 2^24 elements", lambda tensor: tensor.size > 2**24),
        r"huge_counts|far_offsets": ("over 2^31 elements", lambda tensor: tensor.size > 2**31),
        r"large(_short|_wide)?|saturated|far_apart": ("large values", _of_values(partial(_is_as_large, 17))),
        r"huge(_short|_wide)?": ("huge values", _of_values(partial(_is_as_large, huge))),
        r"top(_short|_wide)?": ("the greatest values", _of_values(partial(_is_as_large, top))),
        r"tiny(_short|_wide)?|near_epsilon": ("tiny values", _of_values(partial(_is_as_small, tiny))),
        r"bottom(_short|_wide)?": ("the least values", _of_values(partial(_is_as_small, bottom))),
        r"long": ("a long axis", partial(_is_as_long, 256, 5003)),
        r"longest|long_axes": ("a very long axis", partial(_is_as_long, 256, 2**16)),
        r"off_width": ("a length off the vector width", lambda tensor: bool(tensor.shape and tensor.shape[-1] % 8)),
        r"(.*_)?empty(_.*)?": ("an empty tensor", lambda tensor: not tensor.size),
        r"0d|scalars?": ("a 0-d tensor", lambda tensor: not tensor.shape),
        r".*strided|channels_last|layouts|.*targets": ("a strided layout", _has_strides),
    }


def encounter(failure: FailedTest, calls: Sequence[Call], dtype: DType, names: Collection[str]) -> Encounter:
    """Return what a failure means for a kernel's calls. `names` are those of their replays."""
    parts = failure.id.rpartition("[")[2].removesuffix("]").split("-")
    sample, last = parts[1 % len(parts)], parts[-1]
    if not failure.is_edge:
        if sample.removesuffix("_cut") not in names:
            return Encounter(Reach.ORDINARY)
        return Encounter(Reach.OWN_CALL, f" ({last})" if last in set(Edge) else "")
    words, test = _edge_of(failure, dtype, [last, sample.rpartition("+")[2].rstrip("0123456789"), sample])
    if test is None:
        return Encounter(Reach.UNKNOWN, f"the sample `{class_of(sample)}`")
    answers = {test(tensor) for call in calls for tensor in (call.forward or call).tensors}
    if True in answers:
        return Encounter(Reach.REACHED, words)
    is_open = None in answers or not answers or any(call.problem for call in calls)
    return Encounter(Reach.UNKNOWN if is_open else Reach.NOT_REACHED, words)


def encounters(failures: Sequence[FailedTest], calls: Sequence[Call], dtype: DType) -> list[Encounter]:
    """Return what the failures of a kernel mean for its recorded calls, the nearest first."""
    names = {call_name(call) for call in calls}
    return sorted({encounter(failure, calls, dtype, names) for failure in failures})


def _edge_of(failure: FailedTest, dtype: DType, labels: Sequence[str]) -> tuple[str, Test | None]:
    if re.search(r"\b(offset|misaligned)\b", failure.signature) and re.fullmatch("layouts|.*targets", labels[0]):
        return "a tensor at an offset", lambda _: None  # a trace holds no offsets
    length = re.search(r"of length (\d+)", failure.signature)
    if length and labels[0] != "long_axes":
        return f"an axis of {int(length[1]):,}", partial(_has_length, int(length[1]))
    for label in labels:
        for pattern, edge in _edges(dtype).items():
            if re.fullmatch(pattern, label):
                return edge
    return "", None
