"""The experts of a mixture, whole and as the grouped product inside them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opgate.catalog.case import Case
from opgate.catalog.domain import Domain
from opgate.catalog.entry import Input, Op, Sample, computed, sample, tensor
from opgate.catalog.llm.gated import Gate
from opgate.catalog.llm.shared import Output, buffer, check_choice, entry, in_place_of
from opgate.engine.tensors import Array
from opgate.model import DType

SLACK = 4
"""A kernel may round both products, the activation, each weighted result and each partial sum.

The experts of transformers do so, and their worst element in bf16 is off by 2.5 times the usual tolerance."""
MAX_EXPERTS = 512


def _matrices(count: int, outputs: int, inputs: int, gain: float = 1) -> Input:
    """Describe weights whose products are about `gain` times as large as their inputs."""
    reach = gain * (3 / inputs) ** 0.5
    return tensor(count, outputs, inputs, low=-reach, high=reach)


def _samples(dtype: DType, gate: Gate, has_bias: bool, weights_dtype: DType | None, ids_dtype: DType) -> list[Sample]:
    def routed(name: str, ids: ArrayLike, count: int, hidden: int = 64, width: int = 32, gain: float = 1) -> Sample:
        tokens, k = np.shape(ids)
        layers = [_matrices(count, 2 * width, hidden, gain), _matrices(count, hidden, width)]
        # The gradient of wider weights would be held to their precision, and comes from rounded results.
        weights = tensor(tokens, k, low=0.25, high=0.75, dtype=weights_dtype, grad=weights_dtype in (None, dtype))
        routes = [weights, tensor(values=ids, dtype=ids_dtype)]
        biases = [tensor(count, size, low=-0.5, high=0.5) for size in (2 * width, hidden)] if has_bias else []
        return sample(name, tensor(tokens, hidden), *layers, *routes, *biases).forward_only()

    def spread(tokens: int, count: int, k: int) -> Array:
        return np.argsort(np.random.RandomState(0).rand(tokens, count))[:, :k]

    edges = [
        routed("one_token", [[2, 0]], 4),
        routed("one_expert_has_all", [[2]] * 67, 4),
        routed("idle_experts", [[1, 4], [4, 1], [4, 3]], 6),
        routed("eight_of_sixteen", spread(5, 16, 8), 16),
        routed("off_tile", spread(35, 3, 2), 3, hidden=136, width=72),
    ]
    first = routed("tokens", [[3, 0], [1, 3], [0, 2], [3, 2], [1, 0]], 4, hidden=48, width=16)
    samples = [sample(first.name, *first.inputs), *(edge.edge() for edge in edges)]
    if gate.limit:
        samples.append(routed("beyond_the_limit", spread(5, 4, 2), 4, gain=gate.limit / 2))
    return samples


def _has_routes_of_a_model(case: Case) -> bool:
    weights, ids = case.values[3:5]
    has_repeats = (np.diff(np.sort(ids)) == 0).any()
    return not has_repeats and weights.shape == ids.shape and case.shapes[1][0] <= MAX_EXPERTS


def experts(
    *,
    activation: str = "silu",
    layout: str = "halves",
    limit: float | None = None,
    up_offset: float = 0,
    bias: bool = False,
    weights_dtype: DType | None = DType.FP32,
    ids_dtype: DType = DType.INT32,
    **keys: Any,
) -> Op:
    """`kernel(x, gate_up, down, weights, ids)` gives the weighted sum of `down[e] @ gated(gate_up[e] @ x)`.

    `x` is (tokens, hidden), `gate_up` is (experts, 2 * width, hidden) and `down` is (experts, hidden, width). `weights`
    and `ids` are (tokens, k), as `routing` gives them. With `bias=True` the biases of both products follow, as
    (experts, 2 * width) and (experts, hidden). The other options are those of `gated_activation`.
    """
    check_choice("layout", layout, "halves", "interleaved")
    check_choice("bias", bias, False, True)
    check_choice("weights_dtype", weights_dtype, DType.FP32, None)
    check_choice("ids_dtype", ids_dtype, DType.INT32, DType.INT64)
    gate = Gate(activation, layout, limit, up_offset)

    def reference(x: Array, gate_up: Array, down: Array, weights: Array, ids: Array, *biases: Array) -> Array:
        first_bias, second_bias = biases or (np.zeros(gate_up.shape[:2]), np.zeros(down.shape[:2]))
        if len(x) != len(ids) or len({*map(len, (gate_up, down, first_bias, second_bias))}) > 1:
            raise ValueError("the inputs differ in their tokens or their experts")
        result = np.zeros(x.shape)
        for expert in np.unique(ids):
            tokens, places = np.nonzero(ids == expert)
            inner = gate(x[tokens] @ gate_up[expert].T + first_bias[expert])
            result[tokens] += weights[tokens, places, None] * (inner @ down[expert].T + second_bias[expert])
        return result

    return entry(
        keys,
        name="experts",
        reference=reference,
        samples=lambda dtype: _samples(dtype, gate, bias, weights_dtype, ids_dtype),
        outputs=[in_place_of(0)],
        slack=SLACK,
        domain=Domain(values=[(-4, 4), None, None, None], special=False, where=_has_routes_of_a_model),
    )


def grouped_product(x: Array, matrices: Array, ends: Array) -> Array:
    """Return each run of rows times its own matrix."""
    if ends[-1] != len(x):
        raise ValueError("the last group must end at the last row")
    runs = np.split(x, ends[:-1])
    return np.concatenate([run @ matrix for run, matrix in zip(runs, matrices, strict=True)])


def _groups(name: str, sizes: list[int], inputs: int = 32, outputs: int = 16) -> Sample:
    return sample(name, tensor(sum(sizes), inputs), tensor(len(sizes), inputs, outputs), sizes=sizes)


GROUPS = [
    _groups("groups", [2, 4, 1], 16, 8),
    _groups("empty_groups", [0, 3, 0, 2, 0]).edge().forward_only(),
    _groups("one_group_has_all", [0, 67, 0]).edge().forward_only(),
    _groups("off_tile", [1, 130, 15], 136, 72).edge().forward_only(),
]


def _with_ends(groups: Sample) -> Sample:
    """Return a sample with a tensor of ends in place of its sizes. The groups keep their shares of any rows."""

    def ends(x: Array, matrices: Array) -> Array:
        totals = np.cumsum(np.resize(groups.attrs["sizes"], len(matrices)))
        return np.asarray(totals * len(x) // max(totals[-1], 1))

    return replace(groups, attrs={}).given(computed(ends, dtype=DType.INT32))


def _has_aligned_rows(case: Case) -> bool:
    """These kernels need rows of whole 16 bytes."""
    count, inputs, outputs = case.shapes[1]
    return count <= MAX_EXPERTS and inputs % 8 == 0 and outputs % 8 == 0


def grouped_matmul(**keys: Any) -> Op:
    """`kernel(x, matrices, ends)` multiplies each run of rows by its own matrix.

    `x` is (rows, inputs) and `matrices` is (groups, inputs, outputs). The int32 `ends` says where each group ends.
    """
    return entry(
        keys,
        name="grouped_matmul",
        reference=grouped_product,
        samples=[_with_ends(groups) for groups in GROUPS],
        outputs=[Output(buffer(lambda x, matrices: (len(x), matrices.shape[2])))],
        domain=Domain(special=False, where=_has_aligned_rows),
    )
