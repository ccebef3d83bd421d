"""`opgate check`, and the same file in a pipeline. Each real run holds several kernels."""

import shlex
import sys
from dataclasses import replace

import pytest

from harness import Project
from opgate.catalog import Case, DType, Op, sample, tensor
from opgate.catalog.entry import Source
from opgate.catalog.load import own_entries
from opgate.catalog.vetting import blaming_no_kernel, vet
from opgate.check.framework import framework_of, interpreter_with
from opgate.check.request import narrowed
from opgate.engine.errors import NoReferenceError
from opgate.model import UsageError
from opgate.model.own_entry import Bound, OwnEntry
from opgate.pipeline.check import Check

KERNELS = """
import torch

def twice(x):
    return x + x

def loses_its_tail(x):
    y = x + x
    y.view(-1)[30:] = 0
    return y

@torch.library.custom_op("vend::half", mutates_args=())
def half(x: torch.Tensor) -> torch.Tensor:
    if x.dtype != torch.float32:
        raise TypeError("only float32 is supported")
    return x / 2
"""
OPS = """
import kernels
from opgate.catalog import Op, sample, tensor

S = [sample("m", tensor(4, 8))]
KEYS = {"dtypes": ["fp32"], "domain": None}
OPS = [
    Op("gelu", lambda x: 2 * x, S, function=kernels.twice, **KEYS),
    Op("tail", lambda x: 2 * x, S, function=kernels.loses_its_tail, **KEYS),
    Op("zero", lambda x: 0 * x, S, function=lambda x: x * 0, **KEYS),
    Op("half", lambda x: x / 2, S, torch="vend::half", dtypes=["fp32", "bf16"], domain=None),
]
"""


@pytest.fixture(scope="module")
def checked(tmp_path_factory, torch):
    project = Project(tmp_path_factory.mktemp("check") / "project")
    project.write("src/kernels.py", KERNELS)
    project.write("src/ops.py", OPS)
    project.write("pipelines/default.yaml", "this is: [no pipeline")
    return project, project.opgate("check", "src/ops.py", "--json", PATH=f"{torch.parent}:/usr/bin:/bin")


def test_each_entry_is_judged_in_each_of_its_dtypes(checked):
    _, ran = checked
    assert ran.code == 1
    assert ran.states == {
        "cpu/gelu/fp32": "proven",
        "cpu/tail/fp32": "failed",
        "cpu/zero/fp32": "reached",
        "cpu/vend::half/fp32": "proven",
        "cpu/vend::half/bf16": "failed",
    }
    assert ran.blocking == {"failure", "unproven"}


def test_the_report_says_what_was_called_and_what_was_not_checked(checked):
    _, ran = checked
    gelu = next(cell for cell in ran.json["cells"] if cell["op"] == "gelu")
    assert (gelu["called"], gelu["delegated"] > 0) == (["add"], True)
    assert any("cpu/gelu" in finding["message"] for finding in ran.findings("delegated"))
    for words in ("those ops did all the work", "`grad=True`", "not meant to take bf16"):
        assert words in ran.err


def test_each_fault_has_one_script_that_shows_it(checked, torch):
    project, ran = checked
    scripts = {finding["cell"]: finding["script"] for finding in ran.json["findings"] if "script" in finding}
    assert sorted(scripts.values()) == sorted(str(path.relative_to(project.path)) for path in project.out.rglob("*.py"))
    assert scripts.keys() == {"cpu/tail/fp32", "cpu/vend::half/bf16"}
    assert scripts["cpu/tail/fp32"] in ran.err
    assert "AssertionError: result 0 is wrong" in project.run(torch, scripts["cpu/tail/fp32"]).err


def test_other_commands_work_on_the_results(checked):
    project, _ = checked
    explained = project.opgate("explain", "cpu/gelu/fp32")
    assert "it called these ops of the framework: add" in explained.out
    command = shlex.split(explained.out.partition("reproduce: ")[2].splitlines()[0])
    assert project.opgate(*command[1:], "--json").states == {"cpu/gelu/fp32": "proven"}


def test_in_a_pipeline_the_entries_claim_their_cells_and_pass_for_no_kernel(project, torch):
    project.write("pipelines/kernels.py", KERNELS)
    project.write("pipelines/ops.py", OPS)
    project.write("pipelines/claims.yaml", "gelu: [bf16]\nvend::half: [fp32]\n")
    backend = {"dtypes": ["fp32", "bf16"], "python": torch, "claims": "claims.yaml"}
    suites = {"catalog": {"kind": "catalog", "samples": "ordinary", "modules": ["ops.py"]}}
    project.pipeline({"cpu": backend}, framework="torch", suites=suites)
    ran = project.opgate("run", "cpu", "--op", "own_gelu", "--op", "vend::*", "--json")
    assert ran.states == {
        "cpu/own_gelu/fp32": "proven",
        "cpu/vend::half/fp32": "proven",
        "cpu/vend::half/bf16": "failed",
    }
    no_framework = {**backend, "python": sys.executable, "dtypes": ["fp32"]}
    project.pipeline({"cpu": no_framework}, framework="torch")
    assert "gelu: [bf16]" in project.opgate("claims", "cpu").out


def test_a_right_paddle_kernel_passes_without_a_compiler(project, paddle, tmp_path):
    project.write(
        "ops.py", OPS.replace("import kernels", "import paddle\nimport kernels").partition('    Op("tail"')[0] + "]"
    )
    project.write("kernels.py", "def twice(x):\n    return x + x\n")
    ran = project.opgate("check", "ops.py", "--python", paddle, CXX="no-such-compiler", OPGATE_HOME=tmp_path / "home")
    assert ran.code == 0
    assert "PASS: 1 of 1 cell proven" in ran.out
    assert "not checked: stray_writes" in ran.out
    assert "no C++ compiler" in ran.out


def test_a_device_that_is_not_there_is_refused_and_leaves_no_verdict(checked, torch):
    project, _ = checked
    project.run("cp", "-r", "opgate-results", "refused")
    ran = project.opgate("check", "src/ops.py", "--python", torch, "--device", "nosuch:1", "--out", "refused")
    assert "cannot use the device nosuch:1" in ran.error
    assert not (project.path / "refused/gate.json").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["nosuch.py"], "there is no file nosuch.py"),
        (["plain.py"], "add `import torch` or `import paddle`"),
        (["empty.py"], "give it a list `OPS"),
        (["ops.py", "--dtype", "fp33"], "did you mean 'fp32'"),
        (["ops.py", "--device", "a b"], "is no device"),
        (["ops.py", "--python", sys.executable], "does not have torch"),
    ],
)
def test_bad_arguments_are_refused_before_a_framework_is_loaded(project, flags, words):
    for name, text in {"plain.py": "OPS = [Op(function=abs)]", "empty.py": "", "ops.py": "import torch"}.items():
        project.write(name, text)
    assert words in project.opgate("check", *flags).error


@pytest.mark.parametrize(
    ("files", "framework"),
    [
        ({"ops.py": "import torch.nn as nn"}, "torch"),
        ({"ops.py": "import torch, paddle"}, "paddle"),
        ({"ops.py": "import torch, paddle\nOp(torch='a')"}, "torch"),
        ({"ops.py": "from pkg import a", "pkg/a.py": "from .b import f", "pkg/b.py": "import paddle"}, "paddle"),
        ({"ops.py": "import torch_npu"}, "torch"),
        ({"ops.py": "import paddle\ndef f(:"}, "paddle"),
    ],
)
def test_the_framework_is_the_one_that_the_file_imports(project, files, framework):
    for name, text in files.items():
        project.write(name, text)
    assert framework_of([project.path / "ops.py"]) == framework


def test_without_an_interpreter_nothing_is_installed(monkeypatch):
    for name in ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.setenv(name, "/nosuch")
    with pytest.raises(UsageError, match="no Python here has torch"):
        interpreter_with(["torch"], None)


def test_op_and_dtype_narrow_a_check_and_must_match():
    check = Check(files=(), framework="torch", python="", backend="cpu", has_plugin=True)
    first = OwnEntry(name="a", place="", kernel="v::a", bound=Bound.CUSTOM, dtypes=(DType.FP32,), names_dtypes=True)
    entries = [first, replace(first, name="a_grad", kernel="v::back", is_gradient=True)]
    entries.append(replace(first, name="b", kernel="b", dtypes=(DType.BF16,)))
    assert narrowed(check, entries, ["a"], []) == replace(check, ops=("v::a", "v::back"), dtypes=(DType.FP32,))
    assert narrowed(check, entries, [], [DType.BF16]) == replace(check, ops=("b",), dtypes=(DType.BF16,))
    for some, ops, dtypes, words in [
        (entries, ["c"], [], "--op matches nothing"),
        (entries, ["a"], [DType.BF16], "no entry takes bf16"),
        ([replace(first, bound=Bound.MISSING)], [], [], "which torch lacks"),
    ]:
        with pytest.raises(UsageError, match=words):
            narrowed(check, some, ops, dtypes)


@pytest.mark.parametrize(
    ("text", "words"),
    [("x = 1", "has no entries"), ("def f(:", "SyntaxError"), ("\nimport nosuch", "line 2"), ("exit(0)", "SystemExit")],
)
def test_a_file_that_cannot_be_loaded_is_a_usage_error(tmp_path, monkeypatch, text, words):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "ops.py").write_text(text.replace("exit(0)", "raise SystemExit"))
    with pytest.raises(UsageError, match=words):
        own_entries([str(tmp_path / "ops.py")])


def entry(reference):
    return Op("f", reference, [sample("m", tensor(3))], function=abs, source=Source(__file__, 0))


@pytest.mark.parametrize(
    ("reference", "words"),
    [
        (lambda x: 1 / 0, "reference fails on the sample m in fp32: ZeroDivisionError"),
        (lambda x: None, "gives None"),
        (lambda x: "right", "in place of real numbers"),
        (lambda x: x * float("nan"), "only NaN"),
        (lambda x: (), "no output"),
    ],
)
def test_a_reference_that_raises_or_gives_nonsense_is_a_usage_error(reference, words):
    vet(entry(abs), DType.FP32)
    with pytest.raises(UsageError, match=words):
        vet(entry(reference), DType.FP32)


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"function": lambda x, y: x}, "does not take the arguments"), ({"writes": [1]}, "names an input that")],
)
def test_an_entry_that_does_not_fit_its_sample_is_a_usage_error(keys, words):
    with pytest.raises(UsageError, match=words):
        vet(replace(entry(abs), **keys), DType.FP32)


@pytest.mark.parametrize("out", ["int8", DType.INT8, [DType.INT8], lambda dtype: DType.INT8])
def test_the_dtype_of_an_output_may_be_given_plainly(out):
    op = replace(entry(lambda x, scale: x * scale), out=out)
    assert Case(op, sample("m", tensor(3), scale=2), DType.FP32).expected[0].dtype is DType.INT8


def test_a_reference_that_raises_later_leaves_its_case_unchecked():
    with pytest.raises(NoReferenceError, match="reference raised ZeroDivisionError"):
        blaming_no_kernel(entry(abs), lambda: 1 / 0)()
