"""How a witness is compiled for a build, and what opgate advises when it does not compile or load."""

import pytest

from opgate.worker import NoWitnessError, compile_for_paddle, compile_for_torch, load_library


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("c++: error: unrecognized command line option '-std=c++17'", "set CXX"),
        ("c++: fatal error: cannot execute 'cc1plus': execvp: No such file or directory", "set CXX"),
        ("layout.h:4:10: fatal error: optional: No such file or directory", "set CXX"),
        ("a.h:4:2: error: #error You need C++17 to compile this", "set CXX"),
        ("a.h:8:10: fatal error: paddle/phi/core/dense_tensor.h: No such file or directory", r"has its C\+\+ headers"),
        ("a.h:8:10: fatal error: 'paddle/phi/core/dense_tensor.h' file not found", r"has its C\+\+ headers"),
        ("/usr/include/c++/12/bits/a.h:9:3: error: no member named 'fn_'", "use another version"),
    ],
)
def test_the_advice_fits_the_error(project, monkeypatch, error, advice):
    compiler = project.write("compiler", f"#!/bin/sh\ncat >&2 <<'END'\n{error}\nEND\nexit 1\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    with pytest.raises(NoWitnessError, match=advice):
        compile_for_paddle(project.write("witness.cc", ""), project.path / "cache")


def test_a_damaged_library_is_to_be_deleted(project):
    library = project.write("witness-1/libwitness.so", "")
    with pytest.raises(NoWitnessError, match=f"delete {library.parent} and run again"):
        load_library(library)


def test_a_symbol_that_the_build_lacks_is_not_blamed_on_the_cache(project):
    source = project.write("witness.cc", "void absent();\nvoid call() { absent(); }\n")
    with pytest.raises(NoWitnessError, match=r"undefined symbol.*use another build"):
        load_library(compile_for_paddle(source, project.path / "cache"))


@pytest.fixture
def torch_folder(project, monkeypatch):
    """A synthetic torch, and a compiler that writes its arguments in place of a library."""
    compiler = project.write(
        "compiler", '#!/bin/sh\nall="$*"\nwhile [ "$1" != -o ]; do shift; done\necho "$all" >"$2"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    folder = project.write("site/torch/__init__.py", "").parent
    monkeypatch.syspath_prepend(folder.parent)
    return folder


def arguments(project):
    return compile_for_torch(project.write("witness.cc", ""), project.path / "cache").read_text().split()


@pytest.mark.parametrize(
    ("symbol", "abi"), [("_ZN3c108toStringB5cxx11Ei", 1), ("_ZN3c108toStringEi\0_ZSt1fB5cxx11v", 0)]
)
def test_the_abi_is_that_of_the_builds_library(project, torch_folder, symbol, abi):
    project.write("site/torch/lib/libc10.so", symbol)
    assert f"-D_GLIBCXX_USE_CXX11_ABI={abi}" in arguments(project)


@pytest.mark.parametrize(("named", "used"), [("-std=c++20 -std=c++17", "-std=c++17"), ("-std=c++20", "-std=c++20")])
def test_the_standard_is_the_oldest_that_the_build_uses(project, torch_folder, named, used):
    project.write("site/torch/utils/cpp_extension.py", named)
    assert used in arguments(project)


def test_headers_are_found_where_conda_forge_keeps_them(project, torch_folder):
    (torch_folder / "lib").mkdir()
    (torch_folder / "lib" / "libc10.so").symlink_to(project.write("env/lib/libc10.so", ""))
    assert f"-I{project.path / 'env' / 'include'}" in arguments(project)
