"""Sends events to the controller. They have a socket of their own, because frameworks write to stdout."""

# Functions are imported by name, so that a fixture which mocks `json.dumps` or `os.write` does not reach them.
from dataclasses import fields
from json import dumps
from os import _exit, getpid, write
from typing import Any

from opgate.model.protocol import Event


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


class Channel:
    """The worker's end of one process's socket."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._owner = getpid()

    def send(self, event: Event) -> None:
        """Send an event as one line of JSON."""
        if getpid() != self._owner:
            _exit(0)  # a test forked, and its child fell through into the runner
        line = dumps([type(event).__name__, event], default=_fields, ensure_ascii=False)
        # The leading newline ends whatever half line a killed process left.
        data = f"\n{line}\n".encode(errors="replace")
        while data:
            written = write(self.descriptor, data)
            data = data[written:]
