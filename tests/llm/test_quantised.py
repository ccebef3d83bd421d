import numpy as np
import pytest

from numpy_kernels import failures, first_fault
from opgate.catalog import DType, llm
from opgate.catalog.four_bit import pack_4bit, unpack_4bit
from opgate.model import UsageError

INT8, E4M3 = DType.INT8, DType.FP8_E4M3


def quantise(x, group=None, largest=127, magnitude=np.abs, least=1e-30):
    groups = x.reshape(len(x), -1, group or x.shape[1]).astype(np.float32)
    scales = magnitude(groups).max(-1) * np.float32(1 / largest)
    codes = (groups / np.maximum(scales, least)[..., None]).reshape(x.shape)
    return np.rint(codes) if largest == 127 else codes, scales


def whole(x):
    codes, scales = quantise(x.reshape(1, -1))
    return codes.reshape(x.shape), scales[0]


@pytest.mark.parametrize(
    ("kernel", "to", "per"),
    [(whole, INT8, "tensor"), (quantise, INT8, "row"), (lambda x: quantise(x, 32, 448), E4M3, 32)],
    ids=["tensor", "row", "group"],
)
def test_a_right_quantiser_passes(kernel, to, per):
    op = llm.dynamic_quantise(function=kernel, to=to, per=per)
    assert not failures(op, DType.BF16, samples="deep", fuzz=3)


def test_typical_faults_of_a_quantiser_are_found():
    def fault(**options):
        op = llm.dynamic_quantise(function=lambda x: quantise(x, largest=448, **options), to=E4M3, per="row")
        return first_fault(op, DType.BF16, samples="all")

    assert fault(magnitude=np.positive) == "rows"
    assert fault(least=0) == "row_of_zeros"


def test_a_right_product_of_blocks_passes():
    def kernel(a, b, a_scales, b_scales):
        parts = np.einsum("tbk,obk->tob", a.reshape(len(a), -1, 32), b.reshape(len(b), -1, 32))
        return (parts * a_scales[:, None] * b_scales[np.arange(len(b)) // 32]).sum(-1)

    assert not failures(llm.scaled_matmul(function=kernel, per=32), E4M3, samples="deep", fuzz=3)


def test_typical_faults_of_a_scaled_product_are_found():
    def fault(kernel, dtype):
        return first_fault(llm.scaled_matmul(function=kernel, per="row", dtypes=[dtype]), dtype)

    assert fault(lambda a, b, a_scales, b_scales: a @ b.T * a_scales[0] * b_scales.T, E4M3) == "matrices"
    assert fault(lambda a, b, left, right: (a @ b.T).clip(-(2**23), 2**23) * left * right.T, INT8) == "large_sums"
    assert fault(lambda a, b, left, right: np.where(abs(a) < 2**-6, 0, a) @ b.T * left * right.T, E4M3) == "subnormal"


def int4_product(first="low", zero=8, tile=1):
    def kernel(x, packed, scales, offsets):
        weights = (unpack_4bit(packed, first) - zero) * scales.repeat(32, 1) + offsets.repeat(32, 1)
        used = x.shape[1] // tile * tile
        return x[:, :used] @ weights[:, :used].T

    return llm.weight_only_matmul(
        function=kernel, bits=4, per=32, offsets=True, pack=lambda codes: pack_4bit(codes, first="low")
    )


def test_a_right_product_with_packed_weights_passes():
    assert not failures(int4_product(), DType.BF16, samples="deep", fuzz=3)


def test_typical_faults_of_a_product_with_packed_weights_are_found():
    assert first_fault(int4_product(first="high"), DType.BF16) == "matrices"
    assert first_fault(int4_product(zero=7), DType.BF16) == "matrices"
    assert first_fault(int4_product(tile=64), DType.BF16) in ("matrices+widths", "beyond_a_tile")


def test_a_wrong_granularity_gets_one_error():
    with pytest.raises(UsageError, match="`per` must be 'tensor', 'row' or a group's size, not 'token'"):
        llm.dynamic_quantise(function=quantise, to=INT8, per="token")
