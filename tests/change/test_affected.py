import pytest

from harness import Project

STACK = "PD_REGISTER_KERNEL(stack, XPU, ALL_LAYOUT, K, float) {}\n"
CPU_STACK = STACK.replace("XPU", "CPU")


@pytest.fixture
def repository(project, tree):
    tree("phi/kernels/xpu/stack.cc", STACK)
    tree("phi/backends/xpu/xpu3_op_list.cc", '{"stack", XPUKernelSet({FLOAT32})}, {"stale", XPUKernelSet({FLOAT32})},')
    for name, text in {"base": "def test_a(): pass", "user": "from test_base import *", "other": ""}.items():
        project.write(f"tree/test/test_{name}.py", text + "\n")
    backends = {"xpu": {"dtypes": ["fp32", "bf16"], "arch": "kl3"}, "cuda": {"dtypes": ["fp32"]}}
    suites = {"catalog": {"kind": "catalog"}, "unit": {"kind": "pytest", "backends": ["xpu"], "paths": ["test"]}}
    project.pipeline(backends, source="../tree", suites=suites, gate={"require": ["xpu"]})
    project.commit()
    return project


@pytest.mark.parametrize(
    ("file", "text", "everything", "sessions", "jobs"),
    [
        ("README.md", "words", False, [], []),
        ("paddle/phi/backends/xpu/xpu2_op_list.cc", "another generation", False, [], []),
        ("paddle/phi/kernels/xpu/stack.cc", f"int scratch = 12;\n{STACK}", False, ["xpu_fp32", "xpu_unit"], []),
        ("paddle/phi/kernels/gpu/new.cu", STACK.replace("XPU", "GPU"), False, ["cuda_fp32"], []),
        ("paddle/phi/kernels/cpu/new.cc", CPU_STACK, False, ["xpu_fp32", "xpu_unit", "cuda_fp32"], []),
        ("test/test_base.py", "def test_a(): 1", False, ["xpu_unit"], ["test_base.py", "test_user.py"]),
        ("paddle/phi/kernels/funcs/shared.cc", "int x;", True, ["xpu_fp32", "xpu_bf16", "xpu_unit", "cuda_fp32"], []),
        ("CMakeLists.txt", "", True, ["xpu_fp32", "xpu_bf16", "xpu_unit", "cuda_fp32"], []),
    ],
    ids=["docs", "other list", "kernel", "new kernel", "the CPU's kernel", "test", "shared code", "build"],
)
def test_a_file_selects_what_it_touches_and_says_why(repository, file, text, everything, sessions, jobs):
    repository.write(f"tree/{file}", text)
    ran = repository.opgate("affected", "HEAD", "--json")
    assert ran.code == 0
    assert ran.json["everything"] == everything
    assert ran.json["sessions"] == sessions
    assert ran.json["jobs"] == [f"unit::test/{each}" for each in jobs]
    assert list(ran.json["reasons"]) == [file]


def test_a_test_that_imports_a_changed_one_through_a_package_or_a_long_line_is_selected(repository):
    repository.write("tree/test/util/common.py", "from test_other import *\n")
    repository.write("tree/test/test_deep.py", "from util.common import *\n")
    repository.write("tree/test/test_long.py", "import os, \\\n    test_other\n")
    repository.commit()
    repository.write("tree/test/test_other.py", "V = 2\n")
    jobs = repository.opgate("affected", "HEAD", "--json").json["jobs"]
    assert jobs == [f"unit::test/test_{name}.py" for name in ("deep", "long", "other")]


def test_a_change_that_affects_nothing_passes_and_says_so(repository):
    repository.write("tree/docs/guide.md", "words")
    for command in (["ci"], ["run", "xpu"]):
        ran = repository.opgate(*command, "--changed", "HEAD", "--json")
        assert ran.code == 0
        assert len(ran.findings("unaffected")) == 1


def test_a_file_beside_the_source_tree_counts_and_a_downloaded_baseline_does_not(repository):
    repository.write("main/gate.json", "{}")
    assert repository.opgate("affected", "HEAD", "--json").json["reasons"] == {}
    repository.write("pipelines/ops.py", "")
    assert repository.opgate("affected", "HEAD", "--json").json["everything"]


def test_a_change_to_a_backend_that_is_absent_is_not_green(repository):
    repository.write("tree/paddle/phi/kernels/gpu/new.cu", STACK.replace("XPU", "GPU"))
    assert repository.opgate("ci", "--changed", "HEAD", "--json").blocking == {"nothing_ran", "unproven_claim"}


def test_a_bad_revision_and_a_shallow_clone_name_the_fix(repository, tmp_path):
    assert "is no revision" in repository.opgate("affected", "mian").error
    first = repository.git("rev-parse", "HEAD")
    repository.commit()
    shallow = Project(tmp_path / "shallow")
    shallow.git("clone", "--depth=1", repository.path.as_uri(), ".")
    assert "git fetch --unshallow" in shallow.opgate("run", "xpu", "--changed", first).error
