"""The comparison helpers that are known, and how the arguments of each become a check."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opgate.model.checks import Check
from opgate.worker.existing.checks.values import as_number

Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Form:
    """The signature of a helper, and the meaning of its arguments."""

    check: Callable[[Arguments], Check | None]
    operands: tuple[str, ...] = ("actual", "expected")
    """The first parameters, which hold what is compared."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The parameters that follow, in order, with their defaults."""
    passed: Callable[[Arguments], Check | None] | None = None
    """Gives the `atol` and `rtol` of format 1. The kernels that a helper with this field runs earn nothing."""

    def bind(self, args: Sequence[Any], kwargs: Arguments) -> Arguments:
        """Return the arguments of a call by name."""
        positional = dict(zip((*self.operands, *self.options), args, strict=False))
        return {**self.options, **positional, **kwargs}


def _comparing(form: Form) -> Form:
    """Return the form of a helper that only compares, and so enters no kernel that is under test."""
    return replace(form, passed=form.check)


def _within(atol: Any = 0, rtol: Any = 0) -> Check:
    return Check(absolute=as_number(atol), relative=as_number(rtol))


def _close(given: Arguments) -> Check:
    return _within(given["atol"], given["rtol"])


def _approx(given: Arguments) -> Check:
    if given["rel"] is None and given["abs"] is None:
        return _within(rtol=1e-6)
    return _within(given["abs"] or 0, given["rel"] or 0)  # the default `abs`, 1e-12, only allows for zeros


def _almost_equal(given: Arguments) -> Check:
    if given["delta"] is not None:
        return _within(given["delta"])
    return _within(0.5 * 10.0 ** -(7 if given["places"] is None else given["places"]))


def _decimals(given: Arguments) -> Check:
    return _within(1.5 * 10.0 ** -given["decimal"])


def _ulps(given: Arguments) -> Check:
    numpy = sys.modules["numpy"]
    dtype = given.get("dtype") or getattr(given.get("actual"), "dtype", float)
    epsilon = numpy.finfo(numpy.result_type(dtype, numpy.float16)).eps
    return _within(rtol=float(f"{given.get('nulp', given.get('maxulp')) * float(epsilon):.3g}"))


def _first_element(value: Any) -> Any:
    while isinstance(value, list | tuple | dict) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return value


def _is_numeric(value: Any) -> bool:
    value = _first_element(value)
    return not isinstance(value, bool) and (isinstance(value, int | float | complex) or hasattr(type(value), "dtype"))


def _equal(given: Arguments) -> Check | None:
    operands = (given.get("first"), given.get("second"))
    return Check() if all(_is_numeric(operand) for operand in operands) else None


def _torch_passed(given: Arguments) -> Check | None:
    atol = given["atol"]
    rtol = given["rtol"]
    if atol is None or rtol is None:
        operands = [_first_element(given[name]) for name in ("actual", "expected")]
        if not all(_is_numeric(operand) for operand in operands):
            return None
        rtol, atol = sys.modules["torch.testing._comparison"].default_tolerances(*map(_torch_dtype, operands))
    return _within(atol, rtol)


def _torch_close(given: Arguments) -> Check | None:
    check = _torch_passed(given)
    if check is None:
        return None
    # The `precision` and `rel_tol` of torch's own TestCase arrive as overrides.
    return _within([check.absolute, given.get("atol_override") or 0], [check.relative, given.get("rtol_override") or 0])


def _torch_dtype(operand: Any) -> Any:
    name = getattr(operand, "dtype", "int64" if isinstance(operand, int) else "float64")
    return getattr(sys.modules["torch"], str(name).removeprefix("torch."))


_EXACT = _comparing(Form(lambda _: Check()))
_EQUAL = Form(_equal, ("self", "first", "second"))
_CLOSE = Form(_close, options={"rtol": 1e-5, "atol": 1e-8})
_TORCH_CLOSE = Form(_torch_close, options={"rtol": None, "atol": None}, passed=_torch_passed)
_ALMOST_EQUAL = Form(_almost_equal, ("self", "first", "second"), {"places": None, "msg": None, "delta": None})
_GRADCHECK = Form(_close, options={"atol": 1e-5, "rtol": 1e-3})

# By `MODULE:ATTRIBUTE`. A helper that a framework lacks is passed over.
FORMS = {
    "math:isclose": Form(
        lambda given: _within(given["abs_tol"], given["rel_tol"]), options={"rel_tol": 1e-9, "abs_tol": 0}
    ),
    "pytest:approx": Form(_approx, ("expected",), {"rel": None, "abs": None}),
    "unittest:TestCase.assertEqual": _EQUAL,
    "unittest:TestCase.assertListEqual": _EQUAL,
    "unittest:TestCase.assertTupleEqual": _EQUAL,
    "unittest:TestCase.assertSequenceEqual": _EQUAL,
    "unittest:TestCase.assertAlmostEqual": _ALMOST_EQUAL,
    "numpy:allclose": _comparing(_CLOSE),
    "numpy:isclose": _CLOSE,
    "numpy:array_equal": _EXACT,
    "numpy:array_equiv": replace(_EXACT, passed=None),
    "numpy.testing:assert_allclose": _comparing(Form(_close, options={"rtol": 1e-7, "atol": 0})),
    "numpy.testing:assert_equal": _EXACT,
    "numpy.testing:assert_array_equal": _EXACT,
    "numpy.testing:assert_almost_equal": _comparing(Form(_decimals, options={"decimal": 7})),
    "numpy.testing:assert_array_almost_equal": _comparing(Form(_decimals, options={"decimal": 6})),
    "numpy.testing:assert_approx_equal": Form(
        lambda given: _within(rtol=10.0 ** (1 - given["significant"])), options={"significant": 7}
    ),
    "numpy.testing:assert_array_almost_equal_nulp": Form(_ulps, options={"nulp": 1}),
    "numpy.testing:assert_array_max_ulp": Form(_ulps, options={"maxulp": 1, "dtype": None}),
    "torch:allclose": _comparing(_CLOSE),
    "torch:isclose": _CLOSE,
    "torch:equal": _EXACT,
    "torch:Tensor.allclose": _comparing(_CLOSE),
    "torch:Tensor.isclose": _CLOSE,
    "torch:Tensor.equal": _EXACT,
    "torch.testing:assert_close": _TORCH_CLOSE,
    "torch.testing:assert_allclose": replace(
        _TORCH_CLOSE, passed=lambda given: _within(given["atol"] or 0, given["rtol"] or 0)
    ),
    "torch.testing._comparison:not_close_error_metas": _TORCH_CLOSE,  # behind the assertEqual of torch's TestCase
    "torch.autograd:gradcheck": _GRADCHECK,
    "torch.autograd:gradgradcheck": _GRADCHECK,
    "paddle:allclose": _comparing(_CLOSE),
    "paddle:isclose": _CLOSE,
    "paddle:equal_all": _EXACT,
    "paddle:Tensor.allclose": _comparing(_CLOSE),
    "paddle:Tensor.isclose": _CLOSE,
    "paddle:Tensor.equal_all": _EXACT,
}
