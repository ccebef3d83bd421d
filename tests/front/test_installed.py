"""The core alone and then the plugins, installed outside the checkout."""

import shutil
import sys

import pytest

from harness import ROOT, Project


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_and_ci_pass_in_an_empty_folder(project, tmp_path, paddle, source):
    repository = Project(tmp_path / "repository")
    shutil.copytree(ROOT / "src", repository.path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "plugins", repository.path / "plugins", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, repository.path)
    repository.commit()
    requirement = f"git+{repository.path.as_uri()}"
    if source == "wheel":
        assert repository.run(sys.executable, "-m", "build", "--wheel").code == 0
        (requirement,) = repository.path.glob("dist/*.whl")
    tools = tmp_path / "venv" / "bin"
    assert project.run(sys.executable, "-m", "virtualenv", tools.parent).code == 0
    installed = project.run(tools / "pip", "install", requirement)
    assert installed.code == 0, installed.err

    assert list(project.run(tools / "opgate", "detect", "--json").json["backends"]) == ["cpu"]
    assert project.run(tools / "opgate", "init").code == 0
    if source == "wheel":  # the slow variation runs every op
        pipeline = project.path / "pipelines/default.yaml"
        pipeline.write_text(pipeline.read_text().replace("dtypes: [fp32]", "dtypes: [fp32]\n    ops: [silu]"))
    ran = project.run(tools / "opgate", "ci", "--json")
    assert ran.code == 0, ran.err
    assert ran.states["cpu/silu/fp32"] == "proven"

    plugins = sorted(each.name for each in ROOT.glob("plugins/opgate-*"))
    requirements = [f"{name} @ git+{repository.path.as_uri()}#subdirectory=plugins/{name}" for name in plugins]
    if source == "wheel":
        assert repository.run(tools / "pip", "wheel", "--no-deps", *(f"plugins/{name}" for name in plugins)).code == 0
        requirements = list(repository.path.glob("*.whl"))
    assert project.run(tools / "pip", "install", *requirements).code == 0
    backends = {
        name: {"dtypes": ["fp32"], "ops": ["swish"], "python": paddle} for name in ("onednn", "xpu", "dcu", "cuda")
    }
    backends["example"] = {**backends["xpu"], "ops": ["silu"], "env": {"OPGATE_EXAMPLE_CARDS": "1"}}
    project.pipeline(backends, suites={"catalog": {"kind": "catalog", "samples": "ordinary"}})
    ran = project.run(tools / "opgate", "ci", "--json")
    assert ran.states["onednn/swish/fp32"] == "proven", ran.err
    assert ran.states["example/silu/fp32"] == "proven"
