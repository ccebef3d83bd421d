"""What makes one call distinct from another."""

import zlib

import msgspec

from opgate.model.trace import Call


def signature(call: Call) -> bytes:
    """Return all of a call but its values and its count."""
    tensors = [(tensor.dtype, tensor.shape, tensor.strides) for tensor in call.tensors]
    given = [[tensor is not None for tensor in output] for output in call.outputs]
    return msgspec.json.encode([call.op, call.overload, call.dtype, tensors, call.arguments, given])


def call_name(call: Call) -> str:
    """Return a call's part of a test id: its first shapes, and a hash that stays when it is recorded again."""
    tensors = (call.forward or call).tensors[:3]
    shapes = ["x".join(map(str, tensor.shape)) or "0d" for tensor in tensors]
    return "_".join([*shapes, f"{zlib.crc32(signature(call)):08x}"])
