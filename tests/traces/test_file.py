"""The trace file, the choice of calls and the bound on their size. These need no framework."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.model import Cell, DType, UsageError
from opgate.model.proof import CORRUPTIONS, Output, Trial
from opgate.model.trace import Call, Operand
from opgate.traces import file
from opgate.traces.selection import calls_for
from opgate.traces.signature import call_name
from opgate.worker.replay.size import MAX_WEIGHT, fitted, weight_of
from synthetic import Results, result, states

X = Operand(DType.FP32, (2,), values=bytes(8))
CALL = Call(op="relu", dtype=DType.FP32, arguments=({"tensor": 0},), tensors=(X,), outputs=((X,),))
TRACE = file.Trace(file.Header(framework="paddle", version="3.3.1", workload="model.py"), [CALL])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("trace") / "model.trace"


@given(st.data())
def test_a_damaged_trace_is_refused_or_is_read_as_it_was(path, data):
    file.write_trace(path, TRACE)
    content = bytearray(path.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    content[place] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content[:place] if data.draw(st.booleans()) else content)
    try:
        assert file.read_trace(path) == TRACE
    except UsageError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    "changes",
    [
        {"op": "relu(); import os"},
        {"arguments": ({"tensor": 1},)},
        {"arguments": ({"pickle": "x"},)},
        {"arguments": ([[[[1]]]],)},
        {"tensors": (replace(X, shape=(3,)),)},
        {"tensors": (replace(X, strides=(-1,)),)},
        {"forward": CALL, "wanted": (4,)},
    ],
)
def test_a_call_that_no_recorder_writes_is_refused(path, changes):
    file.write_trace(path, replace(TRACE, calls=[replace(CALL, **changes)]))
    with pytest.raises(UsageError, match="is damaged or is no trace"):
        file.read_trace(path)


def test_a_newer_format_is_refused(project):
    with zipfile.ZipFile(project.path / "new.trace", "w") as archive:
        archive.writestr("header.json", json.dumps({"format": file.FORMAT + 1}))
    assert "upgrade opgate" in project.opgate("needs", "new.trace", "cpu").error


def test_a_trace_of_format_1_opens_whole():
    trace = file.read_trace(Path(__file__).with_name("format1.zip"))
    assert trace.header == file.Header(format=1, framework="paddle", version="3.3.1", workload="old.py")
    calls = {call.op: call for call in trace.calls}
    assert calls["gather"].tensors[1].values == (3).to_bytes(8, "little") + (1).to_bytes(8, "little")
    assert calls["gather"].tensors[0].statistics.high == 49
    assert calls["gather_grad"].forward == calls["gather"]
    assert call_name(calls["gather_grad"]) == "50_2_06532c27"  # so waivers and baselines still find its replay


def test_a_trace_that_does_not_fit_in_memory_is_refused(path, monkeypatch):
    file.write_trace(path, TRACE)
    monkeypatch.setattr(file, "check_call", lambda _: bytes(1 << 60))
    with pytest.raises(UsageError, match="does not fit in this host's memory"):
        file.read_trace(path)


def test_an_oversized_trace_is_not_unpacked(path, monkeypatch):
    file.write_trace(path, TRACE)
    monkeypatch.setitem(file.MAX_BYTES, file.CALLS, 10)
    with pytest.raises(UsageError, match="is too large"):
        file.read_trace(path)


def test_floats_convert_to_any_dtype_and_integers_only_to_their_kind():
    indices = replace(CALL, op="one_hot", dtype=DType.INT64, tensors=(Operand(DType.INT64, (2,)),))
    assert set(calls_for([CALL, indices], DType.BF16, None)) == {"relu"}
    assert set(calls_for([CALL, indices], DType.INT32, None)) == {"relu", "one_hot"}


def test_a_limit_keeps_the_calls_of_the_nearest_dtype():
    wide = replace(CALL, dtype=DType.FP64, tensors=(Operand(DType.FP64, (5,)),))
    assert calls_for([wide, CALL], DType.FP32, 1) == {"relu": [CALL]}


def test_a_call_that_was_not_recorded_is_not_hidden_by_one_that_was():
    sparse = Call(op="relu", dtype=DType.FP32, problem="it takes a sparse tensor")
    assert calls_for([CALL, sparse], DType.BF16, 1) == {"relu": [CALL, sparse]}


def test_a_huge_call_is_cut_along_its_longest_axis():
    table = Operand(DType.FP32, (128256, 8192))
    cut = fitted(replace(CALL, arguments=({"tensor": 0}, [128256, 1]), tensors=(table,), outputs=((table,),)))
    assert weight_of(cut) <= MAX_WEIGHT
    assert cut.arguments[1][0] in cut.tensors[0].shape


@pytest.mark.parametrize(("reference", "state"), [("proven", "proven"), ("reached", "reached"), ("replay", "reached")])
def test_a_replay_proves_only_if_other_tests_prove_its_reference(project, reference, state):
    def replay(cell, relies_on):
        trial = Trial(Cell.parse(cell), Output(), CORRUPTIONS)
        return result("reached", cell, trials=(trial,), relies_on=(Cell.parse(relies_on),))

    of_reference = (
        replay("cpu/relu/fp32", "cpu/add/fp32") if reference == "replay" else result(reference, "cpu/relu/fp32")
    )
    results = Results(project)
    results.session("cpu_fp32", replay("cpu/add/fp32", "cpu/relu/fp32"), of_reference)
    assert states(results.judge(full=False))["cpu/add/fp32"] == state
