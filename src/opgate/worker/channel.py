"""Events for the controller, one JSON line each. They have a socket of their own: frameworks write to stdout."""

import dataclasses
import json
import os
from typing import Any


def _plain(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._owner = descriptor, os.getpid()

    def send(self, event: str, **fields: Any) -> None:
        if os.getpid() != self._owner:
            os._exit(0)  # a test forked, and its child fell through into the runner
        # The leading newline ends whatever half line a killed process left.
        text = "\n" + json.dumps({"event": event, **fields}, default=_plain, ensure_ascii=False) + "\n"
        data = text.encode(errors="replace")
        while data:
            data = data[os.write(self._descriptor, data) :]
