"""Ctrl-C and a handler's `sys.exit` reach the workload, although they are raised inside a callback from C++."""

import signal
import sys

import pytest

IN_A_CALLBACK = """
import ctypes, time
from opgate.worker.live.interrupts import keep_interrupts

def judge():
    raise {}

keep_interrupts()
ctypes.CFUNCTYPE(None)(judge)()
for _ in range(2000):
    time.sleep(0.01)
"""


@pytest.mark.parametrize(("error", "status"), [("KeyboardInterrupt", -signal.SIGINT), ("SystemExit(7)", 7)])
def test_an_ending_that_is_raised_in_a_callback_ends_the_workload(project, error, status):
    assert project.run(sys.executable, "-c", IN_A_CALLBACK.format(error)).code == status
