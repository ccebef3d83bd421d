"""What a C++ file defines, and what a Python file imports."""

import pytest

from opgate.claims.definitions import parse
from opgate.suites.imports import imported_names

AFTER = "\nvoid Other() { Unrelated(); }\n"


@pytest.mark.parametrize(
    "code",
    [
        "template <typename T> void Named(const T& x UNUSED) { Used<T>(x); }",
        "template <typename T> const T& Named<T>::operator()(int a) const { return Used(a); }",
        "template <> struct PADDLE_API Named<float> : Base { HOSTDEVICE void f() { Used(); } };",
        "struct alignas(16) Named { Used field; };",
        "__global__ __launch_bounds__(256) void Named(float* x) { Used(x); }",
        "void Named(int n) { Used<float><<<n, 256,\n 0, stream>>>(n); }",
        "__global__ void Named(_global_ptr_ float* x) { __local__ float a[8]; Used(a); }",
        "DEFINE_KERNEL(Cos, CosFunctor)\nvoid Named() { Used(); }",
        "void Named(GPU(Handle_t) * handle) { Used(handle); }",
        'namespace a::b { extern "" {\n#if A\nvoid Named() {}\n#else\nvoid Named() { Used(); }\n#endif\n} }',
        "#define Named(x) \\\n  Used(x)",
        "void Named() { Used(); }\nPD_REGISTER_KERNEL(a, GPU, ALL_LAYOUT, phi::A,\n#if A\n float,\n#endif\n int) {}",
    ],
)
def test_a_definition_has_its_own_words_and_no_others(code):
    definitions = parse(code + AFTER).words
    assert {name for name, words in definitions if "Used" in words} == {"Named"}
    assert {name for name, words in definitions if "Unrelated" in words} == {"Other"}


@pytest.mark.parametrize(
    "code",
    [
        "void Named() {\n#if A\n if (a) {\n#else\n if (b) {\n#endif\n } Used(); }",
        "void Named() {\n if (a) {\n#if A\n }\n#else\n }\n#endif\n Used(); }",
        "namespace phi { void Named() { Used(",
    ],
)
def test_in_code_that_cannot_be_parsed_each_name_has_every_word(code):
    definitions = parse(code + AFTER)
    assert not definitions.is_exact
    assert {name for name, words in definitions.words if {"Used", "Unrelated"} <= words} >= {"Named", "Other"}


def test_imports_are_found_wherever_they_stand():
    source = b"import a.b as c; import d\nif 1: from . import e\ndef f():\n from ..g import (h,  # )\n i)\nj = 1"
    assert imported_names(source) == set("abdeghi")


def test_a_script_in_a_string_imports_too():
    assert "helper" in imported_names(b"run('import helper')")


def test_any_word_may_be_an_import_in_a_file_that_does_not_parse():
    assert "helper" in imported_names(b"lazy import helper\n")
