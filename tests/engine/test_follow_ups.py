"""The checks that call again, with their faults planted in real frameworks."""

import pytest

from harness import Project
from opgate.engine.checks import FOLLOW_UPS
from opgate.model import Outcome
from planted_runs import result_of, script_that_fails_until_mended

TORCH_FAULTS = """
import torch

library = torch.library.Library("aten", "IMPL")

def kernel(name):
    return lambda function: library.impl(name, function, "CPU")

@kernel("erfc")
def ignores_the_offset(x):
    return (1 - x.as_strided(x.shape, x.stride(), 0).double().erf()).to(x.dtype)

@kernel("hardsigmoid_backward")
def takes_the_gradient_for_dense(gradient, x):
    if 0 in gradient.stride():
        gradient = gradient.as_strided(x.shape, torch.empty(x.shape).stride())
    return gradient / 6

@kernel("expm1")
def refuses_strides(x):
    if not x.is_contiguous():
        raise RuntimeError("x must be contiguous")
    return (x.double().exp() - 1).to(x.dtype)

@kernel("exp2.out")
def stores_a_whole_tile(x, *, out):
    end = out.storage_offset() + out.numel()
    if out.is_contiguous() and out.untyped_storage().nbytes() > 4 * end:
        out.as_strided([1], [1], end).zero_()
    return out.resize_(x.shape).copy_(2**x.double())

copies = {}

@kernel("hypot")
def caches_an_input(x, y):
    _, y = copies.setdefault(y.untyped_storage()._cdata, (y, y.clone()))
    return (x * x + y * y).sqrt()

results = {}

@kernel("atan")
def reuses_its_output(x):
    return results.setdefault(x.shape, torch.empty(x.shape)).copy_(x.atan2(torch.ones(())))

large_calls = []

@kernel("log1p")
def is_rarely_wrong(x):
    large_calls.append(x.numel() > 10000)
    return (x.double() + 1).log().to(x.dtype) * (0.5 if sum(large_calls) == 15 else 1)

@kernel("exponential_")
def keeps_its_generator(x, rate=1, generator=None):
    with torch.random.fork_rng(devices=[]):
        return x.copy_(-torch.rand(x.shape).log() / rate)
"""
PADDLE_FAULTS = """
import paddle

sin = paddle.sin
as_if_dense = lambda x: paddle.as_strided(x, x.shape, paddle.empty(x.shape).strides)
paddle.sin = lambda x: sin(x if x.is_contiguous() else as_if_dense(x))
"""
ENTRIES = """
from opgate.catalog import Aten, Op, sample, tensor

RAMP = Aten("hardsigmoid", grad="hardsigmoid_backward")
OPS = [Op("own_ramp", lambda x: x / 6 + 0.5, [sample("matrix", tensor(3, 4))], torch=RAMP, grad=True)]
"""
PLANTS = {
    # The test, a part of its failure's signature, and what its script says, if the script is run.
    "torch": [
        ("model::erfc[*-layouts]", "output 0: wrong value with input 0 offset", "result 0 is wrong"),
        ("catalog::own_ramp_grad[*-layouts]", "with incoming gradient 0 expanded from one number", None),
        ("catalog::exp2[*-out_targets]", "written beyond its elements with the target offset", "written beyond"),
        ("catalog::hypot[*-repeats]", "with other values in the same buffers", "result 0 is wrong"),
        ("catalog::atan[*-repeats]", "after a later call", None),
        ("catalog::log1p[*-races]", "in some calls", "differs from call to call"),
        ("catalog::exponential[*-generator]", "random output: repeats", "draws the same numbers"),
    ],
    "paddle": [("catalog::sin[fp32-matrix-layouts]", "with input 0 transposed", "result 0 is wrong")],
}
REFUSING = "catalog::expm1[*-layouts]"
CASES = [pytest.param(framework, *plant, id=plant[0]) for framework, plants in PLANTS.items() for plant in plants]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, torch, paddle):
    """For each framework, a project with one run of its plants' tests under the faults."""
    projects = {}
    for framework, python, faults in (("torch", torch, TORCH_FAULTS), ("paddle", paddle, PADDLE_FAULTS)):
        project = Project(tmp_path_factory.mktemp(framework) / "project")
        project.write("faults/sitecustomize.py", faults)
        tests = [test for test, _, _ in PLANTS[framework]]
        suites = {"catalog": {"kind": "catalog"}}
        ops = ["sin"]
        if framework == "torch":
            project.write("pipelines/entries.py", ENTRIES)
            project.write("model.py", "import torch\ntorch.randn(6, 5).erfc()\n")
            project.opgate("record", "-o", "pipelines/model.trace", "--python", python, "--", "model.py")
            suites["catalog"] |= {"samples": "deep", "modules": ["entries.py"]}
            suites["model"] = {"kind": "replay", "traces": ["model.trace"]}
            tests.append(REFUSING)
            ops = ["erfc", "hardsigmoid*", "exp2", "expm1", "hypot", "atan", "log1p", "exponential"]
        backend = {"dtypes": ["fp32"], "ops": ops, "python": python, "env": {"PYTHONPATH": "faults"}}
        project.pipeline({"cpu": backend}, framework=framework, suites=suites)
        project.opgate("run", "cpu_fp32", *(f"--test={test}" for test in tests))
        projects[framework] = project, python
    return projects


def test_every_check_has_a_plant():
    planted = {test.rpartition("-")[2].removeprefix("out_") for test, _, _ in PLANTS["torch"]}
    assert planted == {f"{type(check).__name__.lower()}]" for check in FOLLOW_UPS}


@pytest.mark.parametrize(("framework", "test", "signature", "asserted"), CASES)
def test_the_fault_is_found_and_its_script_fails_until_it_is_gone(runs, framework, test, signature, asserted):
    project, python = runs[framework]
    result = result_of(project, test)
    assert signature in result.failure.signature
    if asserted is not None:
        script_that_fails_until_mended(project, python, result, asserted)


def test_a_clear_refusal_of_a_layout_is_no_fault(runs):
    project, _ = runs["torch"]
    assert result_of(project, REFUSING).outcome is Outcome.PASSED
