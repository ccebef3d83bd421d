"""What `opgate init` finds. It runs in this process, and interpreters hold only empty stand-ins for frameworks."""

import json
import re
import shutil
import sys
import venv
from pathlib import Path

import pytest
import yaml

from harness import ROOT, Project, Ran
from opgate.adopt import interpreters
from opgate.adopt.origin import requirement_for
from opgate.cli import init as command
from opgate.cli.arguments import build_parser
from opgate.model import UsageError
from opgate.pipeline.load import DEFAULT_PIPELINE, load_pipeline
from opgate.run.project.own_ops import OwnOps

TEST = "import acme\ndef test_it(): ...\n"
CUSTOM_OP = 'import torch\n@torch.library.custom_op("acme::scale", mutates_args=())\ndef scale(x): ...\n'
EXTENSION = "from torch.utils.cpp_extension import CppExtension\nsetup(ext_modules=[CppExtension()])\n"


@pytest.fixture
def init(project, monkeypatch, capsys):
    """Write some files, and run the command on a host whose PATH has no framework."""
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(interpreters, "candidate_interpreters", list)

    def run(files, *flags):
        for name, content in files.items():
            project.write(name, "").write_bytes(content if isinstance(content, bytes) else content.encode())
        code = command.main(build_parser().parse_args(["init", *map(str, flags)]))
        return Ran(code, *capsys.readouterr())

    return run


def config():
    return load_pipeline(DEFAULT_PIPELINE).config


def cpu():
    return config().backends["cpu"]


def own_ops(*loaded):
    return OwnOps(cpu().own_ops, config().framework, DEFAULT_PIPELINE.parent).claimed(loaded)


def environment(folder, numpy="2", **versions):
    versions |= {"numpy": numpy} if numpy else {}
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/*/site-packages")
    for name, version in versions.items():
        (site / f"{name}.py").touch()
        (site / f"{name}-1.dist-info").mkdir()
        (site / f"{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    return folder / "bin/python"


@pytest.mark.parametrize(
    ("name", "content", "install"),
    [
        ("pyproject.toml", '[project]\ndependencies = ["torch", "opgate", "einops"]', ["torch==2.13.0", "einops"]),
        ("pyproject.toml", '\ufeff[project]\r\ndependencies = ["Torch>=2.5,<2.7"]\r\n', ["Torch<2.7,>=2.5"]),
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.10"\ntorch = "2.6.0"', ["torch==2.6.0"]),
        ("requirements.txt", "torch==2.6.0+cpu  # small\r\n", ["torch==2.6.0+cpu", "-r ../requirements.txt"]),
        ("requirements.txt", "torch\n".encode("utf-16"), ["torch==2.13.0", "-r ../requirements.txt"]),
        ("setup.cfg", "[options]\ninstall_requires =\n  paddlepaddle==3.1.0\n", ["paddlepaddle==3.1.0"]),
        ("setup.py", 'NEEDS = ["paddlepaddle-gpu>=3"]\nsetup(install_requires=NEEDS)', ["paddlepaddle-gpu==3.3.1"]),
        ("environment.yml", "dependencies: [pytorch=2.5, {pip: [einops]}]", ["torch==2.5.*", "einops"]),
        ("model.py", b"# caf\xe9\r\nimport os, torch.nn as nn\r\ndef broken(:\0", ["torch==2.13.0"]),
        ("model.py", "\ufefffrom paddle import nn", ["paddlepaddle==3.3.1"]),
        ("README.md", "", ["paddlepaddle==3.3.1"]),
    ],
)
def test_the_framework_and_its_pin_come_from_the_project(init, name, content, install):
    init({name: content})
    assert list(cpu().install) == install
    assert config().framework == ("paddle" if "paddle" in install[0] else "torch")
    assert bool(load_pipeline(DEFAULT_PIPELINE).waivers) is (config().framework == "paddle")


def test_the_index_of_cpu_builds_is_kept_without_its_password(init):
    index = '[[tool.uv.index]]\nurl = "https://me:secret@wheels.invalid/cpu"'
    init({"pyproject.toml": f'[project]\ndependencies = ["torch"]\n{index}'})
    assert cpu().install[-1] == "--extra-index-url https://wheels.invalid/cpu"


@pytest.mark.parametrize("folder", ["third_party/x", "build", "env", ".hidden", "examples"])
def test_the_code_of_others_is_passed_over(init, folder):
    init({"model.py": "import paddle", "env/pyvenv.cfg": "", f"{folder}/ops.py": CUSTOM_OP})
    assert config().framework == "paddle"


@pytest.mark.parametrize("code", ["import torch, paddle", "import os"])
def test_an_unclear_framework_is_asked_for_or_taken_from_the_interpreter(project, init, code):
    with pytest.raises(UsageError, match="--framework torch"):
        init({"model.py": code})
    environment(project.path / ".venv", torch="2.6.0")
    init({})
    assert config().framework == "torch"


def test_the_projects_environment_is_preferred_and_sets_the_pin(project, init):
    environment(project.path / ".venv", torch="2.6.0+cpu", pytest="8")
    init({"acme.py": CUSTOM_OP, "tests/test_it.py": TEST})
    assert cpu().prefer_python == "../.venv/bin/python"
    assert cpu().install == ("torch==2.6.0",)


@pytest.mark.parametrize(("needs", "said"), [("torch==2.7.0", "has torch 2.6.0"), ("torch\neinops", "lacks einops")])
def test_an_environment_that_does_not_fit_the_project_is_not_used(project, init, needs, said):
    environment(project.path / ".venv", torch="2.6.0")
    assert said in init({"requirements.txt": needs, "model.py": "import einops"}).out
    assert cpu().prefer_python is None


def test_an_interpreter_without_pytest_gets_the_command(project, init):
    python = environment(project.path / ".venv", torch="2.6.0")
    with pytest.raises(UsageError, match="-m pip install pytest"):
        init({"acme.py": CUSTOM_OP, "tests/test_it.py": TEST}, "--python", python)
    assert "-m pip install pytest" in init({}).out


@pytest.mark.parametrize(("python", "said"), [("gone", "is no Python"), (sys.executable, "does not have torch")])
def test_a_wrong_interpreter_is_refused(init, python, said):
    with pytest.raises(UsageError, match=said):
        init({"acme.py": CUSTOM_OP}, "--python", python)


@pytest.mark.parametrize(
    ("files", "paths"),
    [
        ({"test/test_it.py": TEST, "test_top.py": TEST}, ("../test", "../test_*.py")),
        ({"a/test_it.py": TEST, "b/test_it.py": TEST, "tox.ini": "[pytest]\ntestpaths = b gone"}, ("../b",)),
        ({"a b/check_it.py": TEST, "pyproject.toml": '[tool.pytest]\npython_files = ["check_*.py"]'}, ("../a b",)),
    ],
)
def test_the_tests_are_those_of_plain_pytest(init, files, paths):
    init({"acme.py": CUSTOM_OP, **files})
    assert config().suites["tests"].paths == paths


@pytest.mark.parametrize(
    ("file", "folder", "module"),
    [("acme.py", "..", "acme"), ("src/acme/ops.py", "../src", "acme.ops"), ("py/acme/__init__.py", "../py", "acme")],
)
def test_the_module_that_defines_an_op_is_preloaded(init, file, folder, module):
    init({file: CUSTOM_OP, "tests/test_it.py": TEST + "torch.bfloat16"})
    assert config().suites["tests"].pythonpath == (folder,)
    assert config().suites["tests"].preload == (module,)
    assert cpu().own_ops == ("*",)
    assert cpu().dtypes == ("fp32", "bf16")


def test_a_stub_of_the_framework_is_kept_off_the_path(init):
    init({"acme.py": CUSTOM_OP, "stubs/torch/__init__.py": "", "tests/test_it.py": "import torch\n" + TEST})
    assert config().suites["tests"].pythonpath == ("..",)


def test_nothing_is_imported_before_the_tests_have_set_their_variables(init):
    init({"acme.py": CUSTOM_OP, "tests/test_it.py": TEST, "conftest.py": "import os\nos.environ['A'] = '1'"})
    assert config().suites["tests"].preload == ()
    assert own_ops() == {"acme::scale"}


@pytest.mark.parametrize(
    ("name", "code", "ops"),
    [
        ("a.py", 'from torch.library import triton_op as op\nNS = "k"\nop(f"{NS}::f")', {"k::f"}),
        ("a.py", 'import torch\ntorch.library.define("k::f_.out", "() -> ()")', {"k::f"}),
        ("a.py", 'from torch.library import Library\nL = Library("k", "DEF")\nL.define("f() -> ()")', {"k::f"}),
        ("a.py", "import torch\ntorch.library.custom_op(name())", set()),
        ("a.py", CUSTOM_OP + "print 'old'", {"acme::scale"}),
        ("a.cu", 'TORCH_LIBRARY(k, m) { m.def("f() -> ()");\n// m.def("g() -> ()");\n}', {"k::f"}),
        ("a.cpp", 'TORCH_LIBRARY(TORCH_EXTENSION_NAME, m) { m.def("f() -> ()"); }', set()),
        ("a.cc", "PD_BUILD_OP(f);\nPD_BUILD_GRAD_OP(f);\n/* PD_BUILD_OP(g) */", {"f", "f_grad"}),
        ("a.py", "import torch, triton\n@triton.jit\ndef kernel(): ...", set()),
    ],
)
def test_each_form_of_op_is_gated(init, name, code, ops):
    init({name: code})
    assert own_ops() == ops


def test_entries_set_the_dtypes(init):
    init({"k.py": 'import torch\nfrom opgate.catalog import Op\nOPS = [Op("f", dtypes=["fp16", torch.bfloat16])]'})
    assert config().suites["catalog"].modules == ("../k.py",)
    assert cpu().dtypes == ("fp16", "bf16")


def test_an_extension_is_built_by_opgate_against_the_installed_framework(project, init):
    environment(project.path / ".venv", torch="2.6.0", pytest="8", acme="1")
    init({"setup.py": EXTENSION, "acme/__init__.py": CUSTOM_OP, "tests/test_it.py": TEST})
    assert cpu().install[-2:] == ("--no-build-isolation", "..")
    assert cpu().prefer_python is None
    assert config().suites["tests"].pythonpath == ()


@pytest.mark.parametrize(("code", "backends"), [('x.to("example:0")', ["cpu", "example"]), ("", ["cpu"])])
def test_a_card_is_used_if_the_project_names_its_device(init, monkeypatch, code, backends):
    monkeypatch.setenv("OPGATE_EXAMPLE_CARDS", "1")
    init({"acme.py": CUSTOM_OP + code})
    assert list(config().backends) == backends


@pytest.mark.parametrize(
    ("remote", "files", "workflow"),
    [
        ("git@github.com:acme/gitlab.git", {}, ".github/workflows/opgate.yml"),
        ("https://code.invalid/acme", {".github/CODEOWNERS": ""}, ".github/workflows/opgate.yml"),
        ("https://gitlab.invalid/acme", {}, ".gitlab-ci.yml"),
        ("https://code.invalid/acme", {".gitlab-ci.yml": "mine"}, "pipelines/gitlab.yml"),
    ],
)
def test_the_workflow_is_the_exported_one(project, init, remote, files, workflow):
    project.git("init", "--quiet")
    project.git("remote", "add", "origin", remote)
    init({"acme.py": CUSTOM_OP, **files})
    service = "github" if "github" in workflow else "gitlab"
    assert Path(workflow).read_text() == project.opgate("export", service).out
    assert {name: Path(name).read_text() for name in files} == files


def test_existing_files_are_kept(init):
    ran = init({"noxfile.py": "mine", "pipelines/waivers.yaml": "[]"})
    assert Path("noxfile.py").read_text() == "mine"
    assert Path("pipelines/waivers.yaml").read_text() == "[]"
    assert "opgate.nox.register" in ran.out
    with pytest.raises(UsageError, match="exists"):
        init({})


def test_a_failed_init_leaves_nothing(project, init):
    with pytest.raises(FileExistsError):
        init({".github/workflows": "a file"})
    assert [path.name for path in project.path.iterdir()] == [".github"]


def test_another_folder_gets_its_own_next_command(init):
    assert init({"my ops/acme.py": CUSTOM_OP}, "my ops").out.endswith("next: cd 'my ops' && opgate ci\n")
    assert yaml.safe_load(Path("my ops", DEFAULT_PIPELINE).read_text())["framework"] == "torch"


def installed_from(project, monkeypatch, record):
    project.write("site/acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    if record:
        project.write("site/acme-1.dist-info/direct_url.json", json.dumps(record))
    monkeypatch.syspath_prepend(project.path / "site")
    return requirement_for("acme")


@pytest.mark.parametrize(
    ("record", "requirement"),
    [
        (
            {"url": "https://me:secret@code.invalid/a", "vcs_info": {"vcs": "git", "commit_id": "c0ffee"}},
            "acme @ git+https://code.invalid/a@c0ffee",
        ),
        ({"url": "https://code.invalid/a.whl?token=secret", "archive_info": {}}, "acme @ https://code.invalid/a.whl"),
        ({"url": "file:///wheels/a.whl", "archive_info": {}}, None),
        (None, None),
    ],
)
def test_ci_installs_a_package_from_where_it_came(project, monkeypatch, record, requirement):
    assert installed_from(project, monkeypatch, record) == requirement


@pytest.mark.parametrize("remote", ["https://secret@code.invalid/a.git", "git@code.invalid:a.git"])
def test_a_local_clone_stands_for_its_remote(project, tmp_path, monkeypatch, remote):
    clone = Project(tmp_path / "clone")
    folder = clone.write("plugins/acme/pyproject.toml", "").parent
    commit = clone.commit()
    clone.git("remote", "add", "origin", remote)
    wanted = f"acme @ git+https://code.invalid/a.git@{commit}#subdirectory=plugins/acme"
    assert installed_from(project, monkeypatch, {"url": folder.as_uri(), "dir_info": {}}) == wanted
    shutil.rmtree(clone.path)
    assert requirement_for("acme") is None


@pytest.mark.parametrize("name", ["pyproject.toml", "setup.cfg", "environment.yml"])
def test_settings_that_cannot_be_parsed_are_refused(init, name):
    with pytest.raises(UsageError, match=f"{name} cannot be read"):
        init({name: "[broken"})
    assert not DEFAULT_PIPELINE.exists()


def test_the_interpreter_of_the_tutorial_is_used(project, init):
    listed = re.search(r"The example has (.*) in a `.venv`", (ROOT / "docs/tutorial.md").read_text())[1]
    packages = dict.fromkeys(re.split(", | and ", listed), "2")
    environment(project.path / ".venv", **{"numpy": None, **packages})
    assert "python: .venv/bin/python, which has" in init({"acme.py": CUSTOM_OP, "tests/test_it.py": TEST}).out


def test_an_interpreter_without_numpy_gets_the_command_that_installs_it(project, init):
    python = environment(project.path / ".venv", torch="2.6.0", pytest="8", numpy=None)
    assert "-m pip install numpy`" in init({"acme.py": CUSTOM_OP, "tests/test_it.py": TEST}).out
    ran = project.opgate("ci", "--python", python)
    assert "-m pip install numpy`" in ran.out + ran.err


def test_what_tests_import_is_installed_from_any_group(init):
    settings = '[project.optional-dependencies]\ntest = ["hypothesis"]\n[dependency-groups]\ndev = ["scipy", "ruff"]'
    init({"pyproject.toml": settings, "acme.py": CUSTOM_OP, "tests/test_it.py": "import scipy\n" + TEST})
    assert cpu().install[1:] == ("hypothesis", "scipy")


@pytest.mark.parametrize(("code", "dtypes"), [("torch.ops.acme.half(x)", ("fp32",)), ("x.half()", ("fp32", "fp16"))])
def test_an_op_is_not_taken_for_a_dtype(init, code, dtypes):
    init({"acme.py": CUSTOM_OP, "tests/test_it.py": TEST + code})
    assert cpu().dtypes == dtypes


@pytest.mark.parametrize("line", ["import triton\n", "from . import kernels\n"])
def test_a_module_that_needs_an_optional_package_is_not_preloaded(init, line):
    package = {"acme/__init__.py": "", "acme/kernels.py": "import triton", "acme/gpu.py": line + CUSTOM_OP}
    init({**package, "tests/test_it.py": TEST})
    assert config().suites["tests"].preload == ()
    assert own_ops() == {"acme::scale"}


def test_the_summary_names_ops_with_computed_names(init):
    ran = init({"acme.py": CUSTOM_OP + "torch.library.custom_op(name())"})
    assert "ops: acme::scale and ops with computed names" in ran.out


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_the_line_to_paste_installs_outside_the_checkout(project, init, monkeypatch, tmp_path, service):
    monkeypatch.setattr("opgate.adopt.project.requirement_for", lambda package: None)
    [line] = re.findall(r"^  setup: .*", init({"acme.py": CUSTOM_OP}).out, re.MULTILINE)
    assert "# These jobs expect opgate on PATH" in project.opgate("export", service).out
    [setup] = yaml.safe_load(line)["setup"]
    # This python3 makes an environment whose pip installs an empty opgate.
    pip = 'printf "#!/bin/sh\\ninstall /dev/null $4/bin/opgate" > "$4/bin/pip"'
    project.write("tools/python3", f'#!/bin/sh\nmkdir -p "$4/bin"; {pip}; chmod +x "$4/bin/pip"').chmod(0o755)
    variables = {"RUNNER_TEMP": "", "GITHUB_PATH": ""}
    if service == "github":
        variables = {"RUNNER_TEMP": f"{project.path}.runner", "GITHUB_PATH": tmp_path / "path"}
    script = f'PATH="$PWD/tools:$PATH"; {setup}; command -v opgate'
    found = Path(project.run("sh", "-ec", script, **variables).out.strip())
    assert found.parts[-3:] == ("opgate", "bin", "opgate")
    assert not found.is_relative_to(project.path)
    assert service == "gitlab" or (tmp_path / "path").read_text() == f"{found.parent}\n"
