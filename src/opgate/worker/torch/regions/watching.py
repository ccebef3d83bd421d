"""Shows each call of a compiled region to watcher.cc, which chooses among them as it does among kernel calls."""

from __future__ import annotations

import ctypes
import itertools
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from opgate.model.comparison import Site
from opgate.worker.live.sites import Sites
from opgate.worker.recording.dynamo import Function, follow_graphs, hidden
from opgate.worker.recording.generated_code import follow_generated_code
from opgate.worker.torch.regions.call import TENSOR, RegionCall, Source
from opgate.worker.torch.regions.eager_form import EagerForm

NAMESPACE = "compiled::"


@dataclass(frozen=True)
class Name:
    """What a region is counted as."""

    op: str
    dtype: str = "any"
    number: int = 0
    """Sets apart the graphs that were compiled for one line."""
    forward: str = ""
    """For a backward region, the op of the forward one."""


class Regions:
    """Follows the graphs that are compiled from now on. `library` is watcher.cc."""

    def __init__(self, library: ctypes.CDLL, sites: Sites, device: str) -> None:
        self._library = library
        self._sites = sites
        self._device = device
        self._numbers = itertools.count()
        self._thread = threading.local()
        library.opgate_is_in_region.restype = ctypes.c_bool
        follow_graphs(self._watched)
        follow_generated_code("torch", self._list_as_unchecked)

    @property
    def running(self) -> RegionCall | None:
        """Return the call that this thread is in."""
        return getattr(self._thread, "call", None) if self._library.opgate_is_in_region() else None

    def site(self, call: RegionCall) -> Site:
        """Return the module that makes a call, with the line of the region's first op."""
        if call.site:
            return call.site
        # The graph may have taken in `forward` itself.
        here = self._sites.at(sys._getframe(), ("forward", "_wrapped_call_impl"))
        file, line, _ = call.form.line
        module = ".".join(part for part in here.module.split(".") if part != "_orig_mod")
        return Site(module, file or here.file, line or here.line)

    def begin(
        self, name: Name, call: RegionCall | None, tensors: Sequence[Any], written: Collection[int], problem: str
    ) -> None:
        """Begin a call. One with a `problem` is counted as unchecked."""
        self._thread.call = call
        tensors = () if problem else tensors
        is_written = (ctypes.c_bool * len(tensors))(*(position in written for position in range(len(tensors))))
        texts = (name.op.encode(), str(name.number).encode(), name.forward.encode(), problem.encode())
        self._library.opgate_begin_region(*texts, len(tensors), _pointers(tensors), is_written)

    def end(self, name: Name, call: RegionCall | None, results: Sequence[Any]) -> None:
        """End a call, which is judged now if it is chosen."""
        self._thread.call = call
        results = [result for result in results if _is_plain(result)]
        self._library.opgate_end_region(name.dtype.encode(), len(results), _pointers(results))

    def _list_as_unchecked(self, kind: str) -> None:
        if not self.running:
            name = Name(f"{NAMESPACE}{kind.split()[1].lower()}")
            self._count_unchecked(name, f"it is {kind}, which has no eager form here")

    def _watched(self, graph: Any, backend: Any, compile_graph: Callable[[], Function]) -> Function:
        try:
            form = EagerForm(graph)  # first, since a backend may change the graph
        except Exception as error:
            return partial(self._never_judged, f"opgate failed to copy its graph: {error!r}", compile_graph())
        compiled = compile_graph()
        _, line, function = form.line
        dtype = str(form.least_precise).removeprefix("torch.")
        name = Name(f"{NAMESPACE}{function}_{line}", dtype, next(self._numbers))
        return lambda *arguments: self._forward(name, form, backend, compiled, arguments)

    def _never_judged(self, problem: str, compiled: Function, *arguments: Any) -> Any:
        self._count_unchecked(Name(f"{NAMESPACE}graph"), problem)
        return compiled(*arguments)

    def _count_unchecked(self, name: Name, problem: str) -> None:
        self.begin(name, None, (), (), problem)
        self.end(name, None, ())

    def _forward(self, name: Name, form: EagerForm, backend: Any, compiled: Function, arguments: Sequence[Any]) -> Any:
        tensors = [*(argument for argument in arguments if isinstance(argument, torch.Tensor)), *form.state]
        if any(map(torch._subclasses.fake_tensor.is_fake, tensors[:1])):  # some other compiler is tracing
            return compiled(*arguments)
        problem = form.why_not or _why_not(arguments, tensors)
        kept = [TENSOR if isinstance(argument, torch.Tensor) else argument for argument in arguments]
        aliased = _aliased(tensors) if form.written and not problem else ()
        call = RegionCall(form, backend, () if problem else kept, self._autocast(), aliased)
        trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        backward = _Backward(self, name, call, tensors, problem) if trains else None
        self.begin(name, call, tensors, form.written, problem)
        try:
            outputs = compiled(*arguments)
        except BaseException:
            self._library.opgate_end_region(b"", -1, None)
            raise
        self.end(name, call, [*outputs, *(tensors[position] for position in form.written if not problem)])
        if backward:
            backward.follow(outputs)
        return outputs

    def _autocast(self) -> Any:
        if torch.amp.is_autocast_available(self._device) and torch.is_autocast_enabled(self._device):
            return torch.get_autocast_dtype(self._device)
        return None


class _Backward:
    """Keeps the inputs of a forward call, and has autograd tell when that call's compiled gradient runs."""

    def __init__(self, regions: Regions, name: Name, call: RegionCall, tensors: Sequence[Any], problem: str) -> None:
        self._regions = regions
        self._name = replace(name, op=f"{name.op}_backward", forward=name.op)
        self._call = replace(call, site=replace(regions.site(call), is_backward=True))
        self._problem = problem
        self._edges: dict[tuple[Any, int], int] = {}
        self._kept: list[Any] = []
        with hidden():
            for position, tensor in enumerate(() if problem else tensors):
                if tensor.requires_grad:
                    edge = torch.autograd.graph.get_gradient_edge(tensor)
                    self._edges[edge.node, edge.output_nr] = position
                self._kept.append(tensor.detach().clone() if position in call.form.written else tensor.detach())
        self._versions = _versions(self._kept)

    def follow(self, outputs: Sequence[Any]) -> None:
        """Set the hooks. A backend that leaves the gradient to torch's own ops has made no node of its own."""
        sources: dict[Any, dict[int, Source]] = {}
        for position, output in enumerate(outputs):
            if isinstance(output, torch.Tensor) and output.requires_grad:
                if self._is_own(output.grad_fn):
                    sources.setdefault(output.grad_fn, {})[output.output_nr] = Source(position)
                elif output._base is not None and self._is_own(output._base.grad_fn):
                    base = output._base
                    sources.setdefault(base.grad_fn, {}).setdefault(base.output_nr, Source(position, base.stride()))
        for node, by_number in sources.items():
            self._hook(node, by_number, [self._edges.get(edge) for edge in node.next_functions])
        self._edges = {}

    def _is_own(self, node: Any) -> bool:
        """Return whether a node is a function that the region has applied to its inputs."""
        if not isinstance(node, torch.autograd.function.BackwardCFunction):
            return False
        if self._problem:
            return type(node).__name__ == "CompiledFunctionBackward"
        return all(edge[0] is None or edge in self._edges for edge in node.next_functions)

    def _hook(self, node: Any, sources: dict[int, Source], positions: Sequence[int | None]) -> None:
        def with_sources(grad_outputs: Sequence[Any]) -> RegionCall:
            given = [sources.get(number) for number, gradient in enumerate(grad_outputs) if gradient is not None]
            return replace(self._call, sources=[source for source in given if source])

        def before(grad_outputs: Sequence[Any]) -> None:
            call = with_sources(grad_outputs)
            given = [gradient for gradient in grad_outputs if gradient is not None]
            problem = self._problem or _why_not((), given)
            if len(given) != len(call.sources) or not given:
                problem = problem or "a gradient flows into a tensor that is not among its outputs"
            if _versions(self._kept) != self._versions:
                problem = problem or "the inputs of its forward call have changed, or are gone"
            name = replace(self._name, number=hash((self._name.number, *call.sources)))
            self._regions.begin(name, call, [*self._kept, *given], (), problem)

        def after(grad_inputs: Sequence[Any], grad_outputs: Sequence[Any]) -> None:
            pairs = zip(positions, grad_inputs, strict=False)
            results = {position: result for position, result in pairs if position is not None and _is_plain(result)}
            self._regions.end(
                self._name, replace(with_sources(grad_outputs), wanted=list(results)), [*results.values()]
            )
            # An old torch cannot tell whether the graph is kept for another pass.
            if not getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", bool)():
                self._kept = []

        node.register_prehook(torch._dynamo.disable(before))
        node.register_hook(torch._dynamo.disable(after))


def _pointers(tensors: Sequence[Any]) -> Any:
    return (ctypes.c_void_p * len(tensors))(*(tensor._cdata for tensor in tensors))


def _is_plain(value: Any) -> bool:
    if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout is not torch.strided:
        return False
    is_lazy = value.is_conj() or value.is_neg() or torch._C._functorch.is_functorch_wrapped_tensor(value)
    return not (is_lazy or value.is_nested or value.is_quantized or value.is_meta)


def _why_not(arguments: Sequence[Any], tensors: Sequence[Any]) -> str:
    if not all(map(_is_plain, tensors)):
        return "it takes a tensor of a subclass, or one that is not dense"
    for argument in arguments:
        if not isinstance(argument, torch.Tensor | int | float | None):
            return f"it takes a {type(argument).__name__}"
    return ""


def _aliased(tensors: Sequence[Any]) -> list[int]:
    storages = [tensor.untyped_storage()._cdata for tensor in tensors]
    counts = Counter(storages)
    return [position for position, storage in enumerate(storages) if counts[storage] > 1]


def _versions(tensors: Sequence[Any]) -> list[int]:
    return [tensor._version for tensor in tensors if not tensor.is_inference()]
