"""A signature is the same for one fault, whatever the values, and differs between faults."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.model import Failure
from opgate.model.failure import MAX_SIGNATURE, without_values

VALUES = st.one_of(
    st.integers(),
    st.floats(),
    st.booleans(),
    st.uuids(),
    st.integers(2**32, 2**48).map(hex),
    st.lists(st.floats(), max_size=4),
    st.lists(st.integers(), min_size=1, max_size=4).map(tuple),
    st.text("abc xyz", max_size=8).map(repr),
    st.from_regex(r"(/[a-z][a-z0-9_-]{0,6}){1,4}(\.py)?", fullmatch=True),
)


@given(value=VALUES, other=VALUES)
def test_no_value_address_or_path_is_in_a_signature(value, other):
    failure = Failure.of_exception("ValueError", f"got {value} where conv2d wants float32, at {other}")
    assert failure.signature == "ValueError: got # where conv2d wants float32, at #"


@given(text=st.text())
def test_any_text_gives_one_short_line(text):
    signature = without_values(text)
    assert len(signature) <= MAX_SIGNATURE
    assert "\n" not in signature


def test_an_error_that_quotes_a_name_keeps_it():
    assert "scipy" in Failure.of_exception("ModuleNotFoundError", "No module named 'scipy'").signature


@pytest.mark.parametrize(
    ("message", "is_error", "expected"),
    [
        ("the test's process was killed by signal 11 (Segmentation fault)", True, "crash: killed by SIGSEGV"),
        ("the test's process timed out after 3 s", True, "timeout: timed out"),
        ("Timeout", False, "timeout: timed out"),
        ("SEGFAULT", False, "crash: SEGFAULT"),
        ("RuntimeError: std::exception", False, "error: RuntimeError: std::exception"),
        ("assert 0.25 == 0.5", False, "mismatch: assert # == #"),
        ("", False, "mismatch: no message"),
    ],
)
def test_another_tools_message_tells_the_kind(message, is_error, expected):
    assert str(Failure.of_report(message, is_error)) == expected


@pytest.mark.parametrize(
    "stack",
    [
        'In user code:\n\n    File "a.py", line 15, in <module>\n      run()\n\n    ',
        "\n-----\nC++ Traceback (most recent call last):\n-----\n0   matmul()\n\nError Message Summary:\n-----\n",
        'Caught in worker 0.\nOriginal Traceback (most recent call last):\n  File "a.py", line 3, in f\n    g()\n',
    ],
    ids=["static graph", "native stack", "data loader"],
)
def test_a_stack_in_a_message_gives_way_to_the_error_after_it(stack):
    failure = Failure.of_exception("ValueError", f"{stack}InvalidArgumentError: axis 3 is out of range")
    assert failure.signature == "ValueError: InvalidArgumentError: axis # is out of range"


def test_a_message_that_ends_in_a_stack_keeps_its_start():
    failure = Failure.of_exception("ValueError", "no axis\nTraceback (most recent call last):\n0   matmul()")
    assert failure.signature == "ValueError: no axis"
