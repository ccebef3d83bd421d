"""A baseline narrows a run to the tests that enter a kernel, on real Paddle."""

import shutil

from harness import framework_with

HEAD = "import os, subprocess, numpy as np, paddle, pytest\nX = paddle.to_tensor([1.0, 2.0])\n"
FILES = {
    "mixed": "def test_tanh(): X.tanh()\ndef test_exp(): X.exp()\ndef test_crash(): X.exp(), os.abort()\n",
    "other": "def test_sin(): X.sin()\ndef test_empty(): pass\n",
    "process": "def test_process(): X.sin(), os.system('true')\n",
    "server": "def test_server(): X.sin(), subprocess.Popen(['cat'], stdin=subprocess.PIPE)\n",
    "helped": "import helper\ndef test_helped(): X.cos()\n",
    "imported": "Y = X.tanh()\ndef test_imported(): Y.exp()\n",
    "shared": "@pytest.fixture(scope='module')\ndef y(): return X.tanh()\n"
    "def test_first(y): y.exp()\ndef test_second(y): y.exp()\n",
}
KERNELS = "".join(f"PD_REGISTER_KERNEL({op}, CPU, ALL_LAYOUT, K, float) {{}}\n" for op in ("tanh", "erfinv"))


def test_only_the_tests_that_may_enter_a_changed_kernel_run(project, tree):
    for name, text in FILES.items():
        project.write(f"tree/test/test_{name}.py", HEAD + text)
    project.write("tree/test/helper.py", "")
    tree("phi/kernels/cpu/tanh.cc", KERNELS)
    backends = {"cpu": {"dtypes": ["fp32"], "python": framework_with("paddle", "pytest"), "ops": ["erfinv", "exp"]}}
    suites = {"unit": {"kind": "pytest", "paths": ["test"]}}
    project.pipeline(backends, source="../tree", suites=suites, gate={"evidence": "reached"})
    project.commit()
    project.opgate("ci")
    shutil.copy(project.out / "gate.json", project.path / "gate.json")

    project.write("tree/test/helper.py", "# changed after the baseline, and before the branch\n")
    project.write("tree/test/test_new.py", HEAD + "def test_new(): X.sin()\n")
    project.commit()
    tree("phi/kernels/cpu/tanh.cc", f"// changed\n{KERNELS}")
    wanted = {"test_tanh", "test_crash", "test_helped", "test_imported", "test_first", "test_second", "test_new"}
    wanted |= {"test_process", "test_server"}
    ran = project.opgate("ci", "--changed", "HEAD", "--baseline", "gate.json", "--json")
    assert ran.code == 0, ran.err
    assert set(project.results()) == wanted | {"test_exp"}  # it may check what test_tanh has left
    assert [each["cell"] for each in ran.findings("not_entered")] == ["cpu/erfinv/fp32"]
    assert not ran.findings("lost_test")

    assert project.opgate("run", "cpu", "--op", "tanh", "--baseline", "gate.json").code == 0
    assert set(project.results()) == wanted

    project.commit()  # since this change, which the baseline is older than, any test may enter the kernel
    tree("phi/kernels/cpu/tanh.cc", f"// changed again\n{KERNELS}")
    assert project.opgate("ci", "--changed", "HEAD", "--baseline", "gate.json").code == 0
    assert "test_sin" in project.results()


def test_a_changed_cpu_kernel_selects_the_tests_of_a_card_that_fall_back_to_it(project, tree):
    project.write("tree/test/test_falls_back.py", HEAD + "def test_tanh(): X.tanh()\n")
    project.write("tree/test/test_other.py", HEAD + "def test_sin(): X.sin()\n")
    tree("phi/kernels/cpu/tanh.cc", KERNELS)
    tree("phi/kernels/cpu/cos.cc", KERNELS.replace("tanh", "cos").replace("erfinv", "acos"))
    backends = {"onednn": {"dtypes": ["fp32"], "python": framework_with("paddle", "pytest")}}
    suites = {"unit": {"kind": "pytest", "paths": ["test"]}}
    project.pipeline(backends, source="../tree", suites=suites, gate={"evidence": "reached"})
    project.commit()
    project.opgate("ci", "--out", "main")

    tree(
        "phi/kernels/cpu/cos.cc", "// no test enters these\n" + KERNELS.replace("tanh", "cos").replace("erfinv", "acos")
    )
    assert project.opgate("ci", "--changed", "HEAD", "--baseline", "main").code == 0
    tree("phi/kernels/cpu/tanh.cc", f"// changed\n{KERNELS}")
    assert project.opgate("ci", "--changed", "HEAD", "--baseline", "main").code == 0
    assert set(project.results()) == {"test_tanh"}


def test_a_case_that_is_aimed_elsewhere_and_enters_the_kernel_runs_too(project, tree, paddle):
    tree("phi/kernels/cpu/tanh.cc", KERNELS)
    backends = {"cpu": {"dtypes": ["fp32"], "python": paddle, "ops": ["tanh", "tanh_grad", "sin"]}}
    rules = [{"paths": ["python/*"], "ops": ["si?"]}]
    project.pipeline(
        backends, source="../tree", suites={"all": {"kind": "catalog", "samples": "ordinary"}}, changes=rules
    )
    project.commit()
    project.opgate("ci")
    shutil.copy(project.out / "gate.json", project.path / "gate.json")

    def aims():
        assert project.opgate("ci", "--changed", "HEAD", "--baseline", "gate.json").code == 0
        return {result.aim.op for result in project.results().values()}

    project.write("tree/python/sin.py", "")
    assert aims() == {"sin"}
    project.commit()
    tree("phi/kernels/cpu/tanh.cc", f"// changed\n{KERNELS}")
    assert aims() == {"tanh", "tanh_grad"}

    pipeline = project.path / "pipelines/default.yaml"
    pipeline.write_text(pipeline.read_text().replace("si?", "sni"))
    project.commit()
    project.write("tree/python/sin.py", "# changed")
    assert "`changes` selects nothing" in project.opgate("ci", "--changed", "HEAD").error
