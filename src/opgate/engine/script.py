"""The pieces of a stand-alone script: literals, and bindings written out as statements."""

from __future__ import annotations

import ast
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from opgate.engine.call import Binding, Call, Operand
from opgate.engine.reference import Expected
from opgate.engine.tensors import FP8, Array
from opgate.model import DType

MAX_LITERAL = 64
"""A larger operand is computed, if it can be."""
MAX_WRITTEN = 2000
"""Where arrays can be kept aside, a script's text has at most about so many numbers."""

_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "matmul": "@", "pow": "**"},
    **{"gt": ">", "lt": "<", "ge": ">=", "le": "<=", "eq": "==", "ne": "!=", "and": "&", "or": "|", "xor": "^"},
}


class Code:
    """Stands in for a value and records each operation as source, so a binding's own source is never needed."""

    _text: str
    _lines: list[str]

    def __init__(self, text: str, lines: list[str] | None = None) -> None:
        vars(self).update(_text=text, _lines=[] if lines is None else lines)

    def __repr__(self) -> str:
        return self._text

    def __getattr__(self, name: str) -> Code:
        return Code(f"{self}.{name}", self._lines)

    def __setattr__(self, name: str, value: Any) -> None:
        self._lines.append(f"{self}.{name} = {literal(value)}")

    def __getitem__(self, key: Any) -> Code:
        return Code(f"{self}[{literal(key)}]", self._lines)

    def __call__(self, *args: Any, **kwargs: Any) -> Code:
        arguments = [literal(value) for value in args]
        arguments += [f"{key}={literal(value)}" for key, value in kwargs.items()]
        variable = f"t{len(self._lines)}"
        self._lines.append(f"{variable} = {self}({', '.join(arguments)})")
        return Code(variable, self._lines)

    def __neg__(self) -> Code:
        return Code(f"(-{self})", self._lines)

    def __invert__(self) -> Code:
        return Code(f"(~{self})", self._lines)

    def __iter__(self) -> Any:
        raise TypeError("a binding that unpacks a result cannot be written out; index the result")

    def __bool__(self) -> bool:
        raise TypeError("a binding that branches on a tensor cannot be written out")


def _define_operator(name: str, sign: str) -> None:
    """Let `Code` stand on either side of a binary operator."""

    def on_the_left(self: Code, other: Any) -> Code:
        return Code(f"({self} {sign} {literal(other)})", self._lines)

    def on_the_right(self: Code, other: Any) -> Code:
        return Code(f"({literal(other)} {sign} {self})", self._lines)

    setattr(Code, f"__{name}__", on_the_left)
    setattr(Code, f"__r{name}__", on_the_right)


for _name, _sign in _OPERATORS.items():
    _define_operator(_name, _sign)


def entry_in_script(module: Code, path: str, name: str, namesakes: int) -> Code:
    """Return what stands for an entry of an op module, as the file is when the script runs."""
    return Code(f"[op for op in op_module({path!r})['OPS'] if op.name == {name!r}][{namesakes}]", module._lines)


class _Aside(dict[str, Array]):
    """The arrays that a script loads, by name."""

    numbers_written = 0

    def source_of(self, array: Array) -> str:
        """Keep a large array, and return the source that gives it. Return nothing for one that may be written out."""
        if array.size <= 4 or (array.size <= 4 * MAX_LITERAL and self.numbers_written < MAX_WRITTEN):
            self.numbers_written += array.size
            return ""
        name = f"a{len(self)}"
        self[name] = array
        if array.dtype == np.float64:
            with np.errstate(all="ignore"):
                narrow = array.astype(np.float32)
            if np.array_equal(narrow, array, equal_nan=True):
                self[name] = narrow
                return f'data["{name}"].astype("float64")'
        return f'data["{name}"]'


_ASIDE: ContextVar[_Aside | None] = ContextVar("aside", default=None)


@contextmanager
def arrays_kept_aside() -> Iterator[dict[str, Array]]:
    """Yield the large arrays of what is written out in this block. The script must load them into `data`."""
    aside = _Aside()
    token = _ASIDE.set(aside)
    try:
        yield aside
    finally:
        _ASIDE.reset(token)


def keeps_arrays_aside() -> bool:
    """Return whether a large array costs the script that is being written no text."""
    return _ASIDE.get() is not None


def array_literal(array: Array) -> str:
    """Return the shortest of the plain ways to write an array."""
    if array.dtype.names:
        return f"{array_literal(array.view(np.uint8))}.view({array.dtype})"
    aside = _ASIDE.get()
    if aside is not None and (source := aside.source_of(array)):
        return source
    dtype = "" if array.dtype.name in ("float64", "int64", "bool") and array.size else f", {array.dtype.name!r}"
    numbers = array.ravel().tolist()
    if array.dtype.name in ("float32", "float16"):
        numbers = [float(str(number)) for number in array.ravel()]  # the fewest digits that give the same number
    if len(numbers) > 4 and len(set(map(repr, numbers))) == 1:
        return f"np.full({array.shape}, {numbers[0]}{dtype})"
    if not numbers:
        return f"np.zeros({array.shape}{dtype})"
    return f"np.array({np.reshape(np.array(numbers, object), array.shape).tolist()}{dtype})"


def operand_literal(operand: Operand, stored: bool = False) -> str:
    """Return the source of an operand's values: in a wide array, or `stored` in their own dtype."""
    if stored and operand.dtype is DType.BF16:
        return f"to_bf16({operand_literal(operand)})"
    if stored and operand.dtype in FP8:
        return f"to_bits({operand_literal(operand)}, {operand.dtype.long_name!r})"
    is_whole = operand.block.values.shape == operand.shape and not operand.source
    if is_whole or math.prod(operand.shape) <= MAX_LITERAL:
        return array_literal(operand.storage() if stored else operand.values())
    source = f"np.resize({operand.source or array_literal(operand.block.values)}, {operand.shape})"
    return f"{source}.astype({operand.dtype.long_name!r})" if stored else source


def tolerance_literal(allowed: Array) -> str:
    """Return tolerances in two digits, as one number if they are all alike."""
    finite = np.minimum(allowed, 1e300)
    if not finite.size or finite.max() <= 1.1 * finite.min():
        return f"{finite.max(initial=0):.2g}"
    short = np.array([float(f"{tolerance:.2g}") for tolerance in finite.ravel()])
    return array_literal(short.reshape(finite.shape))


def output_values(position: int, expected: Expected) -> str:
    """Return the source of an output's values as real numbers."""
    got = f"got[{position}]"
    if expected.dtype is DType.BF16:
        return f"from_bf16({got})"
    if expected.dtype in FP8:
        return f"from_bits({got})"
    if expected.is_complex:
        return f"(np.stack([{got}.real, {got}.imag], -1) if np.iscomplexobj({got}) else {got})"
    return got


def literal(value: Any) -> str:
    """Return Python source that evaluates to `value`."""
    if isinstance(value, np.ndarray):
        return array_literal(value)
    if isinstance(value, dict):
        items = ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items())
        return "{" + items + "}"
    if isinstance(value, list):
        items = ", ".join(literal(item) for item in value)
        return f"[{items}]"
    if isinstance(value, tuple):
        items = "".join(f"{literal(item)}, " for item in value)
        return f"({items})"
    if isinstance(value, DType):
        return repr(value.value)
    if isinstance(value, np.generic):
        return repr(value.item())
    return repr(value)


def traced(name: str, function: Callable[..., Any], first: Sequence[str], inputs: Sequence[Operand] = ()) -> str:
    """Return the source of a function that does what `function` does to the values named `first` and to `inputs`."""
    lines = statements(function, first, inputs, "return {}")
    parameters = ", ".join([*first, *(f"x{position}" for position in range(len(inputs)))])
    body = "".join(f"    {line}\n" for line in lines)
    return f"def {name}({parameters}):\n{body}"


def call_lines(binding: Binding, module: str, call: Call) -> list[str]:
    """Return the lines that apply an op to `x0`, `x1` and so on, and leave a list in `outputs`."""
    lines = statements(binding, [module], call.operands, "outputs = {}")
    return [*lines, "outputs = outputs if isinstance(outputs, (tuple, list)) else [outputs]"]


def gradient_arguments(call: Call) -> str:
    """Return the source of three lists: the outputs that a gradient flows into, the wanted inputs, and what flows."""
    targets = ", ".join(f"outputs[{position}]" for position in call.grad_outputs)
    sources = ", ".join(f"x{position}" for position in call.wanted)
    return f"[{targets}], [{sources}], [{', '.join(given_names(call)[len(call.operands) :])}]"


def given_names(call: Call) -> list[str]:
    """Return the variable of each of `call.given`."""
    return [f"x{position}" for position in range(len(call.operands))] + [f"g{each}" for each in call.grad_outputs]


def mode_lines(function: Callable[..., Any], first: str, arguments: dict[str, Any], observe_inputs: bool) -> str:
    """Return the statements that call a mode's function, and leave the outputs in `got`."""
    before = ""
    after = ""
    if observe_inputs:
        before = f"before = {literal([*arguments['inputs'], *arguments['cotangents'].values()])}\nafter = []\n"
        after = "after = [array for array, _ in after]\n"
        inputs = Code(f"[array.copy() for array in before[:{len(arguments['inputs'])}]]")
        arguments = {**arguments, "inputs": inputs, "after": Code("after")}
    lines = "".join(f"    {key}={literal(value)},\n" for key, value in arguments.items())
    return f"{before}got = {function.__name__}(\n    {first},\n{lines})\n{after}"


def statements(
    function: Callable[..., Any], first: Sequence[str], inputs: Sequence[Operand] = (), last: str = ""
) -> list[str]:
    """Return the lines that do what `function` does. The result goes into the template `last`, if there is one."""
    lines: list[str] = []
    arguments = [Code(parameter, lines) for parameter in first]
    for position, operand in enumerate(inputs):
        argument = Code(f"x{position}", lines)
        # Real values, so that a binding can compute with them.
        vars(argument).update(shape=list(operand.shape), ndim=len(operand.shape))
        arguments.append(argument)
    result = literal(function(*arguments))
    if lines and lines[-1].startswith(f"{result} = "):
        result = lines.pop().partition(" = ")[2]
    if last:
        lines.append(last.format(result))
    everything = "\n".join(lines)
    for position, line in enumerate(lines):
        variable, _, value = line.partition(" = ")
        if re.fullmatch(r"t\d+", variable) and len(re.findall(rf"\b{variable}\b", everything)) == 1:
            lines[position] = value
    return lines


def imported_by(runner: type) -> list[str]:
    """Return the vendor's modules that the files of a runner's classes import with a plain, top-level `import`."""
    modules = []
    for base in runner.__mro__:
        if base.__module__.partition(".")[0] in ("opgate", *sys.stdlib_module_names):
            continue
        for statement in ast.parse(inspect.getsource(sys.modules[base.__module__])).body:
            if isinstance(statement, ast.Import):
                modules += [alias.name for alias in statement.names]
    known = ("opgate", "numpy", "torch", *sys.stdlib_module_names)
    return [module for module in modules if module.partition(".")[0] not in known]


def with_imports(source: str) -> str:
    """Return source with its plain imports once each, and with those that its literals need."""
    seen = set()
    lines = []
    head = ["from math import inf, nan"] if re.search(r"(?<![\w.])(inf|nan)\b", source) else []
    for line in [*head, "import numpy as np", *source.splitlines()]:
        if line not in seen:
            lines.append(line)
        if line.startswith(("import ", "from math ")):
            seen.add(line)
    return "\n".join([*lines, ""])
