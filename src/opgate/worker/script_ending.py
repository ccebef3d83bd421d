"""The end of a stand-alone script: the check of the arrays in `got`."""

from collections.abc import Iterator

import numpy as np

from opgate.catalog import Array
from opgate.catalog.compare import Check
from opgate.engine.script import array_literal
from opgate.model import DType, Failure, FailureKind
from opgate.model.comments import comment

FROM_BF16 = "np.asarray(got[{}].astype('uint32') << np.uint32(16)).view('float32')  # bf16 comes as uint16 bits"


def ending(check: Check, failure: Failure) -> str:
    """Return source that checks the outputs that a mismatch names, or all of them after another failure."""
    if check.verify is not None:
        return "print(got)\n"
    positions = [position for position, label in enumerate(check.labels) if f"{label}:" in failure.signature]
    lines = []
    if failure.kind is not FailureKind.MISMATCH or not positions:
        positions = list(range(len(check.expected)))
        lines.append(f"assert len(got) == {len(positions)}, got")
    for position in positions:
        lines += _check_of(check, position, "wrong dtype" in failure.signature)
    return "\n".join([*lines, 'print("the results are right")', ""])


def _check_of(check: Check, position: int, with_dtype: bool) -> Iterator[str]:
    expected = check.expected[position]
    if with_dtype:
        name = expected.storage().dtype.name
        yield f'assert got[{position}].dtype == "{name}", f"result {position} is {{got[{position}].dtype}}, not {name}"'
    actual = FROM_BF16.format(position) if expected.dtype is DType.BF16 else f"got[{position}]"
    yield f"actual = {actual}"
    yield f"expected = {array_literal(expected.values)}  {comment(check.labels[position])}"
    right = " | ".join(_ways_to_be_right(check, position))
    message = f'f"result {position} is wrong: got {{actual}}, expected {{expected}}"'
    yield f"assert actual.shape == expected.shape and ({right}).all(), {message}"
    if check.tail:
        ends = f"actual[:{check.tail}], actual[-{check.tail}:]"
        tolerance = _tolerance(2 * check.allowed(position)[: check.tail])
        options = f"rtol={2 * check.relative(expected.dtype):.2g}, atol={tolerance}"
        yield f'assert np.allclose({ends}, {options}, equal_nan=True), f"the same inputs give {{{ends}}}"'


def _ways_to_be_right(check: Check, position: int) -> Iterator[str]:
    expected = check.expected[position]
    allowed = check.allowed(position)
    if allowed.any():
        yield f"np.isclose(actual, expected, rtol=0, atol={_tolerance(allowed)}, equal_nan=True)"
    else:
        yield "(actual == expected)"
    if not check.allowances:
        return
    allowance = check.allowances[position]
    if allowance.free.any():
        yield array_literal(allowance.free)
    for other in allowance.others:
        if not np.array_equal(other, expected.values, equal_nan=True):
            relative = check.relative(expected.dtype)
            yield f"np.isclose(actual, {array_literal(other)}, rtol={relative:.2g}, equal_nan=True)"


def _tolerance(allowed: Array) -> str:
    """Return the tolerances in two digits, as one number if they are all alike."""
    finite = np.minimum(allowed, 1e300)
    if finite.max() <= 2 * finite.min():
        return f"{finite.max():.2g}"
    short = np.array([float(f"{each:.2g}") for each in finite.ravel()])
    return array_literal(short.reshape(finite.shape))
