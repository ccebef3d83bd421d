"""What opgate advises when a witness does not compile."""

import pytest

from opgate.worker import NoWitnessError, compile_for_paddle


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
