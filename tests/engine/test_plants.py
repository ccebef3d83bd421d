"""A fault of each kind in Paddle's kernels and on the example torch device, found through each source of cases."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from harness import ROOT, Project
from opgate.junit.read import Report
from opgate.model import Outcome, matches

SOURCES = Path(__file__).with_name("plants")
COMPILE = """
import sys
from pathlib import Path
from opgate.worker import compile_for_paddle
print(compile_for_paddle(Path(sys.argv[1]), Path(sys.argv[2]), ["-fno-access-control"]))
"""
MODELS = {
    "paddle": """
        import paddle
        for name in {names}:
            x = paddle.uniform([6, 6], min=0.1, max=0.9)
            x.stop_gradient = False
            getattr(paddle if hasattr(paddle, name) else paddle.nn.functional, name)(x).backward()
        paddle.multiply(*(paddle.rand([64, 32]).astype("bfloat16") for _ in range(2)))
    """,
    "torch": """
        import torch
        for name in {names}:
            x = torch.rand(6, 6, requires_grad=True)
            getattr(torch if hasattr(torch, name) else torch.nn.functional, name)(x).backward(torch.rand(6, 6))
        torch.hypot(*(torch.rand(64, 32).bfloat16() for _ in range(2)))
        torch.rand(6, 6).asin_()
        torch.empty(8, 8).exponential_().geometric_(0.3)
    """,
}
ENTRIES = """
{imports}
from dataclasses import replace
from opgate.catalog import sample, tensor
from opgate.catalog.load import built_in

OWN = [sample("own", tensor(3, 5, low=0.1, high=0.9))]
OPS = [replace(next(op for op in built_in() if op.name == name), samples=OWN) for name in {names}]
"""
CHANGED = ": changed"
OVERRUN = "wrote past the end of its output 0"
UNWRITTEN = "in used memory"
LATER = "after a later call"
STALE = "with other values in the same buffers"


class Plant(NamedTuple):
    """A kernel that `plants/` gives a fault, the end of the ids that must fail, and a part of their signature."""

    backend: str
    kernel: str
    label: str
    signature: str | None
    """None for a control, whose cases must pass."""
    dtype: str = "fp32"
    is_unary: bool = True
    """Only such an op gets an entry of the user's."""
    in_trace: str | None = ""
    """The label of the replay, if it is another. None if the model never makes such a call."""

    @property
    def op(self):
        return self.kernel.removesuffix("_grad").removesuffix("_backward")

    def tests(self):
        """Return a pattern for each source: the catalog, a trace, and a user's entry."""
        entry = self.kernel.replace("_backward", "_grad")
        samples = ["matrix", "own"] if self.is_unary else ["*"]
        patterns = [f"catalog::{entry}[{self.dtype}-{sample}-{self.label}]" for sample in samples]
        if self.in_trace is not None:
            patterns.append(f"model::{self.kernel}[{self.dtype}-*-{self.in_trace or self.label}]")
        return patterns


PLANTS = {
    "paddle": [
        Plant("cpu", "sin", "eager", CHANGED),
        Plant("cpu", "cos", "eager", OVERRUN),
        Plant("cpu", "atan", "eager", UNWRITTEN),
        Plant("cpu", "sinh", "repeats", LATER),
        Plant("cpu", "cosh", "layouts", "with input 0 offset"),
        Plant("cpu", "asinh", "repeats", STALE),
        Plant("cpu", "tanh", "in_place_targets", "with the target offset"),
        Plant("cpu", "exp", "in_place", "wrong value"),
        Plant("cpu", "multiply", "eager", "biased", "bf16", is_unary=False),
        Plant("cpu", "tan_grad", "eager", "wrote to its input 1"),
        Plant("cpu", "asin_grad", "eager", OVERRUN),
        Plant("cpu", "acos_grad", "eager", UNWRITTEN),
        Plant("cpu", "atanh_grad", "repeats", LATER),
        Plant("cpu", "square_grad", "layouts", "with incoming gradient 0 offset"),
        Plant("cpu", "log1p_grad", "layouts", "with input 0 offset"),
        Plant("cpu", "log_grad", "repeats", STALE),
        Plant("cpu", "erf", "*", None),
        Plant("cpu", "erf_grad", "*", None),
        Plant("onednn", "tanh", "static", "wrote to its input 0"),
        Plant("onednn", "exp", "static", OVERRUN),
        Plant("onednn", "sqrt", "*_repeats", STALE),
        Plant("onednn", "sigmoid_grad", "static_repeats", STALE),
        Plant("onednn", "abs", "static*", None),
    ],
    "torch": [
        Plant("example", "sin", "eager", CHANGED),
        Plant("example", "cos", "eager", OVERRUN),
        Plant("example", "atan", "eager", UNWRITTEN),
        Plant("example", "sinh", "repeats", LATER),
        Plant("example", "cosh", "layouts", "with input 0 padded"),
        Plant("example", "asinh", "repeats", STALE),
        Plant("example", "tan", "out_targets", "with the target strided", in_trace=None),
        Plant("example", "asin", "in_place_targets", " transposed", in_trace="layouts"),
        Plant("example", "exp", "out_targets", "with input 0 as the target", in_trace=None),
        Plant("example", "hypot", "eager", "biased", "bf16", is_unary=False),
        Plant("example", "exponential", "generator", "repeats", is_unary=False),
        Plant("example", "geometric", "generator", "repeats", is_unary=False),
        Plant("example", "tanh_backward", "eager", CHANGED),
        Plant("example", "sigmoid_backward", "eager", OVERRUN),
        Plant("example", "silu_backward", "eager", UNWRITTEN),
        Plant("example", "mish_backward", "repeats", LATER),
        Plant("example", "hardswish_backward", "layouts", " 0 expanded"),
        Plant("example", "softplus_backward", "repeats", STALE),
        Plant("example", "erf", "*", None),
    ],
}


def run_plants(folder, framework, python, env):
    plants = PLANTS[framework]
    project = Project(folder / "project")
    project.env["OPGATE_LEASES"] = str(folder / "leases")
    names = sorted({plant.op for plant in plants if plant.is_unary})
    project.write("model.py", MODELS[framework].format(names=names))
    project.opgate("record", "-o", "pipelines/model.trace", "--python", python, "--", "model.py")

    faults = shutil.copytree(SOURCES, project.path / "faults")
    if framework == "paddle":
        (faults / "on_paddle.py").rename(faults / "sitecustomize.py")
    imports = "import on_torch" if framework == "torch" else ""
    project.write("pipelines/entries.py", ENTRIES.format(imports=imports, names=names))
    backends = {}
    for name in {plant.backend for plant in plants}:
        claims = {plant.kernel: [plant.dtype] for plant in plants if plant.backend == name}
        backends[name] = {
            "dtypes": sorted({dtype for [dtype] in claims.values()}),
            "claims": project.write(f"pipelines/{name}.yaml", claims).name,
            "python": python,
            "env": {"PYTHONPATH": str(faults), **env},
        }
    suites = {
        "catalog": {"kind": "catalog", "modules": ["entries.py"]},
        "model": {"kind": "replay", "traces": ["model.trace"]},
    }
    project.pipeline(backends, framework=framework, suites=suites)
    ran = project.opgate("run", *backends, *(f"--test={test}" for plant in plants for test in plant.tests()))
    assert ran.code == 1, ran.err
    return project


def misjudged(project, plants):
    """Return the tests that miss their plant or fail their control, with the signatures that they gave."""
    results = [result for result in Report(project.out / "junit.xml") if result.aim]
    found = {}
    for plant in plants:
        for test in plant.tests():
            chosen = [
                result for result in results if result.aim.backend == plant.backend and matches(result.test, [test])
            ]
            signatures = [result.failure.signature for result in chosen if result.failed]
            if plant.signature is None:
                is_right = not signatures and any(result.outcome is Outcome.PASSED for result in chosen)
            else:
                is_right = any(plant.signature in signature for signature in signatures)
            if not is_right:
                found[plant.backend, test] = signatures
    return found


def test_in_paddle(tmp_path, paddle):
    cache = Path(os.environ["OPGATE_HOME"], "witness")
    compiled = Project(tmp_path / "hook").run(
        paddle, "-c", COMPILE, SOURCES / "paddle_hook.cc", cache, PYTHONPATH=ROOT / "src"
    )
    env = {"PADDLE_HOOK": compiled.out.strip()}
    project = run_plants(tmp_path, "paddle", paddle, env)
    assert misjudged(project, PLANTS["paddle"]) == {}

    test = "catalog::sqrt[fp32-matrix-inference_repeats]"
    written = project.opgate("explain", "onednn", "sqrt", "fp32", "--script", "--test", test)
    script = project.run(paddle, project.write("script.py", written.out), PYTHONPATH="faults", **env)
    assert "AssertionError: result 0 is wrong" in script.err


def test_on_the_example_torch_device(tmp_path, torch):
    project = run_plants(tmp_path, "torch", torch, {"OPGATE_EXAMPLE_CARDS": "1"})
    assert misjudged(project, PLANTS["torch"]) == {}

    test = "catalog::tanh_grad[fp32-matrix-eager]"
    written = project.opgate("explain", "example", "tanh_backward", "fp32", "--script", "--test", test)
    script = project.run(torch, project.write("script.py", written.out), PYTHONPATH="faults", OPGATE_EXAMPLE_CARDS=1)
    assert "atexit.register(time.sleep" in written.out
    assert (script.code, "AssertionError" in script.err) == (1, True), script.err
