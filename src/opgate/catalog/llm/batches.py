"""The batches of sequences that break attention kernels, whether their keys are packed or in a cache."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opgate.catalog.entry import Generated, Input, Sample, tensor
from opgate.engine.tensors import Array

HEAD_SIZES = (64, 128)
GROUPS = (2, 1, 7)
MAX_KV_HEADS = 8
MAX_VALUE = 64
"""Generated samples stay below this. Far larger logits leave 16 bits no digits."""
FAR = 128
"""The exponential of this logit overflows in fp32, and that of its opposite is zero."""
FAR_QUERY = 32


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The lengths, the heads and the attributes of one sample."""

    name: str
    keys: Sequence[int]
    queries: Sequence[int] = ()
    head_size: int
    group: int
    kv_heads: int = 1
    attrs: Mapping[str, Any] = field(default_factory=dict)
    logits: tuple[float, float] | None = None
    """The logits of the first key and of the last, if they are not random. The others lie on a line between."""
    query_bound: float = 2
    is_edge: bool = True
    only_deep: bool = False

    def offsets(self, q: Array, k: Array) -> tuple[Array, Array]:
        """Return where each sequence starts among the queries and among the keys, and where the last one ends.

        Generators and the shrinker change the number of tokens. The last sequences then grow, shrink or go.
        """
        query_starts, key_starts = (np.cumsum([0, *lengths[:-1]]) for lengths in (self.queries, self.keys))
        remains = (query_starts < len(q)) & (key_starts < len(k))
        return np.append(query_starts[remains], len(q)), np.append(key_starts[remains], len(k))

    def tensors(self) -> tuple[Input, Input, Input]:
        """Return the queries, the keys and the values, each as (tokens, heads, features)."""
        q = tensor(sum(self.queries), self.kv_heads * self.group, self.head_size)
        q = replace(q, low=-self.query_bound, high=self.query_bound)
        v = tensor(sum(self.keys), self.kv_heads, self.head_size)
        if self.logits is None:
            return q, v, v
        # The logits are whole numbers from one feature, so a kernel that rounds them to 16 bits loses nothing.
        queries, keys = np.zeros(q.shape), np.ones(v.shape)
        logits = np.linspace(*self.logits, len(keys)).round()
        queries[..., -1] = FAR_QUERY
        keys[..., -1] = logits[:, None] / (FAR_QUERY * self.attrs.get("scale", self.head_size**-0.5))
        return replace(q, values=queries), replace(v, values=keys), v

    def sample(self, *inputs: Input) -> Sample:
        """Return the batch's sample with these inputs."""
        plain = Sample(self.name, inputs, dict(self.attrs), only_deep=self.only_deep)
        if self.logits:
            plain = replace(plain, generated=Generated.VALUES)
        return plain.edge().forward_only() if self.is_edge else plain


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """The heads that a kernel takes, and which of the optional attributes."""

    head_sizes: Sequence[int]
    groups: Sequence[int]
    scale: bool
    window: bool = False
    soft_cap: bool = False

    def batch(self, name: str, keys: Sequence[int], attrs: Mapping[str, Any] | None = None, **changes: Any) -> Batch:
        """Return a batch with the first head size, the first group and plain attributes, but for the changes."""
        batch = Batch(name=name, keys=keys, **{"head_size": self.head_sizes[0], "group": self.groups[0], **changes})
        halvings = np.log2(batch.head_size) // 2
        scale = float(2**-halvings) if batch.logits else batch.head_size**-0.5
        plain = {"scale": scale, "window": None, "soft_cap": None}
        taken = {name: value for name, value in plain.items() if getattr(self, name)}
        return replace(batch, attrs={**taken, **(attrs or {})})

    def edges(self) -> Iterator[Batch]:
        """Yield the batches that every kind of attention gets. The caller gives them their queries."""
        yield self.batch("one_token", [1])
        yield self.batch("three_kv_heads", [5], kv_heads=3)
        yield self.batch("around_16_and_32", [14, 1, 16, 17, 18, 30, 34])
        yield self.batch("around_64", [62, 64, 65, 66])
        yield self.batch("around_128", [126, 130])
        yield self.batch("around_256", [254, 258], only_deep=True)
        yield self.batch("rising_logits", [134], logits=(-FAR, FAR))
        yield self.batch("falling_logits", [134], logits=(FAR, -FAR))
        yield self.batch("negative_logits", [3, 18], logits=(-FAR, 8 - FAR))
        for head_size in self.head_sizes[1:]:
            yield self.batch(f"head_size_{head_size}", [18, 3], head_size=head_size)
        for group in self.groups[1:]:
            yield self.batch(f"group_of_{group}", [18, 3], group=group, kv_heads=2)
        if self.scale:
            yield self.batch("other_scale", [18, 3], {"scale": 0.3 * self.head_sizes[0] ** -0.5})
        if self.window:
            yield self.batch("window_of_3", [18, 2, 3, 4], {"window": 3})
            yield self.batch("window_of_67", [200], {"window": 67})  # whole tiles are hidden
        if self.soft_cap:
            yield self.batch("soft_cap", [18, 3], {"soft_cap": 2.0})
            yield self.batch("far_beyond_the_cap", [34], {"soft_cap": 2.0}, logits=(-FAR, FAR))

    def takes(self, q: Array, k: Array) -> bool:
        """Return whether the heads of some queries and keys are among those that the kernel takes."""
        _, kv_heads, head_size = k.shape
        has_shape = q.shape[2] == head_size and head_size in self.head_sizes
        return has_shape and kv_heads <= MAX_KV_HEADS and q.shape[1] / kv_heads in self.groups
