"""Which other kernel may have failed a test: the rules that the worker, the controller and the gate share."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from opgate.model.cell import Cell
from opgate.model.evidence import Evidence
from opgate.model.result import Result

MAX_GROWTH = 100
"""A slightly wrong kernel does not explain an error that is more than this many times its own."""
GROSS_ERROR = 0.01
"""An error from which anything may follow, such as a NaN."""


class Code(Enum):
    """Whose code a call runs."""

    KERNEL = auto()
    COMPOSITE = auto()
    """The framework's, which only calls other ops."""
    MISSING = auto()
    """Nobody's: the backend has no kernel for the op."""


class Frame(NamedTuple):
    """A call that had begun and not ended when a case raised or crashed."""

    cell: Cell
    code: Code = Code.KERNEL


def with_blame(evidence: Evidence, aim: Cell, frames: Sequence[Frame], may_have_misled: bool) -> Evidence:
    """Return evidence that names the other kernels in which a case stopped. The outermost frame comes first.

    A kernel is a culprit only if it is missing, or if the framework itself called it for an ordinary sample. With
    `may_have_misled`, the kernel under test may have made its arguments. Any other kernel is only a suspect.
    """
    kernels = [frame for frame in frames if frame.code is not Code.COMPOSITE]
    others = [frame for frame in kernels if frame.cell.op != aim.op]
    if not others:
        return replace(evidence, suspects=())
    if others[-1].code is Code.MISSING:
        return replace(evidence, culprits=(others[-1].cell,), suspects=())
    suspects = tuple(frame.cell for frame in reversed(others))
    is_frameworks_call = others == kernels and "::" not in (evidence.gradient_of or aim.op)
    if is_frameworks_call and not may_have_misled and not evidence.edge:
        return replace(evidence, culprits=suspects[-1:], suspects=suspects[:-1])
    return replace(evidence, suspects=suspects)


def helpers_on_cpu(evidence: Evidence) -> list[tuple[Cell, Cell]]:
    """Return each op that lost its work to the CPU only through another op, with that other op."""
    pairs = [text.partition("@") for text in evidence.helpers_on_cpu]
    return [(Cell.parse(caller), Cell.parse(helper)) for caller, _, helper in pairs]


def culprits(result: Result) -> list[Cell]:
    """Return the other kernels that failed a test, whatever their own tests show."""
    evidence = result.evidence
    if result.fell_back and result.aim not in evidence.on_cpu:
        return [helper for caller, helper in helpers_on_cpu(evidence) if caller == result.aim]
    return list(evidence.culprits)


def is_about_gradient_only(result: Result) -> bool:
    """Return whether a case checks a gradient that is made of other ops. It says nothing of the kernel it aims at."""
    return result.aim is not None and result.aim.op == result.evidence.gradient_of
