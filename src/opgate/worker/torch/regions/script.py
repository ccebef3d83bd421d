"""Writes the script of a wrong region: its graph as plain Python, with the call's tensors in a file beside it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from opgate.model import UsageError
from opgate.worker.torch.prepared import PAUSE_AT_EXIT
from opgate.worker.torch.regions.call import RegionCall
from opgate.worker.torch.regions.judge import WrongResult

MAX_BYTES = 64 << 20
CHECK = """
got = results[{position}].detach().cpu()
got = (torch.view_as_real(got) if got.is_complex() else got).double()
expected = data["expected"]
assert got.shape == expected.shape, got.shape
is_right = (got == expected) | ((got - expected).abs() <= data["allowed"]) | data["free"]
assert is_right.all(), f"{label}: {{(~is_right).sum()}} of {{got.numel()}} elements are wrong"
"""


def write_script(
    path: Path, call: RegionCall, inputs: Sequence[Any], wrong: WrongResult, device: str, imports: Sequence[str]
) -> None:
    """Write a script that fails while a result is wrong, or raise a `UsageError` that says why there can be none."""
    form = call.form
    if form.state or any(form.module.children()) or any(source.base_strides for source in call.sources):
        raise UsageError("its graph cannot be written as one function")
    if sum(tensor.numel() * tensor.element_size() for tensor in inputs) > MAX_BYTES:
        raise UsageError(f"its tensors take over {MAX_BYTES >> 20} MB; compile the model's layers one by one")
    code = form.module.graph.python_code("self")
    lines = [
        "from pathlib import Path",
        *(f"import {module}" for module in ("torch", *imports)),
        *(_binding(name, value) for name, value in code.globals.items() if _is_used(name, value, code.src)),
        _backend_line(call.backend),
        code.src,
        *_call_lines(call, device),
        CHECK.format(position=wrong.position, label=wrong.reference.outputs[0].label),
    ]
    arguments, grad_outputs = call.with_tensors(inputs)
    expected = wrong.reference.outputs[0]
    arrays = {
        "expected": expected.values.astype(np.float64),
        "allowed": wrong.reference.allowed(0).astype(np.float64),
        "free": expected.allowance(None).free,
    }
    tensors = {name: torch.from_numpy(np.asarray(array)) for name, array in arrays.items()}
    data = path.with_suffix(".pt")
    for file in (path, data):
        file.touch(0o600)  # they hold the workload's values
    torch.save({"arguments": arguments, "grad_outputs": grad_outputs, **tensors}, data)
    path.write_text("\n".join(lines))


def _call_lines(call: RegionCall, device: str) -> Iterator[str]:
    yield 'data = torch.load(Path(__file__).with_suffix(".pt"), weights_only=True)'
    yield f'arguments = [x.to({device!r}) if torch.is_tensor(x) else x for x in data["arguments"]]'
    yield "tensors = [x for x in arguments if torch.is_tensor(x)]"
    if call.sources:
        yield f"wanted = [tensors[position].requires_grad_() for position in {list(call.wanted)}]"
    is_dynamic = any(isinstance(argument, int) for argument in call.arguments)
    yield f"compiled = torch.compile(forward, **backend, dynamic={is_dynamic})"
    if call.autocast:
        yield f"with torch.autocast({device!r}, {call.autocast}):"
    yield f"{'    ' if call.autocast else ''}outputs = compiled(None, *arguments)"
    if call.sources:
        yield f"targets = [outputs[position] for position in {[source.position for source in call.sources]}]"
        yield f'grad_outputs = [x.to({device!r}) for x in data["grad_outputs"]]'
        yield "results = torch.autograd.grad(targets, wanted, grad_outputs, materialize_grads=True)"
        if device != "cpu":
            yield PAUSE_AT_EXIT
    else:
        written = f"[tensors[position] for position in {call.form.written}]"
        yield f"results = [x for x in outputs if torch.is_tensor(x)] + {written}"


def _backend_line(backend: Any) -> str:
    """Return the lines that leave the options of `torch.compile` in `backend`."""
    if isinstance(backend, torch._TorchCompileInductorWrapper):
        options = {name: value for name, value in backend.config.items() if isinstance(value, int | float | str)}
        return f"backend = dict(options={options})"
    for name, registered in sys.modules["torch._dynamo.backends.registry"]._COMPILER_FNS.items():
        if registered is backend and getattr(backend, "__module__", "").startswith("torch."):
            return f"backend = dict(backend={name!r})"
    return f"{_binding('compiler', backend)}\nbackend = dict(backend=compiler)"


def _is_used(name: str, value: Any, source: str) -> bool:
    return value is not torch and bool(re.search(rf"(?<![\w.]){name}\b(?!\s*=)", source))


def _binding(name: str, value: Any) -> str:
    """Return the line that gives a name its value."""
    if isinstance(value, float):
        return f"{name} = float('{value}')"
    if isinstance(value, ModuleType):
        return f"import {value.__name__} as {name}"
    modules = [getattr(value, "__module__", ""), *(module for module in sys.modules if not module.startswith("torch"))]
    for module in modules:
        if module in sys.modules and module not in ("__main__", "__mp_main__"):
            for key, found in list(getattr(sys.modules[module], "__dict__", {}).items()):
                if found is value:
                    return f"from {module} import {key} as {name}"
    raise UsageError(f"a script cannot import its {name}; define that in a module of its own")
