"""Tells whether this process has opened a driver, whoever's it is. Linux only."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

_DRIVER = re.compile(r"/dev/(?!(null|zero|u?random|tty\w*|console|ptmx|pts|shm|hugepages|mqueue)\b)")


def holds_device_file() -> bool:
    """Return whether this process has a driver's file in /dev open or mapped."""
    return any(_DRIVER.match(path) for path in _held_paths())


def _held_paths() -> Iterator[str]:
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):  # the descriptor of this very listing is closed by now
            yield str(descriptor.readlink())
    yield from re.findall(r" (/.*)$", Path("/proc/self/maps").read_text(errors="replace"), re.MULTILINE)
