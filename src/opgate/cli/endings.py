"""How a command ends when it is stopped, or cannot write. Every front end says the same."""

import errno
import signal
import threading

INTERRUPTED = 130
INTERRUPTED_MESSAGE = "opgate: interrupted; what finished is kept, and --resume runs the rest"
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def stop_on_signals() -> None:
    """Make each signal that asks opgate to stop act as Ctrl-C does. One that is ignored, as under nohup, stays so."""
    if threading.current_thread() is not threading.main_thread():
        return
    for number in SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _interrupt)


def describe(error: OSError) -> str:
    """Return one line for an error of the system, with the fix."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        place = error.filename or "a temporary file or standard output"
        return f"cannot write {place}: {error.strerror}; make room on its disk, then go on with --resume"
    return f"{error.strerror or error}: {error.filename or 'check the disk'}"


def _interrupt(*_: object) -> None:
    for number in SIGNALS:  # a second signal must not cut the cleaning up short
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt
