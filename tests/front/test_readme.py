"""Every command in the README runs as it is written: in `.ci/run`, or here, with opgate installed outside the checkout.

`.ci/run` names a Python 3.10 in OPGATE_OLDEST_PYTHON. The controller and the real Paddle then both run on that here.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from harness import PADDLE, ROOT, Project
from opgate.pipeline.waivers import load_waivers

FROM_A_CLONE = "pip install . plugins/opgate-onednn"
FROM_WHEELS = "pip wheel --no-deps . plugins/opgate-onednn && pip install opgate*.whl"
FROM_GIT = 'pip install "git+$URL" "opgate-onednn @ git+$URL#subdirectory=plugins/opgate-onednn"'
INIT_AND_CI = "opgate init && opgate ci"
RUN = "opgate run onednn --op fc --op 'swish*' --op subtract_grad"
RECORD = "opgate record -o resnet.trace -- train_step.py"
NEEDS_ON_A_BUILD = "opgate needs resnet.trace onednn --dtype bf16"
NEEDS_IN_A_SOURCE_TREE = "opgate needs resnet.trace xpu --source ../Paddle --arch kl3"
RUN_HERE = {FROM_A_CLONE, FROM_WHEELS, FROM_GIT, INIT_AND_CI, RUN, RECORD, NEEDS_ON_A_BUILD, NEEDS_IN_A_SOURCE_TREE}
CHECK = "TRITON_INTERPRET=1 opgate check softmax.py --dtype fp32"
COMPARE = "opgate compare cpu -- language_model.py generate --steps 4 --plant pow.Tensor_Scalar silu"

OLDEST_PYTHON = os.environ.get("OPGATE_OLDEST_PYTHON")
TRAIN_STEP = """
import paddle

model = paddle.nn.Sequential(paddle.nn.Conv2D(3, 4, 3), paddle.nn.BatchNorm2D(4), paddle.nn.Tanh())
optimizer = paddle.optimizer.Momentum(parameters=model.parameters())
model(paddle.randn([2, 3, 8, 8])).mean().backward()
optimizer.step()
"""
TEST_OF_POLYGAMMA = """
import numpy as np
import paddle

def test_polygamma():  # the catalog has no entry for it
    got = paddle.polygamma(paddle.to_tensor([0.5, 1.0]), 1).numpy()
    np.testing.assert_allclose(got, [np.pi**2 / 2, np.pi**2 / 6], rtol=1e-5)
"""
PROVISION = f"""
from pathlib import Path
from opgate.plugin import Install
from opgate.run.builds.environment import provision
print(provision(Install(({PADDLE!r},)), "paddle", Path()))
"""
IMPORT_EVERYTHING = """
import importlib, importlib.abc, importlib.machinery, pathlib, sys, sysconfig, unittest.mock

class Absent(importlib.abc.Loader):
    '''Stands in for the packages that only some of opgate's modules need.'''

    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in ("torch", "distributed", "tox"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return unittest.mock.MagicMock(__spec__=spec, __path__=[], TorchDispatchMode=object, WorkerPlugin=object)

    def exec_module(self, module):
        pass

sys.meta_path.append(Absent())
site = pathlib.Path(sysconfig.get_path("purelib"))
for path in sorted(site.glob("opgate*/**/*.py")):
    # The second is installed beside a library that it loads, and the third works only under its own name.
    if path.stem not in ("__main__", "runner_extension", "sitecustomize"):
        name = ".".join(path.relative_to(site).with_suffix("").parts).removesuffix(".__init__")
        print(importlib.import_module(name).__name__)
"""


def without_comment(line):
    return re.sub(r"(^|\s)#\s.*", "", line).strip()


def commands_in(markdown):
    commands = set()
    for language, block in re.findall(r"^ *```(\w*)\n(.*?)^ *```", markdown, re.DOTALL | re.MULTILINE):
        if language == "console":
            commands.update(re.findall(r"^ *\$ (.*)", block, re.MULTILINE))
        elif language not in ("yaml", "python", "text"):
            commands.update(block.splitlines())
    return {without_comment(command) for command in commands} - {""}


def test_ci_runs_every_command_in_the_readme():
    in_ci = {without_comment(line) for line in (ROOT / ".ci/run").read_text().splitlines()}
    assert commands_in((ROOT / "README.md").read_text()) - in_ci == {*RUN_HERE, CHECK, COMPARE}


def test_commands_are_found_in_each_kind_of_block():
    markdown = "```sh\none  # why\n```\n```console\n$ two\noutput\n```\n```yaml\nkey: value\n```\n```\nthree\n```\n"
    assert commands_in(markdown) == {"one", "two", "three"}


def shell(project, command):
    return project.run("bash", "-c", command)


def succeed(project, command):
    ran = shell(project, command)
    assert ran.code == 0, ran.out + ran.err
    return ran


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A clone, in whose environment opgate was installed in each of the three ways, and then the other plugins."""
    folder = tmp_path_factory.mktemp("readme")
    clone = Project(folder / "opgate")
    for name in ("src", "plugins", "pipelines"):
        shutil.copytree(ROOT / name, clone.path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone.path)
    clone.commit()
    made = clone.run(sys.executable, "-m", "virtualenv", "--python", OLDEST_PYTHON or sys.executable, folder / "venv")
    assert made.code == 0, made.out + made.err
    clone.env = {"PATH": f"{folder}/venv/bin:{os.environ['PATH']}", "URL": clone.path.as_uri()}
    if OLDEST_PYTHON:
        assert succeed(clone, "python --version").out.startswith("Python 3.10.")

    for install in (FROM_A_CLONE, FROM_WHEELS, FROM_GIT):
        succeed(clone, "pip uninstall --yes opgate opgate-onednn")
        succeed(clone, install)
        assert set(succeed(clone, "opgate detect --json").json["backends"]) == {"cpu", "onednn"}
    succeed(clone, "pip install plugins/opgate-{cuda,dcu,example,vulkan,xpu}")
    # The README's first example shows a run without them.
    clone.write("pipelines/waivers.yaml", [])
    return clone


@pytest.fixture
def outside(project, clone):
    """An empty folder, with the same commands on its PATH."""
    project.env = clone.env
    return project


@pytest.fixture(scope="module")
def trace(clone):
    clone.write("train_step.py", TRAIN_STEP)
    succeed(clone, RECORD)
    return clone.path / "resnet.trace"


def test_init_and_ci_pass_in_an_empty_folder(outside):
    # CI runs the default pipeline on the same build, so an op that needs no waiver there needs none here.
    waivers = load_waivers(ROOT / "pipelines/waivers.yaml")
    ops = {op for waiver in waivers if waiver.applies("cpu", "3.3.1", "cpu_fp32") for op in waiver.op}
    init, ci = INIT_AND_CI.split(" && ")
    succeed(outside, init)
    pipeline = yaml.safe_load((outside.path / "pipelines/default.yaml").read_text())
    pipeline["backends"]["cpu"]["ops"] = ["silu", *sorted(ops)]
    outside.write("pipelines/default.yaml", pipeline)
    succeed(outside, ci)
    assert outside.outcomes()["silu[fp32-matrix-eager]"] == "passed"


def test_the_first_example_finds_its_fault(clone):
    ran = shell(clone, RUN)
    assert ran.code == 1, ran.err
    shown = (ROOT / "README.md").read_text().partition(f"$ {RUN}\n")[2].partition("```")[0]
    for line in set(shown.splitlines()) - {"..."}:
        # The CPU decides whether bf16 runs, and so the counts.
        assert re.split(r": got| +n/a| \d+ passed", line)[0] in ran.out


@pytest.fixture
def with_torch(project, torch_with_libraries):
    """An empty folder, in an active environment that has torch."""
    project.env["PATH"] = f"{torch_with_libraries.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    project.env["VIRTUAL_ENV"] = torch_with_libraries.parents[1]
    return project


def test_the_model_in_the_readme_has_its_two_faults_named_with_their_layers(with_torch):
    shutil.copy(ROOT / "benchmarks/language_model.py", with_torch.path)
    ran = shell(with_torch, COMPARE)
    assert ran.code == 1, ran.err
    assert re.findall(r"^(\w+) fp32: wrong.*\n  first in (\S+)", ran.out, re.MULTILINE) == [
        ("pow", "model.layers.3.input_layernorm"),
        ("silu", "model.layers.11.mlp.act_fn"),
    ]


def test_the_kernel_in_the_readme_gives_the_output_that_is_shown(with_torch):
    section = (ROOT / "README.md").read_text().partition("## Check one kernel")[2]
    kernel, shown = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    with_torch.write("softmax.py", kernel)
    ran = shell(with_torch, CHECK)
    assert ran.code == 1, ran.err
    for line in set(shown.splitlines()[1:]) - {"..."}:
        assert line.partition(": got")[0] in ran.out  # the last digits depend on the CPU


def test_a_recorded_step_lists_what_a_build_lacks(clone, trace):
    ran = shell(clone, NEEDS_ON_A_BUILD)
    assert ran.code == 1, ran.err
    assert re.search(r"missing +momentum +bf16", ran.out)


def test_a_recorded_step_lists_what_a_source_tree_lacks(clone, trace):
    clone.write("../Paddle/paddle/phi/kernels/xpu/tanh.cc", "PD_REGISTER_KERNEL(tanh, XPU, ALL_LAYOUT, K, float) {}")
    clone.write("../Paddle/paddle/phi/backends/xpu/xpu3_op_list.cc", '{"tanh", XPUKernelSet({FLOAT32})},')
    ran = shell(clone, NEEDS_IN_A_SOURCE_TREE)
    assert ran.code == 1, ran.err
    assert re.search(r"missing +momentum +fp32", ran.out)
    assert not re.search(r"missing +tanh +fp32", ran.out)


@pytest.fixture(scope="module")
def pytest_folder(clone):
    succeed(clone, "pip install --target ../pytest pytest")
    return clone.path.with_name("pytest")


def test_the_installed_plugins_prove_cells_with_each_kind_of_test(outside, trace, pytest_folder):
    build = {"dtypes": ["fp32"], "install": [PADDLE]}
    backends = {name: {**build, "ops": ["swish"]} for name in ("onednn", "xpu", "dcu", "cuda")}
    backends["example"] = {**build, "ops": ["silu"], "env": {"OPGATE_EXAMPLE_CARDS": "1"}}
    backends["cpu"] = {**build, "ops": ["polygamma", "tanh"], "env": {"PYTHONPATH": pytest_folder}}
    suites = {
        "catalog": {"kind": "catalog", "samples": "ordinary"},
        "generated": {"kind": "catalog", "samples": "deep", "fuzz": 1, "backends": ["cpu"]},
        "unit": {"kind": "pytest", "paths": ["tests"], "backends": ["cpu"]},
        "model": {"kind": "replay", "traces": [trace], "backends": ["cpu"]},
    }
    outside.write("pipelines/tests/test_polygamma.py", TEST_OF_POLYGAMMA)
    outside.pipeline(backends, suites=suites)
    ran = shell(outside, "opgate ci --seed 1 --json")
    assert ran.code == 0, ran.err
    assert ran.states["onednn/swish/fp32"] == "proven"
    assert ran.states["example/silu/fp32"] == "proven"
    assert ran.states["cpu/polygamma/fp32"] == "proven"
    assert {result.outcome for result in outside.results().values() if result.test.startswith("model::")} == {"passed"}


def test_every_installed_module_imports(outside, pytest_folder):
    # The modules that nothing above runs are those of torch, whose CPU build PyPI lacks, and of the cards.
    python = outside.run("python", "-c", PROVISION).out.strip()
    [site] = Path(python).parents[1].glob("lib/*/site-packages")
    ran = outside.run("python", "-c", IMPORT_EVERYTHING, PYTHONPATH=f"{site}:{pytest_folder}")
    assert ran.code == 0, ran.err
    assert {"opgate.worker.torch.runner", "opgate_xpu.runner_paddle", "opgate.tox"} <= set(ran.out.split())
