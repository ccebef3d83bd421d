"""Small changes of a replay's inputs. How far the reference moves with them shows what rounding can explain."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from opgate.engine.call import Operand
from opgate.engine.tensors import Tensor, seeded


@dataclass(frozen=True)
class Nudge:
    """How the inputs of a call are changed."""

    fraction: float = 0
    """Each float moves by up to this fraction of itself."""
    is_even: bool = False
    """All elements of a tensor move by the same fraction, and not at random."""
    rounds_numbers: bool = False
    """The arguments that are floats are rounded to the replay's dtype, as a kernel may do."""
    tilt: int = 0
    """With 1 or -1, equal floats become unequal by a hair, so that the last or the first of them wins a tie."""

    def applied(self, operand: Operand, position: int) -> Operand:
        """Return one of a call's tensors, with its floats moved."""
        values = operand.block.values
        if self.tilt and values.dtype.kind == "f":
            hair = (np.abs(np.nan_to_num(values)) * 1e-9 + 1e-200) * np.linspace(0, self.tilt, values.size).reshape(
                values.shape
            )
            return replace(operand, block=Tensor(np.asarray(values + hair), operand.dtype))
        if not self.fraction or values.dtype.kind not in "fc":
            return operand
        if self.is_even:
            # Neighbours move unequally and against each other, or their quotient or their product would stay.
            direction = np.asarray(-0.5 if position % 2 else 1)
        else:
            direction = seeded(position + len(operand.shape)).uniform(-1, 1, values.shape)
        with np.errstate(all="ignore"):
            return replace(operand, block=Tensor(np.asarray(values * (1 + self.fraction * direction)), operand.dtype))


NO_NUDGE = Nudge()
