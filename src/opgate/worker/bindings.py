"""Turns an entry's binding into a function of the framework's module and of all of a sample's inputs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from opgate.catalog import Aten, Case, Op
from opgate.catalog.entry import Source
from opgate.engine.call import MAIN, Binding
from opgate.engine.script import Code, entry_in_script
from opgate.engine.source import called, calls_other_code
from opgate.model import DType


def bind(
    binding: str | Binding | None, attrs: Mapping[str, Any], name_dtype: Callable[[Any, DType], Any]
) -> Callable[..., Any]:
    """Return a function of the framework's module and the inputs. `name_dtype` translates attributes' dtypes."""
    assert binding is not None

    def call(module: Any, /, *inputs: Any) -> Any:
        keywords = dict(attrs)
        for name, value in attrs.items():
            if isinstance(value, DType):
                keywords[name] = name_dtype(module, value)
        if isinstance(binding, str):
            function = attrgetter(binding)(module)
            return function(*inputs, **keywords)
        return binding(module, *inputs, **keywords)

    return call


def bindings_for(
    drawn: Case, in_framework: Callable[[Op, Mapping[str, Any]], Mapping[str, Binding]]
) -> Mapping[str, Binding]:
    """Return the bindings of a sample, as `Call.bindings` holds them. `in_framework` gives those of a registered op."""
    op, attrs = drawn.op, drawn.sample.attrs
    if op.function:
        function = bind(_calling_function(op), attrs, lambda module, dtype: getattr(module, dtype.long_name))
        return {MAIN: _for_sample(function, drawn)}
    return {key: _for_sample(binding, drawn) for key, binding in in_framework(_writable(op), attrs).items()}


def _writable(op: Op) -> Op:
    """Return an entry whose bindings can be written out, also if they call the user's own functions."""
    source = op.source
    if source is None:
        return op

    def from_the_file(binding: Binding, key: str) -> Binding:
        def call(module: Any, /, *inputs: Any, **attrs: Any) -> Any:
            if isinstance(module, Code) and calls_other_code(binding):
                return attrgetter(key)(_in_script(module, source))(module, *inputs, **attrs)
            return binding(module, *inputs, **attrs)

        return call

    if callable(op.paddle):
        op = replace(op, paddle=from_the_file(op.paddle, "paddle"))
    if isinstance(op.torch, Aten) and callable(op.torch.call):
        op = replace(op, torch=replace(op.torch, call=from_the_file(op.torch.call, "torch.call")))
    return op


def _in_script(module: Code, source: Source) -> Code:
    return entry_in_script(module, source.path, source.name, source.namesakes)


def _calling_function(op: Op) -> Binding:
    """Return what calls an entry's `function`. A script gets the function from the op module."""

    def call(module: Any, /, *inputs: Any, **attrs: Any) -> Any:
        entry: Any = _in_script(module, op.source) if op.source and isinstance(module, Code) else op
        return entry.function(*inputs, **attrs)

    return call


def _for_sample(binding: Binding, drawn: Case) -> Binding:
    """Return a binding that takes all of a sample's inputs, and gives all of the call's results."""
    op = drawn.op
    passed = [position for position, spec in enumerate(drawn.sample.inputs) if spec.passed]

    def call(module: Any, /, *inputs: Any) -> Any:
        if drawn.sample.in_training:
            called(need_gradients, module, [inputs[position] for position in drawn.differentiated])
        returned = binding(module, *(inputs[position] for position in passed))
        if op.function or op.writes:
            return called(results_of, module, returned, list(inputs), list(op.writes))
        return returned

    is_plain = not op.function and not op.writes and len(passed) == len(drawn.sample.inputs)
    return binding if is_plain and not drawn.sample.in_training else call


def need_gradients(module: Any, tensors: list[Any]) -> None:
    """Mark some tensors as a model's training does."""
    for tensor in tensors:
        if module.__name__ == "paddle":
            tensor.stop_gradient = False
        else:
            tensor.requires_grad = True


def results_of(module: Any, returned: Any, inputs: list[Any], writes: list[int]) -> list[Any]:
    """Return what a call has returned, and then the inputs that it has written."""
    written = [inputs[position] for position in writes]
    plain = type(inputs[0]) if inputs else module.Tensor
    listed = returned if isinstance(returned, tuple | list) else [returned]
    results = [result for result in listed if result is not None and not is_among(result, written)]
    if not results and not written:
        raise TypeError("the kernel returned nothing; if it writes to an input, name its position, as in `writes=[0]`")
    for result in results:
        if type(result) is not plain:  # a subclass could put off the work until it is read
            raise TypeError(f"the kernel returned a {type(result).__name__}; it must return plain tensors")
    return results + written


def is_among(result: Any, written: list[Any]) -> bool:
    """Return whether a result is one of the written inputs. Paddle's custom ops give a new object for it."""
    shares_buffer = getattr(result, "_is_shared_buffer_with", lambda _: False)
    if hasattr(result, "_is_initialized") and not result._is_initialized():  # an empty tensor may have no buffer
        return any(result is given for given in written)
    return any(result is given or (shares_buffer(given) and result.shape == given.shape) for given in written)
