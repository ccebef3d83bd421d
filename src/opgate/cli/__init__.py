"""The `opgate` command. Each command is a module with a `main`, imported only when it is called."""

import atexit
import gc
import importlib
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import TextIO

from opgate.cli import endings
from opgate.cli.arguments import build_parser
from opgate.cli.logs import show_log
from opgate.model import UsageError
from opgate.report.text import Printer


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    gc.set_threshold(500_000)  # imports and results make many objects and few cycles
    atexit.register(gc.freeze)  # or the interpreter would search them all for cycles as it ends
    try:
        endings.stop_on_signals()
        arguments = _parse(sys.argv[1:] if argv is None else argv)
        show_log(arguments.verbose)
        status: int = importlib.import_module(f"opgate.cli.{arguments.command}").main(arguments)
        if sys.stdout:
            sys.stdout.flush()  # at exit, a failure to write could not be reported
    except UsageError as error:
        return _refuse(" ".join(str(error).split()))
    except KeyboardInterrupt:
        print(endings.INTERRUPTED_MESSAGE, file=sys.stderr)
        return endings.INTERRUPTED
    except BrokenPipeError:
        _discard(sys.stdout)
        return 141
    except OSError as error:
        return _refuse(_stdout_problem() or endings.describe(error))
    return status


def _parse(words: Sequence[str]) -> Namespace:
    try:
        return build_parser().parse_args(words)
    except UsageError:
        from opgate.cli.refusal import withdraw_command_line  # late, so that every command starts quickly

        withdraw_command_line(words)
        raise


def _refuse(message: str) -> int:
    try:
        Printer(sys.stderr).line("opgate: error: ", message)
    except OSError:
        _discard(sys.stderr)
    return 2


def _stdout_problem() -> str | None:
    """Return why standard output cannot take what is left in its buffer, or None if it can."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError as error:
        _discard(sys.stdout)
        return f"cannot write standard output: {error.strerror}; send it elsewhere"
    return None


def _discard(stream: TextIO) -> None:
    """Point a broken stream at nothing, or the flush at exit would complain too, and change the exit status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
