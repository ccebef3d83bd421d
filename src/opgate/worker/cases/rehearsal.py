"""Runs a call for an absent card on the host's CPU: in fp32, between inputs and outputs of the narrow float."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from opgate.catalog import Case as DrawnSample
from opgate.engine.call import Call, Operand
from opgate.engine.mode import Mode, Observable, Observation, Prepared
from opgate.engine.tensors import Tensor
from opgate.model import DType
from opgate.worker.bindings import bindings_for
from opgate.worker.runner import Runner


def host_dtype(dtype: DType) -> DType:
    """Return the dtype in which the host's CPU stands in for `dtype`."""
    return DType.FP32 if dtype in (DType.FP16, DType.BF16) else dtype


def widened(runner: Runner, drawn: DrawnSample, call: Call, unfused: bool) -> Call:
    """Return a call with the same values in the host's dtypes. With `unfused`, plain Paddle ops stand in."""
    op = replace(drawn.op, paddle=drawn.op.unfused) if unfused else drawn.op
    attributes = {
        name: host_dtype(value) if isinstance(value, DType) else value for name, value in call.attributes.items()
    }

    def grad_outputs() -> dict[int, Operand]:
        operands = {}
        if unfused and drawn.only_output is not None:
            # A fused kernel gets zeros for its unused outputs, and so gives every input a gradient.
            # Plain ops give none to an input that leads only to those outputs, unless they get the zeros too.
            for position, unused in replace(drawn, only_output=None).cotangents.items():
                operands[position] = Operand.of(Tensor(np.zeros_like(unused.values), unused.dtype))
        return {position: _wide(operand) for position, operand in {**operands, **call.grad_outputs}.items()}

    return replace(
        call,
        dtype=host_dtype(call.dtype),
        bindings=bindings_for(replace(drawn, op=op, sample=replace(drawn.sample, attrs=attributes)), runner.bindings),
        attributes=attributes,
        draw_operands=lambda: [_wide(operand) for operand in call.operands],
        draw_grad_outputs=grad_outputs,
    )


def narrowing(mode: Mode, drawn: DrawnSample, gradient: bool) -> Mode:
    """Return a mode that rounds each output as the card would have."""
    needs_device = (Observable.DEVICE, Observable.RERUNS)  # it is absent
    observes = [observable for observable in mode.observes if observable not in needs_device]
    return replace(mode, prepare=lambda call: _Narrowing(mode.prepare(call), drawn, gradient), observes=observes)


def _wide(operand: Operand) -> Operand:
    return operand.held_in(host_dtype(operand.dtype))


@dataclass(frozen=True)
class _Narrowing(Prepared):
    wide: Prepared
    drawn: DrawnSample
    gradient: bool

    def invoke(self) -> Observation:
        """Round the outputs. A surplus output, or one in the wrong dtype, stays as it is."""
        observation = self.wide.invoke()
        drawn = self.drawn
        expected = [drawn.inputs[position] for position in drawn.differentiated] if self.gradient else drawn.expected
        outputs = list(observation.outputs)
        inputs = list(observation.inputs)
        for position, (got, wanted) in enumerate(zip(observation.outputs, expected, strict=False)):
            if got.dtype is host_dtype(wanted.dtype):
                outputs[position] = Tensor.rounded(got.values, wanted.dtype)
                for written in observation.in_place:  # an input that is this output is rounded with it
                    if observation.inputs[written].tobytes() == got.storage().tobytes():
                        inputs[written] = outputs[position].storage()
        return replace(observation, outputs=outputs, inputs=inputs)
