"""What makes one call distinct from another."""

import msgspec

from opgate.model.trace import Call


def signature(call: Call) -> bytes:
    """Return all of a call but its values and its count."""
    tensors = [(tensor.dtype, tensor.shape, tensor.strides) for tensor in call.tensors]
    given = [[tensor is not None for tensor in output] for output in call.outputs]
    return msgspec.json.encode([call.op, call.overload, call.dtype, tensors, call.arguments, given])
