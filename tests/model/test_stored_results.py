"""A result comes back whole from each of the forms in which it travels."""

import socket

import pytest

from opgate.junit.read import Report
from opgate.junit.write import write_session
from opgate.model import Attempt, Cell, Evidence, Failure, FailureKind, Outcome, Result, protocol
from opgate.results.journal import Journal, ResultRecorded
from opgate.run.workers.process import decode_event
from opgate.worker.process.channel import Channel

CELL = Cell.parse("cpu/add/fp32")
FAILURE = Failure(FailureKind.MISMATCH, "output 0: wrong value")
RESULT = Result(
    "unit::test_a.py::test_a",
    Outcome.FAILED,
    seconds=1.5,
    message="wrong",
    detail="a stack",
    aim=CELL,
    evidence=Evidence(entered=(CELL,), proves=(CELL,), survived=(CELL,), mode="eager", tolerance=1e-5, steps=0),
    failure=FAILURE,
    attempts=(Attempt("wrong before", FAILURE, 2.0, "host:0", "2026-01-01T00:00:00+00:00"),),
    card="host:1",
    time="2026-01-01T00:00:09+00:00",
    variant="table",
    output="a log",
    properties=(("board", "b"),),
)


def test_through_junit(tmp_path):
    write_session(tmp_path / "junit.xml", "cpu_fp32", [RESULT])
    assert list(Report(tmp_path / "junit.xml", whole=True)) == [RESULT]


def test_through_the_journal(tmp_path):
    Journal(tmp_path / "journal").add(ResultRecorded("unit::test_a.py", RESULT))
    assert list(Journal(tmp_path / "journal").results()) == [RESULT]


def test_through_a_workers_channel():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        Channel(theirs.fileno()).send(protocol.TestFinished(RESULT))
        assert decode_event(ours.recv(1 << 16)).result == RESULT


@pytest.mark.parametrize("line", [b'["Done"', b'["Gone", {}]', b'["Exited", {"code": "0"}]', b"\xff"])
def test_an_event_that_cannot_be_read_raises(line):
    with pytest.raises(ValueError):
        decode_event(line)
