import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.model import UsageError
from opgate.pipeline.load import load_pipeline

GOOD = """\
version: 1
framework: paddle
backends:
  cpu:
    dtypes: [fp32, bf16]
suites:
  catalog: {kind: catalog}
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dtypes", "dtyps", "default.yaml:5: unknown key 'dtyps'; did you mean 'dtypes'?"),
        ("suites:", "framework: torch\nsuites:", "default.yaml:6: repeated key 'framework'; keep one of the two"),
        ("cpu:", "cpo:", "default.yaml:4: unknown backend 'cpo'; did you mean 'cpu'?"),
        ("bf16", "bf61", "default.yaml:5: unknown dtype 'bf61'; did you mean 'bf16'?"),
        ("bf16", "float32", "default.yaml:5: list each dtype once"),
        ("catalog: ", "bf16: ", "default.yaml:7: a suite may not be named like a dtype"),
        ("kind: catalog", "kind: catalogue", "did you mean 'catalog'?"),
        ("suites:", "gate: {require: [cpu_fp23]}\nsuites:", "did you mean 'cpu_fp32'?"),
        ("suites:", "gate: {coverage: 101}\nsuites:", "from 0 to 100"),
        ("  cpu:", "\tcpu:", "indent with spaces"),
        ("[fp32, bf16]", "[" * 50 + "]" * 50, "nested deeper than the limit"),
    ],
    ids=range(11),
)
def test_a_mistake_gives_one_line_with_the_fix(project, old, new, message):
    project.write("pipelines/default.yaml", GOOD.replace(old, new))
    assert message in project.opgate("plan").error


def test_an_unknown_session_names_the_nearest(project):
    project.write("pipelines/default.yaml", GOOD)
    assert "unknown session 'cpu_bf61'; did you mean 'cpu_bf16'?" in project.opgate("run", "cpu_bf61").error


def test_a_missing_pipeline_points_to_init(project):
    assert "opgate init" in project.opgate("ci").error


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.upper().encode(),
        GOOD.replace("\n", "\n\n").replace("bf16", "bfloat16").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "capitals", "blank lines and long names"],
)
def test_a_file_as_users_save_it_reads_like_a_clean_one(project, saved):
    path = project.write("pipeline.yaml", GOOD)
    clean = load_pipeline(path).digest
    path.write_bytes(saved)
    assert load_pipeline(path).digest == clean


def test_values_stay_as_they_were_typed(project):
    path = project.write("pipeline.yaml", GOOD.replace("suites:", "    env: {A: 3.10, B: on, C: 1e-3}\nsuites:"))
    assert load_pipeline(path).backend("cpu").env == {"A": "3.10", "B": "on", "C": "1e-3"}


@given(at=st.integers(0, len(GOOD)), cut=st.integers(0, 12), text=st.text(":-[]{}&*!|>#?,'\"\n <~a1", max_size=6))
def test_any_edit_loads_or_is_refused_with_a_message(tmp_path_factory, at, cut, text):
    path = tmp_path_factory.getbasetemp() / "edited.yaml"
    path.write_text(GOOD[:at] + text + GOOD[at + cut :])
    with contextlib.suppress(UsageError):
        assert load_pipeline(path).sessions
