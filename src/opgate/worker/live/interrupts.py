"""Hands the workload what a signal's handler raises while opgate judges a call. ctypes would print it and go on."""

from __future__ import annotations

import signal
import sys
import threading
from typing import Any

ENDINGS = (KeyboardInterrupt, SystemExit)
DELAY_SECONDS = 0.005
SPARE_SIGNAL = signal.SIGRTMAX - 1
"""The first signal is not sent again, or its handler would run twice."""


def keep_interrupts() -> None:
    """Raise again each of the `ENDINGS` that leaves a callback. No `try` covers a callback's first instruction."""
    before = sys.unraisablehook

    def on_unraisable(unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, ENDINGS) and "ctypes callback" in (unraisable.err_msg or ""):
            raise_later(unraisable.exc_value)
        else:
            before(unraisable)

    sys.unraisablehook = on_unraisable


def raise_later(error: BaseException) -> None:
    """Raise an error again in a moment, when this thread may have gone back to the workload."""
    if threading.current_thread() is not threading.main_thread():
        return  # only the main thread runs a signal's handler

    def raise_again(_number: int, _frame: object) -> None:
        signal.signal(SPARE_SIGNAL, signal.SIG_IGN)
        raise error.with_traceback(None)

    signal.signal(SPARE_SIGNAL, raise_again)
    threading.Timer(DELAY_SECONDS, signal.pthread_kill, [threading.get_ident(), SPARE_SIGNAL]).start()
