"""What a change to C++ or to Python selects, on a synthetic tree."""

import pytest

KERNEL = "PD_REGISTER_KERNEL({0}, {1}, ALL_LAYOUT, phi::{2}Kernel, float) {{}}\n"
INCLUDE = '#include "paddle/phi/kernels/{}"\n'.format


def kernel(op, backend, body="", head=""):
    return f"{head}namespace phi {{\nvoid {op.title()}Kernel() {{ {body} }}\n}}\n" + KERNEL.format(
        op, backend, op.title()
    )


@pytest.fixture
def repository(project, tree):
    tree("phi/kernels/onednn/pad_impl.h", INCLUDE("onednn/inner.h"))
    tree("phi/kernels/onednn/inner.h", "")
    tree("phi/kernels/onednn/pad.cc", kernel("pad", "OneDNN", head='#include "pad_impl.h"\n'))
    tree("phi/kernels/scale.h", "void ScaleKernel();\ntemplate <class T> int Scale() { ScaleKernel<T>(); }\n")
    tree("phi/kernels/core.h", "")
    tree("phi/core/executor.cc", INCLUDE("core.h"))
    for folder, backend in (("cpu", "CPU"), ("onednn", "OneDNN")):
        tree(f"phi/kernels/{folder}/scale.cc", kernel("scale", backend))
        tree(f"phi/kernels/{folder}/mean.cc", kernel("mean", backend, "Scale<float>();", INCLUDE("scale.h")))
        tree(f"phi/kernels/{folder}/relu.cc", kernel("relu", backend, "// Scale<T>()\n", INCLUDE("scale.h")))
    tree("phi/kernels/onednn/shape.cc", kernel("shape", "OneDNN", "ReluKernel<float, CPUContext>();"))
    tree("phi/kernels/funcs/utils.h", "void Helper(); void gemm();\n")
    tree("phi/kernels/funcs/helper.cc", "void Helper() { PadKernel<float>(); }\n")
    tree("phi/kernels/funcs/blas.cc", "void gemm() {}\n")
    tree("phi/kernels/cpu/pad.cc", kernel("pad", "CPU"))
    tree("phi/kernels/cpu/conv.cc", kernel("conv", "CPU", "Helper(); gemm();", INCLUDE("funcs/utils.h")))
    rules = [{"paths": ["python/pool*.py"], "ops": ["pool*"]}, {"paths": ["python/dist/*"], "nothing": True}]
    backends = {name: {"dtypes": ["fp32"]} for name in ("cpu", "onednn", "cuda")}
    project.pipeline(backends, source="../tree", changes=rules, history="history.db")
    project.commit()
    return project


@pytest.mark.parametrize(
    ("file", "cells"),
    [
        ("paddle/phi/kernels/onednn/inner.h", "onednn/pad"),
        ("paddle/phi/kernels/onednn/scale.cc", "onednn/mean onednn/scale"),
        ("paddle/phi/kernels/cpu/scale.cc", "cpu/mean cpu/scale"),
        ("paddle/phi/kernels/cpu/relu.cc", "cpu/relu onednn/shape"),
        ("paddle/phi/kernels/cpu/pad.cc", "cpu/conv cpu/pad"),
        ("paddle/phi/kernels/funcs/blas.cc", "cpu/conv"),
        ("python/pooling.py", "cpu/pool* cuda/pool* onednn/pool*"),
        ("python/dist/fleet.py", ""),
        ("../pipelines/history.db", ""),
        ("paddle/phi/kernels/core.h", None),
        ("paddle/phi/kernels/unused.h", None),
        ("python/other.py", None),
    ],
)
def test_a_file_selects_the_kernels_that_are_built_from_it_or_call_it(repository, file, cells):
    path = repository.path / "tree" / file
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as text:
        text.write("// changed\n")
    found = repository.opgate("affected", "HEAD", "--json").json
    assert found["everything"] == (cells is None)
    assert " ".join(f"{cell['backend']}/{cell['op']}" for cell in found["cells"]) == (cells or "")


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("kernels/funcs/blas.cc", "void gemm() {}\nvoid fast() {}\nHook hook{fast};", "no kernel is seen to call fast"),
        ("kernels/funcs/blas.cc", "void gemm() {\n#if A\n{\n#else\n{\n#endif\n}}", "blas.cc cannot be parsed"),
        ("kernels/cpu/hook.cc", kernel("hook", "CPU", "table[0] = &gemm;"), "takes the address of gemm"),
        ("api/train.cc", "void Train() { phi::ConvKernel<float>(); }", "train.cc may call it through ConvKernel"),
        ("api/train.cc", INCLUDE("funcs/utils.h") + "void Train() { gemm(); }", "train.cc may call it through gemm"),
        ("api/train.cc", "void Train() { vendor::gemm(); /* ConvKernel */ }", "kernels that call it: cpu/conv/fp32"),
    ],
    ids=["no caller", "unparsed", "pointer", "a caller's caller outside", "a caller outside", "a namesake"],
)
def test_a_function_whose_callers_cannot_all_be_seen_selects_everything(repository, tree, file, text, reason):
    tree(f"phi/{file}", text)
    repository.commit()
    with (repository.path / "tree/paddle/phi/kernels/funcs/blas.cc").open("a") as blas:
        blas.write("// changed\n")
    found = repository.opgate("affected", "HEAD", "--json").json
    assert reason in found["reasons"]["paddle/phi/kernels/funcs/blas.cc"]
    assert found["everything"] == ("kernels that call it" not in reason)


def test_the_verdict_says_that_a_rule_left_tests_out(repository):
    repository.write("tree/python/dist/fleet.py", "")
    [note] = repository.opgate("ci", "--changed", "HEAD", "--json").findings("changes_rule")
    assert "python/dist/fleet.py" in note["message"]


def test_a_dtype_that_only_one_branch_gains_is_named_and_an_integer_needs_no_gradient(repository, tree):
    def branches(hip, cuda):
        forms = [f"PD_REGISTER_KERNEL(tril, GPU, ALL_LAYOUT, K, {types}) {{}}\n" for types in (hip, cuda)]
        return "#ifdef PADDLE_WITH_HIP\n{}#else\n{}#endif\n".format(*forms) + KERNEL.format("tril_grad", "GPU", "G")

    tree("phi/kernels/gpu/tril.cu", branches("float", "float, double"))
    repository.commit()
    tree("phi/kernels/gpu/tril.cu", branches("float, int", "float, double, int, phi::bfloat16"))
    ran = repository.opgate("affected", "HEAD", "--json")
    [finding] = ran.findings("one_branch")
    assert finding["message"].endswith("tril has gained bf16 under PADDLE_WITH_CUDA, and not under PADDLE_WITH_HIP")
    assert [each["dtype"] for each in ran.findings("missing_grad")] == ["bf16"]


@pytest.mark.parametrize("file", ["plugin/fast.xpu", "plugin/inner.h"])
def test_a_vendors_own_kind_of_device_code_selects_its_callers(project, tree, file):
    tree("phi/backends/xpu/xpu3_op_list.cc", '{"pad", XPUKernelSet({FLOAT32})}, {"relu", XPUKernelSet({FLOAT32})},')
    tree("phi/kernels/xpu/plugin/inner.h", "")
    tree("phi/kernels/xpu/plugin/api.h", "void fast_pad();\n")
    tree("phi/kernels/xpu/plugin/fast.xpu", '#include "inner.h"\nvoid fast_pad() {}\n')
    tree("phi/kernels/xpu/pad.cc", kernel("pad", "XPU", "fast_pad();", INCLUDE("xpu/plugin/api.h")))
    tree("phi/kernels/xpu/relu.cc", kernel("relu", "XPU"))
    project.pipeline({"xpu": {"dtypes": ["fp32"], "arch": "kl3"}}, source="../tree")
    project.commit()
    with (project.path / "tree/paddle/phi/kernels/xpu" / file).open("a") as text:
        text.write("// changed\n")
    found = project.opgate("affected", "HEAD", "--json").json
    assert [cell["op"] for cell in found["cells"]] == ["pad"]
