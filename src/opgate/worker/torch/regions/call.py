"""One call of a compiled region, and how its eager form makes the same call."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from opgate.engine.errors import NoReferenceError
from opgate.model.comparison import Site
from opgate.worker.torch.regions.eager_form import EagerForm

TENSOR = object()
"""Stands for a tensor among a call's arguments."""


@dataclass(frozen=True)
class Source:
    """An output into which a gradient flows."""

    position: int
    base_strides: tuple[int, ...] | None = None
    """Given if the output is a view, and the gradient is that of the whole tensor."""

    def pick(self, outputs: Sequence[Any]) -> Any:
        """Return the tensor among the eager form's outputs."""
        output = outputs[self.position]
        if self.base_strides is None:
            return output
        if output._base is None or output._base.stride() != self.base_strides:
            raise NoReferenceError("its outputs are views of a tensor that the eager form lays out otherwise")
        return output._base


@dataclass(frozen=True)
class RegionCall:
    """The tensors of a backward call are those of its forward call, and then a gradient for each of `sources`."""

    form: EagerForm
    backend: Any
    arguments: Sequence[Any]
    autocast: Any
    """The dtype of the autocast that is on round the call, or None."""
    aliased: Collection[int]
    """The positions of the tensors that share their memory with another."""
    site: Site | None = None
    """That of the forward call, for a backward one."""
    sources: Sequence[Source] = ()
    wanted: Sequence[int] = ()
    """The positions of the tensors whose gradients are the results."""

    def labels(self, count: int) -> list[str]:
        """Return a name for each of the call's results."""
        if self.sources:
            return [f"gradient of input {position}" for position in self.wanted]
        written = [f"input {position}, after the call" for position in self.form.written]
        return [f"output {position}" for position in range(count - len(written))] + written

    def with_tensors(self, tensors: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Return the graph's arguments, and the tensors that are left."""
        rest = iter(tensors)
        return [next(rest) if argument is TENSOR else argument for argument in self.arguments], list(rest)

    def eager_results(self, given: Sequence[Any], wide: Any) -> list[Any]:
        """Return the eager form's results for tensors on the CPU, which stay as they are."""
        count = len(given) - len(self.sources)
        leaves = [tensor.detach().requires_grad_(place in self.wanted) for place, tensor in enumerate(given[:count])]
        tensors = [leaf.clone() if position in self.form.written else leaf for position, leaf in enumerate(leaves)]
        versions = [tensor._version for tensor in tensors]
        is_cast = bool(self.autocast) and not wide
        with torch.autocast("cpu", self.autocast, enabled=is_cast, cache_enabled=False), torch.enable_grad():
            outputs = self.form.run(*self.with_tensors(tensors), wide)
        for position, (tensor, version) in enumerate(zip(tensors, versions, strict=True)):
            if tensor._version > version and (position in self.aliased or position not in self.form.written):
                raise NoReferenceError("it writes to an input whose memory other tensors share")
        if not self.sources:
            results = [output for output in outputs if isinstance(output, torch.Tensor)]
            return [*results, *(tensors[position] for position in self.form.written)]
        return self._gradients(outputs, [leaves[position] for position in self.wanted], given[count:])

    def _gradients(self, outputs: Sequence[Any], leaves: Sequence[Any], grad_outputs: Sequence[Any]) -> list[Any]:
        targets = [source.pick(outputs) for source in self.sources]
        cast = [gradient.to(target.dtype) for gradient, target in zip(grad_outputs, targets, strict=True)]
        with torch.autograd.set_multithreading_enabled(False):
            return list(torch.autograd.grad(targets, leaves, cast, allow_unused=True, materialize_grads=True))
