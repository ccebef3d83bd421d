"""The tolerances that a test really passes to comparison helpers, wherever in its code they come from."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from typing import Any

from opgate.model.tolerances import spell

# For each helper, where `rtol` and `atol` are among its arguments, and their defaults. torch's depend on the dtype.
_ARGUMENTS = {
    "assert_allclose": ((2, 1e-7), (3, 0.0)),
    "allclose": ((2, 1e-5), (3, 1e-8)),
    "assert_close": ((99, None), (99, None)),
    "not_close_error_metas": ((99, None), (99, None)),
}
_DECIMALS = {"assert_almost_equal": 7, "assert_array_almost_equal": 6}


def _largest(value: Any) -> float:
    """NumPy takes an array of tolerances too. It is not imported here: a worker must start without it."""
    return float(value.max() if hasattr(value, "max") else max(value) if isinstance(value, list) else value)


class Tolerances:
    def __init__(self) -> None:
        self._counts: dict[str, Counter[float]] = {"rtol": Counter(), "atol": Counter()}

    def note(self, module: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        def given(key: str, position: int, default: Any) -> Any:
            return kwargs.get(key, args[position] if position < len(args) else default)

        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # the helper itself will complain
            pair: Any = (0, 1.5 * 10.0 ** -given("decimal", 2, _DECIMALS[name])) if name in _DECIMALS else (0, 0)
            if name in _ARGUMENTS:
                pair = [given(key, *where) for key, where in zip(self._counts, _ARGUMENTS[name], strict=True)]
            if module.startswith("torch") and any(each is None for each in pair):
                pair = sys.modules["torch.testing._comparison"].default_tolerances(*args[:2])
            for counts, value in zip(self._counts.values(), [_largest(each) for each in pair], strict=True):
                counts[value] += 1

    def notes(self) -> dict[str, str]:
        return {key: spell(counts) for key, counts in self._counts.items() if counts}
