"""Takes single positions out of a call. In `logits[step, label]`, the label reaches a kernel as a plain integer."""

from dataclasses import replace

from opgate.model.trace import Argument, Call

INDEX = {
    "torch": {"select": 2, "select_copy": 2, "select_scatter": 3, "select_backward": 3, "narrow_copy": 2},
    "paddle": {"index_select_strided": 1},
}
"""The position of the argument that is one index."""
START = {
    "torch": {"slice": 2, "slice_copy": 2, "slice_scatter": 3, "slice_backward": 3},
    "paddle": {
        "slice": 2,
        "strided_slice": 2,
        "strided_slice_raw": 2,
        "set_value": 1,
        "set_value_with_tensor": 2,
        "view_slice": 1,
    },
}
"""The position of a slice's start, or of a list of starts. The end is the next argument."""
OFFSET = {
    "torch": {"as_strided": 3, "as_strided_copy": 3, "as_strided_scatter": 4},
    "paddle": {
        "as_strided": 3,
        "strided_copy": 3,
        "set": 4,
        "index_elementwise_get": 6,
        "index_elementwise_put": 7,
        "index_elementwise_put_with_tensor": 7,
    },
}
"""The position of an offset into a tensor's memory, which the indices of a view add up to."""


def without_positions(call: Call) -> Call:
    """Return a call whose single indices are -1, 0 or 1, and whose offsets are 0. Its shapes stay as they are."""
    arguments = list(call.arguments)
    index = INDEX[call.framework].get(call.op)
    if index is not None and _are_there(arguments, index):
        is_narrow = call.op == "narrow_copy"  # from a negative start, its length would run over the end
        arguments[index] = 0 if is_narrow else max(min(arguments[index], 1), -1)
    start = START[call.framework].get(call.op)
    if start is not None and _are_there(arguments, start, start + 1):
        arguments[start : start + 2] = _moved_slice(arguments[start], arguments[start + 1])
    offset = OFFSET[call.framework].get(call.op)
    if offset is not None and _are_there(arguments, offset):
        arguments[offset] = 0
    return replace(call, arguments=tuple(arguments))


def _are_there(arguments: list[Argument], *positions: int) -> bool:
    return all(position < len(arguments) and arguments[position] is not None for position in positions)


def _moved_slice(start: Argument, end: Argument) -> tuple[Argument, Argument]:
    """Return a slice of one element near the start or the end of its axis, and any other slice as it is."""
    if isinstance(start, list):
        moved = [_moved_slice(*bounds) for bounds in zip(start, end, strict=False)]
        return [bounds[0] for bounds in moved], [bounds[1] for bounds in moved]
    if end != start + 1:
        return start, end
    start = max(min(start, 1), -2)
    return start, start + 1
