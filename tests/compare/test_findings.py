"""How the notes of several processes become one answer."""

import json

import pytest

from opgate.compare.findings import merged
from opgate.model import UsageError
from opgate.model.comparison import Comparing, Site, WrongCall
from opgate.model.spool import Spool


@pytest.fixture
def spool(tmp_path):
    spool = Spool(tmp_path, tmp_path, comparing=Comparing("acme", "", {"torch": {}}))
    spool.report_framework("torch", "2")
    return spool


def count(spool, **numbers):
    counts = {"op": "add", "dtype": "float32", "calls": 5, "checked": 0, "wrong": 0, "unchecked": 0, "on_cpu": 0}
    spool.replace_counts("torch", json.dumps([counts | numbers]).encode())


def wrong(op, time, helpers=(), dtype="float32"):
    return WrongCall(op, dtype, Site(line=time), "wrong", time, helpers)


def test_the_earliest_call_is_first_whichever_process_tells_first(spool):
    spool.report_wrong(wrong("add", 2))
    spool.report_wrong(wrong("add", 1))
    assert [kernel.first.line for kernel in merged(spool, 0).wrong] == [1]


def test_a_kernel_is_not_blamed_for_a_wrong_one_that_it_called(spool):
    for call in (wrong("gelu", 1, ("erf",)), wrong("erf", 2), wrong("erf", 3, ("erf",), "bfloat16")):
        spool.report_wrong(call)
    assert [(kernel.op, kernel.dtype) for kernel in merged(spool, 0).wrong] == [("erf", "fp32")]


def test_such_a_kernel_is_blamed_once_it_is_wrong_while_its_helper_is_right(spool):
    for call in (wrong("gelu", 1, ("erf",)), wrong("erf", 2), wrong("gelu", 3)):
        spool.report_wrong(call)
    assert [(kernel.op, kernel.first.line) for kernel in merged(spool, 0).wrong] == [("erf", 2), ("gelu", 3)]


def test_an_unwatched_child_leaves_a_clean_run_incomplete(spool):
    count(spool, checked=5)
    assert merged(spool, 0).exit_status == 0
    spool.report_gap("a process of python ran the framework unrecorded")
    assert merged(spool, 0).exit_status == 3


def test_an_unchecked_graph_is_no_pass_and_an_unchecked_initialiser_is_one(spool):
    count(spool, checked=5)
    spool.report_unchecked("normal", "float32", "it is random")
    assert merged(spool, 0).exit_status == 0

    spool.report_unchecked("compiled::forward_1", "float32", "it is random")
    assert merged(spool, 0).exit_status == 3


@pytest.mark.parametrize(("is_checked", "status"), [(True, 0), (False, 3)])
def test_a_first_nan_is_no_pass_unless_the_cpu_makes_it_too(spool, is_checked, status):
    count(spool, checked=5)
    spool.report_first_nan(WrongCall("native_dropout", "float32", Site(), "", 1, is_checked=is_checked))
    assert merged(spool, 0).exit_status == status


def test_a_script_that_never_uses_the_device_is_told_so(spool):
    assert merged(spool, 0).incomplete == ["the script ran no kernel on acme; opgate does not move it to the device"]


def test_calls_of_which_none_can_be_judged_are_no_pass(spool):
    count(spool, unchecked=5)
    assert merged(spool, 0).exit_status == 3


def test_a_name_that_is_neither_a_backend_nor_a_device_is_bad_usage(spool):
    spool.report_unknown_device()
    with pytest.raises(UsageError, match="unknown backend 'acme'"):
        merged(spool, 0)
