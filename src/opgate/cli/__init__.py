"""The `opgate` command. Each command is a module with a `main`, imported only when it is called."""

import importlib
import os
import sys
from collections.abc import Sequence

from opgate.cli import endings
from opgate.cli.arguments import build_parser
from opgate.cli.logs import show_log
from opgate.model import UsageError
from opgate.report.text import Printer


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        endings.stop_on_signals()
        arguments = build_parser().parse_args(argv)
        show_log(arguments.verbose)
        status: int = importlib.import_module(f"opgate.cli.{arguments.command}").main(arguments)
    except UsageError as error:
        Printer(sys.stderr).line("opgate: error: ", " ".join(str(error).split()))
        return 2
    except KeyboardInterrupt:
        print(endings.INTERRUPTED_MESSAGE, file=sys.stderr)
        return endings.INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would complain too
        return 141
    except OSError as error:
        Printer(sys.stderr).line(f"opgate: error: {endings.describe(error)}")
        return 2
    return status
