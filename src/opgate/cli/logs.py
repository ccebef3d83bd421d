"""Shows opgate's log on stderr: what a user should know always, and with -v all that opgate starts and decides."""

import logging

from opgate.model.secrets import redact
from opgate.report.text import say


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.levelno < logging.INFO:
            text = f"[{record.relativeCreated / 1000:7.2f} s] {record.name}: {text}"
        say(redact(text))


def show_log(verbose: bool = False) -> None:
    """Send the log of the `opgate` package to stderr, and past whatever handlers nox or Dask have set up."""
    logger = logging.getLogger("opgate")
    logger.handlers = [_Handler()]
    logger.propagate = False
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
