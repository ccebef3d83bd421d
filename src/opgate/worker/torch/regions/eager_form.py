"""A graph as dynamo captured it, before any backend has changed it, and its copies that run on the CPU."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import torch

FLOATS = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
"""The least precise comes first."""
PURE_MODULES = re.compile(r"(torch(?!\.(_dynamo|distributed))|_?operator|math|builtins|einops)(\..*)?")
PURE_WRAPPERS = re.compile(
    r"tag_activation_checkpoint|autograd_function_apply|wrap.*|cond|while_loop|flex_attention|invoke_subgraph"
)
"""Higher-order ops that only run their subgraphs."""
CASTS = ("float", "half", "bfloat16")
UNINITIALISED = re.compile(r"(new_)?empty(_like|_strided)?")


class EagerForm:
    """Its tensors are those among the graph's arguments, and then its `state`."""

    def __init__(self, graph: Any) -> None:
        self.module = _copied(graph, _keep_only_dtype)
        self.state = [*self.module.parameters(), *self.module.buffers()]
        """Before torch 2.5, a graph holds the model's layers, and does not take their tensors as arguments."""
        self.line = _first_line(graph)
        self.names = {_name(node) for node in _nodes(self.module)}
        """Of all that it calls."""
        self.written = self._written(graph)
        """The positions of the tensors that it may write to."""
        self._on_host: dict[Any, Any] = {}

    @cached_property
    def least_precise(self) -> Any:
        """Return the least precise float among the graph's values."""
        dtypes = {node.meta["dtype"] for node in _nodes(self.module)}
        return next((dtype for dtype in FLOATS if dtype in dtypes), torch.float32)

    @cached_property
    def may_widen(self) -> bool:
        """Return False if the graph reads the bits of a tensor as another dtype."""
        views = (node for node in _nodes(self.module) if _name(node) == "view")
        return not any(
            isinstance(value, torch.dtype) for node in views for value in (*node.args, *node.kwargs.values())
        )

    @cached_property
    def why_not(self) -> str:
        """Return why the graph must not run again on the CPU, or nothing."""
        for node in _nodes(self.module):
            if node.op == "call_function" and not _is_pure(node.target):
                return f"it calls {_name(node)}, which is not one of torch's plain ops"
            if "as_strided" in _name(node) or _name(node) in ("register_hook", "backward", "data_ptr"):
                return f"it calls {_name(node)}, which acts otherwise on a copy of its tensors"
            if UNINITIALISED.fullmatch(_name(node)) and node.meta["dtype"] not in FLOATS:
                return "it may be uninitialised"
        return ""

    def run(self, arguments: Sequence[Any], state: Sequence[Any], wide: Any) -> Sequence[Any]:
        """Return the graph's results on the CPU. It computes in the dtype `wide`, or with None in its own."""
        if wide not in self._on_host:
            self._on_host[wide] = _copied(self.module, lambda node: _move_to_host(node, wide))
        module = self._on_host[wide]
        if state:
            module = copy.deepcopy(module, {id(old): new for old, new in zip(self.state, state, strict=True)})
        results: Sequence[Any] = module.forward(*arguments)
        return results

    def _written(self, graph: Any) -> list[int]:
        examples = [node.meta.get("example_value") for node in graph.graph.nodes if node.op == "placeholder"]
        tensors = [example for example in examples if isinstance(example, torch.Tensor)]
        # These ops do not say that they write to their running statistics.
        has_norm = any(re.search("batch_norm|instance_norm", name) for name in self.names)
        written = [_was_written(tensor) or (has_norm and _may_be_statistics(tensor)) for tensor in tensors]
        written += [not isinstance(tensor, torch.nn.Parameter) for tensor in self.state]
        return [position for position, is_written in enumerate(written) if is_written]


def widened(dtype: Any, wide: Any) -> Any:
    """Return the dtype that takes the place of another in a run in `wide`."""
    is_number = dtype in FLOATS or dtype is torch.complex64
    return torch.promote_types(dtype, wide) if wide and is_number else dtype


def _copied(module: Any, change: Callable[[Any], None]) -> Any:
    """Return a graph with a change made to each node, also in its subgraphs. It shares the model's layers."""
    graph = torch.fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    parts = {}
    for node in list(graph.nodes):
        if node.op in ("get_attr", "call_module"):
            part = module
            for name in node.target.split("."):
                part = getattr(part, name)
            parts[node.target] = _copied(part, change) if isinstance(part, torch.fx.GraphModule) else part
        change(node)
    return torch.fx.GraphModule(parts, graph)


def _nodes(module: Any) -> Iterator[Any]:
    for part in module.modules():
        if isinstance(part, torch.fx.GraphModule):
            yield from part.graph.nodes


def _name(node: Any) -> str:
    """Return the name of the function or the method that a node calls, without its overload."""
    if node.op not in ("call_function", "call_method"):
        return ""
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def _keep_only_dtype(node: Any) -> None:
    """Let go of the compiler's samples, some of which are the workload's tensors."""
    node.meta = {"dtype": getattr(node.meta.get("example_value"), "dtype", None)}
    node.type = None


def _move_to_host(node: Any, wide: Any) -> None:
    name = _name(node)

    def moved(value: Any) -> Any:
        if isinstance(value, torch.dtype) and "autocast" not in name:
            return widened(value, wide)
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return "cpu" if isinstance(value, str) and _is_device(value) else value

    node.args = torch.fx.node.map_aggregate(node.args, moved)
    node.kwargs = torch.fx.node.map_aggregate(node.kwargs, moved)
    if node.op == "call_method" and _is_device(name):
        node.target, node.args, node.kwargs = "cpu", node.args[:1], {}
    if wide and node.op == "call_method" and name in CASTS:
        node.target = "double" if wide is torch.float64 else "float"
    if wide and name == "_enter_autocast":
        node.args = ("cpu", None, False)
    if UNINITIALISED.fullmatch(name):
        node = _followed_by(node, "fill_", torch.nan)  # any value may stand for a NaN of the reference
    makes_floats = name and not any(source.meta.get("dtype") in FLOATS for source in node.all_input_nodes)
    if wide and node.meta["dtype"] in FLOATS and (makes_floats or UNINITIALISED.fullmatch(name)):
        _followed_by(node, "to", widened(node.meta["dtype"], wide))


def _followed_by(node: Any, method: str, argument: Any) -> Any:
    with node.graph.inserting_after(node):
        after = node.graph.call_method(method, (node, argument))
    after.meta = dict(node.meta)
    node.replace_all_uses_with(after, lambda user: user is not after)
    return after


def _is_device(text: str) -> bool:
    try:
        return torch.device(text).type not in ("cpu", "meta")
    except RuntimeError:
        return False


def _is_pure(target: Any) -> bool:
    """Return whether a function can be called again without harm."""
    if isinstance(target, torch._ops.HigherOrderOperator):
        return bool(PURE_WRAPPERS.fullmatch(target.__name__))
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return str(target).startswith(("aten.", "prims."))
    owner = getattr(target, "__objclass__", target)  # of a method of `torch.Tensor`
    module = getattr(owner, "__module__", None) or ""
    return bool(PURE_MODULES.fullmatch(module)) and not any(map(_is_device, module.split(".")))


def _was_written(example: Any) -> bool:
    """Return whether tracing has written to the fake tensor that stands for an input."""
    if example.is_inference():  # it has no version
        return not isinstance(example, torch.nn.Parameter)
    return bool(example._version)


def _may_be_statistics(example: Any) -> bool:
    return example.dim() == 1 and example.dtype in FLOATS and not example.requires_grad


def _first_line(graph: Any) -> tuple[str, int, str]:
    """Return the file, the line and the function of a graph's first op. A `forward` says more than its decorators."""
    for node in graph.graph.nodes:
        stack = re.findall(r'File "(.*)", line (\d+), in (.*)', node.stack_trace or "")
        frames = [frame for frame in stack if not frame[0].startswith(f"{torch.__path__[0]}/")]
        if node.op.startswith("call_") and frames:
            file, line, function = next((frame for frame in frames if frame[2] == "forward"), frames[0])
            return file, int(line), re.sub(r"torch_dynamo_resume_in_|_at_\d+|\W", "", function)
    return "", 0, "graph"
