"""The merge of two attention results, each over a part of the keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Domain
from opgate.catalog.entry import Generated, Input, Op, Sample, sample, tensor
from opgate.catalog.llm.batches import HEAD_SIZES
from opgate.catalog.llm.cache import MAX_HEAD_SIZE, MAX_HEADS
from opgate.catalog.llm.options import check_flags, check_sizes
from opgate.catalog.llm.shared import Output, buffer, check_choice, entry, in_place_of
from opgate.engine.tensors import Array
from opgate.engine.traits import Traits
from opgate.model import DType

FAR = 200
"""In either base, the power of this overflows in fp32."""
HEADS = 2


@dataclass(frozen=True)
class _Merge:
    is_heads_first: bool
    log_of_base: float
    gives_lse: bool

    def reference(self, out_a: Array, lse_a: Array, out_b: Array, lse_b: Array) -> Array | tuple[Array, Array]:
        lse = np.logaddexp(lse_a * self.log_of_base, lse_b * self.log_of_base) / self.log_of_base
        finite_lse = np.where(lse == -np.inf, 0, lse)  # two empty parts then give zeros
        weight_a, weight_b = (self._by_token(np.exp((part - finite_lse) * self.log_of_base)) for part in (lse_a, lse_b))
        out = weight_a[..., None] * out_a + weight_b[..., None] * out_b
        return (out, lse) if self.gives_lse else np.asarray(out)

    def is_valid(self, case: Case) -> bool:
        out_a, lse_a, out_b, lse_b, *_ = case.values
        _, heads, head_size = out_a.shape
        are_alike = out_a.shape == out_b.shape and lse_a.shape == lse_b.shape
        fits = heads <= MAX_HEADS and head_size <= MAX_HEAD_SIZE
        return are_alike and fits and self._by_token(lse_a).shape == out_a.shape[:2]

    def samples(self, head_sizes: Sequence[int], both_empty: bool) -> Iterator[Sample]:
        head_size = head_sizes[0]
        yield self._drawn("near", 3, HEADS, head_size)
        yield self._listed("one_part_empty", [-np.inf, 1, 2], [0.5, -np.inf, 3], head_size)
        yield self._listed("far_apart", [FAR, -FAR, 0], [0, 1, -FAR], head_size)
        both_far = self._listed("both_far_from_zero", [FAR, -FAR, FAR], [FAR + 1, 2 - FAR, FAR], head_size)
        yield replace(both_far, generated=Generated.VALUES)  # the tolerance follows the rounding of the log-sums
        yield self._drawn("one_token", 1, 1, head_size).edge()
        yield self._drawn("many_tokens", 66, 7, head_size).edge().forward_only()
        for other in head_sizes[1:]:
            yield self._drawn(f"head_size_{other}", 3, HEADS, other).edge().forward_only()
        if both_empty:
            empty = self._listed("both_parts_empty", [-np.inf] * 3, [-np.inf] * 3, head_size)
            zeros, lse = tensor(3, HEADS, head_size, low=0, high=0), empty.inputs[1]
            yield replace(empty, inputs=(zeros, lse, zeros, lse))

    def _by_token(self, lse: Array) -> Array:
        return lse.T if self.is_heads_first else lse

    def _drawn(self, name: str, tokens: int, heads: int, head_size: int) -> Sample:
        shape = (heads, tokens) if self.is_heads_first else (tokens, heads)
        part = tensor(tokens, heads, head_size), tensor(*shape, dtype=DType.FP32)
        return sample(name, *part, *part)

    def _listed(self, name: str, lse_a: Sequence[float], lse_b: Sequence[float], head_size: int) -> Sample:
        """The second head has the two parts' log-sums the other way round."""

        def lse(*heads: Sequence[float]) -> Input:
            return tensor(values=self._by_token(np.transpose(heads)), dtype=DType.FP32)

        out = tensor(len(lse_a), HEADS, head_size)
        return sample(name, out, lse(lse_a, lse_b), out, lse(lse_b, lse_a)).edge().forward_only()


def merge_attention(
    *,
    lse_layout: str,
    log_base: str | int = "e",
    gives_lse: bool = True,
    both_empty: bool = False,
    head_sizes: Sequence[int] = HEAD_SIZES,
    **keys: Any,
) -> Op:
    """`kernel(out_a, lse_a, out_b, lse_b)` gives `out = e^(lse_a - lse) out_a + e^(lse_b - lse) out_b`, and `lse`.

    `lse` is `log(e^lse_a + e^lse_b)`, in fp32, with the `log_base` "e" or 2. Outputs are (tokens, heads, head_size).
    The `lse_layout` is "heads_first", (heads, tokens), or "tokens_first". An empty part has the log-sum minus infinity.
    With `both_empty`, two empty parts that hold zeros must give zeros and minus infinity.
    """
    check_choice("lse_layout", lse_layout, "heads_first", "tokens_first")
    check_choice("log_base", log_base, "e", 2)
    check_flags(gives_lse=gives_lse, both_empty=both_empty)
    check_sizes(head_sizes=head_sizes)
    merge = _Merge(lse_layout == "heads_first", 1 if log_base == "e" else np.log(2), gives_lse)
    count = 2 if gives_lse else 1
    outputs = [in_place_of(0), Output(buffer(lambda _out, lse, *_: lse.shape, DType.FP32), overwrites=1)]
    return entry(
        keys,
        name="merge_attention",
        reference=merge.reference,
        samples=list(merge.samples(head_sizes, both_empty)),
        outputs=outputs[:count],
        out=lambda dtype: [dtype, DType.FP32][:count],
        traits=Traits(dense=[1, 3]),
        domain=Domain(values=[(-1000, 1000), (-FAR, FAR)] * 2, special=False, where=merge.is_valid),
    )
