import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.claims import forms

KERNELS = """
#include "missing/header.h"
// PD_REGISTER_KERNEL(commented, XPU, ALL_LAYOUT, K, float) {}  注释
PD_REGISTER_KERNEL(full,
                   XPU,  // the backend
                   ALL_LAYOUT, phi::K, float, phi::dtype::bfloat16, int64_t) {}
#define BOTH(name) PD_REGISTER_KERNEL(name, XPU, ALL_LAYOUT, K, float, phi::float16) {} \\
                   PD_REGISTER_KERNEL(name##_grad, XPU, ALL_LAYOUT, K, float) {}
BOTH(tile)
#ifdef PADDLE_WITH_XPU_XRE5
PD_REGISTER_KERNEL(newest, XPU, ALL_LAYOUT, K, phi::dtype::complex<float>) {}
#endif
PD_REGISTER_KERNEL_FOR_ALL_DTYPE(assign, XPU, ALL_LAYOUT, K<phi::XPUContext>) {}
PD_REGISTER_KERNEL_FOR_ALL_BACKEND_DTYPE(reshape, ALL_LAYOUT, K) {}
PD_REGISTER_MYSTERY_KERNEL(odd, XPU)
PD_REGISTER_KERNEL(typo, XPU, ALL_LAYOUT, K, flaot) {}
"""
LIST = """
#ifdef PADDLE_WITH_XPU
static XPUOpMap ops{
    {"fill_constant", XPUKernelSet({phi::DataType::FLOAT32,
                                    DataType::BFLOAT16, FLOAT16})},
    // {"off", XPUKernelSet({FLOAT32})},
    {"tile", XPUKernelSet({FLOAT32, FLOAT16})}, {"tile_grad",
     XPUKernelSet({FLOAT32})},
    {"strange", SomeSet},
};
#endif
"""


def cells(ran):
    return {f"{each['op']}/{each['dtype']}": each for each in ran.json["cells"]}


def kinds(ran):
    return {(each["kind"], each["op"], each["dtype"], each["line"]) for each in ran.json["findings"]}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_every_form_is_read_with_its_line_or_reported(project, tree, ending):
    tree("phi/kernels/xpu/all.cc", "\ufeff" + KERNELS.lstrip().replace("\n", ending))
    tree("phi/backends/xpu/xpu3_op_list.cc", LIST)
    ran = project.opgate("claims", "xpu", "--source", "tree", "--arch", "kl3", "--json")
    assert {"full/fp32", "full/bf16", "tile/fp16", "tile_grad/fp32", "assign/bool", "reshape/int8"} <= cells(ran).keys()
    assert cells(ran)["tile/fp32"]["file"] == "paddle/phi/kernels/xpu/all.cc"
    assert cells(ran)["tile/fp32"]["line"] == 8
    assert ran.code == 1
    assert len(ran.json["listed"]) == 6
    assert kinds(ran) == {
        ("listed_not_registered", "full", "fp16", 3),
        ("registered_not_listed", "full", "int64", 3),
        ("registered_not_listed", "newest", "complex64", 10),
        ("missing_grad", "tile", "fp16", 8),
        *(("unreadable", None, None, line) for line in (14, 15, 8)),
    }


def test_cuda_and_dcu_differ_where_the_source_branches_and_an_edit_is_seen(project, tree):
    register = "PD_REGISTER_KERNEL({}, GPU, ALL_LAYOUT, K, {}) {{}}\n".format
    tree(
        "phi/kernels/gpu/a.cu",
        f"#define LEAK\n#ifdef PADDLE_WITH_HIP\n{register('a', 'float')}#else\n{register('a', 'double')}#endif",
    )
    tree("phi/kernels/gpu/b.cu", f"#ifdef LEAK\n{register('leaked', 'float')}#endif")
    tree("phi/kernels/gpu/eigh.cu", register("eigh", "float"))

    def read(backend):
        return set(cells(project.opgate("claims", backend, "--source", "tree", "--json")))

    assert read("cuda") == {"a/fp64", "eigh/fp32"}
    assert read("dcu") == {"a/fp32"}
    tree("phi/kernels/gpu/b.cu", register("b", "int"))
    assert read("dcu") == {"a/fp32", "b/int32"}


@given(st.lists(st.sampled_from(["", " ", "\n", "\n\t "]), min_size=13, max_size=13))
def test_a_list_entry_may_be_broken_across_lines_anywhere(gaps):
    tokens = ["{", '"add"', ",", "XPUKernelSet", "(", "{", "phi::DataType::FLOAT32", ",", "INT8", "}", ")", "}", ","]
    text = "".join(token + gap for token, gap in zip(tokens, gaps, strict=True))
    assert [each[:2] for each in forms.list_entries("list.cc", text)] == [("add", "fp32"), ("add", "int8")]


def test_a_folder_that_is_no_source_tree_is_refused(project):
    assert "is no source tree" in project.opgate("claims", "cuda", "--source", ".").error
