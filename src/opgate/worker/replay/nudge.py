"""Small changes of a replay's inputs. How far the reference moves with them shows what rounding can explain."""

from __future__ import annotations

from dataclasses import dataclass

from opgate.engine.tensors import seeded
from opgate.worker.replay.operands import Values


@dataclass(frozen=True)
class Nudge:
    """How the inputs of a call are changed."""

    fraction: float = 0
    """Each float moves by up to this fraction of itself."""
    is_even: bool = False
    """All elements of a tensor move by the same fraction, and not at random."""
    rounds_numbers: bool = False
    """The arguments that are floats are rounded to the replay's dtype, as a kernel may do."""

    def applied(self, values: Values, position: int) -> Values:
        """Return one of a call's tensors, moved."""
        if not self.fraction:
            return values
        if self.is_even:
            # Neighbours move unequally and against each other, or their quotient or their product would stay.
            return values.scaled(1 + self.fraction * (-0.5 if position % 2 else 1))
        random = seeded(position + len(values.shape))
        return values.scaled(1 + self.fraction * random.uniform(-1, 1, values.block.values.shape))


NO_NUDGE = Nudge()
