"""The `atol` and `rtol` that a baseline of format 1 is compared with. Seeing more here would raise false alarms."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from typing import Any, NamedTuple

_NOT_POSITIONAL = 99


class _Argument(NamedTuple):
    position: int
    default: float | None


# Where each helper takes `rtol` and `atol`. torch's defaults depend on the dtype.
_ARGUMENTS = {
    "assert_allclose": (_Argument(2, 1e-7), _Argument(3, 0.0)),
    "allclose": (_Argument(2, 1e-5), _Argument(3, 1e-8)),
    "assert_close": (_Argument(_NOT_POSITIONAL, None), _Argument(_NOT_POSITIONAL, None)),
    "not_close_error_metas": (_Argument(_NOT_POSITIONAL, None), _Argument(_NOT_POSITIONAL, None)),
}
_DECIMALS = {"assert_almost_equal": _Argument(2, 7), "assert_array_almost_equal": _Argument(2, 6)}


class Tolerances:
    """How often one run of a test used each tolerance."""

    def __init__(self) -> None:
        self.rtol: Counter[float] = Counter()
        self.atol: Counter[float] = Counter()

    def note(self, module: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Count the tolerances of one call of a comparison helper."""

        def given(key: str, argument: _Argument) -> Any:
            if argument.position < len(args):
                return args[argument.position]
            return kwargs.get(key, argument.default)

        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # the helper itself will complain
            rtol = atol = 0.0
            if name in _DECIMALS:
                atol = 1.5 * 10.0 ** -given("decimal", _DECIMALS[name])
            elif name in _ARGUMENTS:
                rtol = given("rtol", _ARGUMENTS[name][0])
                atol = given("atol", _ARGUMENTS[name][1])
            if module.startswith("torch") and (rtol is None or atol is None):
                rtol, atol = sys.modules["torch.testing._comparison"].default_tolerances(*args[:2])
            self.rtol[_largest(rtol)] += 1
            self.atol[_largest(atol)] += 1


def _largest(value: Any) -> float:
    """Return the largest of an array of tolerances. NumPy is not imported here: a worker must start without it."""
    if hasattr(value, "max"):
        return float(value.max())
    if isinstance(value, list):
        return float(max(value))
    return float(value)
