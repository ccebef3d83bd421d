"""Rotary positions, alone and after a norm of each head."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Domain
from opgate.catalog.entry import Input, Op, Sample, sample, tensor
from opgate.catalog.llm.norms import EPSILON, normalised
from opgate.catalog.llm.shared import check_choice, entry, in_place_of
from opgate.engine.tensors import Array
from opgate.model import DType

FAR = 33_001
"""A position that neither a 16-bit float nor int16 can hold."""
FAR_WITH_BASE = 4099
ANGLE_ERROR = 2.0**-9
"""A kernel that computes its angles does so in fp32. Up to `FAR_WITH_BASE`, a few roundings move them by this much."""
NORM_SLACK = 2.5
"""A kernel may round a head's norm, and its product with the weight, before the rotation lets two of them cancel."""
MAX_HEAD_SIZE = 256
MAX_HEADS = 128
MAX_GENERATED_TOKENS = 128
"""Positions make tokens a last axis. Thousands would take a minute in Triton's interpreter, so only `deep` has them."""
VECTOR = 8


def rotated(x: Array, cos: Array, sin: Array, pairs: str) -> Array:
    """Return `x` with its first pairs of features turned. The last axis of `cos` and `sin` has an angle for each."""
    count = cos.shape[-1]
    if pairs == "halves":
        first, second = slice(0, count), slice(count, 2 * count)
    else:
        first, second = slice(0, 2 * count, 2), slice(1, 2 * count, 2)
    result = np.array(x)
    result[..., first] = x[..., first] * cos - x[..., second] * sin
    result[..., second] = x[..., second] * cos + x[..., first] * sin
    return result


@dataclass(frozen=True)
class _Rotation:
    """The conventions of a rotation. `rotary` explains them."""

    pairs: str
    angles: str
    partial: bool
    table_dtype: DType | None

    def __post_init__(self) -> None:
        check_choice("pairs", self.pairs, "halves", "adjacent")
        check_choice("angles", self.angles, "table", "per_token", "base")
        check_choice("partial", self.partial, False, True)
        check_choice("table_dtype", self.table_dtype, None, DType.FP32)

    def __call__(self, q: Array, k: Array, *angles: Array, **attrs: Any) -> tuple[Array, Array]:
        size = q.shape[-1]
        cos, sin = self._cos_and_sin(size, *angles, **attrs)
        width = 2 * cos.shape[-1]
        has_whole_vectors = size % VECTOR == 0 and width % VECTOR == 0
        has_heads_of_a_model = size == k.shape[-1] <= MAX_HEAD_SIZE and q.shape[1] in range(
            0, MAX_HEADS + 1, k.shape[1]
        )
        has_an_angle_for_each = len(q) == len(k) == len(cos) and (width <= size if self.partial else width == size)
        if not (has_whole_vectors and has_heads_of_a_model and has_an_angle_for_each):
            raise ValueError(f"no model turns {width} features of q {q.shape} and k {k.shape}")
        return rotated(q, cos[:, None], sin[:, None], self.pairs), rotated(k, cos[:, None], sin[:, None], self.pairs)

    def _cos_and_sin(self, size: int, *angles: Array, base: float = 0, rotary_dim: int = 0) -> list[Array]:
        if self.angles == "per_token":
            return list(np.stack(angles))
        if self.angles == "table":
            positions, table = angles
            return np.split(table[positions], 2, -1)
        width = rotary_dim or size
        radians = np.outer(angles[0], base ** -(np.arange(0, width, 2) / width))
        return [np.cos(radians), np.sin(radians)]

    def samples(self, heads: Callable[[str, int, int, int, int], Sample]) -> list[Sample]:
        """Return the samples. `heads` takes a name, the tokens, the heads of q and of k, and their size."""

        def turning(name: str, positions: list[int], q_heads: int, k_heads: int, size: int, width: int = 0) -> Sample:
            start = heads(name, len(positions), q_heads, k_heads, size)
            return self._with_angles(start, positions, width or size)

        far = FAR_WITH_BASE if self.angles == "base" else FAR
        edges = [
            turning("one_token", [9], 2, 2, 128),
            turning("odd_heads", [2, 0, 2], 7, 1, 64),
            turning("head_size_96", [6, 1], 2, 1, 96),
            turning("head_size_256", [6, 1], 2, 1, 256),
        ]
        if self.angles != "per_token":
            edges.append(turning("far_positions", [far, 2049, 257], 2, 1, 64))
        edges.append(replace(turning("many_tokens", [*range(4099, 0, -1)], 2, 1, 64), only_deep=True))
        samples = [turning("tokens", [5, 0, 11], 4, 2, 64)]
        if self.partial:
            samples.append(turning("partial", [5, 3], 2, 1, 64, 32))
            edges.append(turning("quarter", [5, 3], 2, 1, 128, 32))
        return [*samples, *(edge.edge().forward_only() for edge in edges)]

    def _with_angles(self, start: Sample, positions: list[int], width: int) -> Sample:
        def drawn(*shape: int) -> Input:  # scaled tables, such as YaRN's, are no true cosines either
            return tensor(*shape, low=-1, high=1, dtype=self.table_dtype, grad=False)

        listed = tensor(values=positions, dtype=DType.INT64)
        if self.angles == "per_token":
            return start.given(*[drawn(len(positions), width // 2)] * 2)
        if self.angles == "table":
            return start.given(listed, drawn(max(positions) + 2, width))
        with_base = start.given(listed, base=500.0 if len(positions) > 1 else 1e6)
        return with_base.given(rotary_dim=width) if self.partial else with_base

    @property
    def keys(self) -> dict[str, Any]:
        """Return the keys of `Op` that follow from the conventions."""
        error = ANGLE_ERROR if self.angles == "base" else 0
        return {"domain": Domain(special=False, where=self._may_be_generated), "reference_error": error}

    def _may_be_generated(self, case: Case) -> bool:
        furthest = max((values.max(initial=0) for values in case.values if values.dtype.kind == "i"), default=0)
        return case.shapes[0][0] <= MAX_GENERATED_TOKENS and (self.angles != "base" or furthest <= FAR_WITH_BASE)


def rotary(
    *, pairs: str, angles: str = "table", partial: bool = False, table_dtype: DType | None = None, **keys: Any
) -> Op:
    """`kernel(q, k, positions, table)` gives `q` and `k`, with each pair (a, b) as (a cos - b sin, b cos + a sin).

    `q` and `k` are (tokens, heads, size), with fewer heads in `k`. `pairs` is "halves", where feature i pairs with
    i + width / 2, or "adjacent". The width is the head's size, and with `partial=True` may be less: the other features
    stay. `angles` says what follows `q` and `k`:

    - "table": int64 `positions` (tokens,), and a `table` (rows, width). A row has the cosines, and then the sines.
    - "per_token": `cos` and `sin`, both (tokens, width / 2).
    - "base": `positions` and `base=`, and with `partial` the width as `rotary_dim=`.

    Cosines and sines have the dtype of `q`, unless `table_dtype` is fp32.
    """
    rotation = _Rotation(pairs, angles, partial, table_dtype)

    def heads(name: str, tokens: int, q_heads: int, k_heads: int, size: int) -> Sample:
        return sample(name, tensor(tokens, q_heads, size), tensor(tokens, k_heads, size))

    return entry(
        keys,
        name="rotary",
        reference=rotation,
        samples=rotation.samples(heads),
        outputs=[in_place_of(0), in_place_of(1)],
        **rotation.keys,
    )


def qk_norm_rotary(
    *,
    pairs: str,
    packed: bool = False,
    weight_offset: float = 0,
    angles: str = "table",
    partial: bool = False,
    table_dtype: DType | None = None,
    **keys: Any,
) -> Op:
    """`kernel(q, k, q_weight, k_weight, positions, table, eps=)` gives the RMS norm of each head, and then `rotary`.

    The weights are (size,). The other options are those of `rms_norm` and `rotary`. With `packed=True` the signature is
    `kernel(qkv, q_weight, k_weight, positions, table, eps=, kv_heads=)`. `qkv` is (tokens, heads, size), and has the
    heads of q, of k and of v in turn. The result is like `qkv`, with v as it was.
    """
    rotation = _Rotation(pairs, angles, partial, table_dtype)
    check_choice("packed", packed, False, True)
    check_choice("weight_offset", weight_offset, 0, 1)

    def apart(q: Array, k: Array, *others: Array, eps: float, **attrs: Any) -> tuple[Array, Array]:
        q_weight, k_weight, *angles = others
        q = normalised(q, q_weight, eps, weight_offset)
        k = normalised(k, k_weight, eps, weight_offset)
        return rotation(q, k, *angles, **attrs)

    def together(qkv: Array, *others: Array, kv_heads: int, **attrs: Any) -> Array:
        q, k, v = np.split(qkv, [-2 * kv_heads, -kv_heads], 1)
        if not q.size:
            raise ValueError("there are no heads of q")
        return np.concatenate([*apart(q, k, *others, **attrs), v], 1)

    def heads(name: str, tokens: int, q_heads: int, k_heads: int, size: int) -> Sample:
        weight = tensor(size, low=0.5 - weight_offset, high=1.5 - weight_offset)
        reach = 0.05 if tokens == 1 else 2  # one token is small enough for epsilon to count
        counts = [q_heads + 2 * k_heads] if packed else [q_heads, k_heads]
        inputs = [tensor(tokens, count, size, low=-reach, high=reach) for count in counts]
        start = sample(name, *inputs, weight, weight, eps=EPSILON)
        return start.given(kv_heads=k_heads) if packed else start

    return entry(
        keys,
        name="qk_norm_rotary",
        reference=together if packed else apart,
        samples=rotation.samples(heads),
        outputs=[in_place_of(0)] if packed else [in_place_of(0), in_place_of(1)],
        slack=NORM_SLACK,
        **rotation.keys,
    )
