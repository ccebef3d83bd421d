"""The cases that make a right call again in other ways. Each is a test of its own, so that a waiver can be narrow."""

import math
from collections.abc import Iterator
from dataclasses import replace

from opgate.engine.call import Layout
from opgate.engine.case import Case, Check
from opgate.engine.checks import FAR_OFFSETS, GENERATOR, LAYOUTS, RACES, REPEATS, TARGETS
from opgate.engine.checks.fully_written import FullyWritten
from opgate.engine.checks.size_table import ODD_TARGETS, OF_OWN_OPS, size_checks
from opgate.engine.mode import IN_PLACE, OUT, Observable

MAX_ELEMENTS = 1 << 20
"""Of all of a call's inputs. A larger call would be copied too often."""
FULLY_WRITTEN_IN_PROGRAM = FullyWritten(Observable.RERUNS)
"""It builds the program twice more, which is too slow for every case."""


def follow_ups(case: Case, deep: bool) -> Iterator[Case]:
    """Yield the cases that follow a plain one, whose id ends in its mode."""
    call = case.call
    is_too_large = sum(map(math.prod, call.shapes)) > MAX_ELEMENTS
    if Observable.RERUNS not in case.mode.observes or call.traits.uninitialised or is_too_large:
        return
    has_views = Observable.DEVICE in case.mode.observes
    takes_layouts = has_views and call.layout is Layout.CONTIGUOUS and not call.traits.about_layout
    if case.mode.name in (OUT, IN_PLACE):
        if takes_layouts:
            yield _following(case, f"{case.mode.name}_targets", TARGETS, ODD_TARGETS)
        return
    if call.shapes and takes_layouts:
        yield _following(case, "layouts", LAYOUTS)
        if deep:
            yield _following(case, "far_offsets", FAR_OFFSETS)
    prefix = "" if has_views else f"{case.mode.name}_"  # a call may have several programs
    if call.traits.random and not call.wanted:
        yield _following(case, f"{prefix}generator", GENERATOR)
    if not call.traits.random and not call.traits.about_layout:
        yield _following(case, f"{prefix}repeats", REPEATS)
        if deep and call.dtype.is_float and has_views:
            yield _following(case, "races", RACES)
    if deep and not has_views:
        yield _following(case, f"{prefix}fully_written", FULLY_WRITTEN_IN_PROGRAM)


def in_other_sizes(case: Case, deep: bool, has_fp32: bool) -> Iterator[Case]:
    """Yield the cases that make a plain one's call with longer axes."""
    if case.call.layout is not Layout.CONTIGUOUS or case.call.traits.uninitialised:
        return
    for check in size_checks(case, deep, has_fp32):
        yield replace(_following(case, check.name, check), simpler=lambda _: ())  # the size is what fails


def for_own_op(case: Case) -> Iterator[Case]:
    """Yield the cases that only a user's own op gets after its plain forward call."""
    for check in OF_OWN_OPS:
        yield replace(_following(case, check.name, check), simpler=lambda _: ())


def _following(case: Case, label: str, *checks: Check) -> Case:
    return replace(
        case,
        id=f"{case.id.rpartition('-')[0]}-{label}]",
        checks=checks,
        evidence=replace(case.evidence, sample=f"{case.evidence.sample}+{label}", edge=True),
        proves=False,
        follows=case.id,
    )
