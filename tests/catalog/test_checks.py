import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numpy_cases import mismatches, plain_reference
from opgate.catalog import FLOATS, Case, DType, Op, Tensor, sample, tensor


def check(values, dtype=DType.FP32):
    return plain_reference(Tensor(np.array(values, dtype=float), dtype))


def got(values, dtype=DType.FP32):
    return [Tensor(np.array(values, dtype=float), dtype)]


@given(st.floats(-(2.0**100), 2.0**100, width=32))
def test_bf16_rounds_to_nearest_even(value):
    bits = int(np.float32(value).view(np.uint32))
    rounded = Tensor.rounded([value], DType.BF16)
    assert rounded.storage()[0] == (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    assert Tensor.from_storage(rounded.storage(), DType.BF16).values == rounded.values


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_the_tolerance_follows_the_size_of_the_values(dtype, scale):
    values = np.linspace(-1, 2, 9) * scale
    assert mismatches(check(values, dtype), [Tensor.rounded(values, dtype)]) == []
    assert mismatches(check(values, dtype), got(values * 1.1, dtype))
    assert check(values, dtype).rejects_zeros()


@pytest.mark.parametrize(
    ("actual", "message"),
    [
        (got([1, 2], DType.BF16), "dtype is bf16, expected fp32"),
        (got([[1, 2]]), "shape is [1, 2], expected [2]"),
        (got([1, np.nan]), "worst at [1]: got nan, expected 2"),
        (got([1.1, 3]), "2 of 2 elements are wrong; worst at [1]: got 3, expected 2, tolerance"),
        ([], "0 outputs, expected 1"),
    ],
)
def test_a_mismatch_is_named(actual, message):
    assert message in mismatches(check([1, 2]), actual)[0].message


def test_infinity_does_not_widen_the_tolerance():
    assert mismatches(check([np.inf, 1]), got([np.inf, 1])) == []
    assert mismatches(check([np.inf, 1]), got([np.inf, 2]))
    assert mismatches(check([np.inf, 1]), got([1e30, 1]))


@pytest.mark.parametrize("pointwise", [False, True])
def test_reference_gradients_match_calculus(pointwise):
    op = Op("f", lambda x, y: np.sin(x) * y, [], grad=True, pointwise=pointwise)
    case = Case(op, sample("broadcast", tensor(3, 4), tensor(4)), DType.FP64)
    x, y = (each.values for each in case.inputs)
    flowing = case.cotangents[0].values
    dx, dy = (each.values for each in case.expected_gradients)
    np.testing.assert_allclose(dx, np.cos(x) * y * flowing, atol=1e-8)
    np.testing.assert_allclose(dy, (np.sin(x) * flowing).sum(0), atol=1e-8)


def test_inputs_are_seeded_and_differ_from_each_other():
    op = Op("f", np.add, [])
    drawn = sample("pair", tensor(8), tensor(8))
    first, again = (Case(op, drawn, DType.BF16).inputs for _ in range(2))
    assert first[0].values.tolist() == again[0].values.tolist()
    assert again[0].values.tolist() != first[1].values.tolist()
