"""What is known of an op, beyond how to call it."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, fields, replace


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The facts about an op that checks and references use. An entry gives them, or a framework's table does."""

    writes: Sequence[int] = ()
    """The positions of the input tensors that the op changes on purpose."""
    scratch: Sequence[int] = ()
    """The positions of the outputs that need no check and no proof: a gradient's scratch, or a status."""
    unique_outputs: Sequence[int] | None = None
    """If given, only these outputs can be compared. The others have signs, orders or pivots of the library's choice."""
    random: bool = False
    follows_seed: bool = False
    """The op's result is known to depend on the framework's seed. That of dropout with a rate of 0 does not."""
    uninitialised: bool = False
    indirect: bool = False
    """The entry returns what it saw of the kernel's work, such as a view's strides, and not the kernel's output."""
    about_layout: bool = False
    """The op's result depends on its inputs' strides or offsets, by design."""
    dense: Container[int] = ()
    """The positions of the inputs that the op's callers always make dense. They are tried only at an offset."""
    reads_workspace: bool = False
    """The op reads memory that only its forward call can fill, so a drawn input gives no result to compare."""
    ties: bool = False
    """The op gives positions in its first input, which are not unique where values are equal."""
    on_bits: bool = False
    """The op gives another result in a wider type, by design."""
    on_positions: bool = False
    """The op computes positions from values. 16 bits cannot hold the steps between, so a result may land elsewhere."""
    matches_inputs: bool = False
    """The op looks for one input's values in another, as a maximum's gradient does. No input may be moved by a hair."""
    smooth: bool = False
    """The op has no jumps, so its reference need not look for any."""
    has_effects: bool = False
    """The op reads or writes files, or talks to other processes. It is never replayed."""
    gradient_outputs: Sequence[int] | None = None
    """If given, a gradient flows only into these outputs."""
    fp32_arguments: Sequence[int] = ()
    """The positions of the arguments that are fp32 when the call is in a 16-bit float."""
    packed: Sequence[int] = ()
    """The positions of the outputs in which each byte holds two 4-bit codes that are rounded from floats."""
    computes_in_fp32: bool = False
    """A quantiser keeps fp32 until it rounds, also for 16-bit inputs. So fewer of its values count as near a tie."""
    rounds_within: bool = False
    """The op quantises values between its steps too, so any integer that it gives may be `steps` off."""
    # `Op` has keys of these names, and describes them.
    pointwise: bool = False
    slack: float = 1
    steps: int = 0
    skip_modes: Sequence[str] = ()

    def __or__(self, other: Traits) -> Traits:
        """Return these traits, with all that `other` states in their place."""
        values = {field.name: (getattr(other, field.name), field.default) for field in fields(other)}
        return replace(self, **{name: value for name, (value, default) in values.items() if value not in (default, [])})


def look_up(table: Mapping[str, Traits], op: str) -> Traits:
    """Return all that a table says of an op. Its keys are regular expressions."""
    traits = Traits()
    for pattern, known in table.items():
        if re.fullmatch(pattern, op):
            traits |= known
    return traits
