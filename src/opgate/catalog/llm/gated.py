"""The gated activation of a feed-forward layer."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgate.catalog.domain import Domain
from opgate.catalog.entry import Op, Sample, sample, tensor
from opgate.catalog.llm.shared import Output, buffer, check_choice, entry
from opgate.engine.tensors import Array
from opgate.model import UsageError

ACTIVATIONS = {
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * np.vectorize(math.erfc, otypes=[np.float64])(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "quick_gelu": lambda x: x / (1 + np.exp(-1.702 * x)),
}


@dataclass(frozen=True)
class Gate:
    """The conventions of a gated activation. `gated_activation` explains them."""

    activation: str = "silu"
    layout: str = "halves"
    limit: float | None = None
    up_offset: float = 0

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, *ACTIVATIONS)
        check_choice("layout", self.layout, "halves", "interleaved", "separate")
        check_choice("up_offset", self.up_offset, 0, 1)
        if self.limit is not None and not (isinstance(self.limit, int | float) and self.limit > 0):
            raise UsageError(f"`limit` must be a positive number or None, not {self.limit!r}")

    def __call__(self, x: Array, up: Array | None = None) -> Array:
        """Return the activation of one tensor that holds both parts, or of the two parts."""
        gate, up = self._parts(x) if up is None else (x, up)
        if self.limit:
            gate = np.minimum(gate, self.limit)
            up = np.clip(up, -self.limit, self.limit)
        return np.asarray(ACTIVATIONS[self.activation](gate) * (up + self.up_offset))

    def _parts(self, x: Array) -> tuple[Array, Array]:
        if self.layout == "halves":
            gate, up = np.split(x, 2, -1)
            return gate, up
        pairs = x.reshape(*x.shape[:-1], -1, 2)
        return pairs[..., 0], pairs[..., 1]

    def samples(self) -> list[Sample]:
        """Return the samples in this layout."""

        def rows(name: str, tokens: int, width: int, size: float = 4) -> Sample:
            if self.layout == "separate":
                return sample(name, *[tensor(tokens, width, low=-size, high=size)] * 2)
            return sample(name, tensor(tokens, 2 * width, low=-size, high=size))

        samples = [
            rows("rows", 3, 32),
            rows("one_token", 1, 128).edge(),
            rows("width_769", 2, 769).edge().forward_only(),
            rows("width_5125", 2, 5125).edge().forward_only(),
            rows("exp_overflows", 2, 32, size=120).edge().forward_only(),
        ]
        if self.limit:
            samples.append(rows("beyond_the_limit", 4, 32, size=2 * self.limit).forward_only())
        return samples


def gated_activation(
    *, activation: str = "silu", layout: str = "halves", limit: float | None = None, up_offset: float = 0, **keys: Any
) -> Op:
    """`kernel(x)` gives `activation(gate) * (up + up_offset)`, where `x` is (tokens, 2 * width).

    `activation` is "silu", "gelu", "gelu_tanh" or "quick_gelu", which is `x * sigmoid(1.702 * x)`. With
    `layout="halves"` the gate is the first half of a row, and with "interleaved" its even elements. With "separate" the
    signature is `kernel(gate, up)`. A `limit` first clamps the gate from above, and `up` from both sides.

    GPT-OSS has `activation="quick_gelu", layout="interleaved", limit=7, up_offset=1`.
    """
    gate = Gate(activation, layout, limit, up_offset)
    parts = 1 if layout == "separate" else 2
    return entry(
        keys,
        name="gated_activation",
        reference=gate,
        samples=gate.samples(),
        outputs=[Output(buffer(lambda x, *_: (*x.shape[:-1], x.shape[-1] // parts)), 0 if parts == 1 else None)],
        domain=Domain(shapes="sizes", special=False),
    )
