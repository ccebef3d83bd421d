"""The file that takes a job's output. It is reached by its own descriptor: a test may point stderr at another file."""

from os import dup2, fstat, ftruncate, pread  # by name, since a fixture may mock the module's

from opgate.model.secrets import redact

SHOWN = 8 << 10
"""The characters of a failed test's output that are kept."""


class Log:
    """What the running test has printed."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def attach(self) -> None:
        """Send stdout and stderr here."""
        dup2(self.descriptor, 1)
        dup2(self.descriptor, 2)

    def clear(self) -> None:
        """Empty the log, so that after a crash it holds the next test's output alone."""
        ftruncate(self.descriptor, 0)

    def read(self, limit: int) -> str:
        """Return the last `limit` bytes, as text."""
        size = fstat(self.descriptor).st_size
        return pread(self.descriptor, min(size, limit), max(size - limit, 0)).decode(errors="replace")

    def tail(self) -> str:
        """Return the end of the output under a heading, to follow a stack."""
        text = redact(self.read(8 * SHOWN))[-SHOWN:].strip()
        return f"\n--- output ---\n{text}" if text else ""
