"""A live call as a replay that has the call's real values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from opgate.engine.call import Operand
from opgate.engine.errors import NoReferenceError
from opgate.engine.reference import Reference
from opgate.engine.tensors import Tensor
from opgate.engine.tolerance import RELATIVE, finite_magnitude
from opgate.engine.traits import Traits
from opgate.model import DType, trace
from opgate.worker.live.capture import Captured
from opgate.worker.live.framework import LiveFramework
from opgate.worker.replay.call import Replay
from opgate.worker.replay.expectations import reference_from
from opgate.worker.replay.nudge import NO_NUDGE, Nudge
from opgate.worker.replay.reference import HostOutputs, widest_first, with_spreads, without_spreads

SHORT_SUM = 512
"""A nudge of the inputs covers the rounding errors of a sum in fp32 with so many terms, in any order."""
FOUR_ROUNDINGS = 2.0**-22
"""In fp32, in which kernels also compute the narrower dtypes."""


class LiveReplay(Replay):
    """Its tensors are dense, since a reference does not depend on their layout."""

    has_real_values = True

    def __init__(self, framework: LiveFramework, captured: Captured, traits: Traits) -> None:
        super().__init__(framework.on_host, captured.call, "live", captured.call.dtype, traits)
        self.captured = captured
        self._framework = framework

    @cached_property
    def inputs(self) -> list[Operand]:
        return [Operand.of(held.tensor()) for held in self.captured.inputs]

    @property
    def input_magnitude(self) -> float:
        """Return 0. A real gradient is tiny beside its inputs, and zeros must not pass for it."""
        return 0

    @cached_property
    def _on_host(self) -> tuple[DType, Sequence[Tensor]]:
        """Return the widest dtype in which the CPU runs the call, and its results."""
        if not self.recorded.results:
            raise NoReferenceError("it gives no tensor that could be checked")
        dtypes = widest_first(self)
        if self._framework.is_own_reference(self.recorded):
            dtypes = [dtype for dtype in dtypes if dtype is not self.dtype]
        reasons = []
        for compute in dtypes:
            try:
                return compute, self._run(compute, NO_NUDGE)
            except Exception as error:
                reasons.append(f"the CPU refuses it in {compute}: {type(error).__name__}: {error}".partition("\n")[0])
        raise NoReferenceError(reasons[0] if reasons else "its reference would be the same kernel")

    def right_results(self) -> list[tuple[int, Tensor]]:
        """Return the CPU's results, each with its position among the captured `tensors`."""
        _, results = self._on_host
        return list(zip(self._positions(), results, strict=True))

    def got(self) -> list[Tensor]:
        """Return the results that the workload got."""
        _ = self._on_host
        tensors = self.captured.tensors
        return [tensors[position].tensor() for position in self._positions()]

    def reference(self, floor: float, is_rough: bool) -> Reference:
        """Return the reference. A rough one does not work out what the problem itself loses, and is stricter."""
        compute, results = self._on_host
        if not results:
            raise NoReferenceError("it gives no tensor that could be checked")
        on_host = without_spreads(self, compute, results, ())
        if not is_rough and not self.traits.matches_inputs:
            on_host = with_spreads(self, on_host, lambda nudge: self._run(compute, nudge))
            self._allow_for_cancelling_sums(on_host)
            self._allow_for_rounded_grad_output(on_host)
        return reference_from(self, on_host, floor, knows_dtypes=False)

    def _allow_for_cancelling_sums(self, on_host: HostOutputs) -> None:
        """Widen the spreads of long sums that cancel, as the gradient of a bias before a batch norm does.

        Added one by one, the terms are rounded to the precision of partial sums that are far larger than the result.
        """
        if self.dtype is not DType.FP32:
            return
        largest = max((held.array.size for held in self.captured.inputs), default=0)
        for output, spread in zip(on_host.outputs, on_host.spreads, strict=True):
            terms = largest / max(spread.size, 1)
            if terms > SHORT_SUM and spread.sum() > RELATIVE[DType.FP32] * finite_magnitude(output.values).sum():
                spread *= terms / SHORT_SUM

    def _allow_for_rounded_grad_output(self, on_host: HostOutputs) -> None:
        """Let each element of a gradient be off by a few roundings of the incoming gradient in its place.

        The gradient of `log_softmax` is `g - p * g` for a token with the probability p. Near 1, those terms cancel.
        """
        op = self.recorded.op
        if self.dtype is DType.FP64 or not ("_backward" in op or op.endswith("_grad")):
            return
        grad_output = self.captured.inputs[0 if "_backward" in op else -1]  # torch's order, or Paddle's
        for spread in on_host.spreads:
            if grad_output.dtype.is_float and spread.shape == grad_output.array.shape:
                spread += FOUR_ROUNDINGS * finite_magnitude(grad_output.tensor().values)

    def _run(self, compute: DType, nudge: Nudge) -> Sequence[Tensor]:
        return self._framework.run_on_host(self.recorded, self.call(self._framework.on_host, compute, nudge))

    def _positions(self) -> list[int]:
        outputs = enumerate(self.captured.outputs)
        places = [(position, index) for position, output in outputs for index, held in enumerate(output) if held]
        return [len(self.captured.inputs) + places.index(place) for place in self.outputs.places]

    def _is_view(self, operand: trace.Operand) -> bool:
        return False
