"""Five kinds of pull request, each replayed on a small repository written for it, with real Paddle.

Where the real change needs a card, the cpu backend or the example device runs the tests.
"""

import pytest

from harness import framework_with

HEAD = "import os, numpy as np, paddle, pytest\nX = np.linspace(0.25, 1, 4, dtype='float32').reshape(2, 2)\n"
KERNEL = "PD_REGISTER_KERNEL({}, {}, ALL_LAYOUT, K, {}) {{}}\n".format


@pytest.fixture
def pipeline(project, tree):
    def write(backends, catalog=False):
        python = framework_with("paddle", "pytest")
        suite = {"kind": "catalog", "samples": "ordinary"} if catalog else {"kind": "pytest", "paths": ["test"]}
        backends = {name: {"python": python, **config} for name, config in backends.items()}
        project.pipeline(backends, source="../tree", suites={"all": suite})
        project.commit()

    return write


def test_a_dtype_is_added_and_its_tests_run_another(project, tree, pipeline):
    tree("phi/kernels/cpu/stack.cc", KERNEL("stack", "CPU", "float") + KERNEL("stack_grad", "CPU", "float"))
    tree("phi/kernels/xpu/stack.cc", KERNEL("stack", "XPU", "float"))
    tree("phi/backends/xpu/xpu3_op_list.cc", '{"stack", XPUKernelSet({FLOAT32})},')
    project.write("tree/test/test_old.py", "def test_old(): pass")
    pipeline({"cpu": {"dtypes": ["fp32", "bf16"]}, "xpu": {"dtypes": ["fp32", "bf16"], "arch": "kl3"}})
    both = "float, phi::bfloat16"
    tree("phi/kernels/cpu/stack.cc", KERNEL("stack", "CPU", both) + KERNEL("stack_grad", "CPU", both))
    tree("phi/backends/xpu/xpu3_op_list.cc", '{"stack", XPUKernelSet({FLOAT32, BFLOAT16})},')
    project.write(
        "tree/test/test_stack.py",
        HEAD + "@pytest.mark.kernel('stack', dtype='bf16')\n"
        "def test_bf16(): assert (paddle.stack([paddle.to_tensor(X)]).numpy() == X).all()\n"
        "def test_grad(): pass\n",
    )
    ran = project.opgate("ci", "--changed", "HEAD", "--json")
    assert ran.blocking == {"listed_not_registered", "fallback", "unproven_claim"}
    assert {each["cell"] for each in ran.findings("unproven_claim")} == {"cpu/stack/bf16", "cpu/stack_grad/bf16"}
    assert ran.named("no_kernel") == {"test_old", "test_grad", "test_grad#2", "test_grad#3"}


def test_new_cells_need_a_check_that_zeros_fail_in_every_variant(project, tree, pipeline):
    tree("phi/kernels/cpu/ops.cc", "")
    project.write("tree/test/test_old.py", "def test_old(): pass")
    pipeline({"cpu": {"dtypes": ["fp32", "bf16"], "variants": {"lut": {"env": {"ACT_LUT": "1"}}}}})
    tree("phi/kernels/cpu/ops.cc", KERNEL("multiply", "CPU", "phi::bfloat16") + KERNEL("silu", "CPU", "float"))
    project.write(
        "tree/test/test_ops.py",
        HEAD + "def test_cast_to_uint16():\n"
        "    x = paddle.to_tensor((X / 2).astype('uint16'))\n"
        "    np.testing.assert_allclose((x * x).numpy(), 0, atol=1e9)\n"
        "def test_silu():\n"
        "    np.testing.assert_allclose(paddle.nn.functional.silu(paddle.to_tensor(X)), X / (1 + np.exp(-X)), 1e-5)\n"
        "    assert 'ACT_LUT' not in os.environ\n",
    )
    ran = project.opgate("ci", "--changed", "HEAD", "--json")
    assert [each["cell"] for each in ran.findings("unproven_claim")] == ["cpu/multiply/bf16"]
    assert ran.named("failure") == {"test_silu@lut", "test_silu@lut#2", "test_silu@lut#3"}


def test_uncommenting_a_yaml_entry_runs_its_op_in_each_mode_and_dtype(project, tree, pipeline):
    tree(
        "phi/kernels/onednn/ops.cc", KERNEL("fc", "OneDNN", "float, int8_t, uint8_t") + KERNEL("abs", "OneDNN", "float")
    )
    tree("phi/ops/yaml/inconsistent/onednn_ops_extra.yaml", "- op : abs\n\n# - op : fc\n")
    pipeline({"onednn": {"dtypes": ["fp32", "int8", "uint8"]}, "cpu": {"dtypes": ["fp32"]}}, catalog=True)
    tree("phi/ops/yaml/inconsistent/onednn_ops_extra.yaml", "- op : abs\n\n- op : fc\n")
    ran = project.opgate("ci", "--changed", "HEAD", "--json")
    assert ran.code == 0
    assert ran.states == {f"onednn/fc/{dtype}": "proven" for dtype in ("fp32", "int8", "uint8")}
    assert {name.rpartition("-")[2] for name in project.results()} == {"old_ir]", "inference]"}
    assert project.opgate("gate").code == 0


def test_a_fix_is_not_blamed_for_what_was_red_before(project, tree, pipeline):
    project.write("tree/test/test_ops.py", "def test_fused(): assert 0\ndef test_unrelated(): assert 0\n")
    pipeline({"cpu": {"dtypes": ["fp32"]}})
    assert project.opgate("ci", "--out", "main").code == 1
    project.write("tree/test/test_ops.py", "def test_fused(): pass\ndef test_unrelated(): assert 0\n")
    ran = project.opgate("ci", "--changed", "HEAD", "--baseline", "main", "--json")
    assert ran.code == 0
    assert ran.named("old_failure") == {"test_unrelated"}


def test_a_loosened_atol_is_flagged_wherever_it_comes_from(project, tree, pipeline):
    test = HEAD + (
        "ATOL = {}\ndef test_parity():\n"
        "    np.testing.assert_allclose(paddle.exp(paddle.to_tensor(X)).numpy(), np.exp(X), 1e-5, 1e-8)\n"
        "    np.testing.assert_allclose(X, X, 1e-5, ATOL)\n"
    )
    project.write("tree/test/test_fusion.py", test.format(1e-8))
    pipeline({"cpu": {"dtypes": ["fp32"]}})
    assert project.opgate("ci", "--out", "main").code == 0
    project.write("tree/test/test_fusion.py", test.format(1e-6))
    ran = project.opgate("ci", "--changed", "HEAD", "--baseline", "main", "--json")
    assert ran.code == 1
    assert ran.blocking == {"loosened_tolerance"}
    assert "test_parity: atol went from 1e-08 to 1e-06" in (project.out / "summary.md").read_text()


def test_a_tolerance_in_the_pipeline_is_flagged_too(project, paddle):
    backend = {"dtypes": ["fp32"], "ops": ["tanh"], "python": paddle}
    project.pipeline({"cpu": backend})
    assert project.opgate("ci", "--out", "main").code == 0
    project.pipeline({"cpu": {**backend, "tolerances": [{"op": "tanh", "relative": 0.01, "reason": "A table."}]}})
    assert project.opgate("ci", "--baseline", "main", "--json").blocking == {"loosened_tolerance"}


def test_a_new_claim_that_the_tested_build_lacks_is_unproven(project, tree, pipeline):
    tree("phi/kernels/cpu/ops.cc", KERNEL("tril", "CPU", "float"))
    pipeline({"cpu": {"dtypes": ["fp32"]}}, catalog=True)
    tree("phi/kernels/cpu/ops.cc", KERNEL("tril", "CPU", "float") + KERNEL("novel", "CPU", "float"))
    ran = project.opgate("ci", "--changed", "HEAD", "--json")
    assert ran.code == 1
    assert [each["cell"] for each in ran.findings("unproven_claim")] == ["cpu/novel/fp32"]


def test_a_misspelt_op_is_refused_also_when_only_a_test_changed(project, tree, pipeline):
    project.write("tree/test/test_ops.py", "def test_one(): pass\n")
    pipeline({"cpu": {"dtypes": ["fp32"], "ops": ["trill"]}})
    project.write("tree/test/test_ops.py", "def test_one(): assert 1\n")
    assert "did you mean 'tril'" in project.opgate("ci", "--changed", "HEAD").error


def test_a_new_claim_of_an_absent_backend_is_unproven(project, tree, pipeline):
    tree("phi/kernels/cpu/ops.cc", KERNEL("tril", "CPU", "float"))
    tree("phi/kernels/xpu/stack.cc", KERNEL("stack", "XPU", "float"))
    tree("phi/backends/xpu/xpu3_op_list.cc", '{"stack", XPUKernelSet({FLOAT32})},')
    pipeline({"cpu": {"dtypes": ["fp32"]}, "xpu": {"dtypes": ["fp32", "bf16"], "arch": "kl3"}}, catalog=True)
    tree("phi/kernels/cpu/ops.cc", "// edited\n" + KERNEL("tril", "CPU", "float"))
    tree("phi/kernels/xpu/stack.cc", KERNEL("stack", "XPU", "float, phi::bfloat16"))
    tree("phi/backends/xpu/xpu3_op_list.cc", '{"stack", XPUKernelSet({FLOAT32, BFLOAT16})},')
    ran = project.opgate("ci", "--changed", "HEAD", "--json")
    assert ran.code == 1
    assert [each["cell"] for each in ran.findings("unproven_claim")] == ["xpu/stack/bf16"]
