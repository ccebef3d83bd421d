"""Sends events to the controller. They have a socket of their own, because frameworks write to stdout."""

import dataclasses
import json
import os
from typing import Any

from opgate.model.protocol import Event


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


class Channel:
    """The worker's end of one process's socket."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._owner = os.getpid()

    def send(self, event: Event) -> None:
        """Send an event as one line of JSON."""
        if os.getpid() != self._owner:
            os._exit(0)  # a test forked, and its child fell through into the runner
        line = json.dumps([type(event).__name__, event], default=_fields, ensure_ascii=False)
        # The leading newline ends whatever half line a killed process left.
        data = f"\n{line}\n".encode(errors="replace")
        while data:
            written = os.write(self.descriptor, data)
            data = data[written:]
