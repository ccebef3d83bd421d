"""Plugins, runners, witnesses and op modules that were written against the release still work."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import ROOT

FROZEN = Path(__file__).with_name("frozen")
PLUGINS = FROZEN / "plugins"
CATALOG = {"kind": "catalog", "samples": "ordinary"}
PYTEST = {"kind": "pytest", "paths": ["tests"]}
TOY_TESTS = """
import numpy as np
import paddle

X = np.linspace(0.25, 1, 4, dtype="float32")

def test_honest():
    np.testing.assert_allclose(paddle.call("sin", X), np.sin(X), rtol=1e-5)

def test_shape_only():
    assert paddle.call("cos", X).shape == (4,)
"""
ACME = """
import paddle

def after_each_kernel(hook):
    paddle.dispatch = lambda op, x: hook(op, "float32", paddle.KERNELS[op](x))
"""
OWN_WITNESS = """
import toy_runner

class OwnRunner(toy_runner.WatchingRunner):
    def witness(self, cache):
        return AcmeWitness(self.backend)
"""


@pytest.fixture
def acme(project):
    """A project in which the plugin of the release's docs is installed."""
    project.plugin((FROZEN / "acme/opgate_acme.py").read_text())
    project.write("pipelines/default.yaml", (FROZEN / "acme/default.yaml").read_text())
    project.write("test_acme.py", (FROZEN / "acme/test_acme.py").read_text())
    return project


def install_runner(project, runner):
    """Install the backend `own`, with the frozen runner or a subclass of it."""
    project.plugin((PLUGINS / "own_hooks.py").read_text(), "own")
    shutil.copy(PLUGINS / "toy_runner.py", project.path / "site")
    project.env["OWN_RUNNER"] = runner


def run_on_toy(project, runner, suite):
    """Run one suite on the framework that is made of NumPy."""
    install_runner(project, runner)
    shutil.copytree(PLUGINS / "toy", project.path / "toy", dirs_exist_ok=True)
    project.write("pipelines/tests/test_toy.py", TOY_TESTS)
    backend = {"dtypes": ["fp32"], "python": sys.executable, "env": {"PYTHONPATH": project.path / "toy"}}
    project.pipeline({"own": backend}, suites={"checks": suite})
    return project.opgate("run", "own", "--json")


def test_the_plugin_of_the_old_docs_detects_its_cards(acme, fake_host):
    fake_host.tool("acme-smi", "0 Rocket gen2 16384\n")
    fake_host.pci("0000:01:00.0", vendor=0xAC3E)
    fake_host.file("/dev/acme0")
    found = acme.opgate("detect", "--json", **fake_host.env).json["backends"]["acme"]
    assert found["status"] == "usable"
    assert [device["model"] for device in found["devices"]] == ["Rocket"]


def test_the_plugin_of_the_old_docs_passes_the_conformance_kit(acme):
    ran = acme.run(sys.executable, "-m", "pytest", "--basetemp=scratch", "test_acme.py")
    assert ran.code == 0, ran.out


def test_the_pipeline_of_the_old_docs_has_its_sessions(acme):
    sessions = acme.opgate("plan", "--json").json["sessions"]
    assert [session["name"] for session in sessions] == ["acme_fp32", "acme_bf16"]


def test_an_old_runner_proves_and_fails_cells_through_the_catalog(project):
    ran = run_on_toy(project, "toy_runner:WatchingRunner", CATALOG)
    assert ran.states["own/tanh/fp32"] == "proven"
    assert ran.states["own/exp/fp32"] == "failed"
    assert ran.blocking == {"failure"}


def witness_of_the_docs():
    page = (ROOT / "docs/plugins.md").read_text()
    return re.search(r"## Your own witness.*?```python\n(.*?)```", page, re.DOTALL)[1]


def run_with_witness(project, source):
    project.write("site/own_witness.py", source + OWN_WITNESS)
    project.write("toy/acme.py", ACME)
    project.write("toy/toy_runner.py", (PLUGINS / "toy_runner.py").read_text())
    return run_on_toy(project, "own_witness:OwnRunner", PYTEST)


def test_a_witness_that_does_not_list_its_corruptions_proves_nothing_and_is_noted(project):
    ran = run_with_witness(project, witness_of_the_docs().replace("corruptions = tuple(Corruption)", ""))
    assert ran.states["own/sin/fp32"] == "reached"
    assert ran.findings("cannot_corrupt")


def test_the_witness_of_the_docs_proves_a_cell_through_pytest(project):
    ran = run_with_witness(project, witness_of_the_docs())
    assert ran.code == 0, ran.err
    assert ran.states["own/sin/fp32"] == "proven"
    assert ran.states["own/cos/fp32"] == "reached"
    assert ran.named("survives_corruption") == {"test_shape_only"}


def test_an_old_witness_with_only_take_reaches_a_cell_through_pytest(project):
    ran = run_on_toy(project, "toy_runner:WatchingRunner", PYTEST)
    assert ran.code == 0, ran.err
    assert ran.states["own/sin/fp32"] == "reached"
    assert ran.named("survives_corruption") == set()


def test_the_op_module_of_the_old_docs_proves_its_op_and_gradient(project, paddle):
    project.write("pipelines/own_ops.py", (PLUGINS / "tanh_module.py").read_text())
    suites = {"catalog": {"kind": "catalog", "modules": ["own_ops.py"]}}
    project.pipeline({"cpu": {"dtypes": ["fp32"], "ops": ["tanh", "tanh_grad"], "python": paddle}}, suites=suites)
    ran = project.opgate("run", "cpu", "--test", "*-wide-eager]", "--json")
    assert ran.code == 0, ran.err
    assert ran.states == {"cpu/tanh/fp32": "proven", "cpu/tanh_grad/fp32": "proven"}
