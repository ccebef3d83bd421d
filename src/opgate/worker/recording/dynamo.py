"""Hooks into `torch.compile`. Each is set when the workload imports that part of torch, which most never do."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from opgate.worker.recording.after_import import after_import

Function = Callable[..., Any]
OnGraph = Callable[[Any, Any, Callable[[], Function]], Function]
"""Takes a graph, its backend and a function that compiles it. Gives what is to run in the graph's place."""

COMPILERS = (
    ("torch._dynamo.convert_frame", "_compile"),
    ("torch._inductor.compile_fx", "compile_fx"),
    ("torch._inductor.compile_fx", "fx_codegen_and_compile"),  # a backward graph is compiled at its first call
    ("torch._subclasses.fake_tensor", "FakeTensorMode.dispatch"),  # it runs real kernels on constants
    ("torch.export._trace", "_export"),
)
KEEPS_GRAPH = (
    "torch._dynamo.backends.debugging.eager",
    "torch._dynamo.backends.debugging.make_eager",
    "torch._dynamo.eval_frame.",
    "torch._dynamo.testing.",
)
"""How the names begin of torch's backends that only run, count or explain a graph."""
_thread = threading.local()


def wrap_after_import(module: str, path: str, wrap: Callable[[Function], Function]) -> None:
    """Replace a module's function or method as soon as the module is imported, if this version has it."""

    def replace(_: str) -> None:
        *owners, name = path.split(".")
        owner: Any = sys.modules[module]
        for part in owners:
            owner = getattr(owner, part, None)
        if hasattr(owner, name):
            setattr(owner, name, wrap(getattr(owner, name)))

    after_import(module, replace)


def is_hidden() -> bool:
    """Return whether this thread is within `hidden`."""
    return getattr(_thread, "is_hidden", False)


@contextmanager
def hidden() -> Iterator[None]:
    """Hide this thread's kernel calls from the recorder and the watcher."""
    enable = sys.modules["torch"].autograd._enable_record_function
    was_hidden = is_hidden()
    _thread.is_hidden = True
    enable(False)
    try:
        yield
    finally:
        _thread.is_hidden = was_hidden
        enable(not was_hidden)


def untraced(function: Function) -> Function:
    """Return a function that dynamo leaves alone, with all that it calls, also in the midst of a compiled function."""
    set_eval_frame = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame

    def call(*args: Any, **kwargs: Any) -> Any:
        prior = set_eval_frame(None)
        try:
            return function(*args, **kwargs)
        finally:
            set_eval_frame(prior)

    return call


def follow_graphs(on_graph: OnGraph) -> None:
    """Hand each graph that dynamo would compile to a function, and hide the compilers' own kernel calls."""

    def handing_over(call_user_compiler: Function) -> Function:
        def hand_over(output: Any, graph: Any, *more: Any) -> Any:
            compile_graph = functools.partial(call_user_compiler, output, graph, *more)
            backend = _innermost(output.compiler_fn)
            is_stored = output.export or getattr(output, "package", None)
            if is_stored or backend_name(backend).startswith(KEEPS_GRAPH):
                return compile_graph()
            return on_graph(graph, backend, compile_graph)

        return hand_over

    def skip_own_frames(module: str) -> None:
        for function in (untraced(print), _hiding(print)):
            sys.modules[module].eval_frame.skip_code(function.__code__)

    after_import("torch._dynamo", skip_own_frames)
    wrap_after_import("torch._dynamo.output_graph", "OutputGraph.call_user_compiler", handing_over)
    for module, path in COMPILERS:
        wrap_after_import(module, path, _hiding)


def backend_name(backend: Any) -> str:
    """Return the module and the name of a backend's function or class."""
    named = backend if hasattr(backend, "__qualname__") else type(backend)
    return f"{named.__module__}.{named.__qualname__}"


def _innermost(backend: Any) -> Any:
    """Return a backend without the wrappers that torch has put round it."""
    for name in ("_torchdynamo_orig_backend", "_torchdynamo_orig_callable", "compiler_fn"):
        inner = getattr(backend, name, None)
        if inner is not None and inner is not backend:
            return _innermost(inner)
    return backend


def _hiding(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with hidden():
            return function(*args, **kwargs)

    return call
